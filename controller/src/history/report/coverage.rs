//! How much was read in a period, and when each host was not.

use std::collections::{BTreeMap, HashMap};

use muster_proto::{CheckSummary, HostVerdict, Period};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Findings, end_within, overlaps};
use crate::history::json::{Time, gap_cause, time};

#[derive(JsonSchema, Serialize)]
pub(super) struct Coverage {
    /// Those that ended in the period, with rechecks.
    pub checks: usize,
    pub checks_failed: usize,
    /// The longest time in the period in which no check of all hosts gave verdicts.
    pub longest_pause_seconds: i64,
    /// Those that were in the project at any time in the period.
    pub hosts: usize,
    /// Read in full by each check of all hosts, of which there was at least one.
    pub hosts_always_read: usize,
    /// Read in full by none of them.
    pub hosts_never_read: Vec<String>,
    /// The share of steps that those checks read. Null if there was none.
    pub steps_read_ratio: Option<f64>,
    /// Each row of checks that failed. No host was read then.
    pub failures: Vec<Failure>,
    pub unread: Vec<Unread>,
    /// Without the hosts of the project's first check.
    pub host_changes: Vec<HostChange>,
}

#[derive(JsonSchema, Serialize)]
pub(super) struct Failure {
    pub from: Time,
    /// The next check that worked. Null if there was none in the period.
    pub to: Time,
    pub checks: usize,
    /// That of the first.
    pub reason: String,
}

/// A time in which some or all steps of a host were not read.
#[derive(JsonSchema, Serialize)]
pub(super) struct Unread {
    pub host: String,
    pub cause: String,
    pub steps: u32,
    pub from: Time,
    /// Null if it lasted to the end of the period.
    pub to: Time,
}

#[derive(JsonSchema, Serialize)]
pub(super) struct HostChange {
    pub time: Time,
    /// `added` or `retired`.
    pub change: &'static str,
    pub host: String,
}

impl Coverage {
    pub(super) fn of(findings: &Findings<'_>, first_check_ms: Option<i64>) -> Self {
        let Findings { period, checks, .. } = findings;
        let is_full = |it: &&CheckSummary| {
            it.failure.is_empty() && it.check.as_ref().is_some_and(|check| !check.is_partial())
        };
        let full = Vec::from_iter(checks.iter().filter(is_full));
        let times = Vec::from_iter(full.iter().map(|check| check.ended_ms));
        let marks = [&[period.start_ms], &times[..], &[period.end_ms]].concat();
        let tallies = || full.iter().filter_map(|check| check.tally);
        let read: f64 = tallies().map(|tally| f64::from(tally.steps_read)).sum();
        let unread: f64 = tallies().map(|tally| f64::from(tally.steps_unread)).sum();

        let mut coverage = Self {
            checks: checks.len(),
            checks_failed: checks.iter().filter(|it| !it.failure.is_empty()).count(),
            longest_pause_seconds: marks
                .windows(2)
                .map(|pair| pair[1] - pair[0])
                .max()
                .unwrap_or(0)
                / 1000,
            hosts: 0,
            hosts_always_read: 0,
            hosts_never_read: Vec::new(),
            steps_read_ratio: (read + unread > 0.0).then(|| read / (read + unread)),
            failures: failures(checks),
            unread: Vec::new(),
            host_changes: Vec::new(),
        };
        coverage.add_hosts(findings, &times, first_check_ms);
        coverage
    }

    /// `times` are those of the checks of all hosts.
    fn add_hosts(&mut self, findings: &Findings<'_>, times: &[i64], first_check_ms: Option<i64>) {
        let period = findings.period;
        let mut stays = Vec::new();
        let mut gaps: HashMap<&str, Vec<Period>> = HashMap::new();
        let mut unread = BTreeMap::new();
        for host in findings.hosts() {
            stays.extend(host.stays.iter().map(|stay| (host.name.as_str(), *stay)));
            for gap in host
                .gaps
                .iter()
                .chain(&host.past_gaps)
                .filter(|it| overlaps(period, it.since_ms, it.ended_ms))
            {
                gaps.entry(&host.name).or_default().push(Period {
                    start_ms: gap.since_ms,
                    end_ms: gap.ended_ms,
                });
                let row = Unread {
                    host: host.name.clone(),
                    cause: gap_cause(gap),
                    steps: gap.steps,
                    from: time(gap.since_ms),
                    to: time(end_within(period, gap.ended_ms)),
                };
                unread.insert((gap.since_ms, &host.name, row.cause.clone()), row);
            }
        }
        let present = findings
            .current
            .hosts
            .iter()
            .filter(|host| host.verdict() != HostVerdict::Removed);
        stays.extend(present.map(|host| {
            (
                host.name.as_str(),
                Period {
                    start_ms: host.joined_ms,
                    end_ms: 0,
                },
            )
        }));
        stays.retain(|(_, stay)| overlaps(period, stay.start_ms, stay.end_ms));
        stays.sort_by_key(|(name, _)| *name);

        let mut changes = Vec::new();
        for own in stays.chunk_by(|a, b| a.0 == b.0) {
            let name = own[0].0;
            let due = count_within(times, own.iter().map(|(_, stay)| *stay).collect());
            let missed = count_within(times, gaps.remove(name).unwrap_or_default());
            self.hosts += 1;
            if missed >= due {
                // One that left at the period's first check was never due.
                self.hosts_never_read
                    .extend((due > 0 || times.is_empty()).then(|| name.to_owned()));
            } else if missed == 0 {
                self.hosts_always_read += 1;
            }
            for (_, stay) in own {
                let added = (stay.start_ms >= period.start_ms
                    && Some(stay.start_ms) != first_check_ms)
                    .then_some((stay.start_ms, "added", name));
                let retired =
                    Some((end_within(period, stay.end_ms), "retired", name)).filter(|it| it.0 != 0);
                changes.extend(added.into_iter().chain(retired));
            }
        }
        self.unread = unread.into_values().collect();
        let change = |(time_ms, change, host): (i64, _, &str)| HostChange {
            time: time(time_ms),
            change,
            host: host.to_owned(),
        };
        changes.sort();
        changes.dedup();
        self.host_changes = changes.into_iter().map(change).collect();
    }
}

/// How many of `times`, which are sorted, are in any of `periods`. One whose end is zero still lasts.
fn count_within(times: &[i64], mut periods: Vec<Period>) -> usize {
    periods.sort_by_key(|period| period.start_ms);
    let (mut count, mut counted_to) = (0, 0);
    for Period { start_ms, end_ms } in periods {
        let start = times
            .partition_point(|&time| time < start_ms)
            .max(counted_to);
        let end = times
            .partition_point(|&time| end_ms == 0 || time < end_ms)
            .max(start);
        count += end - start;
        counted_to = end;
    }
    count
}

fn failures(checks: &[CheckSummary]) -> Vec<Failure> {
    let mut failures: Vec<Failure> = Vec::new();
    for check in checks {
        match (
            failures.last_mut().filter(|last| last.to.is_none()),
            check.failure.is_empty(),
        ) {
            (Some(lasting), true) => lasting.to = time(check.ended_ms),
            (Some(lasting), false) => lasting.checks += 1,
            (None, false) => failures.push(Failure {
                from: time(check.ended_ms),
                to: None,
                checks: 1,
                reason: check.failure.clone(),
            }),
            (None, true) => {}
        }
    }
    failures
}
