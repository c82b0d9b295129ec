//! `muster baseline update`.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::ValueHint;
use muster_baseline::Baseline;

use super::log::write_changes;
use super::recording::Recording;
use crate::args::input::{Origin, Passphrase};
use crate::exit::Exit;
use crate::render::terminal::{BOLD, GREEN, Page, RED};
use crate::rewrite::Rewrite;

const HELP: &str = "\
It reads only the hosts that lack something. What is recorded keeps its value, so drift stays drift.
The login flags of the last recording hold where none are given.

Exit codes:
  0  the baseline is up to date
  1  something was not read, and is not in the baseline; or the command failed

Examples:
  muster baseline update baseline.tfstate --inventory hosts.ini --watch watch.toml --dry-run
  muster baseline update baseline.tfstate --inventory hosts.ini --watch watch.toml --retire";

#[derive(clap::Args)]
#[command(after_help = HELP, mut_arg("inventory", |it| it.required(true)), mut_arg("watch", |it| it.required(true)))]
pub(super) struct Arguments {
    /// The baseline: a file, or the address of an HTTP backend
    #[arg(value_hint = ValueHint::FilePath)]
    state: PathBuf,

    /// Drop the hosts that the inventory no longer has
    #[arg(long)]
    retire: bool,

    /// Read the hosts and say what would change, but write nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    recording: Recording,

    #[command(flatten)]
    rewrite: Rewrite,

    #[command(flatten)]
    passphrase: Passphrase,
}

pub(super) fn run(arguments: &Arguments) -> anyhow::Result<Exit> {
    let origin = Origin::at(&arguments.state, &arguments.passphrase)?;
    let source = &origin.source;
    ensure!(
        arguments.dry_run || source.is_writable(),
        "muster cannot write to {source}. Update a copy of it in a file"
    );
    let state = origin.fetch()?;
    let baseline = Baseline::open(&state)?;
    let backup = arguments
        .rewrite
        .backup(source, &state, Path::new("baseline"))?;
    let mut recorded = arguments.recording.run(baseline, arguments.retire)?;
    if recorded.was_stopped {
        recorded.page.line(
            RED.bold(),
            format!("{source} stays as it was, since the run was stopped."),
        );
        recorded.page.print()?;
        return Ok(Exit::Failed);
    }
    let mut written = Page::default();
    let (style, headline) = match &recorded.baseline {
        None => (BOLD, format!("Nothing to update: {source} stays as it is.")),
        Some(_) if arguments.dry_run => (
            BOLD,
            format!("Without --dry-run, this would change in {source}:"),
        ),
        Some(baseline) => {
            // The hosts were read without the lock, which would have kept others waiting that long.
            written = arguments.rewrite.replace(source, &origin.environment, &backup, |current| {
                ensure!(
                    current.has_text_of(&state),
                    "{source} was changed while the hosts were read, and stays as that left it. Run the update again"
                );
                Ok((Some(current.with_text(baseline.to_text())), Page::default()))
            })?;
            (GREEN.bold(), format!("Updated {source}:"))
        }
    };
    recorded.page.line(style, headline);
    write_changes(
        &mut recorded.page,
        &recorded.summary.changes,
        recorded.brevity,
    );
    recorded.write_caveats();
    recorded.page.print()?;
    written.print()?;
    Ok(recorded.exit())
}
