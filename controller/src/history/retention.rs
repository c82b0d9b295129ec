//! Keeps a history within bounds.

use std::cmp::Reverse;
use std::collections::HashMap;

use muster_proto::{CauseRecord, DriftStatus, History, HostVerdict};

const MAX_CHECKS: usize = 1000;
/// Ended differences and changes of verdict, for each host.
const MAX_PAST: usize = 20;
const MAX_PAST_MS: i64 = 90 * 24 * 3600 * 1000;
/// For the lines of all causes. Those of the mildest and rarest go first.
const MAX_DIFF_BYTES: usize = 16 << 20;

/// What ended just now stays, since its alerts are yet to be made. So does what may return.
pub(super) fn trim(history: &mut History, now_ms: i64) {
    keep_last(&mut history.checks, MAX_CHECKS);
    let mut open_by_cause: HashMap<String, usize> = HashMap::new();
    for host in &mut history.hosts {
        host.past
            .retain(|record| now_ms - record.ended_ms < MAX_PAST_MS);
        let mut surplus = host.past.len().saturating_sub(MAX_PAST);
        host.past.retain(|record| {
            let is_dropped =
                surplus > 0 && record.ended_ms != now_ms && record.status() != DriftStatus::Left;
            surplus -= usize::from(is_dropped);
            !is_dropped
        });
        keep_last(&mut host.verdicts, MAX_PAST);
        for record in &host.past {
            open_by_cause.entry(record.cause.clone()).or_default();
        }
        for record in &host.differences {
            *open_by_cause.entry(record.cause.clone()).or_default() += 1;
        }
    }
    history
        .hosts
        .retain(|host| host.verdict() != HostVerdict::Removed || !host.past.is_empty());
    history
        .causes
        .retain(|id, _| open_by_cause.contains_key(id));

    let mut causes = Vec::from_iter(&mut history.causes);
    causes.sort_by_key(|(id, cause)| {
        Reverse((open_by_cause[*id] > 0, cause.severity(), open_by_cause[*id]))
    });
    let mut budget = DiffBudget::default();
    for (_, cause) in causes {
        budget.charge(cause);
    }
}

/// The bytes of the causes so far.
#[derive(Default)]
pub(super) struct DiffBudget(usize);

impl DiffBudget {
    /// Empties the cause if it is past the limit.
    pub(super) fn charge(&mut self, cause: &mut CauseRecord) {
        self.0 += cause.accept.len()
            + cause
                .lines
                .iter()
                .map(|line| line.text.len())
                .sum::<usize>();
        if self.0 > MAX_DIFF_BYTES {
            cause.lines_omitted += std::mem::take(&mut cause.lines).len() as u32;
            cause.accept = String::new();
        }
    }
}

fn keep_last<T>(items: &mut Vec<T>, most: usize) {
    items.drain(..items.len().saturating_sub(most));
}
