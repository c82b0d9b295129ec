//! The formats of the data folder and of backups, and what is different in the earlier ones.
//!
//! Format 2 added projects and the audit log. It kept a project's history in one blob, and replaced that at each check.
//! In format 3 a history is in parts and has a journal, a snapshot lists its chunks, and a backup is sealed as a whole.
//!
//! Messages only ever gained fields, so earlier data opens as it is. The first leader then converts each history
//! with one commit, so that all controllers agree and a crash leaves either the old one or the new.

use muster_proto::{GapRecord, History, HostRecord, HostVerdict, Period, WaiverPeriod};

use crate::wire::Project;
use muster_drift::waiver::waives;

pub(crate) const FORMAT: &str = "3";
const EARLIER_FORMATS: [&str; 2] = ["1", "2"];

pub(crate) fn is_readable(format: &str) -> bool {
    format == FORMAT || EARLIER_FORMATS.contains(&format)
}

/// Whether the parts of a backup are not sealed once more.
pub(super) fn has_plain_parts(format: &[u8]) -> bool {
    EARLIER_FORMATS
        .iter()
        .any(|earlier| earlier.as_bytes() == format)
}

pub(crate) fn has_whole_history(project: &Project) -> bool {
    project.history.is_some() && project.holdings.is_none()
}

/// Works out what a history of format 2 did not keep, as far as it can be told.
pub(crate) fn complete(history: &mut History) {
    let last_check = history.checks.last();
    history.updated_ms = last_check.map_or(0, |check| check.ended_ms);
    history.tally = last_check.and_then(|check| check.tally);
    history.hosts.iter_mut().for_each(complete_host);
}

fn complete_host(host: &mut HostRecord) {
    host.joined_ms = host.verdicts.first().map_or(0, |first| first.time_ms);
    for pair in host.verdicts.windows(2) {
        if pair[0].verdict() == HostVerdict::Unread {
            // Why it was not read was not kept.
            host.past_gaps.push(GapRecord {
                since_ms: pair[0].time_ms,
                ended_ms: pair[1].time_ms,
                ..GapRecord::default()
            });
        }
    }
    if let Some(last) = host
        .verdicts
        .last()
        .filter(|last| last.verdict() == HostVerdict::Removed)
    {
        host.stays.push(Period {
            start_ms: host.joined_ms,
            end_ms: last.time_ms,
        });
    }
    for record in host.differences.iter_mut().chain(&mut host.past) {
        if waives(record.waiver.as_ref()) {
            record.waived.push(WaiverPeriod {
                waiver: record.waiver.clone(),
                start_ms: record.last_seen_ms,
                end_ms: record.ended_ms,
            });
        }
    }
}
