//! Keeps what a controller holds of a history within bounds. What it drops is in the journal, or past its time.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use muster_proto::{CauseRecord, History, HostVerdict};

const MAX_CHECKS: usize = 100;
/// For the lines of all causes. Those of the mildest and rarest go first.
const MAX_DIFF_BYTES: usize = 16 << 20;

/// The time since which all is kept. It is counted back from the oldest of the latest checks, so that a clock that is
/// wrong for a while drops nothing.
pub(super) fn kept_since_ms(history: &History, keep_ms: i64) -> i64 {
    history.checks.first().map_or(0, |check| check.ended_ms) - keep_ms
}

/// For a history whose events have been taken.
pub(super) fn trim(history: &mut History, keep_ms: i64) {
    history
        .checks
        .drain(..history.checks.len().saturating_sub(MAX_CHECKS));
    let since_ms = kept_since_ms(history, keep_ms);
    history.hosts.retain_mut(|host| {
        host.dormant.retain(|record| record.ended_ms >= since_ms);
        host.verdict() != HostVerdict::Removed
            || host
                .verdicts
                .last()
                .is_some_and(|last| last.time_ms >= since_ms)
    });

    let approved_keys = std::mem::take(&mut history.approved_keys).into_iter();
    history.approved_keys = approved_keys
        .filter(|(host, key)| key.time_ms >= since_ms || history.host(host).is_some())
        .collect();

    let mut open_by_cause: HashMap<&str, usize> = HashMap::new();
    let mut values = HashSet::new();
    for host in &history.hosts {
        for record in host.differences.iter().chain(&host.dormant) {
            *open_by_cause.entry(&record.cause).or_default() += usize::from(record.ended_ms == 0);
            values.insert(&record.value);
        }
    }
    history.values.retain(|key, _| values.contains(key));
    history
        .causes
        .retain(|id, _| open_by_cause.contains_key(id.as_str()));
    let mut causes = Vec::from_iter(&mut history.causes);
    causes.sort_by_key(|(id, cause)| {
        let open = open_by_cause[id.as_str()];
        Reverse((open > 0, cause.severity(), open))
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
