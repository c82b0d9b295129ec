//! `--report`: Conn3x's drift report, with muster's additions after its fields.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use itertools::Itertools;
use jiff::Timestamp;
use muster_controller::history::json::{Evidence, Waiver};
use muster_drift::words::escape;
use muster_drift::{AttributeChange, Conclusion, Counts, Outcome, Value, kinds};
use muster_proto::{StateSummary, Step, Verdict};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::Report;
use super::file::{Stage, UNFINISHED};
use crate::render::streamed::Streamed;
use crate::render::terminal::Brevity;

/// The Conn3x release whose refresh muster follows.
const CONN3X_VERSION: &str = "v0.39.0";

/// The report of one run.
#[derive(Default, JsonSchema, Serialize)]
pub(crate) struct Document<'a> {
    format_version: &'static str,
    conn3x_version: &'static str,
    command: &'static str,
    started: String,
    finished: String,
    /// False if the command failed, or a step was not read and is not excused.
    success: bool,
    /// Always empty, as in a refresh by Conn3x.
    hosts: BTreeMap<String, String>,
    /// Always empty.
    cloud: Vec<String>,
    /// One entry for each step with drift.
    drift: Streamed<'a, Drift<'a>>,
    errors: Vec<String>,
    /// One entry for each subject that differs on each host: the unexplained first, and of those the worst.
    differences: Streamed<'a, Difference<'a>>,
    unread: Streamed<'a, Unread<'a>>,
    /// What was not compared, although its step was read.
    warnings: Vec<&'a str>,
    out_of_sync: Vec<OutOfSync<'a>>,
    agent_faults: Vec<AgentFault<'a>>,
    counts: Counts,
    /// The steps all of whose drift is waived.
    waived: usize,
    /// Null if the state could not be read.
    state: Option<State<'a>>,
    /// Whether the run was stopped, or has not finished.
    partial: bool,
    muster_version: &'static str,
}

#[derive(JsonSchema, Serialize)]
struct Instance<'a> {
    address: &'a str,
    /// Left out for a resource that is no step of a circuit.
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<&'a str>,
}

#[derive(JsonSchema, Serialize)]
struct Drift<'a> {
    #[serde(flatten)]
    instance: Instance<'a>,
    /// `changed` or `gone`.
    kind: &'static str,
    agent: &'a str,
    changes: Vec<Change<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    findings: Vec<Finding<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiver: Option<Waiver<'a>>,
}

#[derive(JsonSchema, Serialize)]
struct Difference<'a> {
    host: &'a str,
    address: &'a str,
    /// Such as `file:/etc/passwd`. The address, if the subject is sensitive.
    subject: &'a str,
    /// `added`, `removed` or `changed`.
    change: String,
    /// The same wherever and whenever the same difference is found.
    cause: String,
    /// `high`, `medium` or `low`.
    severity: String,
    changes: Vec<Change<'a>>,
    /// What the change to a file with a known structure means, for people.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    in_words: Vec<String>,
    #[serde(flatten)]
    evidence: Evidence,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    findings: Vec<Finding<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiver: Option<Waiver<'a>>,
}

#[derive(JsonSchema, Serialize)]
struct Finding<'a> {
    /// What was compared.
    subject: &'a str,
    expected: &'a str,
    found: &'a str,
}

#[derive(JsonSchema, Serialize)]
struct Change<'a> {
    attribute: &'a str,
    #[schemars(with = "Json")]
    before: Side<'a>,
    #[schemars(with = "Json")]
    after: Side<'a>,
    /// Why the values are stand-ins: `sensitive` or `not_fetched`.
    #[serde(skip_serializing_if = "Option::is_none")]
    withheld: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Side<'a> {
    Value(&'a Value),
    /// The fields of each element, by name.
    Elements(BTreeMap<&'a str, BTreeMap<&'a str, Cow<'a, Value>>>),
}

#[derive(JsonSchema, Serialize)]
pub(crate) struct Unread<'a> {
    #[serde(flatten)]
    instance: Instance<'a>,
    /// The step's subject, or one element of a collection with all below it. Null where the state does not say.
    subject: Option<String>,
    cause: String,
    detail: &'a str,
}

#[derive(JsonSchema, Serialize)]
struct OutOfSync<'a> {
    #[serde(flatten)]
    instance: Instance<'a>,
    detail: &'a str,
}

#[derive(JsonSchema, Serialize)]
struct AgentFault<'a> {
    agent: &'a str,
    /// As for a step that was not read.
    cause: String,
    hosts: &'a BTreeSet<&'a str>,
}

#[derive(JsonSchema, Serialize)]
struct State<'a> {
    lineage: &'a str,
    serial: u64,
    /// Set if the serial moved during the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    serial_afterwards: Option<u64>,
}

pub(super) fn write(out: &mut dyn Write, stage: Stage<'_>, started: Timestamp) -> io::Result<()> {
    let document = match stage {
        Stage::Finished(report) => Document::of(report, started),
        Stage::Unfinished => Document {
            errors: vec![format!("Error: {UNFINISHED}")],
            partial: true,
            ..Document::since(started)
        },
        Stage::Failed(error) => Document {
            errors: vec![escape(&format!("Error: {error:#}"))],
            ..Document::since(started)
        },
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}

impl Report<'_> {
    pub(crate) fn unread_json(&self) -> Streamed<'_, Unread<'_>> {
        let subjects = self.outcomes.gap_subjects();
        let entries = self
            .outcomes
            .gaps()
            .zip(subjects)
            .map(|((step, gap), subject)| Unread {
                instance: Instance::of(step),
                subject,
                cause: gap.unread.reason().to_string(),
                detail: &gap.unread.detail,
            });
        Streamed::new(entries)
    }
}

impl<'a> Document<'a> {
    fn of(report: &'a Report<'a>, started: Timestamp) -> Self {
        let blocks = report.unread_blocks(Brevity { verbose: true });
        let errors = blocks
            .iter()
            .filter(|block| !block.is_excused)
            .map(|block| {
                let lines = block
                    .lines
                    .iter()
                    .map(|line| format!("\n  {}", escape(line)));
                block.heading() + &String::from_iter(lines)
            });
        let out_of_sync = report.out_of_sync().map(|step| OutOfSync {
            instance: Instance::of(step),
            detail: &step.out_of_sync,
        });
        // Several entries of a baseline may show one change.
        let differences = report.outcomes.differences().unique_by(|it| {
            let step = if muster_baseline::holds(&it.step.resource) {
                &it.step.host
            } else {
                &it.step.address
            };
            (step, it.delta.cause, it.is_waived())
        });
        let differences = differences.sorted_by_key(|difference| difference.rank());
        let StateSummary {
            lineage,
            serial,
            serial_afterwards,
            ..
        } = &report.state;
        Self {
            success: report.conclusion != Conclusion::Incomplete,
            drift: Streamed::new(report.outcomes.drifted().map(Drift::of)),
            errors: errors.collect(),
            differences: Streamed::new(differences.map(Difference::of)),
            unread: report.unread_json(),
            warnings: report.warnings().collect(),
            out_of_sync: out_of_sync.collect(),
            agent_faults: report
                .outcomes
                .missed_by
                .iter()
                .map(|(&(agent, reason), hosts)| AgentFault {
                    agent,
                    cause: reason.to_string(),
                    hosts,
                })
                .collect(),
            counts: report.outcomes.counts(),
            waived: report
                .outcomes
                .drifted()
                .filter(|outcome| outcome.is_waived())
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

impl<'a> Instance<'a> {
    fn of(step: &'a Step) -> Self {
        Self {
            address: &step.address,
            host: step.in_inventory.then_some(&step.host),
        }
    }
}

impl<'a> Difference<'a> {
    fn of(difference: &'a muster_drift::Difference<'a>) -> Self {
        let delta = &difference.delta;
        let findings = delta.findings.iter().map(|it| Finding {
            subject: &it.name,
            expected: &it.expected,
            found: &it.found,
        });
        Self {
            host: difference.step.host_name(),
            address: &difference.step.address,
            subject: difference.subject(),
            change: delta.change.to_string(),
            cause: delta.cause.to_string(),
            severity: difference.severity().to_string(),
            in_words: delta.in_words(),
            evidence: Evidence::of(difference.evidence()),
            changes: delta.attributes.iter().map(Change::of).collect(),
            findings: findings.collect(),
            waiver: difference.waiver.as_ref().map(Waiver::of),
        }
    }
}

impl<'a> Drift<'a> {
    fn of(outcome: &'a Outcome<'a>) -> Self {
        // A step is waived only if all its differences are.
        let first = outcome
            .differences
            .iter()
            .min_by_key(|difference| difference.is_waived());
        let first = first.expect("a step with drift has a difference");
        let Difference {
            mut changes,
            findings,
            waiver,
            ..
        } = Difference::of(first);
        if let Some(attribute) = kinds::of(&outcome.step.kind)
            .elements
            .filter(|_| first.delta.element.is_some())
        {
            changes = vec![Change::of_elements(attribute, outcome)];
        }
        Self {
            instance: Instance::of(outcome.step),
            kind: if outcome.verdict == Verdict::Gone {
                "gone"
            } else {
                "changed"
            },
            agent: outcome.agent,
            changes,
            findings,
            waiver,
        }
    }
}

impl<'a> Change<'a> {
    fn of(change: &'a AttributeChange) -> Self {
        Self {
            attribute: &change.attribute,
            before: Side::Value(&change.before),
            after: Side::Value(&change.after),
            withheld: match change.after {
                Value::Sensitive => Some("sensitive"),
                Value::Withheld => Some("not_fetched"),
                Value::Text(_) | Value::Json(_) | Value::Hash(_) => None,
            },
        }
    }

    /// The elements that changed, with their content only where that did.
    fn of_elements(attribute: &'a str, outcome: &'a Outcome<'a>) -> Self {
        let mut before = BTreeMap::new();
        let mut after = BTreeMap::new();
        for delta in outcome
            .differences
            .iter()
            .map(|difference| &difference.delta)
        {
            let Some(element) = &delta.element else {
                continue;
            };
            let fields = |side: fn(&AttributeChange) -> &Value| {
                let stored = element
                    .stored
                    .iter()
                    .map(|(name, it)| (name.as_str(), Cow::Owned(Value::Json(json!(it)))));
                let changed = delta
                    .attributes
                    .iter()
                    .map(|it| (it.attribute.as_str(), Cow::Borrowed(side(it))));
                let mut fields = BTreeMap::from_iter(stored.chain(changed));
                fields.retain(|_, value| !value.is_none());
                fields
            };
            if !element.stored.is_empty() {
                before.insert(element.name.as_str(), fields(|change| &change.before));
            }
            if !delta.is_gone() {
                after.insert(element.name.as_str(), fields(|change| &change.after));
            }
        }
        Self {
            attribute,
            before: Side::Elements(before),
            after: Side::Elements(after),
            withheld: None,
        }
    }
}
