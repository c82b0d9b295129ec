//! `muster project apply`, `validate` and `remove`.

use std::path::{Path, PathBuf};

use clap::ValueHint;
use muster_controller::history::alerts::unheard_severities;
use muster_drift::words::some_of;
use muster_link::client;
use muster_proto::{ApplyRequest, ProjectSpec};

use super::Named;
use super::file::{self, Secrets};
use crate::args::Access;
use crate::client::{open, refusal};
use crate::render::terminal::{self, BOLD, PLAIN, Page, count, say};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,

    /// Also remove the projects that are not in the file
    #[arg(long)]
    prune: bool,

    /// Show what would change, without secrets, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    access: Access,
}

pub(super) async fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let request = ApplyRequest {
        projects: file::read(&arguments.file, Secrets::Read)?,
        remove: Vec::new(),
        prune: arguments.prune,
        is_dry_run: arguments.dry_run,
    };
    apply(&arguments.access, request).await
}

pub(super) async fn remove(Named { project, access }: Named) -> anyhow::Result<()> {
    let request = ApplyRequest {
        remove: vec![project],
        ..ApplyRequest::default()
    };
    apply(&access, request).await
}

pub(super) fn validate(path: &Path) -> anyhow::Result<()> {
    let projects = file::read(path, Secrets::Skip)?;
    warn_of_unheard(&projects);
    say(format!(
        "{} is valid: {}.",
        path.display(),
        count(projects.len(), "project")
    ))
}

fn warn_of_unheard(projects: &[ProjectSpec]) {
    let (silent, others): (Vec<_>, Vec<_>) = projects.iter().partition(|it| it.channels.is_empty());
    if !silent.is_empty() {
        let names = Vec::from_iter(silent.iter().map(|project| &project.name));
        terminal::warning(&format!(
            "Nobody is told of the drift of {}. Add a channel with [[project.notify]].",
            some_of(&names, 5)
        ));
    }
    for ProjectSpec { name, channels, .. } in others {
        let severities =
            Vec::from_iter(unheard_severities(channels).iter().map(ToString::to_string));
        if !severities.is_empty() {
            terminal::warning(&format!(
                "Some drift of {name} may reach no channel: none takes drift.new for all hosts and subjects at the severity {}. `muster project list` shows any such drift that is open.",
                severities.join(" or ")
            ));
        }
    }
}

async fn apply(access: &Access, request: ApplyRequest) -> anyhow::Result<()> {
    let link = open(&access.credentials)?;
    let call = async |leader| client::projects(leader).apply(request.clone()).await;
    let applied = link.change("muster audit", call).await.map_err(refusal)?;
    let mut page = Page::default();
    for (done, would_do, names) in [
        ("Created", "Would create", applied.created),
        ("Changed", "Would change", applied.changed),
        ("Unchanged", "Unchanged", applied.unchanged),
        ("Removed", "Would remove", applied.removed),
    ] {
        for name in names {
            if !request.is_dry_run {
                page.line(PLAIN, format!("{done}: {name}"));
                continue;
            }
            page.line(BOLD, format!("{would_do}: {name}"));
            for line in applied.changes.get(&name).iter().flat_map(|it| &it.lines) {
                page.line(PLAIN, format!("  {line}"));
            }
        }
    }
    Ok(page.print()?)
}
