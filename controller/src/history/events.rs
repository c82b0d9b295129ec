//! Each thing that a change did to a history, host by host. Unlike alerts, none is left out or summed up.

use muster_drift::waiver::waives;
use muster_proto::{DifferenceRecord, History, HostRecord};
use schemars::JsonSchema;
use serde::Serialize;

use super::earlier::Earlier;
use super::json::{Check, Difference, Gap, Window};
use crate::wire::Event;

// Events are stored in this form: only ever add fields.
/// What an event of a project is about.
#[derive(JsonSchema, Serialize)]
#[serde(untagged)]
pub enum Data<'a> {
    /// `check.ended`
    Check(Box<Check<'a>>),
    /// `drift.*`
    Difference(Box<Difference<'a>>),
    /// `host.unread` and `host.unread_ended`
    Gap {
        host: &'a str,
        #[serde(flatten)]
        gap: Gap<'a>,
    },
    /// `host.joined` and `host.left`
    Host { host: &'a str },
    /// `window.closed`
    Window(Box<Window<'a>>),
}

/// `after` still has all that ended since `before`.
pub(crate) fn between<'a>(before: &'a History, after: &'a History) -> impl Iterator<Item = Event> {
    let now_ms = after.updated_ms;
    let earlier = Earlier::of(before);
    let of_hosts = after
        .hosts
        .iter()
        .flat_map(move |host| of_host(after, host, &earlier));
    let windows = after
        .windows
        .iter()
        .filter(move |it| it.closed_ms == now_ms);
    let checks = after.checks.iter().filter(move |it| it.ended_ms == now_ms);
    of_hosts
        .chain(windows.map(|it| event("window.closed", &Data::Window(Window::of(it).into()))))
        .chain(checks.map(|it| event("check.ended", &Data::Check(Check::of(it).into()))))
        .map(move |event| Event {
            time_ms: now_ms,
            ..event
        })
}

fn event(kind: &str, data: &Data<'_>) -> Event {
    Event {
        kind: kind.to_owned(),
        data: serde_json::to_string(data).expect("it has only texts and numbers"),
        ..Event::default()
    }
}

fn of_host<'a>(history: &History, host: &'a HostRecord, earlier: &Earlier<'a>) -> Vec<Event> {
    let now_ms = history.updated_ms;
    let name = host.name.as_str();
    let mut events = Vec::new();
    if host.joined_ms == now_ms {
        events.push(event("host.joined", &Data::Host { host: name }));
    }
    let ended = host.past_gaps.iter().map(|gap| ("host.unread_ended", gap));
    let begun = host.gaps.iter().filter(|gap| gap.since_ms == now_ms);
    for (kind, gap) in ended.chain(begun.map(|gap| ("host.unread", gap))) {
        let gap = Gap::of(gap);
        events.push(event(kind, &Data::Gap { host: name, gap }));
    }
    for record in &host.past {
        let kind = format!("drift.{}", record.status());
        events.push(of_difference(&kind, history, host, record));
    }
    for record in &host.differences {
        let was_waived = earlier
            .find(record)
            .map(|(_, it)| waives(it.waiver.as_ref()));
        let kind = match (was_waived, waives(record.waiver.as_ref())) {
            (None, _) => "drift.new",
            (Some(false), true) => "drift.waived",
            (Some(true), false) => "drift.waiver_ended",
            _ => continue,
        };
        events.push(of_difference(kind, history, host, record));
    }
    if !host.stays.is_empty() {
        events.push(event("host.left", &Data::Host { host: name }));
    }
    events
}

fn of_difference(
    kind: &str,
    history: &History,
    host: &HostRecord,
    record: &DifferenceRecord,
) -> Event {
    let unknown = Default::default();
    let cause = history.causes.get(&record.cause).unwrap_or(&unknown);
    // Lines of logs may hold secrets.
    let mut record = record.clone();
    super::evidence::drop_leads(&mut record);
    event(
        kind,
        &Data::Difference(Difference::of(cause, host, &record).into()),
    )
}
