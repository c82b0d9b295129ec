//! What is worth telling after a check: only what differs from before it, once for each cause.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::json::filled;
use super::view::{self, CauseView, Status};
use muster_proto::{CheckSummary, DifferenceRecord, GapRecord, History, HostRecord, Reason};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use muster_drift::waiver::{explain, waives};
use muster_drift::words::{self, count, shorten};

/// From one check. One more alert counts the rest.
const MAX_ALERTS: usize = 100;
const MAX_HOSTS: usize = 100;
const MAX_LINES: usize = 30;
const MAX_NAME_CHARS: usize = 200;

// Waiting alerts are stored in this form too: only ever add fields.
/// The body of a webhook.
#[derive(Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct Alert {
    pub format_version: u32,
    /// The same at each try, so that a receiver can tell a repeat.
    pub id: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub timestamp: String,
    pub project: String,
    pub check: Option<u64>,
    pub run: Option<u64>,
    pub summary: String,
    /// The id of a drift's cause, or why steps were not read.
    pub cause: Option<String>,
    pub step: Option<String>,
    /// Such as `file:/etc/motd`. Null if it is sensitive.
    pub subject: Option<String>,
    /// `high`, `medium` or `low`.
    pub severity: Option<String>,
    pub host_count: usize,
    pub hosts: Vec<String>,
    /// How many hosts have this cause now.
    pub open_host_count: usize,
    pub change: Vec<String>,
    pub detail: Option<String>,
    pub url: Option<String>,
}

/// In the order in which one check's alerts are sent.
#[derive(
    Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize,
)]
pub enum Kind {
    #[serde(rename = "check.failed")]
    Failed,
    #[serde(rename = "check.recovered")]
    Recovered,
    #[serde(rename = "hosts.unread")]
    Unread,
    #[serde(rename = "hosts.read_again")]
    ReadAgain,
    #[serde(rename = "drift.new")]
    New,
    #[serde(rename = "drift.waiver_ended")]
    WaiverEnded,
    #[serde(rename = "drift.resolved")]
    Resolved,
    #[serde(rename = "drift.accepted")]
    Accepted,
    #[serde(rename = "check.more")]
    More,
    #[default]
    #[serde(rename = "test")]
    Test,
}

/// The alerts for the last check of `after`, without their ids, project and links.
pub(crate) fn between(before: &History, after: &History) -> Vec<Alert> {
    let Some(check) = after.checks.last() else {
        return Vec::new();
    };
    let earlier = before
        .hosts
        .iter()
        .flat_map(|host| [(host.key(), host), (host.name.as_str(), host)]);
    let earlier: HashMap<&str, &HostRecord> = earlier.collect();
    let nothing = HostRecord::default();
    let before_of = |host: &HostRecord| {
        earlier
            .get(host.key())
            .or(earlier.get(&*host.name))
            .copied()
            .unwrap_or(&nothing)
    };
    let pairs = Vec::from_iter(after.hosts.iter().map(|host| (before_of(host), host)));

    let mut alerts = Vec::from_iter(about_the_check(before.checks.last(), check));
    alerts.extend(about_gaps(&pairs));
    alerts.extend(about_drift(before, after, check.ended_ms));
    let severity = |alert: &Alert| {
        after
            .causes
            .get(alert.cause.as_ref()?)
            .map(|cause| cause.severity())
    };
    alerts.sort_by_key(|alert| {
        (
            alert.kind,
            Reverse(severity(alert)),
            Reverse(alert.host_count),
        )
    });
    if alerts.len() > MAX_ALERTS + 1 {
        let rest = alerts.split_off(MAX_ALERTS).len();
        let summary =
            format!("{rest} more causes came or went. `muster project history` lists them");
        alerts.push(Alert {
            kind: Kind::More,
            summary,
            ..Alert::default()
        });
    }
    for alert in &mut alerts {
        alert.timestamp = words::time(check.ended_ms);
        alert.check = check.check.as_ref().map(|check| check.number);
        alert.run = check
            .check
            .as_ref()
            .and_then(|check| check.runs.last().copied());
    }
    alerts
}

fn about_the_check(earlier: Option<&CheckSummary>, check: &CheckSummary) -> Option<Alert> {
    let (kind, summary) = match (
        earlier.is_some_and(|it| !it.failure.is_empty()),
        !check.failure.is_empty(),
    ) {
        (false, true) => (
            Kind::Failed,
            "The check failed, so drift would go unnoticed",
        ),
        (true, false) => (Kind::Recovered, "Checks work again"),
        _ => return None,
    };
    let detail = Some(check.failure.clone()).filter(|failure| !failure.is_empty());
    Some(Alert {
        kind,
        summary: summary.into(),
        detail,
        ..Alert::default()
    })
}

/// A host before and after the check.
type Pair<'a> = (&'a HostRecord, &'a HostRecord);

fn about_gaps<'a>(pairs: &[Pair<'a>]) -> Vec<Alert> {
    let mut groups: BTreeMap<(Kind, Reason), Vec<(&str, &GapRecord)>> = BTreeMap::new();
    let mut open: HashMap<Reason, usize> = HashMap::new();
    for &(before, after) in pairs {
        let only_in = |one: &'a HostRecord, other: &HostRecord| {
            Vec::from_iter(
                one.gaps
                    .iter()
                    .filter(|gap| other.gap(gap.reason()).is_none()),
            )
        };
        let opened = only_in(after, before);
        let closed = only_in(before, after);
        after
            .gaps
            .iter()
            .for_each(|gap| *open.entry(gap.reason()).or_default() += 1);
        // Failing in another way, or leaving the state, is not being read again.
        let is_read_again = opened.is_empty() && after.steps_read > 0;
        let opened = opened.into_iter().map(|gap| (Kind::Unread, gap));
        let closed = closed
            .into_iter()
            .filter(|_| is_read_again)
            .map(|gap| (Kind::ReadAgain, gap));
        for (kind, gap) in opened.chain(closed) {
            groups
                .entry((kind, gap.reason()))
                .or_default()
                .push((&after.name, gap));
        }
    }
    let alert = |((kind, cause), members): ((Kind, Reason), Vec<(&str, &GapRecord)>)| {
        let mut alert = on_hosts(kind, members.iter().map(|(host, _)| *host));
        let hosts = count(alert.host_count, "host");
        let unread = members[0].1.unread.clone().unwrap_or_default();
        (alert.summary, alert.detail) = match kind {
            Kind::Unread => (
                format!("{hosts} not read: {}", muster_drift::words::title(cause)),
                Some(format!("{} {}", unread.detail, unread.advice)),
            ),
            _ => (
                format!(
                    "{hosts} read again, after: {}",
                    muster_drift::words::title(cause)
                ),
                None,
            ),
        };
        Alert {
            cause: Some(cause.to_string()),
            open_host_count: open.get(&cause).copied().unwrap_or(0),
            ..alert
        }
    };
    groups.into_iter().map(alert).collect()
}

fn about_drift(before: &History, after: &History, now_ms: i64) -> Vec<Alert> {
    let earlier = before.hosts.iter().flat_map(|host| &host.differences);
    let waived = earlier.filter(|record| waives(record.waiver.as_ref()));
    let waived = HashSet::<(&str, &str)>::from_iter(
        waived.map(|record| (&*record.address, &*record.element)),
    );
    // A record of a whole step stands for each of its elements.
    let was_waived = |record: &DifferenceRecord| {
        [&record.element, ""]
            .into_iter()
            .any(|element| waived.contains(&(&record.address, element)))
    };
    let kind = |record: &DifferenceRecord| match Status::of(record) {
        _ if waives(record.waiver.as_ref()) => None,
        Status::New if record.first_seen_ms == now_ms => Some(Kind::New),
        Status::New | Status::Known if was_waived(record) => Some(Kind::WaiverEnded),
        Status::Resolved if record.ended_ms == now_ms => Some(Kind::Resolved),
        Status::Accepted if record.ended_ms == now_ms => Some(Kind::Accepted),
        _ => None,
    };

    let mut alerts = Vec::new();
    for view in view::causes(after, after.hosts.iter()) {
        let mut by_kind: BTreeMap<Kind, Vec<(&str, &DifferenceRecord)>> = BTreeMap::new();
        for &(host, record) in view.open.iter().chain(&view.past) {
            if let Some(kind) = kind(record) {
                by_kind.entry(kind).or_default().push((&host.name, record));
            }
        }
        alerts.extend(
            by_kind
                .iter()
                .map(|(kind, members)| about_cause(*kind, &view, members)),
        );
    }
    alerts
}

fn about_cause(kind: Kind, view: &CauseView<'_>, members: &[(&str, &DifferenceRecord)]) -> Alert {
    let alert = on_hosts(kind, members.iter().map(|(host, _)| *host));
    let what = format!(
        "{} on {}",
        shorten(&view.headline(), MAX_NAME_CHARS),
        count(alert.host_count, "host")
    );
    let lines = view
        .cause
        .lines
        .iter()
        .map(|line| line.text.clone())
        .chain(view.rare_values());
    let waiver = members[0]
        .1
        .waiver
        .as_ref()
        .filter(|_| matches!(kind, Kind::New | Kind::WaiverEnded));
    Alert {
        summary: match kind {
            Kind::New => format!("New drift: {what}"),
            Kind::WaiverEnded => format!("No longer waived: {what}"),
            Kind::Resolved => format!("Put back: {what}"),
            _ => format!("Accepted into the state: {what}"),
        },
        cause: Some(view.id.to_owned()),
        step: Some(shorten(&view.cause.step, MAX_NAME_CHARS)),
        subject: filled(&view.cause.subject).map(|subject| shorten(subject, MAX_NAME_CHARS)),
        severity: Some(view.cause.severity().to_string()),
        open_host_count: if view.open.is_empty() {
            0
        } else {
            view.host_names().len()
        },
        change: lines
            .take(MAX_LINES)
            .map(|line| shorten(&line, MAX_NAME_CHARS))
            .collect(),
        detail: waiver.map(explain),
        ..alert
    }
}

/// `hosts` are sorted.
fn on_hosts<'a>(kind: Kind, hosts: impl Iterator<Item = &'a str>) -> Alert {
    let mut hosts = Vec::from_iter(hosts);
    hosts.dedup();
    let listed = hosts
        .iter()
        .take(MAX_HOSTS)
        .map(|host| shorten(host, MAX_NAME_CHARS))
        .collect();
    Alert {
        kind,
        host_count: hosts.len(),
        hosts: listed,
        ..Alert::default()
    }
}
