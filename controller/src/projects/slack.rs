//! An alert as a message for Slack's incoming webhooks.
//!
//! Text from hosts or state goes only into elements that Slack takes literally, so it can neither
//! mention nor link anyone.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use crate::history::alerts::{Alert, Kind};
use muster_drift::words::{escape, shorten};

/// Slack refuses a text of more than 3000 characters.
const MAX_CHARS: usize = 2800;
const MAX_HOSTS: usize = 10;

pub(super) const MAX_ANSWER_BYTES: u64 = 64 << 10;
/// Slack takes a message a second at each address, and short bursts.
const INTERVAL: Duration = Duration::from_secs(1);
const BURST: u32 = 5;

/// By address, since projects may share one: when the messages so far will have had their second each.
#[derive(Default)]
pub(super) struct Pace(Mutex<HashMap<String, Instant>>);

impl Pace {
    pub(super) async fn turn(&self, url: &str) {
        let now = Instant::now();
        let owed = {
            let mut paid = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            paid.retain(|_, until| *until > now);
            let until = paid.entry(url.to_owned()).or_insert(now);
            *until += INTERVAL;
            *until - now
        };
        tokio::time::sleep(owed.saturating_sub(BURST * INTERVAL)).await;
    }
}

/// Such as `channel_is_archived`. Anything else is not Slack's, and might repeat a secret.
pub(super) fn reason(answer: &[u8]) -> Option<&str> {
    let word = str::from_utf8(answer).ok()?.trim();
    let is_code = word
        .bytes()
        .all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    (is_code && (1..=60).contains(&word.len())).then_some(word)
}

pub(super) fn message(alert: &Alert) -> Value {
    let sign = match alert.kind {
        Kind::Failed | Kind::Stalled | Kind::Unread => '🔴',
        Kind::New | Kind::WaiverEnded | Kind::More => '🟠',
        Kind::Recovered | Kind::Resumed | Kind::ReadAgain | Kind::Resolved => '🟢',
        Kind::Accepted
        | Kind::Left
        | Kind::Superseded
        | Kind::Waived
        | Kind::UnreadEnded
        | Kind::WindowClosed
        | Kind::Test => '🔵',
    };
    let title = shorten(
        &escape(&format!("{sign} {}: {}", alert.project, alert.summary)),
        MAX_CHARS,
    );
    let literal = |text: &str| json!({"type": "text", "text": shorten(text, MAX_CHARS)});
    let paragraph =
        |text: &str| json!({"type": "rich_text_section", "elements": [literal(&escape(text))]});

    let heading = json!({"type": "text", "text": title, "style": {"bold": true}});
    let mut elements = vec![json!({"type": "rich_text_section", "elements": [heading]})];
    elements.extend(
        alert
            .step
            .iter()
            .chain(&hosts(alert))
            .chain(&alert.detail)
            .map(|text| paragraph(text)),
    );
    if !alert.change.is_empty() {
        let lines = Vec::from_iter(alert.change.iter().map(|line| escape(line))).join("\n");
        elements.push(json!({"type": "rich_text_preformatted", "elements": [literal(&lines)]}));
    }
    let severity = alert
        .severity
        .as_ref()
        .map(|severity| format!("Severity: {severity}"));
    elements.extend(
        alert
            .notes
            .iter()
            .chain(&severity)
            .map(|text| paragraph(text)),
    );
    elements.extend(alert.url.iter().map(
        |url| json!({"type": "rich_text_section", "elements": [{"type": "link", "url": url, "text": "Open in muster"}]}),
    ));
    json!({
        // For notifications. This one is parsed for mentions and links even without `mrkdwn`.
        "text": title.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        "mrkdwn": false,
        "unfurl_links": false,
        "unfurl_media": false,
        "blocks": [{"type": "rich_text", "elements": elements}],
    })
}

fn hosts(alert: &Alert) -> Option<String> {
    let shown = &alert.hosts[..alert.hosts.len().min(MAX_HOSTS)];
    let mut line = format!("Hosts: {}", shown.join(", "));
    if alert.host_count > shown.len() {
        line += &format!(" and {} more", alert.host_count - shown.len());
    }
    if ![0, alert.host_count].contains(&alert.open_host_count) {
        line += &format!(". Hosts that have this now: {}", alert.open_host_count);
    }
    (!shown.is_empty()).then_some(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_literal_and_within_slacks_limits() {
        let hostile = "<!channel> <http://localhost|x> &amp;\n*a*".repeat(200);
        let (change, hosts) = (vec![hostile.clone(); 30], vec![hostile.clone(); 100]);
        let message = message(&Alert {
            summary: hostile.clone(),
            detail: Some(hostile),
            change,
            hosts,
            ..Alert::default()
        });
        assert!(!message["text"].as_str().unwrap().contains(['<', '>', '\n']));
        for element in message["blocks"][0]["elements"].as_array().unwrap() {
            let only = &element["elements"][0];
            assert!(
                only["type"] == "text" && only["text"].as_str().unwrap().chars().count() <= 3000,
                "{element}"
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_burst_an_address_gets_a_message_a_second() {
        let (pace, started) = (Pace::default(), Instant::now());
        let mut seconds = Vec::new();
        for url in ["a", "a", "a", "a", "a", "a", "a", "b"] {
            pace.turn(url).await;
            seconds.push(started.elapsed().as_secs());
        }
        assert_eq!(seconds, [0, 0, 0, 0, 0, 1, 2, 2]);
    }
}
