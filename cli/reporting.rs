//! Obtains a run's results, and writes every report that was asked for.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use muster_drift::Outcomes;
use muster_drift::waiver::Waivers;
use muster_proto::{JobResult, Manifest};

use crate::args::Output;
use crate::destination::is_same_file;
use crate::exit::Exit;
use crate::render::report::{Format, Report, ReportFile, Stage};
use crate::render::terminal::{self, Brevity};

/// Prints the report of what `obtain` gives. `inputs` are files that no report may replace.
pub(crate) fn deliver(
    output: &Output,
    inputs: &[PathBuf],
    obtain: impl FnOnce() -> anyhow::Result<(Manifest, Vec<JobResult>)>,
) -> anyhow::Result<Exit> {
    let brevity = Brevity {
        verbose: output.verbose,
    };
    // Opened first: a path that cannot be written should not cost a whole run.
    let files = begin(output, brevity, inputs)?;
    let waivers = output.waivers.as_deref().map(read_waivers).transpose();
    let obtained = waivers.and_then(|waivers| {
        let (manifest, results) = obtain()?;
        let waivers = waivers
            .unwrap_or_default()
            .among(manifest.groups.as_ref())?;
        for warning in waivers.warnings(&manifest) {
            terminal::warning(&warning);
        }
        Ok((waivers, (manifest, results)))
    });
    let judged = obtained.as_ref().map(|(waivers, (manifest, results))| {
        let mut outcomes = Outcomes::assemble(manifest, results);
        outcomes.waive(waivers, Timestamp::now().as_millisecond());
        (manifest, outcomes)
    });
    let report = judged
        .as_ref()
        .map(|(manifest, outcomes)| Report::new(manifest, outcomes, output.tolerance()));

    let stage = match &report {
        Ok(report) => Stage::Finished(report),
        Err(error) => Stage::Failed(error),
    };
    let written = Vec::from_iter(files.iter().map(|file| file.finish(stage)));
    let mut exit = Exit::Failed;
    if let Ok(report) = report {
        report.warnings().for_each(terminal::warning);
        report.text(brevity).print()?;
        exit = report.conclusion.into();
    }
    obtained?;
    written
        .into_iter()
        .collect::<anyhow::Result<()>>()
        .map(|()| exit)
}

fn read_waivers(path: &Path) -> anyhow::Result<Waivers> {
    let waivers = muster_files::toml::read(path).and_then(|text| Waivers::parse(&text));
    waivers.with_context(|| format!("the waiver file {} cannot be used", path.display()))
}

/// If one file is refused, the others say so, in place of an earlier run's result.
fn begin(output: &Output, brevity: Brevity, inputs: &[PathBuf]) -> anyhow::Result<Vec<ReportFile>> {
    let inputs = [inputs, output.waivers.as_slice()].concat();
    let mut asked = Vec::new();
    asked.extend(output.report.iter().map(|it| (Format::Json, it)));
    asked.extend(
        output
            .markdown
            .iter()
            .map(|it| (Format::Markdown(brevity), it)),
    );
    asked.extend(output.junit.iter().map(|it| (Format::JUnit, it)));

    let mut files = Vec::new();
    let mut refusal = None;
    for &(format, path) in &asked {
        let twin = asked.iter().find(|(other, its_path)| {
            other.flag() != format.flag() && is_same_file(path, its_path)
        });
        let file = match twin {
            Some((other, _)) => Err(anyhow!(
                "{} and {} name the same file. Give each its own",
                format.flag(),
                other.flag()
            )),
            None => ReportFile::begin(format, path, &inputs),
        };
        match file {
            Ok(file) => files.push(file),
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    let Some(refusal) = refusal else {
        return Ok(files);
    };
    for file in files {
        _ = file.finish(Stage::Failed(&refusal));
    }
    Err(refusal)
}
