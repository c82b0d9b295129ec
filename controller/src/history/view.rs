//! A history as people see it. The page, its API and the commands all show these values.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

use muster_drift::waiver::waives;
use muster_drift::words::{self, count};
use muster_drift::{Audience, Conclusion, evidence, variants};
use muster_proto::{
    CauseRecord, CheckSummary, DifferenceRecord, DriftStatus, GapRecord, History, HostRecord,
    HostVerdict, Reason, Severity, Tally, Ticket, Unread, WaiverNote,
};
use schemars::JsonSchema;
use serde::Serialize;

/// A project in one word. The worst comes first.
#[derive(Clone, Copy, Debug, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// The last check gave no verdicts.
    Failed,
    Drifted,
    /// No drift was seen, but not everything was read.
    Incomplete,
    Unchecked,
    /// All was read, and any drift is waived.
    Clean,
}

impl Standing {
    /// As a check left it.
    pub fn of(check: &CheckSummary) -> Self {
        Self::now(Some(check), check.tally)
    }

    /// `tally` has what was accepted since the last check.
    pub fn now(last_check: Option<&CheckSummary>, tally: Option<Tally>) -> Self {
        let Some(check) = last_check else {
            return Self::Unchecked;
        };
        let tally = tally.unwrap_or_default();
        match conclusion(&tally) {
            _ if !check.failure.is_empty() => Self::Failed,
            Conclusion::Clean => Self::Clean,
            Conclusion::Incomplete if tally.hosts_drifted == 0 => Self::Incomplete,
            Conclusion::Incomplete | Conclusion::Drifted => Self::Drifted,
        }
    }

    /// The answer to "is it clean?".
    pub fn headline(self, tally: &Tally) -> String {
        let all = count(tally.hosts() as usize, "host");
        match self {
            Self::Failed => "Unknown: the last check failed".into(),
            Self::Unchecked => "Not checked yet".into(),
            Self::Drifted => format!("Drift on {} of {all}", tally.hosts_drifted),
            Self::Incomplete if tally.hosts() == 0 => "Nothing was read: it has no hosts".into(),
            Self::Incomplete if tally.steps_unread == 0 => {
                "Nothing was read: the state skips every step".into()
            }
            Self::Incomplete => format!("{} of {all} not fully read", tally.hosts_unread),
            Self::Clean if tally.hosts_waived > 0 => {
                format!("Clean, with waivers on {} of {all}", tally.hosts_waived)
            }
            Self::Clean => format!(
                "Clean: no drift on {}",
                count(tally.hosts_clean as usize, "host")
            ),
        }
    }
}

pub fn conclusion(tally: &Tally) -> Conclusion {
    Conclusion::of(
        tally.steps_read as usize,
        tally.steps_unread as usize,
        tally.steps_drifted as usize,
    )
}

pub fn tally<'a>(hosts: impl Iterator<Item = &'a HostRecord>) -> Tally {
    let mut tally = Tally::default();
    for host in hosts {
        match host.verdict() {
            HostVerdict::Clean => tally.hosts_clean += 1,
            HostVerdict::Drifted => tally.hosts_drifted += 1,
            HostVerdict::Waived => tally.hosts_waived += 1,
            HostVerdict::Unread => tally.hosts_unread += 1,
            HostVerdict::Skipped => tally.hosts_skipped += 1,
            HostVerdict::Removed => continue,
        }
        tally.steps_read += host.steps_read;
        tally.steps_unread += host.gaps.iter().map(|gap| gap.steps).sum::<u32>();
        let mut most_pressing: HashMap<&str, Status> = HashMap::new();
        for record in &host.differences {
            let status = most_pressing
                .entry(&record.address)
                .or_insert(Status::Waived);
            *status = Status::of(record).min(*status);
        }
        for status in most_pressing.into_values() {
            tally.steps_waived += u32::from(status == Status::Waived);
            tally.steps_drifted += u32::from(status != Status::Waived);
            tally.steps_expected += u32::from(status == Status::Expected);
        }
    }
    tally
}

/// How many hosts have each verdict, the worst first.
pub fn verdicts(tally: &Tally) -> [(HostVerdict, u32); 5] {
    [
        (HostVerdict::Drifted, tally.hosts_drifted),
        (HostVerdict::Unread, tally.hosts_unread),
        (HostVerdict::Waived, tally.hosts_waived),
        (HostVerdict::Clean, tally.hosts_clean),
        (HostVerdict::Skipped, tally.hosts_skipped),
    ]
}

/// The hosts that are still in the state.
pub(crate) fn present(history: &History) -> impl Iterator<Item = &HostRecord> {
    history
        .hosts
        .iter()
        .filter(|host| host.verdict() != HostVerdict::Removed)
}

/// Where a difference or a cause stands. What needs attention comes first.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Status {
    New,
    Known,
    Expected,
    Waived,
    Resolved,
    Accepted,
    Superseded,
    Left,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::New => "new",
            Self::Known => "known",
            Self::Expected => "expected",
            Self::Waived => "waived",
            Self::Resolved => "resolved",
            Self::Accepted => "accepted",
            Self::Superseded => "superseded",
            Self::Left => "left",
        })
    }
}

impl Status {
    pub fn of(record: &DifferenceRecord) -> Self {
        match record.status() {
            DriftStatus::New | DriftStatus::Known if waives(record.waiver.as_ref()) => Self::Waived,
            DriftStatus::New | DriftStatus::Known if record.is_expected => Self::Expected,
            DriftStatus::New => Self::New,
            DriftStatus::Known => Self::Known,
            DriftStatus::Resolved => Self::Resolved,
            DriftStatus::Accepted => Self::Accepted,
            DriftStatus::Superseded => Self::Superseded,
            DriftStatus::Left => Self::Left,
        }
    }
}

/// A cause with its differences.
pub struct CauseView<'a> {
    pub id: &'a str,
    pub cause: &'a CauseRecord,
    /// Each with its host, and sorted by it.
    pub open: Vec<(&'a HostRecord, &'a DifferenceRecord)>,
    pub past: Vec<(&'a HostRecord, &'a DifferenceRecord)>,
    /// In place of both, in a list of causes that have ended.
    pub ending: Option<&'a Ending>,
}

/// What the differences of a cause that has ended come to.
#[derive(Clone)]
pub struct Ending {
    pub status: Status,
    pub is_held: bool,
    pub explained_by: Option<String>,
    pub host_count: usize,
    pub first_seen_ms: i64,
    pub ended_ms: i64,
}

/// Open causes before waived ones and those before ended ones; then the unexplained, the worst, the newest and the
/// widest first.
pub fn causes<'a>(
    history: &'a History,
    hosts: impl Iterator<Item = &'a HostRecord>,
) -> Vec<CauseView<'a>> {
    let mut by_id: BTreeMap<&str, CauseView<'a>> = BTreeMap::new();
    for host in hosts {
        for record in host.differences.iter().chain(&host.past) {
            let Some((id, cause)) = history.causes.get_key_value(&record.cause) else {
                continue;
            };
            let view = by_id.entry(id).or_insert(CauseView {
                id,
                cause,
                open: Vec::new(),
                past: Vec::new(),
                ending: None,
            });
            if record.ended_ms == 0 {
                view.open.push((host, record));
            } else {
                view.past.push((host, record));
            }
        }
    }
    let mut causes = Vec::from_iter(by_id.into_values());
    causes.sort_by_cached_key(CauseView::rank);
    causes
}

impl<'a> CauseView<'a> {
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        let status = self.status();
        let group = (
            self.open.is_empty(),
            status == Status::Waived,
            status == Status::Expected,
            Reverse(self.ended_ms()),
        );
        (
            group,
            self.is_held(),
            gravity(self.cause),
            status,
            Reverse(self.open.len()),
        )
    }

    fn open_or_past(&self) -> &[(&'a HostRecord, &'a DifferenceRecord)] {
        if self.open.is_empty() {
            &self.past
        } else {
            &self.open
        }
    }

    /// Whether changes to packages stand for all of it.
    pub fn is_held(&self) -> bool {
        match self.ending {
            Some(ending) => ending.is_held,
            None => self.open_or_past().iter().all(|(_, record)| record.is_held),
        }
    }

    /// The subject of the package that explains all of it.
    pub fn explained_by(&self) -> Option<String> {
        if let Some(ending) = self.ending {
            return ending.explained_by.clone();
        }
        let mut packages = self
            .differences()
            .into_iter()
            .map(|(_, record)| record.explained_by());
        let first = packages.next()??;
        packages.all(|package| package.is_some()).then_some(first)
    }

    /// Why it is not explained, when it changed, and who may have done it. A viewer's history has no leads.
    pub fn notes(&self) -> Vec<String> {
        notes(
            self.differences()
                .into_iter()
                .map(|(host, record)| (host.name.as_str(), record)),
            Audience::Trusted,
        )
    }

    /// That of its most pressing difference, or how the last of them ended.
    pub fn status(&self) -> Status {
        if let Some(ending) = self.ending {
            return ending.status;
        }
        let most_pressing = self.open.iter().map(|(_, record)| Status::of(record)).min();
        let last_ended = || {
            self.past
                .iter()
                .map(|(_, record)| record)
                .max_by_key(|record| record.ended_ms)
        };
        most_pressing
            .or_else(|| last_ended().map(|record| Status::of(record)))
            .expect("a view has a difference")
    }

    pub fn headline(&self) -> String {
        words::headline(self.cause)
    }

    /// The open differences or, if there are none, those that have ended. Those that a package's change holds count
    /// only if there are no others.
    pub fn differences(&self) -> Vec<(&'a HostRecord, &'a DifferenceRecord)> {
        let is_held = self.is_held();
        self.open_or_past()
            .iter()
            .filter(|(_, record)| record.is_held == is_held)
            .copied()
            .collect()
    }

    pub fn host_count(&self) -> usize {
        self.ending
            .map_or_else(|| self.host_names().len(), |ending| ending.host_count)
    }

    pub fn host_names(&self) -> Vec<&'a str> {
        let mut names = Vec::from_iter(
            self.differences()
                .iter()
                .map(|(host, _)| host.name.as_str()),
        );
        names.dedup();
        names
    }

    pub fn first_seen_ms(&self) -> i64 {
        if let Some(ending) = self.ending {
            return ending.first_seen_ms;
        }
        self.differences()
            .iter()
            .map(|(_, record)| record.first_seen_ms)
            .min()
            .unwrap_or(0)
    }

    /// Zero while any of it is open.
    pub fn ended_ms(&self) -> i64 {
        if let Some(ending) = self.ending {
            return ending.ended_ms;
        }
        self.differences()
            .iter()
            .map(|(_, record)| record.ended_ms)
            .max()
            .unwrap_or(0)
    }

    pub fn waivers(&self) -> Vec<&'a WaiverNote> {
        let notes = self
            .open
            .iter()
            .filter_map(|(_, record)| record.waiver.as_ref());
        let distinct = notes.map(|note| {
            (
                (note.status, &note.owner, &note.reason, note.expires_ms),
                note,
            )
        });
        BTreeMap::from_iter(distinct).into_values().collect()
    }

    /// For a content that is known only by its hash, and is not the same on all hosts.
    pub fn rare_values(&self) -> Option<String> {
        let hashed = self
            .open
            .iter()
            .filter(|(_, record)| !record.variant.is_empty() && !record.is_held);
        words::rare_values(&variants(
            hashed.map(|(host, record)| (&record.variant, host.name.as_str())),
        ))
    }
}

/// The least comes first: what no upgrade explains, and of that the worst.
pub(crate) type Gravity = (bool, Reverse<Severity>, Reverse<u32>);

pub(crate) fn gravity(cause: &CauseRecord) -> Gravity {
    (
        !cause.upgrade.is_empty(),
        Reverse(cause.severity()),
        Reverse(cause.urgency),
    )
}

pub(crate) fn notes<'a>(
    records: impl Iterator<Item = (&'a str, &'a DifferenceRecord)>,
    audience: Audience,
) -> Vec<String> {
    let mut hosts = Vec::new();
    let mut newcomers = Vec::new();
    let mut tickets = BTreeMap::new();
    for (host, record) in records {
        hosts.extend(record.evidence.as_deref().map(|evidence| (host, evidence)));
        newcomers.extend(record.stands_out.then_some(host));
        tickets.extend(record.ticket.as_deref().map(|it| (it.window, it)));
    }
    hosts.dedup_by_key(|(host, _)| *host);
    newcomers.dedup();
    let standing_out =
        (!newcomers.is_empty()).then(|| format!("{}: {STANDS_OUT}", words::some_of(&newcomers, 3)));
    standing_out
        .into_iter()
        .chain(tickets.into_values().take(3).map(ticket))
        .chain(evidence::notes(&hosts, audience, 1))
        .collect()
}

pub(crate) const STANDS_OUT: &str = "a new host, which differs in this from its peers";

pub(crate) fn ticket(ticket: &Ticket) -> String {
    format!("first seen in window {}: {}", ticket.window, ticket.reason)
}

/// What a difference is about. A sensitive subject goes by its step's address.
pub(crate) fn subject<'a>(history: &'a History, record: &'a DifferenceRecord) -> &'a str {
    let cause = history.causes.get(&record.cause);
    cause.map_or(&record.address, |cause| subject_in(cause, record))
}

/// The same, with its cause at hand.
pub(super) fn subject_in<'a>(cause: &'a CauseRecord, record: &'a DifferenceRecord) -> &'a str {
    super::json::filled(&cause.subject).unwrap_or(&record.address)
}

/// Such as "Accepted by ana: CHG-1042".
pub fn acceptance(record: &DifferenceRecord) -> Option<String> {
    let acceptance = record.acceptance.as_ref()?;
    Some(format!(
        "Accepted by {}: {}",
        acceptance.by, acceptance.reason
    ))
}

/// The hosts with steps that were not read for one reason.
pub struct UnreadView<'a> {
    pub reason: Reason,
    pub gaps: Vec<(&'a HostRecord, &'a GapRecord)>,
}

/// The widest first.
pub fn unread<'a>(hosts: impl Iterator<Item = &'a HostRecord>) -> Vec<UnreadView<'a>> {
    let mut by_reason: BTreeMap<Reason, Vec<_>> = BTreeMap::new();
    for host in hosts {
        for gap in &host.gaps {
            by_reason.entry(gap.reason()).or_default().push((host, gap));
        }
    }
    let mut views = Vec::from_iter(
        by_reason
            .into_iter()
            .map(|(reason, gaps)| UnreadView { reason, gaps }),
    );
    views.sort_by_key(|view| Reverse(view.gaps.len()));
    views
}

impl UnreadView<'_> {
    /// That of the first host.
    pub fn example(&self) -> Unread {
        self.gaps
            .first()
            .and_then(|(_, gap)| gap.unread.clone())
            .unwrap_or_default()
    }

    pub fn since_ms(&self) -> i64 {
        self.gaps
            .iter()
            .map(|(_, gap)| gap.since_ms)
            .min()
            .unwrap_or(0)
    }
}
