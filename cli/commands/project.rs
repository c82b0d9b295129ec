//! `muster project`.

mod accept;
mod apply;
mod approve;
mod baseline;
mod check;
mod expect;
mod file;
mod report;

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueHint};
use muster_controller::history::json::Project;
use muster_link::client;
use muster_proto::{ListRequest, ProjectName};

use crate::args::Access;
use crate::client::{open, refusal};
use crate::exit::Exit;
use crate::render::json::Document;
use crate::render::projects;
use crate::render::terminal::say;
use check::{Checking, Showing};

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
    Apply(apply::Arguments),

    /// Look for mistakes in a project file and its waivers; needs no cluster and no secrets
    Validate {
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
    },

    /// Show how each project stands
    List(Listing),

    /// Check the hosts of a project now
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
    /// Open a window in which some changes alert nobody, or close one and see what it came to
    Expect(Box<expect::Arguments>),
    /// List the host keys that wait for approval, or approve some
    Approve(approve::Arguments),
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

pub(crate) async fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Check(arguments) => return check::run(&arguments, false).await,
        Command::Recheck(arguments) => return check::run(&arguments, true).await,
        Command::History(arguments) => return check::history(&arguments).await,
        Command::Apply(arguments) => apply::run(&arguments).await?,
        Command::Remove(named) => apply::remove(named).await?,
        Command::Validate { file } => apply::validate(&file)?,
        Command::Expect(arguments) => expect::run(&arguments).await?,
        Command::Approve(arguments) => approve::run(&arguments).await?,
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
