//! A project as people and programs see it. The page, its API and the commands all show these values.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use muster_proto::{
    AuditEntry, CheckSummary, ClusterStatus, DifferenceRecord, DriftStatus, GapRecord, History,
    HostRecord, HostVerdict, MemberStatus, ProjectStatus, Reason, Role, Scope, Tally, WaiverNote,
};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::text::{self, count};
use crate::waiver::waives;

/// Of every JSON document made from these values.
pub const FORMAT_VERSION: u32 = 1;

/// A project in one word. The worst comes first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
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
    pub fn of(last_check: Option<&CheckSummary>) -> Self {
        match last_check.map(|check| (check.failure.is_empty(), check.tally.unwrap_or_default())) {
            None => Self::Unchecked,
            Some((false, _)) => Self::Failed,
            Some((_, tally)) if tally.hosts_drifted > 0 => Self::Drifted,
            Some((_, tally)) if tally.steps_unread > 0 || tally.steps_read == 0 => Self::Incomplete,
            Some(_) => Self::Clean,
        }
    }

    /// The answer to "is it clean?".
    pub fn headline(self, tally: &Tally) -> String {
        let all = count(tally.hosts() as usize, "host");
        match self {
            Self::Failed => "Unknown: the last check failed".into(),
            Self::Unchecked => "Not checked yet".into(),
            Self::Drifted => format!("Drift on {} of {all}", tally.hosts_drifted),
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

/// The drift that has one cause.
pub struct CauseView<'a> {
    pub id: &'a str,
    pub cause: &'a muster_proto::CauseRecord,
    /// Each with its host, and sorted by it.
    pub open: Vec<(&'a HostRecord, &'a DifferenceRecord)>,
    pub past: Vec<(&'a HostRecord, &'a DifferenceRecord)>,
}

/// Open causes before waived ones and those before ended ones; then the newest and the widest first.
pub fn causes<'a>(
    history: &'a History,
    hosts: impl Iterator<Item = &'a HostRecord>,
) -> Vec<CauseView<'a>> {
    let mut by_id: BTreeMap<&str, CauseView<'a>> = BTreeMap::new();
    for host in hosts {
        for drift in host.differences.iter().chain(&host.past) {
            let Some((id, cause)) = history.causes.get_key_value(&drift.cause) else {
                continue;
            };
            let group = by_id.entry(id).or_insert(CauseView {
                id,
                cause,
                open: Vec::new(),
                past: Vec::new(),
            });
            if drift.ended_ms == 0 {
                &mut group.open
            } else {
                &mut group.past
            }
            .push((host, drift));
        }
    }
    let mut causes = Vec::from_iter(by_id.into_values());
    causes.sort_by_cached_key(CauseView::rank);
    causes
}

impl<'a> CauseView<'a> {
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        let position = ["new", "known", "waived"]
            .iter()
            .position(|status| *status == self.status());
        (
            position.unwrap_or(usize::MAX),
            Reverse(self.ended_ms()),
            Reverse(self.open.len()),
        )
    }

    /// `new`, `known`, `waived`, or how the last of it ended.
    pub fn status(&self) -> &'static str {
        let unwaived = self
            .open
            .iter()
            .map(|(_, drift)| drift)
            .filter(|drift| !waives(drift.waiver.as_ref()));
        let last_ended = || {
            self.past
                .iter()
                .map(|(_, drift)| drift)
                .max_by_key(|drift| drift.ended_ms)
        };
        let telling = unwaived
            .min_by_key(|drift| drift.status())
            .or(self.open.first().map(|(_, drift)| drift));
        telling
            .or_else(last_ended)
            .map_or("", |drift| status(drift))
    }

    /// The open drift or, if there is none, that which has ended.
    pub fn drifts(&self) -> &[(&'a HostRecord, &'a DifferenceRecord)] {
        if self.open.is_empty() {
            &self.past
        } else {
            &self.open
        }
    }

    pub fn host_names(&self) -> Vec<&'a str> {
        let mut names = Vec::from_iter(self.drifts().iter().map(|(host, _)| host.name.as_str()));
        names.dedup();
        names
    }

    pub fn first_seen_ms(&self) -> i64 {
        self.drifts()
            .iter()
            .map(|(_, drift)| drift.first_seen_ms)
            .min()
            .unwrap_or(0)
    }

    /// Zero while any of it is open.
    pub fn ended_ms(&self) -> i64 {
        self.drifts()
            .iter()
            .map(|(_, drift)| drift.ended_ms)
            .max()
            .unwrap_or(0)
    }

    pub fn waivers(&self) -> Vec<&'a WaiverNote> {
        let notes = self
            .open
            .iter()
            .filter_map(|(_, drift)| drift.waiver.as_ref());
        BTreeMap::from_iter(notes.map(|it| ((it.status, &it.owner, &it.reason, it.expires_ms), it)))
            .into_values()
            .collect()
    }

    pub fn to_json(&self) -> Value {
        let lines = self
            .cause
            .lines
            .iter()
            .map(|line| json!({"tone": line.tone().to_string(), "text": line.text}));
        json!({
            "id": self.id,
            "status": self.status(),
            "step": self.cause.step,
            "subject": filled(&self.cause.subject),
            "kind": if self.cause.is_gone { "gone" } else { "changed" },
            "host_count": self.host_names().len(),
            "first_seen": Time(self.first_seen_ms()),
            "ended": Time(self.ended_ms()),
            "example_host": self.cause.example_host,
            "lines": Value::from_iter(lines),
            "lines_omitted": self.cause.lines_omitted,
        })
    }
}

/// A drift's own status, or `waived`.
pub fn status(drift: &DifferenceRecord) -> &'static str {
    match drift.status() {
        DriftStatus::New | DriftStatus::Known if waives(drift.waiver.as_ref()) => "waived",
        DriftStatus::New => "new",
        DriftStatus::Known => "known",
        DriftStatus::Resolved => "resolved",
        DriftStatus::Accepted => "accepted",
        DriftStatus::Superseded => "superseded",
    }
}

/// The hosts with steps that were not read for one cause.
pub struct UnreadView<'a> {
    pub cause: Reason,
    pub gaps: Vec<(&'a HostRecord, &'a GapRecord)>,
}

/// The widest first.
pub fn missing<'a>(hosts: impl Iterator<Item = &'a HostRecord>) -> Vec<UnreadView<'a>> {
    let mut by_cause: BTreeMap<Reason, Vec<_>> = BTreeMap::new();
    for host in hosts {
        host.gaps
            .iter()
            .for_each(|gap| by_cause.entry(gap.reason()).or_default().push((host, gap)));
    }
    let mut groups = Vec::from_iter(
        by_cause
            .into_iter()
            .map(|(cause, gaps)| UnreadView { cause, gaps }),
    );
    groups.sort_by_key(|group| Reverse(group.gaps.len()));
    groups
}

impl UnreadView<'_> {
    /// That of the first host.
    pub fn example(&self) -> muster_proto::Unread {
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

    pub fn to_json(&self) -> Value {
        let example = self.example();
        json!({
            "cause": self.cause.to_string(),
            "title": self.cause.title(),
            "fault": self.cause.fault(),
            "host_count": self.gaps.len(),
            "steps": self.gaps.iter().map(|(_, gap)| gap.steps).sum::<u32>(),
            "since": Time(self.since_ms()),
            "example": example.detail,
            "advice": example.advice,
        })
    }
}

pub fn project_json(project: &ProjectStatus) -> Value {
    let channels = project.channels.iter().map(|it| {
        json!({"name": it.name, "waiting": it.waiting, "delivered": it.delivered, "dropped": it.dropped, "problem": filled(&it.problem)})
    });
    let run = project.run.as_ref();
    let under_way = project.pending.first().map(|check| {
        json!({"number": check.number, "run": run.map(|it| it.id), "hosts": run.map(|it| it.hosts), "hosts_answered": run.map(|it| it.hosts_answered)})
    });
    json!({
        "name": project.name,
        "standing": Standing::of(project.last_check.as_ref()),
        "schedule": project.schedule,
        "next_check": Time(project.next_check_ms),
        "last_complete_check": Time(project.last_complete_ms),
        "last_check": project.last_check.as_ref().map(check_json),
        "under_way": under_way,
        "channels": Value::from_iter(channels),
    })
}

pub fn check_json(summary: &CheckSummary) -> Value {
    let (check, tally) = (
        summary.check.clone().unwrap_or_default(),
        summary.tally.unwrap_or_default(),
    );
    json!({
        "number": check.number,
        "trigger": check.trigger().to_string(),
        "by": filled(&check.by),
        "recheck": check.is_recheck,
        "runs": check.runs,
        "due": Time(check.due_ms),
        "started": Time(summary.started_ms),
        "ended": Time(summary.ended_ms),
        "failure": filled(&summary.failure),
        "serial": summary.failure.is_empty().then_some(summary.serial),
        "hosts": {
            "clean": tally.hosts_clean, "drifted": tally.hosts_drifted, "waived": tally.hosts_waived,
            "unread": tally.hosts_unread, "skipped": tally.hosts_skipped,
        },
        "steps": {"read": tally.steps_read, "unread": tally.steps_unread, "drifted": tally.steps_drifted, "waived": tally.steps_waived},
    })
}

pub fn host_json(host: &HostRecord) -> Value {
    let gaps = host.gaps.iter().map(|gap| {
        let detail = gap.unread.as_ref().map(|unread| &unread.detail);
        json!({"cause": gap.reason().to_string(), "steps": gap.steps, "since": Time(gap.since_ms), "detail": detail})
    });
    let turns = host
        .verdicts
        .iter()
        .map(|turn| json!({"time": Time(turn.time_ms), "verdict": turn.verdict().to_string()}));
    json!({
        "name": host.name,
        "verdict": host.verdict().to_string(),
        "zone": filled(&host.zone),
        "agent": filled(&host.agent),
        "steps_read": host.steps_read,
        "last_good_read": Time(host.last_read_ms),
        "drift": Value::from_iter(host.differences.iter().chain(host.past.iter().rev()).map(drift_json)),
        "unread": Value::from_iter(gaps),
        "verdicts": Value::from_iter(turns),
    })
}

pub(crate) fn drift_json(drift: &DifferenceRecord) -> Value {
    json!({
        "address": drift.address,
        "cause": drift.cause,
        "status": drift.status().to_string(),
        "first_seen": Time(drift.first_seen_ms),
        "last_seen": Time(drift.last_seen_ms),
        "ended": Time(drift.ended_ms),
        "unconfirmed": drift.is_unconfirmed,
        "waiver": drift.waiver.as_ref().map(waiver_json),
    })
}

pub fn waiver_json(note: &WaiverNote) -> Value {
    json!({"status": note.status().to_string(), "owner": note.owner, "reason": note.reason, "expires": Time(note.expires_ms)})
}

pub fn audit_json(entry: &AuditEntry) -> Value {
    json!({"time": Time(entry.time_ms), "by": entry.by, "action": entry.action, "subject": entry.subject})
}

/// The cluster's leader, controllers and agents.
pub fn cluster_json(status: &ClusterStatus) -> Value {
    let with_role = |role| {
        status
            .members
            .iter()
            .filter(move |member| member.role() == role)
    };
    let controllers = with_role(Role::Controller).map(|it| {
        json!({"name": it.name, "address": it.address, "voter": it.voter, "connected": it.connected, "lag": it.lag})
    });
    let agents = with_role(Role::Agent).map(|it| {
        let Scope { zone, networks, via } = it.scope.clone().unwrap_or_default();
        json!({"name": it.name, "zone": zone, "connected": it.connected, "networks": networks, "via": via, "version": it.version})
    });
    json!({"leader": filled(&status.leader), "controllers": Value::from_iter(controllers), "agents": Value::from_iter(agents)})
}

/// What a controller is to its group.
pub fn part(status: &ClusterStatus, controller: &MemberStatus) -> &'static str {
    match controller.voter {
        true if controller.address == status.leader => "leader",
        true => "voter",
        false => "learner",
    }
}

/// What an agent may dial, in words.
pub fn reach(scope: &Scope) -> String {
    let entries = scope
        .networks
        .iter()
        .cloned()
        .chain(scope.via.iter().map(|jump_host| format!("via {jump_host}")));
    if scope.is_unlimited() {
        "any address".into()
    } else {
        Vec::from_iter(entries).join(", ")
    }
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

fn filled(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

/// RFC 3339, or null for zero.
struct Time(i64);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.0 != 0)
            .then(|| text::time(self.0))
            .serialize(serializer)
    }
}
