//! Obtains a run's results, and writes every report that was asked for.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, bail};
use jiff::Timestamp;
use muster_drift::Outcomes;
use muster_drift::waiver::Waivers;
use muster_proto::{JobResult, Manifest};

use crate::args::Output;
use crate::exit::Exit;
use crate::render::report::{Report, ReportFile, is_same_file, json, junit, markdown};
use crate::render::terminal::{self, Brevity};

#[derive(Clone, Copy)]
enum Format {
    Json,
    Markdown,
    JUnit,
}

/// Prints the report of what `obtain` gives. `input` is a file that no report may replace.
pub(crate) fn deliver(
    output: &Output,
    input: &Path,
    obtain: impl FnOnce() -> anyhow::Result<(Manifest, Vec<JobResult>)>,
) -> anyhow::Result<Exit> {
    let started = Timestamp::now();
    let brevity = Brevity {
        verbose: output.verbose,
    };
    // Opened first: a path that cannot be written should not cost a whole run.
    let files = open(output, input)?;
    let waivers = output.waivers.as_deref().map(read_waivers).transpose();
    let obtained = waivers.and_then(|waivers| Ok((waivers.unwrap_or_default(), obtain()?)));
    let judged = obtained.as_ref().map(|(waivers, (manifest, results))| {
        let mut outcomes = Outcomes::assemble(manifest, results);
        outcomes.waive(waivers, Timestamp::now().as_millisecond());
        (manifest, outcomes)
    });
    let report = judged
        .as_ref()
        .map(|(manifest, outcomes)| Report::new(manifest, outcomes, output.tolerance()));

    // On failure too, or the report of an earlier, clean run would stay in place.
    let outcome = report.as_ref().map_err(|error| **error);
    let write = |(format, file): (Format, ReportFile)| {
        file.replace(|out: &mut dyn Write| match format {
            Format::Json => json::write(out, outcome, started),
            Format::Markdown => out.write_all(markdown::render(outcome, brevity).as_bytes()),
            Format::JUnit => junit::write(out, outcome, started),
        })
    };
    let written = Vec::from_iter(files.into_iter().map(write));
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

fn open(output: &Output, input: &Path) -> anyhow::Result<Vec<(Format, ReportFile)>> {
    let inputs = Vec::from_iter([input].into_iter().chain(output.waivers.as_deref()));
    let mut files = Vec::new();
    let mut taken = Vec::<(&str, &Path)>::new();
    for (format, flag, path) in [
        (Format::Json, "--report", &output.report),
        (Format::Markdown, "--markdown", &output.markdown),
        (Format::JUnit, "--junit", &output.junit),
    ] {
        let Some(path) = path else { continue };
        if let Some((other, _)) = taken.iter().find(|(_, other)| is_same_file(path, other)) {
            bail!("{other} and {flag} name the same file. Give each its own");
        }
        files.push((format, ReportFile::open(flag, path, &inputs)?));
        taken.push((flag, path));
    }
    Ok(files)
}
