//! Alerts about differences that begin or end.

use std::collections::{BTreeMap, HashMap, HashSet};

use muster_drift::Audience;
use muster_drift::waiver::{explain, waives};
use muster_drift::words::{self, count, shorten};
use muster_proto::{DifferenceRecord, DriftStatus, History};

use super::filter::Lens;
use super::{Alert, Kind, MAX_NAME_CHARS, on_hosts};
use crate::history::causes::public_lines;
use crate::history::earlier::Earlier;
use crate::history::json::filled;
use crate::history::view;

const MAX_LINES: usize = 30;

/// For each incident, the hosts that have it without a waiver or a window.
pub(super) fn open_hosts<'a>(lens: &Lens<'a>) -> HashMap<&'a str, HashSet<&'a str>> {
    let mut open: HashMap<&str, HashSet<&str>> = HashMap::new();
    for host in &lens.history.hosts {
        for record in host
            .differences
            .iter()
            .filter(|it| lens.is_told_of(host, it))
        {
            open.entry(record.incident())
                .or_default()
                .insert(host.key());
        }
    }
    open
}

pub(super) fn between(earlier: &Lens<'_>, later: &Lens<'_>) -> Vec<Alert> {
    let after = later.history;
    let records = Earlier::of(earlier.history);
    let was_told_of = |record| {
        records
            .find(record)
            .is_some_and(|(host, it)| earlier.is_told_of(host, it))
    };
    let transition = |host, record| match (was_told_of(record), later.is_told_of(host, record)) {
        (false, true)
            if records
                .find(record)
                .is_some_and(|(_, it)| waives(it.waiver.as_ref())) =>
        {
            Some(Kind::WaiverEnded)
        }
        (false, true) => Some(Kind::New),
        (true, false) if waives(record.waiver.as_ref()) => Some(Kind::Waived),
        (true, false) => Some(Kind::Superseded),
        _ => None,
    };
    let mut groups: BTreeMap<(&str, Kind), Vec<(&str, &DifferenceRecord)>> = BTreeMap::new();
    for host in &after.hosts {
        let open = host
            .differences
            .iter()
            .map(|record| (transition(host, record), record));
        let ended = host
            .past
            .iter()
            .filter(|record| record.ended_ms == after.updated_ms && was_told_of(record));
        for (kind, record) in open.chain(ended.map(|record| (ending(record.status()), record))) {
            if let Some(kind) = kind {
                groups
                    .entry((record.incident(), kind))
                    .or_default()
                    .push((&host.name, record));
            }
        }
    }

    let open = open_hosts(later);
    let views = view::causes(after, later.hosts());
    let rare_values: HashMap<&str, String> = views
        .iter()
        .filter_map(|it| Some((it.id, it.rare_values()?)))
        .collect();
    let mut alerts: Vec<Alert> = Vec::new();
    for ((incident, kind), members) in groups {
        let open_host_count = open.get(incident).map_or(0, HashSet::len);
        // These are news only where nothing else says that the incident is over.
        let is_told = alerts
            .last()
            .is_some_and(|last| last.cause.as_deref() == Some(incident));
        if matches!(kind, Kind::Waived | Kind::Superseded) && (open_host_count > 0 || is_told) {
            continue;
        }
        let mut alert = Alert {
            open_host_count,
            ..describe(kind, after, &members)
        };
        alert
            .change
            .extend(rare_values.get(members[0].1.cause.as_str()).cloned());
        alert.change.truncate(MAX_LINES);
        alerts.push(alert);
    }
    alerts
}

fn ending(status: DriftStatus) -> Option<Kind> {
    match status {
        DriftStatus::Resolved => Some(Kind::Resolved),
        DriftStatus::Accepted => Some(Kind::Accepted),
        DriftStatus::Superseded => Some(Kind::Superseded),
        DriftStatus::Left => Some(Kind::Left),
        DriftStatus::New | DriftStatus::Known => None,
    }
}

fn describe(kind: Kind, history: &History, members: &[(&str, &DifferenceRecord)]) -> Alert {
    let record = members[0].1;
    let cause = history
        .causes
        .get(&record.cause)
        .cloned()
        .unwrap_or_default();
    let alert = on_hosts(kind, members.iter().map(|(host, _)| *host));
    let news = match kind {
        Kind::WaiverEnded => "No longer waived",
        Kind::Resolved => "Put back",
        Kind::Accepted if record.acceptance.is_some() => "Accepted",
        Kind::Accepted => "Accepted into the state",
        Kind::Left => "No longer checked",
        Kind::Superseded if record.is_held => "Explained by a package",
        Kind::Superseded => "Changed further",
        Kind::Waived => "Waived",
        Kind::New if members.iter().all(|(_, it)| it.ticket.is_some()) => "Left from a window",
        _ => "New drift",
    };
    let headline = shorten(&words::headline(&cause), MAX_NAME_CHARS);
    let waiver = record.waiver.as_ref().filter(|_| record.ended_ms == 0);
    Alert {
        summary: format!("{news}: {headline} on {}", count(alert.host_count, "host")),
        cause: Some(record.incident().to_owned()),
        step: Some(shorten(&cause.step, MAX_NAME_CHARS)),
        subject: filled(&cause.subject).map(|subject| shorten(subject, MAX_NAME_CHARS)),
        severity: Some(cause.severity().to_string()),
        change: public_lines(&cause)
            .iter()
            .take(MAX_LINES)
            .map(|line| shorten(&line.text, MAX_NAME_CHARS))
            .collect(),
        explained_by: record.explained_by(),
        notes: view::notes(
            members.iter().copied().filter(|(_, it)| it.ended_ms == 0),
            Audience::Anyone,
        )
        .iter()
        .map(|note| shorten(note, MAX_NAME_CHARS))
        .collect(),
        detail: waiver.map(explain).or_else(|| view::acceptance(record)),
        window: record.ticket.as_ref().map(|ticket| ticket.window),
        page: Some(record.cause.clone()),
        ..alert
    }
}
