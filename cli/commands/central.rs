//! Commands for the projects that a cluster checks by itself.

mod file;
mod history;

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueHint};
use muster_controller::access;
use muster_controller::history::json::{self, FORMAT_VERSION};
use muster_controller::history::view::Standing;
use muster_drift::words::time;
use muster_link::Link;
use muster_proto::cluster_client::ClusterClient;
use muster_proto::projects_client::ProjectsClient;
use muster_proto::{
    ApplyRequest, AuditRequest, CheckRequest, ListRequest, MAX_MESSAGE_BYTES, PassRequest,
    ProjectName, ProjectStatus,
};
use serde_json::{Value, json};
use tonic::codec::CompressionEncoding::Zstd;
use tonic::transport::Channel;

use crate::args::cluster::Access;
use crate::args::parse_seconds;
use crate::commands::cluster::{open, refusal, say};
use crate::render::terminal::{self, PLAIN, Page, count};
use crate::{Exit, block_on};
use file::Secrets;

const PROJECT_HELP: &str = "\
Examples:
  muster project apply projects.toml
  muster project history prod
  muster project recheck prod";

const EXIT_HELP: &str = "\
Exit codes:
  0  every step was read, and any drift is waived
  1  a step was not read, or the check or the command failed
  2  every step was read, and something drifted";

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Declare the states that a cluster checks on a schedule, and see what it has found
    #[command(subcommand, after_help = PROJECT_HELP)]
    Project(Project),

    /// Print a pass for a cluster's web page and its API
    SignIn {
        /// How long it lasts; at most as long as a certificate
        #[arg(long, value_name = "TIME", default_value = "12h", value_parser = parse_seconds)]
        ttl: u32,

        #[command(flatten)]
        access: Access,
    },

    /// Show who ran or changed what in a cluster
    Audit(Listing),
}

#[derive(Subcommand)]
pub(crate) enum Project {
    /// Create or change the projects in a file, all of them or none, and check those at once
    Apply {
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,

        /// Also remove the projects that are not in the file, with their history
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

    /// Check only the hosts that have drift or unread steps
    #[command(after_help = EXIT_HELP)]
    Recheck(Checking),

    /// Show a project's drift, new, known and ended, and what was not read
    #[command(after_help = EXIT_HELP)]
    History(history::Arguments),

    /// Send an alert that reports nothing to each channel of a project
    TestAlert(Named),

    /// Remove a project, with its history and its waiting alerts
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
    shown: history::Arguments,
}

pub(crate) fn run(command: Command) -> anyhow::Result<Exit> {
    block_on(async {
        match command {
            Command::Project(Project::Check(arguments)) => return check(arguments, false).await,
            Command::Project(Project::Recheck(arguments)) => return check(arguments, true).await,
            Command::Project(Project::History(arguments)) => {
                return history::show(&open(&arguments.named.access.credentials)?, &arguments)
                    .await;
            }
            Command::Project(Project::Apply {
                file,
                prune,
                access,
            }) => {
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
            Command::Project(Project::Remove(Named { project, access })) => {
                apply(
                    &access,
                    ApplyRequest {
                        remove: vec![project],
                        ..ApplyRequest::default()
                    },
                )
                .await?;
            }
            Command::Project(Project::Validate { file }) => {
                let projects = file::read(&file, Secrets::Skip)?;
                say(format!(
                    "{} is valid: {}.",
                    file.display(),
                    count(projects.len(), "project")
                ))?;
            }
            Command::Project(Project::List(arguments)) => list(arguments).await?,
            Command::Project(Project::TestAlert(arguments)) => test_alert(arguments).await?,
            Command::SignIn { ttl, access } => sign_in(ttl, &access).await?,
            Command::Audit(arguments) => audit(arguments).await?,
        }
        Ok(Exit::Clean)
    })
}

fn client(leader: Channel) -> ProjectsClient<Channel> {
    ProjectsClient::new(leader)
        .accept_compressed(Zstd)
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
}

fn print_json(mut document: Value) -> anyhow::Result<()> {
    document["format_version"] = FORMAT_VERSION.into();
    Ok(terminal::print(&format!("{document:#}\n"))?)
}

async fn apply(access: &Access, request: ApplyRequest) -> anyhow::Result<()> {
    let link = open(&access.credentials)?;
    let applied = link
        .call(async |leader| client(leader).apply(request.clone()).await)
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

async fn statuses(link: &Link) -> anyhow::Result<Vec<ProjectStatus>> {
    Ok(link
        .call(async |leader| client(leader).list(ListRequest {}).await)
        .await
        .map_err(refusal)?
        .projects)
}

async fn list(arguments: Listing) -> anyhow::Result<()> {
    let projects = statuses(&open(&arguments.access.credentials)?).await?;
    if arguments.json {
        return print_json(
            json!({"projects": Vec::from_iter(projects.iter().map(json::Project::of))}),
        );
    }
    let mut page = Page::default();
    if projects.is_empty() {
        page.line(
            PLAIN,
            "No projects yet. Declare some with `muster project apply FILE`.",
        );
    }
    page.section(
        "Projects",
        projects.iter().map(|project| {
            let last = project.last_check.as_ref();
            let headline = Standing::of(last)
                .headline(&last.and_then(|check| check.tally).unwrap_or_default());
            let next = match project.next_check_ms {
                _ if !project.pending.is_empty() => "checking now".into(),
                0 => String::new(),
                next_ms => format!("next {}", time(next_ms)),
            };
            let checked = last
                .map(|check| format!("checked {}", time(check.ended_ms)))
                .unwrap_or_default();
            [
                project.name.clone(),
                headline,
                checked,
                project.schedule.clone(),
                next,
            ]
        }),
    );
    let channels = projects.iter().flat_map(|project| {
        project
            .channels
            .iter()
            .map(move |channel| (project, channel))
    });
    page.section(
        "Alerts",
        channels.map(|(project, it)| {
            let counts = format!(
                "{} delivered, {} waiting, {} dropped",
                it.delivered, it.waiting, it.dropped
            );
            [
                project.name.clone(),
                it.name.clone(),
                counts,
                it.problem.clone(),
            ]
        }),
    );
    Ok(page.print()?)
}

async fn check(arguments: Checking, is_recheck: bool) -> anyhow::Result<Exit> {
    let Named { project, access } = &arguments.shown.named;
    let (link, request) = (
        open(&access.credentials)?,
        CheckRequest {
            project: project.clone(),
            is_recheck,
        },
    );
    let id = link
        .call(async |leader| client(leader).start_check(request.clone()).await)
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
    link.call(async |leader| client(leader).await_check(id.clone()).await)
        .await
        .map_err(lost)?;
    history::show(&link, &arguments.shown).await
}

async fn test_alert(Named { project, access }: Named) -> anyhow::Result<()> {
    let (link, request) = (open(&access.credentials)?, ProjectName { name: project });
    link.call(async |leader| client(leader).send_test_alert(request.clone()).await)
        .await
        .map_err(refusal)?;
    say("Queued a test alert. `muster project list` shows whether it has arrived.".into())
}

async fn sign_in(lifetime_seconds: u32, access: &Access) -> anyhow::Result<()> {
    let link = open(&access.credentials)?;
    let call = async |leader| {
        ClusterClient::new(leader)
            .create_pass(PassRequest { lifetime_seconds })
            .await
    };
    say(link.call(call).await.map_err(refusal)?.text)
}

async fn audit(arguments: Listing) -> anyhow::Result<()> {
    let link = open(&arguments.access.credentials)?;
    let call = async |leader| ClusterClient::new(leader).get_audit(AuditRequest {}).await;
    let entries = link.call(call).await.map_err(refusal)?.entries;
    if arguments.json {
        return print_json(
            json!({"entries": Value::from_iter(entries.iter().map(access::view::audit_json))}),
        );
    }
    let mut page = Page::default();
    if entries.is_empty() {
        page.line(PLAIN, "Nothing has been run or changed yet.");
    }
    page.section(
        "Audit log",
        entries
            .into_iter()
            .map(|it| [time(it.time_ms), it.by, it.action, it.subject]),
    );
    Ok(page.print()?)
}
