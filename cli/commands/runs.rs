//! `muster runs`.

use crate::args::{Access, Output};
use crate::render::json;
use anyhow::bail;
use muster_drift::words::time;
use muster_link::{Link, client};
use muster_proto::WatchRequest;
use muster_proto::{ListRequest, Manifest, RunId, RunSummary};

use crate::client::{open, refusal};
use crate::exit::Exit;
use crate::render::terminal::{self, PLAIN, Page};
use crate::reporting;
use crate::run::{self, OnSignal};
use crate::runtime::block_on;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The run to show; the exit code is then that of `muster drift`
    id: Option<u64>,

    /// Stop the run, and show what it had read
    #[arg(long, requires = "id")]
    cancel: bool,

    /// Print the list as JSON
    #[arg(long, conflicts_with = "id")]
    json: bool,

    #[command(flatten)]
    access: Access,

    #[command(flatten)]
    output: Output,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Exit> {
    let path = &arguments.access.credentials;
    let Some(id) = arguments.id else {
        block_on(async { list(&open(path)?, arguments.json).await })?;
        return Ok(Exit::Clean);
    };
    let Output {
        report,
        markdown,
        junit,
        ..
    } = &arguments.output;
    let only_prints =
        report.is_none() && markdown.is_none() && junit.is_none() && !arguments.cancel;
    if only_prints && let Some(run) = block_on(async { recording(&open(path)?, id).await })? {
        terminal::say(format!(
            "Run {id} is the recording of a baseline, and compared nothing. It is {}: {} of {} hosts answered, with {} unread.",
            run.phase(),
            run.hosts_answered,
            run.hosts,
            terminal::count(run.steps_unread as usize, "step"),
        ))?;
        let is_whole = run.steps_unread == 0 && run.hosts_answered == run.hosts;
        return Ok(if is_whole { Exit::Clean } else { Exit::Failed });
    }
    reporting::deliver(&arguments.output, std::slice::from_ref(path), || {
        block_on(async {
            let link = open(path)?;
            let run = RunId { id };
            if arguments.cancel {
                run::cancel(&link, run).await?;
            }
            if !only_prints && recording(&link, id).await?.is_some() {
                bail!(
                    "run {id} has no report, since it is the recording of a baseline and compared nothing"
                );
            }
            let watch = WatchRequest {
                run: id,
                ..WatchRequest::default()
            };
            let results = run::follow(&link, watch, OnSignal::Leave, run::UNOBSERVED).await?;
            // Afterwards, since what a viewer gets of it depends on the results.
            Ok((manifest(&link, run).await?, results))
        })
    })
}

async fn manifest(link: &Link, run: RunId) -> anyhow::Result<Manifest> {
    let fetch = async |leader| {
        let mut parts = client::runs(leader).get_manifest(run).await?.into_inner();
        let mut manifest = Manifest::default();
        while let Some(part) = parts.message().await? {
            manifest.append(part);
        }
        manifest.compact();
        Ok(tonic::Response::new(manifest))
    };
    link.call(fetch).await.map_err(refusal)
}

async fn summaries(link: &Link) -> anyhow::Result<Vec<RunSummary>> {
    let listed = link.call(async |leader| client::runs(leader).list(ListRequest {}).await);
    Ok(listed.await.map_err(refusal)?.runs)
}

/// None unless the run records a baseline.
async fn recording(link: &Link, id: u64) -> anyhow::Result<Option<RunSummary>> {
    Ok(summaries(link)
        .await?
        .into_iter()
        .find(|run| run.id == id && run.is_recording))
}

async fn list(link: &Link, as_json: bool) -> anyhow::Result<()> {
    let runs = summaries(link).await?;
    if as_json {
        return terminal::print_json(&Vec::from_iter(runs.iter().map(json::Run::of)));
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
            let steps = if run.is_recording {
                format!("recording a baseline; steps: {} unread", run.steps_unread)
            } else {
                format!(
                    "steps: {} drifted, {} unread",
                    run.steps_drifted, run.steps_unread
                )
            };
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
