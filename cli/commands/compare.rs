//! `muster compare`.

use std::path::PathBuf;

use anyhow::Context;
use clap::ValueHint;
use muster_baseline::{Baseline, Comparison};
use muster_drift::{HostPattern, SubjectFilter, SubjectPattern};
use schemars::JsonSchema;
use serde::Serialize;

use crate::args::input::{Origin, Passphrase, parse_limit};
use crate::exit::Exit;
use crate::render::terminal::{self, BOLD, Brevity, GREEN, PLAIN, Page, YELLOW, count};

const MAX_OUTLIERS: usize = 200;
const MAX_DEVIATIONS: usize = 6;

const HELP: &str = "\
It compares what was recorded, and contacts no host. Peers are hosts that are watched for the same entry.

Exit codes:
  0  no host differs from most of its peers
  1  the command failed
  2  some host does

Example:
  muster compare baseline.tfstate --limit web --subject 'package:*'";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    /// The baseline
    #[arg(value_hint = ValueHint::FilePath)]
    state: PathBuf,

    /// Compare only these hosts, with each other: groups, globs, =name, ~regex or @file
    #[arg(long, value_name = "PATTERN", value_parser = parse_limit)]
    limit: Option<HostPattern>,

    /// Only subjects that match, such as 'file:/etc/ssh/*' or package:nginx; repeatable
    #[arg(long, value_name = "GLOB")]
    subject: Vec<SubjectPattern>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// List every outlier and host
    #[arg(long, short)]
    verbose: bool,

    #[command(flatten)]
    passphrase: Passphrase,
}

#[derive(JsonSchema, Serialize)]
#[schemars(title = "muster compare --json")]
pub(super) struct Document {
    format_version: &'static str,
    #[serde(flatten)]
    comparison: Comparison,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Exit> {
    let origin = Origin::at(&arguments.state, &arguments.passphrase)?;
    let baseline = Baseline::open(&origin.fetch()?)?;
    let comparison = baseline.compare(
        arguments.limit.as_ref(),
        &SubjectFilter(arguments.subject.clone()),
    );
    let comparison =
        comparison.with_context(|| format!("the hosts of {} cannot be compared", origin.source))?;
    let exit = if comparison.outliers.is_empty() {
        Exit::Clean
    } else {
        Exit::Drift
    };
    if arguments.json {
        terminal::print_json(&Document {
            format_version: "1",
            comparison,
        })?;
    } else {
        page(
            &comparison,
            Brevity {
                verbose: arguments.verbose,
            },
        )
        .print()?;
    }
    Ok(exit)
}

fn page(comparison: &Comparison, brevity: Brevity) -> Page {
    let mut page = Page::default();
    let hosts = count(comparison.hosts, "host");
    match comparison.outliers.len() {
        0 => page.line(
            GREEN.bold(),
            format!("No outliers among {hosts}, as they were recorded."),
        ),
        found => page.line(
            BOLD,
            format!(
                "{} among {hosts}, as they were recorded.",
                count(found, "outlier")
            ),
        ),
    }
    let (shown, hidden) = brevity.cut(&comparison.outliers, MAX_OUTLIERS);
    for outlier in shown {
        page.heading(format!(
            "{}  {} of {} hosts",
            outlier.subject,
            outlier.hosts.len(),
            outlier.peers
        ));
        let (shown, hidden) = brevity.cut(&outlier.deviations, MAX_DEVIATIONS);
        for deviation in shown {
            let hosts = brevity.names(&Vec::from_iter(&deviation.hosts));
            page.line(PLAIN, format!("  {hosts}: {deviation}"));
        }
        if !hidden.is_empty() {
            page.line(
                PLAIN,
                format!("  and {}", count(hidden.len(), "more value")),
            );
        }
    }
    if !hidden.is_empty() {
        page.gap();
        page.line(
            YELLOW,
            format!(
                "And {}, none rarer; --verbose lists all.",
                count(hidden.len(), "more outlier")
            ),
        );
    }
    if !comparison.not_compared.is_empty() {
        let names = brevity.names(&Vec::from_iter(&comparison.not_compared));
        page.gap();
        page.line(
            YELLOW,
            format!("Not compared in full, for a gap or too few peers: {names}."),
        );
    }
    page
}
