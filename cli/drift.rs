//! `muster drift`.

use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use muster_proto::{HostResult, Manifest};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::args::{Drift, Reading};
use crate::report::{JsonFile, Report};
use crate::terminal::{self, Brevity};
use crate::{Exit, local, run};

pub(crate) fn run(arguments: &Drift) -> anyhow::Result<Exit> {
    let started = Timestamp::now();
    // Opened first: a path that cannot be written should not cost a whole run.
    let json = arguments.output.report.as_deref().map(|path| JsonFile::open(path, &arguments.input.state));
    let json = json.transpose()?;

    let outcome = arguments.input.compile().and_then(|manifest| {
        let results = read_hosts(&manifest, &arguments.reading)?;
        Ok((manifest, results))
    });
    let (manifest, results) = match outcome {
        Ok(outcome) => outcome,
        Err(error) => {
            // Or the report of an earlier, clean run would stay in place.
            json.map(|json| json.write_failure(&error, started)).transpose()?;
            return Err(error);
        }
    };

    let report = Report::new(&manifest, &results, arguments.output.tolerance());
    report.warnings().for_each(terminal::warning);
    let written = json.map(|json| json.write(&report, started)).transpose();
    report.text(Brevity { verbose: arguments.output.verbose }).print()?;
    written?;
    Ok(report.exit())
}

fn read_hosts(manifest: &Manifest, reading: &Reading) -> anyhow::Result<Vec<HostResult>> {
    raise_descriptor_limit();
    let runtime = tokio::runtime::Runtime::new()?;
    let results = runtime.block_on(async {
        let (controller, agent) = local::start(reading.agent_settings());
        tokio::select! {
            results = run::submit_and_follow(controller, manifest, reading.run_options()) => results,
            ended = agent => bail!("the agent stopped unexpectedly ({ended:?}); please report this bug"),
        }
    });
    // A DNS look-up that hangs cannot be stopped, and must not hold up the report.
    runtime.shutdown_timeout(Duration::from_millis(200));
    results
}

/// The usual soft limit of 1024 would make dead hosts wait in turn. Failing to raise it is no error.
fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}
