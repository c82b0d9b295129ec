//! `muster drift`.

use std::path::Path;

use anyhow::bail;
use jiff::Timestamp;
use muster_link::Link;
use muster_proto::{HostResult, Manifest};

use crate::args::{Drift, Output};
use crate::report::{JsonFile, Report};
use crate::run::{self, OnSignal, Signals};
use crate::terminal::{self, Brevity};
use crate::{Exit, block_on, cluster};

pub(crate) fn run(arguments: &Drift) -> anyhow::Result<Exit> {
    report(&arguments.output, &arguments.input.state, || {
        let manifest = arguments.input.compile(&arguments.remote.place)?;
        let results = block_on(read_hosts(&manifest, arguments))?;
        Ok((manifest, results))
    })
}

/// Prints the report of what `obtain` gives. `input` is a file that the JSON report must not replace.
pub(crate) fn report(
    output: &Output,
    input: &Path,
    obtain: impl FnOnce() -> anyhow::Result<(Manifest, Vec<HostResult>)>,
) -> anyhow::Result<Exit> {
    let started = Timestamp::now();
    // Opened first: a path that cannot be written should not cost a whole run.
    let json = output.report.as_deref().map(|path| JsonFile::open(path, input)).transpose()?;
    let (manifest, results) = match obtain() {
        Ok(outcome) => outcome,
        Err(error) => {
            // Or the report of an earlier, clean run would stay in place.
            json.map(|json| json.write_failure(&error, started)).transpose()?;
            return Err(error);
        }
    };

    let report = Report::new(&manifest, &results, output.tolerance());
    report.warnings().for_each(terminal::warning);
    let written = json.map(|json| json.write(&report, started)).transpose();
    report.text(Brevity { verbose: output.verbose }).print()?;
    written?;
    Ok(report.exit())
}

async fn read_hosts(manifest: &Manifest, arguments: &Drift) -> anyhow::Result<Vec<HostResult>> {
    let submit_and_follow = async |link: &Link| {
        let signals = Signals::listen()?;
        let run = run::submit(link, manifest, arguments.reading.run_options(&arguments.remote)).await?;
        run::follow(link, run, signals, OnSignal::Cancel).await
    };
    if let Some(credentials) = &arguments.remote.credentials {
        if arguments.reading.sets_up_an_agent() {
            terminal::warning(
                "A cluster's agents have their own --identity, --known-hosts, --allow and --parallelism; these are ignored.",
            );
        }
        return submit_and_follow(&cluster::open(credentials)?).await;
    }
    let link = Link::in_process(muster_controller::in_process().await);
    let (agent_link, settings) = (link.clone(), arguments.reading.agent_settings());
    let agent = tokio::spawn(async move { muster_agent::work(&agent_link, settings, std::future::pending()).await });
    tokio::select! {
        results = submit_and_follow(&link) => results,
        ended = agent => bail!("the agent stopped unexpectedly ({ended:?}); please report this bug"),
    }
}
