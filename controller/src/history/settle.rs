//! What follows from a history's differences and gaps: waivers, verdicts, and the tally.

use std::collections::BTreeMap;

use muster_drift::Fingerprint;
use muster_drift::waiver::{Case, Waivers, waives};
use muster_proto::{
    CauseRecord, DifferenceRecord, DriftStatus, History, HostRecord, HostVerdict, VerdictChange,
    WaiverPeriod,
};

use super::{evidence, view, windows};

/// Ends a change that was made at `now_ms`. Without waivers, their notes stay as they are.
pub(super) fn settle(history: &mut History, waivers: Option<(&Waivers, i64)>, now_ms: i64) {
    for host in &mut history.hosts {
        if let Some((waivers, as_of_ms)) = waivers {
            waive(host, &history.causes, waivers, as_of_ms, now_ms);
        }
        evidence::hold(host);
        if host.verdict() != HostVerdict::Removed {
            set_verdict(host, verdict(host), now_ms);
        }
    }
    evidence::rate(history);
    windows::mark(history, now_ms);
    history.tally = Some(view::tally(view::present(history)));
    history.updated_ms = now_ms;
}

/// Moves a difference to its host's past.
pub(super) fn end(
    host: &mut HostRecord,
    mut record: DifferenceRecord,
    status: DriftStatus,
    now_ms: i64,
) {
    end_waiver_period(&mut record, now_ms);
    record.set_status(status);
    record.ended_ms = now_ms;
    record.is_unconfirmed = false;
    if status == DriftStatus::Left || record.acceptance.is_some() {
        host.dormant.push(record.clone());
    }
    record.found.clear();
    record.expected.clear();
    host.past.push(record);
}

fn waive(
    host: &mut HostRecord,
    causes: &BTreeMap<String, CauseRecord>,
    waivers: &Waivers,
    as_of_ms: i64,
    now_ms: i64,
) {
    for record in &mut host.differences {
        let subject = causes.get(&record.cause).map(|cause| &cause.subject);
        let case = Case {
            step: [&record.address, &record.resource, &record.shared_address],
            subject: subject
                .filter(|subject| !subject.is_empty())
                .unwrap_or(&record.address),
            host: &host.name,
        };
        let found = Fingerprint(record.found.clone());
        record.waiver = waivers.judge(&case, || &found, as_of_ms);

        let lasting = record.waived.last().filter(|period| period.end_ms == 0);
        if lasting.is_none_or(|period| period.waiver != record.waiver) {
            end_waiver_period(record, now_ms);
            if waives(record.waiver.as_ref()) {
                record.waived.push(WaiverPeriod {
                    waiver: record.waiver.clone(),
                    start_ms: now_ms,
                    end_ms: 0,
                });
            }
        }
    }
}

fn end_waiver_period(record: &mut DifferenceRecord, now_ms: i64) {
    if let Some(period) = record.waived.last_mut().filter(|period| period.end_ms == 0) {
        period.end_ms = period
            .waiver
            .as_ref()
            .map_or(now_ms, |waiver| waiver.expires_ms.min(now_ms));
    }
}

fn verdict(host: &HostRecord) -> HostVerdict {
    if host
        .differences
        .iter()
        .any(|record| !record.is_unconfirmed && !waives(record.waiver.as_ref()))
    {
        HostVerdict::Drifted
    } else if !host.gaps.is_empty() {
        HostVerdict::Unread
    } else if !host.differences.is_empty() {
        HostVerdict::Waived
    } else if host.steps_read > 0 {
        HostVerdict::Clean
    } else {
        HostVerdict::Skipped
    }
}

pub(super) fn set_verdict(host: &mut HostRecord, verdict: HostVerdict, time_ms: i64) {
    if host
        .verdicts
        .last()
        .is_none_or(|last| last.verdict() != verdict)
    {
        host.verdicts.reserve_exact(1);
        host.verdicts.push(VerdictChange {
            time_ms,
            verdict: verdict.into(),
        });
    }
}
