//! `muster project check`, `recheck` and `history`.

use anyhow::Context;
use clap::Args;
use muster_controller::history::view::{self, Standing};
use muster_drift::HostPattern;
use muster_link::{Link, client};
use muster_proto::{CheckId, CheckRequest, CheckSummary, HistoryRequest, HostLimit};

use super::Named;
use crate::args::input::parse_limit;
use crate::client::{open, refusal};
use crate::exit::Exit;
use crate::render::history;
use crate::render::json::Document;
use crate::render::terminal::{self, Brevity, say};

#[derive(Args)]
pub(crate) struct Checking {
    /// Queue the check, and do not wait for it
    #[arg(long, conflicts_with_all = ["json", "host", "verbose"])]
    no_wait: bool,

    /// Confirm that up to so many hosts have left the inventory, although they are most of it
    #[arg(long, value_name = "COUNT")]
    retire: Option<u32>,

    #[command(flatten)]
    shown: Showing,
}

#[derive(Args)]
pub(crate) struct Showing {
    #[command(flatten)]
    named: Named,

    /// Read and show only these hosts: groups, globs, =name, ~regex or @file
    #[arg(long, value_name = "PATTERN", value_parser = parse_limit)]
    limit: Option<HostPattern>,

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

impl Showing {
    fn limit(&self) -> Option<HostLimit> {
        self.limit.as_ref().map(HostPattern::to_limit)
    }
}

pub(super) async fn run(arguments: &Checking, is_recheck: bool) -> anyhow::Result<Exit> {
    let Named { project, access } = &arguments.shown.named;
    let link = open(&access.credentials)?;
    let request = CheckRequest {
        project: project.clone(),
        is_recheck,
        limit: arguments.shown.limit(),
        may_retire: arguments.retire.unwrap_or(0),
        ..CheckRequest::default()
    };
    let id = queue(&link, request).await?;
    if arguments.no_wait {
        say(format!("Queued check {} of {project}.", id.number))?;
        return Ok(Exit::Clean);
    }
    let ended = wait_for(&link, id).await?;
    // The history may not know those hosts, and saying so would hide the cause.
    if arguments.shown.limit.is_some() && !ended.failure.is_empty() {
        anyhow::bail!("the check of {project} failed: {}", ended.failure);
    }
    show(&link, &arguments.shown).await
}

pub(super) async fn history(arguments: &Showing) -> anyhow::Result<Exit> {
    show(&open(&arguments.named.access.credentials)?, arguments).await
}

pub(super) async fn queue(link: &Link, request: CheckRequest) -> anyhow::Result<CheckId> {
    let call = async |leader| client::projects(leader).start_check(request.clone()).await;
    link.change("muster project list", call)
        .await
        .map_err(refusal)
}

pub(super) async fn wait_for(link: &Link, id: CheckId) -> anyhow::Result<CheckSummary> {
    let call = async |leader| client::projects(leader).await_check(id.clone()).await;
    link.call(call).await.map_err(|error| {
        if !muster_link::is_transient(&error) {
            return refusal(error);
        }
        let CheckId { project, number } = &id;
        refusal(error).context(format!(
            "Check {number} may still go on: `muster project history {project}` shows it"
        ))
    })
}

async fn show(link: &Link, arguments: &Showing) -> anyhow::Result<Exit> {
    let project = &arguments.named.project;
    let request = HistoryRequest {
        project: project.clone(),
        host: arguments.host.clone().unwrap_or_default(),
        limit: arguments.limit(),
    };
    let call = async |leader| client::projects(leader).get_history(request.clone()).await;
    let mut history = link.call(call).await.map_err(refusal)?;
    if arguments.limit.is_some() {
        history.tally = Some(view::tally(history.hosts.iter()));
    }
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
        let brevity = Brevity {
            verbose: arguments.verbose,
        };
        history::page(project, arguments.limit.as_ref(), &history, only, brevity).print()?;
    }
    Ok(match Standing::now(history.checks.last(), history.tally) {
        Standing::Failed | Standing::Unchecked => Exit::Failed,
        _ => view::conclusion(&view::tally(hosts.iter())).into(),
    })
}
