//! The public JSON of projects and their histories, which the API and the commands share.

mod evidence;
mod window;

use muster_drift::words;
use muster_proto::{
    CauseRecord, ChangeKind, CheckSummary, DifferenceRecord, GapRecord, History, HostRecord,
    LineTone, ProjectStatus, WaiverNote,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::view::{CauseView, Standing, UnreadView, subject_in};
pub use evidence::Evidence;
pub use window::Window;

/// Of every JSON document made from these values.
pub const FORMAT_VERSION: u32 = 1;

/// RFC 3339, or null for never.
pub(super) type Time = Option<String>;

pub(super) fn time(unix_ms: i64) -> Time {
    (unix_ms != 0).then(|| words::time(unix_ms))
}

pub(super) fn filled(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

#[derive(JsonSchema, Serialize)]
pub struct Project<'a> {
    name: &'a str,
    standing: Standing,
    /// As they are now, with what was accepted since the last check.
    hosts: HostCounts,
    /// The cluster holds its baseline, so its drift can be accepted there.
    holds_baseline: bool,
    schedule: &'a str,
    next_check: Time,
    last_complete_check: Time,
    last_check: Option<Check<'a>>,
    under_way: Option<Progress>,
    channels: Vec<Channel<'a>>,
    /// Open causes that no channel would be told of. Only `muster project list` has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    unheard_causes: Option<u32>,
}

#[derive(JsonSchema, Serialize)]
struct Progress {
    number: u64,
    run: Option<u64>,
    hosts: Option<u32>,
    hosts_answered: Option<u32>,
}

#[derive(JsonSchema, Serialize)]
struct Channel<'a> {
    name: &'a str,
    waiting: u32,
    delivered: u64,
    dropped: u64,
    problem: Option<&'a str>,
}

impl<'a> Project<'a> {
    pub fn of(project: &'a ProjectStatus) -> Self {
        let channels = project.channels.iter().map(|channel| Channel {
            name: &channel.name,
            waiting: channel.waiting,
            delivered: channel.delivered,
            dropped: channel.dropped,
            problem: filled(&channel.problem),
        });
        let run = project.run.as_ref();
        Self {
            name: &project.name,
            standing: Standing::now(project.last_check.as_ref(), project.tally),
            hosts: HostCounts::of(project.tally.unwrap_or_default()),
            holds_baseline: project.holds_baseline,
            schedule: &project.schedule,
            next_check: time(project.next_check_ms),
            last_complete_check: time(project.last_complete_ms),
            last_check: project.last_check.as_ref().map(Check::of),
            under_way: project.pending.first().map(|check| Progress {
                number: check.number,
                run: run.map(|run| run.id),
                hosts: run.map(|run| run.hosts),
                hosts_answered: run.map(|run| run.hosts_answered),
            }),
            channels: channels.collect(),
            unheard_causes: project.unheard.as_ref().map(|it| it.causes),
        }
    }
}

#[derive(JsonSchema, Serialize)]
pub struct Check<'a> {
    number: u64,
    trigger: String,
    by: Option<String>,
    recheck: bool,
    /// Set if it read only these hosts.
    limit: Option<String>,
    runs: Vec<u64>,
    due: Time,
    started: Time,
    ended: Time,
    failure: Option<&'a str>,
    serial: Option<u64>,
    hosts: HostCounts,
    steps: StepCounts,
}

#[derive(JsonSchema, Serialize)]
struct HostCounts {
    clean: u32,
    drifted: u32,
    waived: u32,
    unread: u32,
    skipped: u32,
}

impl HostCounts {
    fn of(tally: muster_proto::Tally) -> Self {
        Self {
            clean: tally.hosts_clean,
            drifted: tally.hosts_drifted,
            waived: tally.hosts_waived,
            unread: tally.hosts_unread,
            skipped: tally.hosts_skipped,
        }
    }
}

#[derive(JsonSchema, Serialize)]
struct StepCounts {
    read: u32,
    unread: u32,
    drifted: u32,
    waived: u32,
}

impl<'a> Check<'a> {
    pub fn of(summary: &'a CheckSummary) -> Self {
        let check = summary.check.clone().unwrap_or_default();
        let tally = summary.tally.unwrap_or_default();
        Self {
            number: check.number,
            trigger: check.trigger().to_string(),
            by: filled(&check.by).map(str::to_owned),
            recheck: check.is_recheck,
            limit: filled(&check.limit).map(str::to_owned),
            due: time(check.due_ms),
            runs: check.runs,
            started: time(summary.started_ms),
            ended: time(summary.ended_ms),
            failure: filled(&summary.failure),
            serial: summary.failure.is_empty().then_some(summary.serial),
            hosts: HostCounts::of(tally),
            steps: StepCounts {
                read: tally.steps_read,
                unread: tally.steps_unread,
                drifted: tally.steps_drifted,
                waived: tally.steps_waived,
            },
        }
    }
}

#[derive(JsonSchema, Serialize)]
pub struct Cause<'a> {
    id: &'a str,
    /// `new`, `known`, `expected` or `waived`; or how it ended: `resolved`, `accepted`, `superseded` or `left`.
    status: String,
    step: &'a str,
    /// Null if it is sensitive.
    subject: Option<&'a str>,
    /// `changed` or `gone`.
    kind: &'static str,
    /// `added`, `removed` or `changed`.
    change: String,
    severity: String,
    /// The package that explains it on all its hosts, such as `package:openssl`.
    explained_by: Option<String>,
    /// Without the hosts on which a package explains it, if there are others.
    host_count: usize,
    /// Set if its content is known only by hash, and is not the same on all hosts.
    rare_values: Option<String>,
    first_seen: Time,
    ended: Time,
    example_host: &'a str,
    lines: Vec<Line<'a>>,
    lines_omitted: u32,
}

#[derive(JsonSchema, Serialize)]
struct Line<'a> {
    /// `plain`, `removed`, `added` or `position`.
    tone: String,
    text: &'a str,
}

impl<'a> Cause<'a> {
    pub fn of(view: &CauseView<'a>) -> Self {
        let cause = view.cause;
        let lines = cause.lines.iter().map(|line| Line {
            tone: if line.tone() == LineTone::Context {
                LineTone::Plain
            } else {
                line.tone()
            }
            .to_string(),
            text: &line.text,
        });
        Self {
            id: view.id,
            status: view.status().to_string(),
            step: &cause.step,
            subject: filled(&cause.subject),
            kind: if cause.is_gone { "gone" } else { "changed" },
            change: change(cause),
            severity: cause.severity().to_string(),
            explained_by: view.explained_by(),
            host_count: view.host_count(),
            rare_values: view.rare_values(),
            first_seen: time(view.first_seen_ms()),
            ended: time(view.ended_ms()),
            example_host: &cause.example_host,
            lines: lines.collect(),
            lines_omitted: cause.lines_omitted,
        }
    }
}

pub(super) fn change(cause: &CauseRecord) -> String {
    if cause.is_gone {
        ChangeKind::Removed
    } else {
        cause.change()
    }
    .to_string()
}

pub(super) fn severity(cause: &CauseRecord, record: &DifferenceRecord) -> String {
    record
        .severity
        .map_or(cause.severity(), |_| record.severity())
        .to_string()
}

/// One subject on one host, with its past.
#[derive(JsonSchema, Serialize)]
pub struct Difference<'a> {
    host: &'a str,
    address: &'a str,
    /// Such as `file:/etc/passwd`. The address, if the subject is sensitive.
    subject: &'a str,
    /// `added`, `removed` or `changed`.
    change: String,
    cause: &'a str,
    severity: String,
    changes: Vec<Change<'a>>,
    #[serde(flatten)]
    evidence: Evidence,
    status: String,
    first_seen: Time,
    last_seen: Time,
    ended: Time,
    /// It could not be read in its host's latest check.
    unconfirmed: bool,
    waiver: Option<Waiver<'a>>,
    /// Its host was new, and differed in this from its peers.
    stands_out: bool,
    /// Who accepted it into the baseline that the cluster holds, and why.
    accepted_by: Option<&'a str>,
    reason: Option<&'a str>,
    /// The window in which it was first seen, and that window's reason.
    window: Option<u64>,
    ticket: Option<&'a str>,
    /// It alerts nobody, since that window is open; or did not, when it ended.
    expected: bool,
}

/// Without values where they are contents, hashes, long or sensitive. The run's report has those that may be shown.
#[derive(JsonSchema, Serialize)]
struct Change<'a> {
    attribute: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<Value>,
}

impl<'a> Difference<'a> {
    pub fn of(cause: &'a CauseRecord, host: &'a HostRecord, record: &'a DifferenceRecord) -> Self {
        let changes = super::changes::values(cause).map(|(attribute, values)| {
            let (before, after) = values.unzip();
            Change {
                attribute,
                before,
                after,
            }
        });
        Self {
            host: &host.name,
            address: &record.address,
            subject: subject_in(cause, record),
            change: change(cause),
            cause: &record.cause,
            severity: severity(cause, record),
            changes: changes.collect(),
            evidence: Evidence::of(record.evidence.as_deref().cloned().unwrap_or_default()),
            status: record.status().to_string(),
            first_seen: time(record.first_seen_ms),
            last_seen: time(record.last_seen_ms),
            ended: time(record.ended_ms),
            unconfirmed: record.is_unconfirmed,
            waiver: record.waiver.as_ref().map(Waiver::of),
            stands_out: record.stands_out,
            accepted_by: record.acceptance.as_ref().map(|it| it.by.as_str()),
            reason: record.acceptance.as_ref().map(|it| it.reason.as_str()),
            window: record.ticket.as_ref().map(|it| it.window),
            ticket: record.ticket.as_ref().map(|it| it.reason.as_str()),
            expected: record.is_expected,
        }
    }

    /// Those of these causes that are open.
    pub fn open(causes: &[CauseView<'a>]) -> Vec<Self> {
        let of_cause = |view: &CauseView<'a>| {
            Vec::from_iter(
                view.open
                    .iter()
                    .map(|(host, record)| Self::of(view.cause, host, record)),
            )
        };
        causes.iter().flat_map(of_cause).collect()
    }
}

#[derive(JsonSchema, Serialize)]
pub struct Waiver<'a> {
    /// `active`, `expired`, `exceeded` or `unverifiable`.
    status: String,
    owner: &'a str,
    reason: &'a str,
    expires: Time,
}

impl<'a> Waiver<'a> {
    pub fn of(note: &'a WaiverNote) -> Self {
        Self {
            status: note.status().to_string(),
            owner: &note.owner,
            reason: &note.reason,
            expires: time(note.expires_ms),
        }
    }
}

/// The steps that were not read for one cause, on all hosts.
#[derive(JsonSchema, Serialize)]
pub struct Unread {
    cause: String,
    title: &'static str,
    fault: &'static str,
    host_count: usize,
    steps: u32,
    since: Time,
    example: String,
    advice: String,
}

impl Unread {
    pub fn of(view: &UnreadView<'_>) -> Self {
        let example = view.example();
        Self {
            cause: view.reason.to_string(),
            title: words::title(view.reason),
            fault: words::fault(view.reason),
            host_count: view.gaps.len(),
            steps: view.gaps.iter().map(|(_, gap)| gap.steps).sum(),
            since: time(view.since_ms()),
            example: example.detail,
            advice: example.advice,
        }
    }
}

#[derive(JsonSchema, Serialize)]
pub struct Host<'a> {
    name: &'a str,
    verdict: String,
    zone: Option<&'a str>,
    agent: Option<&'a str>,
    steps_read: u32,
    last_good_read: Time,
    /// Its open differences, and then those that have ended, the latest first.
    drift: Vec<Difference<'a>>,
    unread: Vec<Gap<'a>>,
    /// Each time that it was not read before, the latest first.
    past_unread: Vec<Gap<'a>>,
    verdicts: Vec<Verdict>,
}

#[derive(JsonSchema, Serialize)]
pub struct Gap<'a> {
    /// `unknown` if an earlier release did not keep it.
    cause: String,
    steps: u32,
    since: Time,
    ended: Time,
    detail: Option<&'a str>,
    /// The fingerprint of the key that the host showed, if `muster project approve` could make up for that.
    #[serde(skip_serializing_if = "Option::is_none")]
    host_key: Option<&'a str>,
}

impl<'a> Gap<'a> {
    pub(super) fn of(gap: &'a GapRecord) -> Self {
        let unread = gap.unread.as_ref();
        Self {
            cause: gap_cause(gap),
            steps: gap.steps,
            since: time(gap.since_ms),
            ended: time(gap.ended_ms),
            detail: unread.map(|unread| unread.detail.as_str()),
            host_key: unread.and_then(|unread| unread.host_key.as_deref()),
        }
    }
}

#[derive(JsonSchema, Serialize)]
struct Verdict {
    time: Time,
    verdict: String,
}

impl<'a> Host<'a> {
    pub fn of(history: &'a History, host: &'a HostRecord) -> Self {
        let records = host.differences.iter().chain(host.past.iter().rev());
        let verdicts = host.verdicts.iter().map(|it| Verdict {
            time: time(it.time_ms),
            verdict: it.verdict().to_string(),
        });
        Self {
            name: &host.name,
            verdict: host.verdict().to_string(),
            zone: filled(&host.zone),
            agent: filled(&host.agent),
            steps_read: host.steps_read,
            last_good_read: time(host.last_read_ms),
            drift: records
                .filter_map(|record| {
                    Some(Difference::of(
                        history.causes.get(&record.cause)?,
                        host,
                        record,
                    ))
                })
                .collect(),
            unread: host.gaps.iter().map(Gap::of).collect(),
            past_unread: host.past_gaps.iter().rev().map(Gap::of).collect(),
            verdicts: verdicts.collect(),
        }
    }
}

pub(super) fn gap_cause(gap: &GapRecord) -> String {
    gap.unread
        .as_ref()
        .map_or("unknown".into(), |unread| unread.reason().to_string())
}

/// A subject that the baseline has in one way on most hosts of some groups, and in another on the rest.
#[derive(JsonSchema, Serialize)]
pub struct Outlier<'a> {
    subject: &'a str,
    groups: &'a [String],
    peers: u32,
    host_count: u32,
    /// The first 20.
    hosts: &'a [String],
    deviations: &'a [String],
}

impl<'a> Outlier<'a> {
    pub fn of(record: &'a muster_proto::OutlierRecord) -> Self {
        Self {
            subject: &record.subject,
            groups: &record.groups,
            peers: record.peers,
            host_count: record.host_count,
            hosts: &record.hosts,
            deviations: &record.deviations,
        }
    }
}
