//! `muster baseline log`.

use std::path::PathBuf;

use clap::ValueHint;
use muster_baseline::{Action, Baseline, LogChange, LogEntry};
use schemars::JsonSchema;
use serde::Serialize;

use crate::args::input::{Origin, Passphrase};
use crate::render::terminal::{self, Brevity, DIM, PLAIN, Page, count};

const MAX_GROUPS: usize = 10;
const MAX_LINES: usize = 10;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The baseline
    #[arg(value_hint = ValueHint::FilePath)]
    state: PathBuf,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// List every host and subject
    #[arg(long, short)]
    verbose: bool,

    #[command(flatten)]
    passphrase: Passphrase,
}

#[derive(JsonSchema, Serialize)]
#[schemars(title = "muster baseline log --json")]
pub(in crate::commands) struct Document {
    format_version: &'static str,
    /// The oldest first.
    entries: Vec<LogEntry>,
}

pub(super) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let state = Origin::at(&arguments.state, &arguments.passphrase)?.fetch()?;
    let entries = Baseline::open(&state)?.log;
    if arguments.json {
        return terminal::print_json(&Document {
            format_version: "1",
            entries,
        });
    }
    let mut page = Page::default();
    if entries
        .first()
        .is_none_or(|first| first.action != Action::Recorded)
    {
        page.line(
            DIM,
            "This baseline was recorded without a log, so that starts with the first change since.",
        );
    }
    for entry in &entries {
        let action = match entry.action {
            Action::Recorded => "recorded",
            Action::Updated => "updated",
            Action::Accepted => "accepted",
        };
        page.heading(format!(
            "{}  {action} by {}  (serial {})",
            entry.time, entry.user, entry.serial
        ));
        if let Some(reason) = &entry.reason {
            page.line(PLAIN, format!("  Reason: {reason}"));
        }
        write_changes(
            &mut page,
            &entry.changes,
            Brevity {
                verbose: arguments.verbose,
            },
        );
    }
    Ok(page.print()?)
}

pub(super) fn write_changes(page: &mut Page, changes: &[LogChange], brevity: Brevity) {
    let (shown, hidden) = brevity.cut(changes, MAX_GROUPS);
    for LogChange { hosts, what } in shown {
        page.line(PLAIN, format!("  {}:", brevity.names(hosts)));
        let (shown, hidden) = brevity.cut(what, MAX_LINES);
        for line in shown {
            page.line(PLAIN, format!("    {line}"));
        }
        if !hidden.is_empty() {
            page.line(
                DIM,
                format!("    and {} more; --verbose lists all", hidden.len()),
            );
        }
    }
    if !hidden.is_empty() {
        let rest = count(hidden.iter().map(|it| it.what.len()).sum(), "more change");
        page.line(DIM, format!("  and {rest}; --verbose lists all"));
    }
}
