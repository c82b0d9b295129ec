//! Alerts for Alertmanager, which wants to hear of an incident again and again for as long as it lasts.

use muster_drift::words::{self, escape};
use muster_proto::AlertChannel;
use serde_json::{Map, Value, json};

use super::{Failure, post_json};
use crate::history::alerts::{Alert, Kind};
use crate::store::wall_ms;

const PATH: &str = "/api/v2/alerts";
/// An incident lapses unless it is renewed in this time. That ends one whose channel or project is gone.
const LEASE_MS: i64 = 3600 * 1000;
/// Nobody can renew this one, since checks stand still.
const STALL_MS: i64 = 7 * 24 * 3600 * 1000;
/// For news that nothing ends.
const NOTICE_MS: i64 = 10 * 60 * 1000;

pub(super) fn post(channel: &AlertChannel, alerts: &[Alert]) -> Result<(), Failure> {
    let base = channel.url.trim_end_matches('/');
    let url = format!("{}{PATH}", base.trim_end_matches(PATH));
    let body = Value::from_iter(alerts.iter().map(|alert| message(&channel.name, alert)));
    post_json(channel, &url, body.to_string().into(), Vec::new())
}

/// Its name, and how long it is to last from now.
fn incident(alert: &Alert) -> (&'static str, i64) {
    let lease_ms = if alert.is_closing() { 0 } else { LEASE_MS };
    match alert.kind {
        Kind::Failed | Kind::Recovered => ("MusterCheckFailed", lease_ms),
        Kind::Stalled => ("MusterChecksStalled", STALL_MS),
        Kind::Resumed => ("MusterChecksStalled", 0),
        Kind::Unread | Kind::ReadAgain | Kind::UnreadEnded => ("MusterHostsUnread", lease_ms),
        Kind::New
        | Kind::WaiverEnded
        | Kind::Resolved
        | Kind::Accepted
        | Kind::Left
        | Kind::Superseded
        | Kind::Waived => ("MusterDriftCause", lease_ms),
        Kind::WindowClosed => ("MusterWindowClosed", NOTICE_MS),
        Kind::More => ("MusterMoreCauses", NOTICE_MS),
        Kind::Test => ("MusterTest", NOTICE_MS),
    }
}

/// Labels say which incident it is, so they are the same from its first alert to its last.
fn message(channel: &str, alert: &Alert) -> Value {
    let (name, lasts_ms) = incident(alert);
    let window = alert.window.filter(|_| alert.kind == Kind::WindowClosed);
    let lines = alert.change.iter().chain(&alert.notes).chain(&alert.detail);
    json!({
        "labels": filled([
            ("alertname", name.to_owned()),
            ("project", alert.project.clone()),
            ("channel", channel.to_owned()),
            ("cause", alert.cause.clone().unwrap_or_default()),
            ("severity", alert.severity.clone().unwrap_or_default()),
            ("window", window.map(|id| id.to_string()).unwrap_or_default()),
        ]),
        "annotations": filled([
            ("summary", escape(&alert.summary)),
            ("description", Vec::from_iter(lines.map(|line| escape(line))).join("\n")),
            ("subject", escape(alert.subject.as_deref().unwrap_or_default())),
            ("hosts", escape(&alert.hosts.join(", "))),
            ("open_host_count", alert.open_host_count.to_string()),
        ]),
        "endsAt": words::time(wall_ms() + lasts_ms),
        "generatorURL": alert.url.clone().unwrap_or_default(),
    })
}

fn filled<const N: usize>(pairs: [(&str, String); N]) -> Map<String, Value> {
    let pairs = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    pairs
        .map(|(name, value)| (name.to_owned(), value.into()))
        .collect()
}
