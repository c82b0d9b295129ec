//! Obtains a run's results, and writes every report that was asked for.

use std::path::Path;

use jiff::Timestamp;
use muster_proto::{HostResult, Manifest};

use super::Report;
use super::json::JsonFile;
use crate::Exit;
use crate::args::Output;
use crate::terminal::{self, Brevity};

/// Prints the report of what `obtain` gives. `input` is a file that the JSON report must not replace.
pub(crate) fn deliver(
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
