//! What is worth telling after a check: only what differs from before it, once for each cause.

mod drift;
mod gaps;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use muster_drift::words::{self, shorten};
use muster_proto::{CheckSummary, History};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// From one check, besides those that end an incident. One more alert counts the rest.
const MAX_ALERTS: usize = 100;
/// For a channel that has missed alerts.
const MAX_STILL_OPEN: usize = 2000;
const MAX_HOSTS: usize = 100;

const MAX_NAME_CHARS: usize = 200;

// Waiting alerts are stored in this form too: only ever add fields.
/// The body of a webhook.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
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
    /// How many hosts have this cause now, without a waiver. Close an incident at 0.
    pub open_host_count: usize,
    pub change: Vec<String>,
    /// The package whose change explains it, such as `package:openssl`.
    pub explained_by: Option<String>,
    /// Why its package does not explain it, and when it changed. They quote no log.
    pub notes: Vec<String>,
    pub detail: Option<String>,
    pub url: Option<String>,
    /// The id of the cause whose page it links to.
    #[serde(skip)]
    pub(crate) page: Option<String>,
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
    #[serde(rename = "check.stalled")]
    Stalled,
    #[serde(rename = "check.resumed")]
    Resumed,
    #[serde(rename = "hosts.unread")]
    Unread,
    #[serde(rename = "hosts.read_again")]
    ReadAgain,
    #[serde(rename = "hosts.unread_ended")]
    UnreadEnded,
    #[serde(rename = "drift.new")]
    New,
    #[serde(rename = "drift.waiver_ended")]
    WaiverEnded,
    #[serde(rename = "drift.resolved")]
    Resolved,
    #[serde(rename = "drift.accepted")]
    Accepted,
    #[serde(rename = "drift.left")]
    Left,
    #[serde(rename = "drift.superseded")]
    Superseded,
    #[serde(rename = "drift.waived")]
    Waived,
    #[serde(rename = "check.more")]
    More,
    #[default]
    #[serde(rename = "test")]
    Test,
}

impl Alert {
    /// Whether it tells a receiver to close an incident.
    pub(crate) fn is_closing(&self) -> bool {
        self.kind == Kind::Recovered || (self.cause.is_some() && self.open_host_count == 0)
    }

    /// Itself, and ever shorter forms for a receiver that refuses it.
    pub(crate) fn forms(self) -> [Self; 3] {
        let mut shorter = self.clone();
        shorter.hosts.truncate(10);
        shorter.change.truncate(5);
        shorter.detail = shorter
            .detail
            .map(|detail| shorten(&detail, MAX_NAME_CHARS));
        let shortest = Self {
            hosts: Vec::new(),
            change: Vec::new(),
            notes: Vec::new(),
            detail: None,
            step: None,
            subject: None,
            ..self.clone()
        };
        [self, shorter, shortest]
    }
}

/// The alerts for the last change to `after`, without their ids, project and links. Notes there what they leave out.
pub(crate) fn between(before: &History, after: &mut History) -> Vec<Alert> {
    let mut unannounced = BTreeSet::from_iter(before.unannounced.iter().cloned());
    let was_open = drift::open_hosts(before);
    let mut alerts = Vec::new();
    let mut room = MAX_ALERTS;
    let mut left_out = 0;
    for alert in all_between(before, after) {
        let incident = alert.cause.clone().unwrap_or_default();
        if alert.is_closing() && !unannounced.contains(&incident) {
            alerts.push(alert);
        } else if room > 0 {
            room -= 1;
            unannounced.remove(&incident);
            alerts.push(alert);
        } else {
            left_out += 1;
            let is_told = was_open.contains_key(incident.as_str())
                || alerts.iter().any(|sent| sent.cause == alert.cause);
            if !is_told {
                unannounced.insert(incident);
            }
        }
    }
    let open = drift::open_hosts(after);
    unannounced.retain(|incident| open.contains_key(incident.as_str()));
    after.unannounced = Vec::from_iter(unannounced);
    finished(alerts, left_out, "came or went", after)
}

/// All that is open, for a channel that has missed alerts.
pub(crate) fn still_open(history: &History) -> Vec<Alert> {
    let unannounced = BTreeSet::from_iter(&history.unannounced);
    let mut alerts = all_between(&History::default(), history);
    alerts.retain(|alert| matches!(alert.kind, Kind::Failed | Kind::Unread | Kind::New));
    let total = alerts.len();
    alerts.retain(|alert| {
        !alert
            .cause
            .as_ref()
            .is_some_and(|incident| unannounced.contains(incident))
    });
    alerts.truncate(MAX_STILL_OPEN);
    for alert in &mut alerts {
        alert.summary = format!("Still open. {}", alert.summary);
        alert.change.truncate(5);
        alert.hosts.truncate(10);
    }
    let left_out = total - alerts.len();
    finished(alerts, left_out, "are open", history)
}

/// In the order in which they are sent.
fn all_between(before: &History, after: &History) -> Vec<Alert> {
    let Some(check) = after.checks.last() else {
        return Vec::new();
    };
    let mut alerts = Vec::from_iter(about_the_check(before.checks.last(), check));
    alerts.extend(gaps::between(before, after));
    alerts.extend(drift::between(before, after, after.updated_ms));
    let gravity = |alert: &Alert| {
        after
            .causes
            .get(alert.page.as_ref()?)
            .map(super::view::gravity)
    };
    alerts.sort_by_cached_key(|alert| {
        (
            alert.kind,
            gravity(alert),
            Reverse(alert.host_count),
            alert.subject.clone(),
        )
    });
    alerts
}

fn finished(mut alerts: Vec<Alert>, left_out: usize, what: &str, history: &History) -> Vec<Alert> {
    if left_out > 0 {
        let summary = format!("{left_out} more causes {what}. `muster project history` lists them");
        alerts.push(Alert {
            kind: Kind::More,
            summary,
            ..Alert::default()
        });
    }
    let Some(summary) = history.checks.last() else {
        return alerts;
    };
    for alert in &mut alerts {
        alert.timestamp = words::time(history.updated_ms);
        alert.check = summary.check.as_ref().map(|check| check.number);
        alert.run = summary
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
