//! `muster runs`.

use muster_drift::words::time;
use muster_link::Link;
use muster_proto::WatchRequest;
use muster_proto::{ListRequest, Manifest, RunId, RunPhase, RunSummary};
use serde_json::{Value, json};

use crate::args::cluster::Runs;
use crate::commands::cluster::{open, refusal};
use crate::render::report;
use crate::render::terminal::{self, PLAIN, Page};
use crate::run::{self, OnSignal, Signals, client};
use crate::{Exit, block_on};

pub(crate) fn run(arguments: &Runs) -> anyhow::Result<Exit> {
    let path = &arguments.access.credentials;
    let Some(id) = arguments.id else {
        block_on(async { list(&open(path)?, arguments.json).await })?;
        return Ok(Exit::Clean);
    };
    report::deliver(&arguments.output, path, || {
        block_on(async {
            let (link, run) = (open(path)?, RunId { id });
            if arguments.cancel {
                run::cancel(&link, run).await?;
            }
            let manifest = manifest(&link, run).await?;
            Ok((
                manifest,
                run::follow(
                    &link,
                    WatchRequest {
                        run: id,
                        ..WatchRequest::default()
                    },
                    Signals::listen()?,
                    OnSignal::Leave,
                    run::UNOBSERVED,
                )
                .await?,
            ))
        })
    })
}

async fn manifest(link: &Link, run: RunId) -> anyhow::Result<Manifest> {
    let fetch = async |leader| {
        let (mut parts, mut manifest) = (
            client(leader).get_manifest(run).await?.into_inner(),
            Manifest::default(),
        );
        while let Some(part) = parts.message().await? {
            manifest.append(part);
        }
        Ok(tonic::Response::new(manifest))
    };
    link.call(fetch).await.map_err(refusal)
}

async fn list(link: &Link, as_json: bool) -> anyhow::Result<()> {
    let runs = link
        .call(async |leader| client(leader).list(ListRequest {}).await)
        .await
        .map_err(refusal)?
        .runs;
    if as_json {
        return Ok(terminal::print(&format!(
            "{:#}\n",
            Value::from_iter(runs.iter().map(run_as_json))
        ))?);
    }
    let mut page = Page::default();
    if runs.is_empty() {
        page.line(
            PLAIN,
            "No runs yet. Start one with `muster drift STATE --credentials FILE`.",
        );
    }
    page.section(
        "Runs",
        runs.iter().map(|run| {
            let hosts = format!("{} of {} hosts", run.hosts_answered, run.hosts);
            let steps = format!(
                "steps: {} drifted, {} unread",
                run.steps_drifted, run.steps_unread
            );
            [
                run.id.to_string(),
                time(run.started_ms),
                run.owner.clone(),
                run.phase().to_string(),
                hosts,
                steps,
            ]
        }),
    );
    Ok(page.print()?)
}

fn run_as_json(run: &RunSummary) -> Value {
    json!({
        "id": run.id,
        "owner": run.owner,
        "project": Some(&run.project).filter(|name| !name.is_empty()),
        "phase": run.phase().to_string(),
        "started": time(run.started_ms),
        "ended": (run.phase() != RunPhase::Running).then(|| time(run.ended_ms)),
        "hosts": run.hosts,
        "hosts_answered": run.hosts_answered,
        "steps_drifted": run.steps_drifted,
        "steps_unread": run.steps_unread,
    })
}
