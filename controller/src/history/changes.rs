//! What has changed on some hosts since some time, be it still so or not.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use muster_drift::catalogue::{Change, ChangedValue, Question};
use muster_drift::words::time;
use muster_proto::{CauseRecord, DifferenceRecord, History};
use serde_json::Value;

use super::journal::Journal;
use super::json;
use super::view::{Status, subject_in};
use crate::store::Error;

/// The latest `most` differences that began or ended at `since_ms` or later, and whether there are more.
pub(crate) fn since(
    history: &History,
    journal: &Journal,
    question: &Question,
    since_ms: i64,
    most: usize,
) -> Result<(Vec<Change>, bool), Error> {
    let is_asked = |record: &DifferenceRecord, cause: &CauseRecord| {
        let subject = subject_in(cause, record);
        let values = Vec::from_iter(cause.changes.iter().filter_map(|it| it.values.as_deref()));
        question.has_subject(subject) && question.has_values(subject, &values.concat())
    };
    let chosen = || {
        history
            .hosts
            .iter()
            .filter(|host| question.has_host(&host.name))
    };
    let mut open = Vec::new();
    for host in chosen() {
        let recent = host
            .differences
            .iter()
            .filter(|it| it.first_seen_ms >= since_ms);
        let with_causes =
            recent.filter_map(|record| Some((host, record, history.causes.get(&record.cause)?)));
        open.extend(with_causes.filter(|(_, record, cause)| is_asked(record, cause)));
    }
    open.sort_by_key(|(_, record, _)| Reverse(record.first_seen_ms));
    let latest = open.into_iter().take(most + 1);
    let mut found =
        Vec::from_iter(latest.map(|(host, record, cause)| {
            (record.first_seen_ms, change(&host.name, record, cause))
        }));

    let own_pages = question.limit.as_ref().map(|_| journal.pages_of(chosen()));
    let positions = journal.pages_since(since_ms).rev();
    let positions = positions.filter(|it| own_pages.as_ref().is_none_or(|own| own.contains(it)));
    // A cause's record is on the last page of its differences, or on a later one.
    let mut causes = BTreeMap::new();
    let mut ended = 0;
    for entries in journal.digest_pages(positions, |entries| entries) {
        if ended > most {
            break;
        }
        for entry in entries?
            .into_iter()
            .rev()
            .filter(|it| it.updated_ms >= since_ms)
        {
            causes.extend(entry.causes);
            let hosts = Vec::from_iter(
                entry
                    .hosts
                    .iter()
                    .filter(|host| question.has_host(&host.name)),
            );
            let ids = hosts
                .iter()
                .flat_map(|host| &host.past)
                .map(|it| it.cause.as_str());
            causes.extend(journal.causes(ids.filter(|id| !causes.contains_key(*id)))?);
            for (host, record) in hosts
                .iter()
                .flat_map(|host| host.past.iter().map(move |it| (host, it)))
            {
                if let Some(cause) = causes.get(&record.cause).filter(|it| is_asked(record, it)) {
                    found.push((record.ended_ms, change(&host.name, record, cause)));
                    ended += 1;
                }
            }
        }
    }
    found.sort_by_key(|(time_ms, _)| Reverse(*time_ms));
    let has_more = found.len() > most;
    Ok((
        found
            .into_iter()
            .take(most)
            .map(|(_, change)| change)
            .collect(),
        has_more,
    ))
}

/// The values before and after, where the history keeps them.
pub(crate) fn values(
    cause: &CauseRecord,
) -> impl Iterator<Item = (&String, Option<(Value, Value)>)> {
    let parse = |json: &String| serde_json::from_str(json).ok();
    cause
        .changes
        .iter()
        .map(move |it| (&it.attribute, it.values.as_ref().and_then(parse)))
}

fn change(host: &str, record: &DifferenceRecord, cause: &CauseRecord) -> Change {
    let changes = values(cause).map(|(attribute, values)| {
        let (before, after) = values.unzip();
        ChangedValue {
            attribute: attribute.clone(),
            before,
            after,
        }
    });
    Change {
        host: host.to_owned(),
        subject: subject_in(cause, record).to_owned(),
        change: json::change(cause),
        cause: record.cause.clone(),
        severity: json::severity(cause, record),
        status: Status::of(record).to_string(),
        first_seen: time(record.first_seen_ms),
        ended: json::time(record.ended_ms),
        ticket: record.ticket.as_ref().map(|ticket| ticket.reason.clone()),
        changes: changes.collect(),
    }
}
