//! `muster project accept`.

use muster_baseline::parse_reason;
use muster_link::client;
use muster_proto::{AcceptRequest, Choice};

use super::Named;
use crate::client::{open, refusal};
use crate::commands::accept::Selection;
use crate::render::terminal::{self, BOLD, GREEN, Page, YELLOW, count};

const HELP: &str = "\
It records the values that the project's history has, and contacts no host. Different flags narrow each other. \
A package's cause takes what it explains along. Waived drift is accepted only by --cause.

Examples:
  muster project accept prod --cause 9b1f6c0d2e7a4853 --as-of 412 --reason CHG-1042
  muster project accept prod --upgrades --limit web --reason 'patch day'";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    selection: Selection,
    /// Those that were first seen in this window of `muster project expect`
    #[arg(
        long,
        value_name = "ID",
        help_heading = "Selection",
        group = "selection"
    )]
    window: Option<std::num::NonZeroU64>,
    /// Why, for the history, reports and the audit log
    #[arg(long, value_name = "TEXT", value_parser = parse_reason)]
    reason: String,
    /// The number of the check that you looked at; refuse if anything chosen is newer [default: the latest]
    #[arg(long, value_name = "CHECK")]
    as_of: Option<std::num::NonZeroU64>,
}

pub(super) async fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let Named { project, access } = &arguments.named;
    let link = open(&access.credentials)?;
    let request = AcceptRequest {
        project: project.clone(),
        choice: Some(Choice {
            window: arguments.window.map_or(0, u64::from),
            ..arguments.selection.message()
        }),
        reason: arguments.reason.clone(),
        as_of: arguments.as_of.map_or(0, u64::from),
        pass: String::new(),
    };
    let call = async |leader| client::projects(leader).accept(request.clone()).await;
    let accepted = link
        .change("muster project history", call)
        .await
        .map_err(refusal)?;

    for warning in &accepted.warnings {
        terminal::warning(warning);
    }
    let mut page = Page::default();
    if accepted.differences == 0 {
        page.line(
            BOLD,
            format!("Nothing to accept: the baseline of {project} stays as it is."),
        );
    } else {
        let differences = count(accepted.differences as usize, "difference");
        let hosts = count(accepted.hosts as usize, "host");
        page.line(GREEN.bold(), format!("Accepted {differences} on {hosts} into the baseline of {project}. No host was contacted."));
    }
    if accepted.left > 0 {
        page.line(
            YELLOW,
            format!(
                "Still open: {}.",
                count(accepted.left as usize, "difference")
            ),
        );
    }
    Ok(page.print()?)
}
