//! What is worth telling after a check: only what differs from before it, once for each cause.

mod drift;
mod filter;
mod gaps;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use muster_drift::words::{self, shorten};
use muster_proto::{AlertChannel, CheckSummary, History, Lines, Severity, Unheard, Window};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{view, windows};
pub(crate) use filter::Filter;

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
    /// The window that has ended, or that this drift is left from.
    pub window: Option<u64>,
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
    #[serde(rename = "window.closed")]
    WindowClosed,
    #[serde(rename = "check.more")]
    More,
    #[default]
    #[serde(rename = "test")]
    Test,
}

impl Kind {
    /// Those that a channel can ask for.
    const ALL: [Self; 15] = [
        Self::Failed,
        Self::Recovered,
        Self::Stalled,
        Self::Resumed,
        Self::Unread,
        Self::ReadAgain,
        Self::UnreadEnded,
        Self::New,
        Self::WaiverEnded,
        Self::Resolved,
        Self::Accepted,
        Self::Left,
        Self::Superseded,
        Self::Waived,
        Self::WindowClosed,
    ];

    pub(crate) fn name(self) -> String {
        serde_json::json!(self)
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }
}

/// An alert, and the names of the channels that it is for.
pub(crate) type Addressed = (Alert, Vec<String>);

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

/// One that a later release no longer takes lets everything through, since silence would be worse.
pub(crate) fn filter_of(channel: &AlertChannel) -> Filter {
    Filter::parse(channel.filter.as_ref()).unwrap_or_default()
}

/// The alerts for the last change to `after`, without their ids, project and links. Notes there what they leave out.
pub(crate) fn for_channels(
    before: &History,
    after: &mut History,
    channels: &[AlertChannel],
) -> Vec<Addressed> {
    let (filtered, others): (Vec<_>, Vec<_>) = channels.iter().partition(|it| it.filter.is_some());
    let names = Vec::from_iter(others.iter().map(|channel| channel.name.clone()));
    let mut addressed = Vec::from_iter(
        between(before, after)
            .into_iter()
            .map(|alert| (alert, names.clone())),
    );
    after.unannounced_to.clear();
    for channel in filtered {
        let unannounced = unannounced_to(before, channel);
        let (alerts, lines) = capped(before, after, &filter_of(channel), unannounced);
        addressed.extend(
            alerts
                .into_iter()
                .map(|alert| (alert, vec![channel.name.clone()])),
        );
        if !lines.is_empty() {
            after
                .unannounced_to
                .insert(channel.name.clone(), Lines { lines });
        }
    }
    addressed
}

/// The same for the channels without a filter.
pub(crate) fn between(before: &History, after: &mut History) -> Vec<Alert> {
    let alerts;
    (alerts, after.unannounced) = capped(before, after, &Filter::default(), &before.unannounced);
    alerts
}

fn unannounced_to<'a>(history: &'a History, channel: &AlertChannel) -> &'a [String] {
    match channel.filter {
        Some(_) => history
            .unannounced_to
            .get(&channel.name)
            .map_or(&[], |it| &it.lines),
        None => &history.unannounced,
    }
}

/// Also gives the open incidents that are still not announced.
fn capped(
    before: &History,
    after: &History,
    filter: &Filter,
    unannounced: &[String],
) -> (Vec<Alert>, Vec<String>) {
    let mut unannounced = BTreeSet::from_iter(unannounced.iter().cloned());
    let (earlier, later) = (filter.on(before), filter.on(after));
    let was_open = drift::open_hosts(&earlier);
    let mut alerts = Vec::new();
    let mut room = MAX_ALERTS;
    let mut left_out = 0;
    for alert in all_between(&earlier, &later)
        .into_iter()
        .filter(|it| filter.takes(it.kind))
    {
        let incident = alert.cause.clone().unwrap_or_default();
        if alert.kind == Kind::WindowClosed
            || (alert.is_closing() && !unannounced.contains(&incident))
        {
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
    let open = drift::open_hosts(&later);
    unannounced.retain(|incident| open.contains_key(incident.as_str()));
    (
        finished(alerts, left_out, "came or went", after),
        Vec::from_iter(unannounced),
    )
}

/// All that is open, for a channel that has missed alerts.
pub(crate) fn still_open(history: &History, channel: &AlertChannel) -> Vec<Alert> {
    let unannounced = BTreeSet::from_iter(unannounced_to(history, channel));
    let filter = filter_of(channel);
    let mut alerts = all_between(&filter.on(&History::default()), &filter.on(history));
    alerts.retain(|alert| {
        matches!(alert.kind, Kind::Failed | Kind::Unread | Kind::New) && filter.takes(alert.kind)
    });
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

/// The open causes that none of these channels would be told of, if they were new.
pub(crate) fn unheard(history: &History, channels: &[AlertChannel]) -> Unheard {
    let mut filters = Vec::from_iter(channels.iter().map(filter_of));
    filters.retain(|filter| filter.takes(Kind::New));
    let lenses = Vec::from_iter(filters.iter().map(|filter| filter.on(history)));
    let mut ids = BTreeSet::new();
    for host in &history.hosts {
        let records = host.differences.iter().filter(|it| filter::is_news(it));
        ids.extend(
            records
                .filter(|it| !lenses.iter().any(|lens| lens.is_told_of(host, it)))
                .map(|it| &it.cause),
        );
    }
    let mut causes = Vec::from_iter(ids.iter().filter_map(|id| history.causes.get(*id)));
    causes.sort_by_key(|cause| view::gravity(cause));
    Unheard {
        causes: ids.len() as u32,
        examples: causes
            .into_iter()
            .take(3)
            .map(|it| shorten(&words::headline(it), MAX_NAME_CHARS))
            .collect(),
    }
}

/// The severities of which some new drift may reach none of these channels.
pub fn unheard_severities(channels: &[AlertChannel]) -> Vec<Severity> {
    let filters = Vec::from_iter(channels.iter().map(filter_of));
    let severities = [Severity::High, Severity::Medium, Severity::Low].into_iter();
    severities
        .filter(|it| !filters.iter().any(|filter| filter.takes_all_of(*it)))
        .collect()
}

/// In the order in which they are sent.
fn all_between(earlier: &filter::Lens<'_>, later: &filter::Lens<'_>) -> Vec<Alert> {
    let after = later.history;
    let Some(check) = after.checks.last() else {
        return Vec::new();
    };
    let mut alerts = Vec::from_iter(about_the_check(earlier.history.checks.last(), check));
    alerts.extend(gaps::between(earlier, later));
    alerts.extend(drift::between(earlier, later));
    let ended = after
        .windows
        .iter()
        .filter(|it| it.closed_ms == after.updated_ms);
    alerts.extend(ended.map(about_a_window));
    let gravity = |alert: &Alert| after.causes.get(alert.page.as_ref()?).map(view::gravity);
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

fn about_a_window(window: &Window) -> Alert {
    let summary = window.summary.clone().unwrap_or_default();
    let lines = windows::lines(&summary, 10).into_iter();
    let changed = summary.changed.unwrap_or_default();
    Alert {
        summary: windows::headline(window),
        window: Some(window.id),
        host_count: changed.count as usize,
        change: lines
            .map(|line| shorten(&line, super::MAX_TEXT_CHARS))
            .collect(),
        detail: Some(format!(
            "Neither accepted nor put back: {}.",
            words::count(summary.left as usize, "difference")
        )),
        ..on_hosts(Kind::WindowClosed, changed.names.iter().map(String::as_str))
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
