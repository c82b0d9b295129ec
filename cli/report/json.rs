//! `--report`: Conn3x's drift report, with muster's additions after its fields.

use std::collections::BTreeSet;
use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use jiff::Timestamp;
use muster_controller::{Counts, Outcome, Shown};
use muster_proto::{Step, Verdict};
use serde::Serialize;
use serde_json::Value;

use super::{Report, unread};
use crate::Exit;
use crate::terminal::{Brevity, escape};

/// The Conn3x release whose refresh muster follows.
const CONN3X_VERSION: &str = "v0.39.0";
const OWNER_ONLY: u32 = 0o600;

pub(crate) struct JsonFile {
    path: PathBuf,
    file: File,
}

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
}

impl JsonFile {
    /// Leaves the file's content alone until there is a report to replace it.
    pub(crate) fn open(path: &Path, state: &Path) -> anyhow::Result<Self> {
        let state = if state == Path::new("-") { Path::new("/dev/stdin") } else { state };
        let identity = |path: &Path| path.metadata().ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
        if path == state || identity(path).is_some_and(|report| Some(report) == identity(state)) {
            bail!("--report {} is the file that this command reads. Name another file", path.display());
        }
        let file = File::options().append(true).create(true).mode(OWNER_ONLY).open(path);
        Ok(Self { file: file.with_context(|| cannot_write(path))?, path: path.to_owned() })
    }

    pub(crate) fn write(self, report: &Report<'_>, started: Timestamp) -> anyhow::Result<()> {
        let Counts { unchanged, changed, gone, skipped, unread, .. } = report.plan.counts();
        let blocks = unread::blocks(&report.plan, Brevity { verbose: true });
        let errors = blocks.iter().filter(|block| !report.excused.contains(&block.cause)).map(|block| {
            let lines = block.lines.iter().map(|line| format!("\n  {}", escape(line)));
            format!("Error: {}{}", block.title, lines.collect::<String>())
        });
        let out_of_sync = report
            .out_of_sync()
            .map(|outcome| OutOfSync { subject: Subject::of(outcome.step), detail: &outcome.step.out_of_sync });
        let document = Document {
            success: report.exit() != Exit::Failed,
            drift: report.drifted().map(Drift::of).collect(),
            errors: errors.collect(),
            unread: report.plan.outcomes.iter().filter_map(Unread::of).collect(),
            out_of_sync: out_of_sync.collect(),
            agent_faults: report.plan.missed_by.iter().map(|(agent, hosts)| AgentFault { agent, hosts }).collect(),
            counts: Tally { unchanged, changed, gone, skipped, unread },
            state: Some(State { lineage: &report.state.lineage, serial: report.state.serial }),
            partial: report.is_partial(),
            ..Document::since(started)
        };
        self.replace(&document).with_context(|| cannot_write(&self.path))
    }

    /// For a command that failed before it had verdicts.
    pub(crate) fn write_failure(self, error: &anyhow::Error, started: Timestamp) -> anyhow::Result<()> {
        let document = Document { errors: vec![escape(&format!("Error: {error:#}"))], ..Document::since(started) };
        self.replace(&document).with_context(|| cannot_write(&self.path))
    }

    fn replace(&self, document: &Document<'_>) -> io::Result<()> {
        // A pipe or a terminal has neither a length nor a mode of ours to set.
        if self.file.metadata()?.is_file() {
            self.file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
            self.file.set_len(0)?;
        }
        let mut writer = BufWriter::new(&self.file);
        serde_json::to_writer_pretty(&mut writer, document)?;
        writeln!(writer)?;
        writer.flush()
    }
}

fn cannot_write(path: &Path) -> String {
    format!("--report {} cannot be written", path.display())
}

impl Document<'_> {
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
        Self { address: &step.address, host: step.in_inventory.then_some(&step.host) }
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
            kind: if outcome.verdict == Verdict::Gone { "gone" } else { "changed" },
            agent: outcome.agent,
            changes: changes.collect(),
            findings: Vec::from_iter(outcome.findings.iter().map(|it| Finding {
                subject: &it.subject,
                expected: &it.expected,
                found: &it.found,
            })),
        }
    }
}

impl<'a> Unread<'a> {
    fn of(outcome: &'a Outcome<'a>) -> Option<Self> {
        let unread = outcome.unread.as_ref()?;
        Some(Self { subject: Subject::of(outcome.step), cause: unread.cause().to_string(), detail: &unread.detail })
    }
}
