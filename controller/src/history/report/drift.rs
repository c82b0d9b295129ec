//! The drift of a period: how much, how it ended, who let it stand, and what was open at the end.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use muster_drift::words;
use muster_proto::{CauseRecord, ChangeKind, ChangeRecord, DifferenceRecord, Period, Severity};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{Findings, end_within, overlaps};
use crate::history::json::{Time, filled, time};
use crate::history::view::Status;

#[derive(JsonSchema, Serialize)]
pub(super) struct Drift {
    /// High, medium and low. What a package's change brought counts as a part of that.
    pub severities: Vec<Tally>,
    /// What was open at the end, waived or not; the worst first.
    pub open: Vec<OpenCause>,
    pub acceptances: Vec<Acceptance>,
    pub waivers: Vec<Waiver>,
    /// Each that was open at any time in the period, oldest first.
    pub differences: Vec<Difference>,
}

/// `carried_over` and `new` add up to the five after them.
#[derive(Default, JsonSchema, Serialize)]
pub(super) struct Tally {
    pub severity: String,
    pub carried_over: usize,
    pub new: usize,
    pub resolved: usize,
    pub accepted: usize,
    /// Superseded, or left.
    pub ended_otherwise: usize,
    pub waived: usize,
    pub open: usize,
    /// From first seen to resolved or accepted. Null if none was.
    pub time_to_resolve: Option<TimeToResolve>,
}

#[derive(JsonSchema, Serialize)]
pub(super) struct TimeToResolve {
    pub median_seconds: i64,
    pub p90_seconds: i64,
    pub longest_seconds: i64,
}

#[derive(JsonSchema, Serialize)]
pub(super) struct OpenCause {
    pub cause: String,
    pub what: String,
    pub details: String,
    pub severity: String,
    pub waived: bool,
    pub first_seen: Time,
    pub hosts: BTreeSet<String>,
}

#[derive(JsonSchema, Serialize)]
pub(super) struct Acceptance {
    pub time: Time,
    /// Null where the state was changed to match the hosts, outside the cluster.
    pub by: Option<String>,
    pub reason: Option<String>,
    #[serde(flatten)]
    pub reach: Reach,
}

#[derive(JsonSchema, Serialize)]
pub(super) struct Waiver {
    pub owner: String,
    pub reason: String,
    pub expires: Time,
    /// When it first accepted any of these, and when it last did. Null if it still did at the end.
    pub from: Time,
    pub to: Time,
    #[serde(flatten)]
    pub reach: Reach,
}

/// What an acceptance or a waiver was about.
#[derive(Default, JsonSchema, Serialize)]
pub(super) struct Reach {
    pub differences: usize,
    /// Without what a package's change brought.
    pub what: BTreeSet<String>,
    pub hosts: BTreeSet<String>,
}

#[derive(JsonSchema, Serialize)]
pub(super) struct Difference {
    pub host: String,
    /// The address of its step, if the subject is sensitive.
    pub subject: String,
    /// Such as `/etc/motd changed`.
    pub what: String,
    /// The attributes that differ, with their values where those are short: `mode 0644 to 0600; content`.
    pub details: String,
    pub cause: String,
    pub severity: String,
    /// `open` or `waived`; or how it ended: `resolved`, `accepted`, `superseded` or `left`.
    pub status: String,
    pub first_seen: Time,
    pub ended: Time,
    /// Until it ended, or until the end of the period.
    pub open_seconds: i64,
    pub explained_by: Option<String>,
    pub accepted_by: Option<String>,
    pub reason: Option<String>,
    /// The reason of the window in which it was first seen.
    pub ticket: Option<String>,
    /// It counts as a part of its package's change.
    #[serde(skip)]
    pub is_held: bool,
}

/// One difference, as it stood at the end of the period.
struct Case<'a> {
    host: &'a str,
    record: &'a DifferenceRecord,
    cause: &'a CauseRecord,
    severity: Severity,
    /// `Known` if it was open.
    status: Status,
    ended_ms: i64,
}

impl Drift {
    pub(super) fn of(findings: &Findings<'_>) -> Self {
        let period = findings.period;
        let unknown = CauseRecord::default();
        let cases = cases(findings, &unknown);
        let tally = |severity| Tally::of(severity, &cases, period);
        Self {
            severities: [Severity::High, Severity::Medium, Severity::Low]
                .map(tally)
                .into(),
            open: open(&cases),
            acceptances: acceptances(&cases),
            waivers: waivers(&cases, period),
            differences: cases
                .par_iter()
                .map(|case| case.difference(period))
                .collect(),
        }
    }
}

/// Oldest first.
fn cases<'a>(findings: &'a Findings<'_>, unknown: &'a CauseRecord) -> Vec<Case<'a>> {
    let period = findings.period;
    let mut cases = Vec::new();
    for host in findings.hosts() {
        for record in host
            .past
            .iter()
            .chain(&host.differences)
            .filter(|it| overlaps(period, it.first_seen_ms, it.ended_ms))
        {
            let cause = findings
                .current
                .causes
                .get(&record.cause)
                .or(findings.ended_causes.get(&record.cause))
                .unwrap_or(unknown);
            let ended_ms = end_within(period, record.ended_ms);
            let is_waived = record
                .waived
                .iter()
                .any(|it| it.start_ms < period.end_ms && end_within(period, it.end_ms) == 0);
            let status = match ended_ms {
                0 if is_waived => Status::Waived,
                0 => Status::Known,
                _ => Status::of(record),
            };
            let severity = record
                .severity
                .map_or(cause.severity(), |_| record.severity());
            cases.push(Case {
                host: &host.name,
                record,
                cause,
                severity,
                status,
                ended_ms,
            });
        }
    }
    // Drift that left and came back is one difference, and so is a subject that two entries watch. The latest counts.
    cases.reverse();
    let identity = |case: &Case<'a>| {
        (
            case.record.first_seen_ms,
            case.host,
            case.subject(),
            &case.record.cause,
        )
    };
    cases.sort_by_key(identity);
    cases.dedup_by_key(|case| identity(case));
    cases
}

impl<'a> Case<'a> {
    fn subject(&self) -> &'a str {
        filled(&self.cause.subject).unwrap_or(&self.record.address)
    }

    fn difference(&self, period: Period) -> Difference {
        let acceptance = self
            .record
            .acceptance
            .as_ref()
            .filter(|_| self.ended_ms != 0);
        let until_ms = if self.ended_ms == 0 {
            period.end_ms
        } else {
            self.ended_ms
        };
        Difference {
            host: self.host.to_owned(),
            subject: self.subject().to_owned(),
            what: words::headline(self.cause),
            details: details(self.cause),
            cause: self.record.cause.clone(),
            severity: self.severity.to_string(),
            status: if self.status == Status::Known {
                "open".into()
            } else {
                self.status.to_string()
            },
            first_seen: time(self.record.first_seen_ms),
            ended: time(self.ended_ms),
            open_seconds: (until_ms - self.record.first_seen_ms) / 1000,
            explained_by: self.record.explained_by(),
            accepted_by: acceptance.map(|it| it.by.clone()),
            reason: acceptance.map(|it| it.reason.clone()),
            ticket: self.record.ticket.as_ref().map(|it| it.reason.clone()),
            is_held: self.record.is_held,
        }
    }

    /// A file of high severity is not hidden in the upgrade that brought it.
    fn counts(&self) -> bool {
        !self.record.is_held || self.severity == Severity::High
    }
}

impl Tally {
    fn of(severity: Severity, cases: &[Case<'_>], period: Period) -> Self {
        let mut tally = Self {
            severity: severity.to_string(),
            ..Self::default()
        };
        let mut seconds = Vec::new();
        for case in cases
            .iter()
            .filter(|case| case.severity == severity && case.counts())
        {
            if case.record.first_seen_ms < period.start_ms {
                tally.carried_over += 1;
            } else {
                tally.new += 1;
            }
            match case.status {
                Status::New | Status::Known | Status::Expected => tally.open += 1,
                Status::Waived => tally.waived += 1,
                Status::Resolved => tally.resolved += 1,
                Status::Accepted => tally.accepted += 1,
                Status::Superseded | Status::Left => tally.ended_otherwise += 1,
            }
            if matches!(case.status, Status::Resolved | Status::Accepted) {
                seconds.push((case.ended_ms - case.record.first_seen_ms) / 1000);
            }
        }
        seconds.sort_unstable();
        let percentile = |percent: usize| seconds[(seconds.len() * percent).div_ceil(100) - 1];
        tally.time_to_resolve = (!seconds.is_empty()).then(|| TimeToResolve {
            median_seconds: percentile(50),
            p90_seconds: percentile(90),
            longest_seconds: percentile(100),
        });
        tally
    }
}

impl Reach {
    fn add(&mut self, case: &Case<'_>) {
        self.differences += 1;
        self.hosts.insert(case.host.to_owned());
        self.what
            .extend(case.counts().then(|| words::headline(case.cause)));
    }
}

fn details(cause: &CauseRecord) -> String {
    let shown = |value: &Value| match value {
        Value::Null => "none".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let detail = |change: &ChangeRecord| {
        let attribute = &change.attribute;
        match change
            .values
            .as_deref()
            .and_then(|json| serde_json::from_str::<[Value; 2]>(json).ok())
        {
            Some([_, after]) if cause.change() == ChangeKind::Added => {
                format!("{attribute} {}", shown(&after))
            }
            Some([before, after]) => format!("{attribute} {} to {}", shown(&before), shown(&after)),
            None => attribute.clone(),
        }
    };
    Vec::from_iter(cause.changes.iter().map(detail)).join("; ")
}

fn open(cases: &[Case<'_>]) -> Vec<OpenCause> {
    let mut open = BTreeMap::new();
    for case in cases
        .iter()
        .filter(|case| case.ended_ms == 0 && case.counts())
    {
        let waived = case.status == Status::Waived;
        let cause = open
            .entry((
                waived,
                Reverse(case.severity),
                case.subject(),
                &case.record.cause,
            ))
            .or_insert_with(|| OpenCause {
                cause: case.record.cause.clone(),
                what: words::headline(case.cause),
                details: details(case.cause),
                severity: case.severity.to_string(),
                waived,
                first_seen: time(case.record.first_seen_ms),
                hosts: BTreeSet::new(),
            });
        cause.hosts.insert(case.host.to_owned());
    }
    open.into_values().collect()
}

fn acceptances(cases: &[Case<'_>]) -> Vec<Acceptance> {
    let mut by_time = BTreeMap::new();
    for case in cases.iter().filter(|case| case.status == Status::Accepted) {
        let acceptance = case.record.acceptance.as_ref();
        let first = || Acceptance {
            time: time(case.ended_ms),
            by: acceptance.map(|it| it.by.clone()),
            reason: acceptance.map(|it| it.reason.clone()),
            reach: Reach::default(),
        };
        by_time
            .entry(case.ended_ms)
            .or_insert_with(first)
            .reach
            .add(case);
    }
    by_time.into_values().collect()
}

fn waivers(cases: &[Case<'_>], period: Period) -> Vec<Waiver> {
    let mut by_note = BTreeMap::new();
    for case in cases {
        for used in case
            .record
            .waived
            .iter()
            .filter(|it| overlaps(period, it.start_ms, it.end_ms))
        {
            let Some(note) = &used.waiver else { continue };
            let (from_ms, to_ms, reach) = by_note
                .entry((note.expires_ms, &note.owner, &note.reason))
                .or_insert((i64::MAX, 0, Reach::default()));
            *from_ms = used.start_ms.min(*from_ms);
            *to_ms = if used.end_ms == 0 {
                i64::MAX
            } else {
                used.end_ms.max(*to_ms)
            };
            reach.add(case);
        }
    }
    let waivers = by_note.into_iter().map(
        |((expires_ms, owner, reason), (from_ms, to_ms, reach))| Waiver {
            owner: owner.clone(),
            reason: reason.clone(),
            expires: time(expires_ms),
            from: time(from_ms),
            to: time(end_within(period, to_ms)),
            reach,
        },
    );
    waivers.collect()
}
