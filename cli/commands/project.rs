//! `muster project`.

mod accept;
mod baseline;
mod file;
mod report;

use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, Subcommand, ValueHint};
use muster_controller::history::json::Project;
use muster_controller::history::view::{self, Standing};
use muster_link::{Link, client};
use muster_proto::{
    ApplyRequest, CheckRequest, FilePart, HistoryRequest, ListRequest, ProjectName,
};

use crate::args::Access;
use crate::client::{open, refusal};
use crate::exit::Exit;
use crate::render::json::Document;
use crate::render::terminal::{self, Brevity, count, say};
use crate::render::{history, projects};
use file::Secrets;

pub(super) const HELP: &str = "\
Examples:
  muster project apply projects.toml
  muster project history prod
  muster project recheck prod
  muster project accept prod --cause 9b1f6c0d2e7a4853 --reason CHG-1042
  muster project report prod --from 2026-10-01 --to 2026-12-31 > report.html";

const EXIT_HELP: &str = "\
Exit codes:
  0  every step was read, and any drift is waived
  1  a step was not read, or the check or the command failed
  2  every step was read, and something drifted";

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Create or change the projects in a file, all of them or none, and check those at once
    Apply {
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,

        /// Also remove the projects that are not in the file
        #[arg(long)]
        prune: bool,

        #[command(flatten)]
        access: Access,
    },

    /// Look for mistakes in a project file and its waivers; needs no cluster and no secrets
    Validate {
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
    },

    /// Show how each project stands
    List(Listing),

    /// Check all hosts of a project now
    #[command(after_help = EXIT_HELP)]
    Check(Checking),

    /// Check only the hosts that have drift or unread steps, or whose steps have changed
    #[command(after_help = EXIT_HELP)]
    Recheck(Checking),

    /// Show a project's drift, new, known and ended, and what was not read
    #[command(after_help = EXIT_HELP)]
    History(Showing),

    /// Record open drift in the baseline that the cluster holds, with the values that the checks found
    Accept(Box<accept::Arguments>),
    /// Print the record of a period for an auditor: coverage, drift, acceptances, waivers and what was still open
    Report(report::Arguments),
    /// Write the baseline that the cluster holds to a file
    Export(baseline::Export),
    /// Replace the baseline that the cluster holds, and check against it
    Import(baseline::Import),
    /// Send an alert that reports nothing to each channel of a project
    TestAlert(Named),

    /// Remove a project and its waiting alerts; its history and baseline return with its name for as long as history is kept
    Remove(Named),
}

#[derive(Args)]
pub(crate) struct Listing {
    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
pub(crate) struct Named {
    /// The project's name
    project: String,

    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
pub(crate) struct Checking {
    /// Queue the check, and do not wait for it
    #[arg(long, conflicts_with_all = ["json", "host", "verbose"])]
    no_wait: bool,

    #[command(flatten)]
    shown: Showing,
}

#[derive(clap::Args)]
pub(crate) struct Showing {
    #[command(flatten)]
    named: Named,

    /// Show only this host, with its last good read and each change of its verdict
    #[arg(long, value_name = "NAME")]
    host: Option<String>,

    /// List every cause and host
    #[arg(long, short)]
    verbose: bool,

    /// Print JSON, with every host
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Check(arguments) => return check(arguments, false).await,
        Command::Recheck(arguments) => return check(arguments, true).await,
        Command::History(arguments) => {
            return show(&open(&arguments.named.access.credentials)?, &arguments).await;
        }
        Command::Apply {
            file,
            prune,
            access,
        } => {
            let projects = file::read(&file, Secrets::Read)?;
            apply(
                &access,
                ApplyRequest {
                    projects,
                    remove: Vec::new(),
                    prune,
                },
            )
            .await?;
        }
        Command::Remove(Named { project, access }) => {
            apply(
                &access,
                ApplyRequest {
                    remove: vec![project],
                    ..ApplyRequest::default()
                },
            )
            .await?;
        }
        Command::Validate { file } => {
            let projects = count(file::read(&file, Secrets::Skip)?.len(), "project");
            say(format!("{} is valid: {projects}.", file.display()))?;
        }
        Command::Accept(arguments) => accept::run(&arguments).await?,
        Command::Report(arguments) => report::run(&arguments).await?,
        Command::Export(arguments) => baseline::export(&arguments).await?,
        Command::Import(arguments) => baseline::import(&arguments).await?,
        Command::List(arguments) => list(arguments).await?,
        Command::TestAlert(arguments) => test_alert(arguments).await?,
    }
    Ok(Exit::Clean)
}

async fn list(arguments: Listing) -> anyhow::Result<()> {
    let link = open(&arguments.access.credentials)?;
    let call = async |leader| client::projects(leader).list(ListRequest {}).await;
    let projects = link.call(call).await.map_err(refusal)?.projects;
    if arguments.json {
        let projects = projects.iter().map(Project::of).collect();
        return Document::Projects { projects }.print();
    }
    Ok(projects::page(&projects).print()?)
}

async fn show(link: &Link, arguments: &Showing) -> anyhow::Result<Exit> {
    let project = &arguments.named.project;
    let request = HistoryRequest {
        project: project.clone(),
        host: arguments.host.clone().unwrap_or_default(),
    };
    let call = async |leader| client::projects(leader).get_history(request.clone()).await;
    let history = link.call(call).await.map_err(refusal)?;
    let only = arguments.host.as_ref().map(|name| {
        history
            .host(name)
            .with_context(|| format!("{project} has no host {name}. --json lists its hosts"))
    });
    let only = only.transpose()?;
    let hosts = only.map_or(&history.hosts[..], std::slice::from_ref);
    if arguments.json {
        Document::history(project, &history, hosts).print()?;
    } else {
        for warning in &history.warnings {
            terminal::warning(warning);
        }
        history::page(
            project,
            &history,
            only,
            Brevity {
                verbose: arguments.verbose,
            },
        )
        .print()?;
    }
    Ok(match Standing::now(history.checks.last(), history.tally) {
        Standing::Failed | Standing::Unchecked => Exit::Failed,
        _ => view::conclusion(&view::tally(hosts.iter())).into(),
    })
}

async fn receive(mut parts: tonic::Streaming<FilePart>) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(part) = parts.message().await.map_err(refusal)? {
        bytes.extend(part.data);
    }
    Ok(bytes)
}

async fn apply(access: &Access, request: ApplyRequest) -> anyhow::Result<()> {
    let link = open(&access.credentials)?;
    let applied = link
        .change("muster audit", async |leader| {
            client::projects(leader).apply(request.clone()).await
        })
        .await
        .map_err(refusal)?;
    for (word, names) in [
        ("Created", applied.created),
        ("Changed", applied.changed),
        ("Unchanged", applied.unchanged),
        ("Removed", applied.removed),
    ] {
        names
            .iter()
            .try_for_each(|name| say(format!("{word}: {name}")))?;
    }
    Ok(())
}

async fn check(arguments: Checking, is_recheck: bool) -> anyhow::Result<Exit> {
    let Named { project, access } = &arguments.shown.named;
    let link = open(&access.credentials)?;
    let request = CheckRequest {
        project: project.clone(),
        is_recheck,
        pass: String::new(),
    };
    let id = link
        .change("muster project list", async |leader| {
            client::projects(leader).start_check(request.clone()).await
        })
        .await
        .map_err(refusal)?;
    if arguments.no_wait {
        say(format!("Queued check {} of {project}.", id.number))?;
        return Ok(Exit::Clean);
    }
    let lost = |error: tonic::Status| {
        let later = format!(
            "Check {} may still go on: `muster project history {project}` shows it",
            id.number
        );
        if muster_link::is_transient(&error) {
            refusal(error).context(later)
        } else {
            refusal(error)
        }
    };
    link.call(async |leader| client::projects(leader).await_check(id.clone()).await)
        .await
        .map_err(lost)?;
    show(&link, &arguments.shown).await
}

async fn test_alert(Named { project, access }: Named) -> anyhow::Result<()> {
    let link = open(&access.credentials)?;
    let request = ProjectName { name: project };
    link.call(async |leader| {
        client::projects(leader)
            .send_test_alert(request.clone())
            .await
    })
    .await
    .map_err(refusal)?;
    say("Queued a test alert. `muster project list` shows whether it has arrived.".into())
}
