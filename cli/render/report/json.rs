//! `--report`: Conn3x's drift report, with muster's additions after its fields.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

use jiff::Timestamp;
use muster_controller::{Counts, Outcome, Shown, view};
use muster_proto::{StateSummary, Step};
use serde::Serialize;
use serde_json::Value;

use super::Report;
use super::file::ReportFile;
use crate::Exit;
use crate::render::terminal::{Brevity, escape};

/// The Conn3x release whose refresh muster follows.
const CONN3X_VERSION: &str = "v0.39.0";

/// `--report`, for a command that writes no other.
pub(crate) struct JsonFile(ReportFile);

#[derive(Default, Serialize)]
struct Document<'a> {
    format_version: &'static str,
    conn3x_version: &'static str,
    command: &'static str,
    started: String,
    finished: String,
    success: bool,
    hosts: serde_json::Map<String, Value>,
    cloud: [(); 0],
    drift: Vec<Drift<'a>>,
    errors: Vec<String>,
    unread: Vec<Unread<'a>>,
    out_of_sync: Vec<OutOfSync<'a>>,
    agent_faults: Vec<AgentFault<'a>>,
    counts: Tally,
    waived: usize,
    state: Option<State<'a>>,
    partial: bool,
    muster_version: &'static str,
}

#[derive(Serialize)]
struct Subject<'a> {
    address: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<&'a str>,
}

#[derive(Serialize)]
struct Drift<'a> {
    #[serde(flatten)]
    subject: Subject<'a>,
    kind: &'static str,
    agent: &'a str,
    changes: Vec<Change<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    findings: Vec<Finding<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiver: Option<Value>,
}

#[derive(Serialize)]
struct Finding<'a> {
    subject: &'a str,
    expected: &'a str,
    found: &'a str,
}

#[derive(Serialize)]
struct Change<'a> {
    attribute: &'a str,
    before: Value,
    after: Value,
    /// Why the values are stand-ins.
    #[serde(skip_serializing_if = "Option::is_none")]
    withheld: Option<&'static str>,
}

#[derive(Serialize)]
struct Unread<'a> {
    #[serde(flatten)]
    subject: Subject<'a>,
    cause: String,
    detail: &'a str,
}

#[derive(Serialize)]
struct OutOfSync<'a> {
    #[serde(flatten)]
    subject: Subject<'a>,
    detail: &'a str,
}

#[derive(Serialize)]
struct AgentFault<'a> {
    agent: &'a str,
    hosts: &'a BTreeSet<&'a str>,
}

#[derive(Default, Serialize)]
struct Tally {
    unchanged: usize,
    changed: usize,
    gone: usize,
    skipped: usize,
    unread: usize,
}

#[derive(Serialize)]
struct State<'a> {
    lineage: &'a str,
    serial: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    serial_afterwards: Option<u64>,
}

impl JsonFile {
    pub(crate) fn open(path: &Path, inputs: &[&Path]) -> anyhow::Result<Self> {
        ReportFile::open("--report", path, inputs).map(Self)
    }

    pub(crate) fn write(self, report: &Report<'_>, started: Timestamp) -> anyhow::Result<()> {
        self.0.replace(|out| write(out, Ok(report), started))
    }

    /// For a command that failed before it had verdicts.
    pub(crate) fn write_failure(
        self,
        error: &anyhow::Error,
        started: Timestamp,
    ) -> anyhow::Result<()> {
        self.0.replace(|out| write(out, Err(error), started))
    }
}

pub(super) fn write(
    out: &mut dyn Write,
    outcome: Result<&Report<'_>, &anyhow::Error>,
    started: Timestamp,
) -> io::Result<()> {
    let document = match outcome {
        Ok(report) => Document::of(report, started),
        Err(error) => Document {
            errors: vec![escape(&format!("Error: {error:#}"))],
            ..Document::since(started)
        },
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}

impl Report<'_> {
    pub(crate) fn unread_json(&self) -> Value {
        serde_json::json!(Vec::from_iter(
            self.plan.outcomes.iter().filter_map(Unread::of)
        ))
    }

    pub(crate) fn counts_json(&self) -> Value {
        serde_json::json!(Tally::from(self.plan.counts()))
    }
}

impl From<Counts> for Tally {
    fn from(
        Counts {
            unchanged,
            changed,
            gone,
            skipped,
            unread,
        }: Counts,
    ) -> Self {
        Self {
            unchanged,
            changed,
            gone,
            skipped,
            unread,
        }
    }
}

impl<'a> Document<'a> {
    fn of(report: &'a Report<'a>, started: Timestamp) -> Self {
        let blocks = report.unread_blocks(Brevity { verbose: true });
        let errors = blocks
            .iter()
            .filter(|block| !report.excuses(block.cause))
            .map(|block| {
                let lines = block
                    .lines
                    .iter()
                    .map(|line| format!("\n  {}", escape(line)));
                format!("Error: {}{}", block.title, lines.collect::<String>())
            });
        let out_of_sync = report.out_of_sync().map(|outcome| OutOfSync {
            subject: Subject::of(outcome.step),
            detail: &outcome.step.out_of_sync,
        });
        let drift = report.drifted().map(|it| Drift {
            waiver: report.note(it).map(view::waiver_json),
            ..Drift::of(it)
        });
        let StateSummary {
            lineage,
            serial,
            serial_afterwards,
            ..
        } = &report.state;
        Self {
            success: report.exit() != Exit::Failed,
            drift: drift.collect(),
            errors: errors.collect(),
            unread: report.plan.outcomes.iter().filter_map(Unread::of).collect(),
            out_of_sync: out_of_sync.collect(),
            agent_faults: report
                .plan
                .missed_by
                .iter()
                .map(|(agent, hosts)| AgentFault { agent, hosts })
                .collect(),
            counts: report.plan.counts().into(),
            waived: report
                .drifted()
                .filter(|outcome| report.is_waived(outcome))
                .count(),
            state: Some(State {
                lineage,
                serial: *serial,
                serial_afterwards: *serial_afterwards,
            }),
            partial: report.is_partial(),
            ..Self::since(started)
        }
    }

    fn since(started: Timestamp) -> Self {
        Self {
            format_version: "1",
            conn3x_version: CONN3X_VERSION,
            command: "drift",
            started: format!("{started:.6}"),
            finished: format!("{:.6}", Timestamp::now()),
            muster_version: env!("CARGO_PKG_VERSION"),
            ..Self::default()
        }
    }
}

impl<'a> Subject<'a> {
    fn of(step: &'a Step) -> Self {
        Self {
            address: &step.address,
            host: step.in_inventory.then_some(&step.host),
        }
    }
}

impl<'a> Drift<'a> {
    fn of(outcome: &Outcome<'a>) -> Self {
        let changes = outcome.changes.iter().map(|change| Change {
            attribute: change.attribute,
            before: change.before.to_json(),
            after: change.after.to_json(),
            withheld: match change.after {
                Shown::Value(_) => None,
                Shown::Sensitive => Some("sensitive"),
                Shown::NotFetched => Some("not_fetched"),
            },
        });
        Self {
            subject: Subject::of(outcome.step),
            kind: super::drift::word(outcome),
            agent: outcome.agent,
            changes: changes.collect(),
            findings: Vec::from_iter(outcome.findings.iter().map(|it| Finding {
                subject: &it.subject,
                expected: &it.expected,
                found: &it.found,
            })),
            waiver: None,
        }
    }
}

impl<'a> Unread<'a> {
    fn of(outcome: &'a Outcome<'a>) -> Option<Self> {
        let unread = outcome.unread.as_ref()?;
        Some(Self {
            subject: Subject::of(outcome.step),
            cause: unread.reason().to_string(),
            detail: &unread.detail,
        })
    }
}
