//! Folds a run's verdicts into what earlier checks found.
//!
//! Drift ends only when its own step is read and found unchanged, or has left the state. A step
//! that could not be read keeps its drift.

use std::collections::{BTreeMap, HashMap};

use muster_proto::{
    CauseRecord, CheckSummary, DiffLine, DifferenceRecord, DriftStatus, GapRecord, History,
    HostRecord, HostVerdict, JobResult, LineTone, Manifest, Reason, Step, Tally, Unread, Verdict,
    VerdictChange,
};

use crate::found::{self, DIFF, Digests, Found, GONE, HIDDEN, IN_SYNC};
use crate::text::{count, shorten};
use crate::waiver::{Case, Waivers, waives};
use crate::{Description, Outcome, Plan, Tone};

const MAX_CHECKS: usize = 1000;
/// Ended drift and changes of verdict, for each host.
const MAX_PAST: usize = 20;
const MAX_PAST_MS: i64 = 90 * 24 * 3600 * 1000;
const MAX_LINES: usize = 200;
const MAX_LINE_CHARS: usize = 500;
const MAX_WARNINGS: usize = 10;
const MAX_ACCEPT_BYTES: usize = 4096;
/// For the lines of all causes. Those of the rarest go first.
const MAX_DIFF_BYTES: usize = 16 << 20;

/// What one run found.
pub(crate) struct Reading<'a> {
    pub manifest: &'a Manifest,
    pub results: &'a [JobResult],
    /// The run was not stopped.
    pub is_complete: bool,
}

/// The history after a check. Without a reading, the check failed.
pub(crate) fn advance(
    before: &History,
    mut check: CheckSummary,
    reading: Option<&Reading<'_>>,
    waivers: &Waivers,
) -> History {
    let (mut history, now_ms) = (before.clone(), check.ended_ms);
    if let Some(reading) = reading {
        let is_recheck = check.check.as_ref().is_some_and(|check| check.is_recheck);
        take_in(&mut history, reading, is_recheck, now_ms);
        if reading.is_complete && !is_recheck {
            history.last_complete_ms = now_ms;
        }
    }
    for host in &mut history.hosts {
        for drift in &mut host.differences {
            let case = Case {
                address: &drift.address,
                resource: &drift.resource,
                host: &host.name,
                found: &drift.found,
            };
            drift.waiver = waivers.judge_case(&case, now_ms);
        }
        if host.verdict() != HostVerdict::Removed {
            turn(host, verdict(host), now_ms);
        }
    }
    check.tally = Some(tally(&history.hosts));
    check.failure = shorten(&check.failure, 2 * MAX_LINE_CHARS);
    history.checks.push(check);
    forget(&mut history, now_ms);
    history
}

fn take_in(history: &mut History, reading: &Reading<'_>, is_recheck: bool, now_ms: i64) {
    let plan = Plan::assemble(reading.manifest, reading.results);
    if !is_recheck {
        history.warnings = warnings(&plan);
    }
    let mut outcomes: HashMap<&str, Vec<&Outcome<'_>>> = HashMap::new();
    plan.outcomes.iter().for_each(|outcome| {
        outcomes
            .entry(outcome.step.host_name())
            .or_default()
            .push(outcome)
    });
    let mut answers: HashMap<&str, &JobResult> = HashMap::new();
    for result in reading.results {
        let steps = reading
            .manifest
            .jobs
            .get(result.job as usize)
            .into_iter()
            .flat_map(|host| &host.steps);
        answers.extend(steps.map(|step| (step.host_name(), result)));
    }

    let mut hosts: BTreeMap<String, HostRecord> = history
        .hosts
        .drain(..)
        .map(|it| (it.name.clone(), it))
        .collect();
    for &name in outcomes.keys() {
        hosts.entry(name.to_owned()).or_insert_with(|| HostRecord {
            name: name.to_owned(),
            ..HostRecord::default()
        });
    }
    let mut update = Update {
        manifest: reading.manifest,
        causes: BTreeMap::new(),
        now_ms,
    };
    for (name, host) in &mut hosts {
        host.differences
            .iter_mut()
            .for_each(|drift| drift.set_status(DriftStatus::Known));
        match outcomes.get(name.as_str()) {
            Some(outcomes) => {
                update.host(host, outcomes);
                if let Some(answer) = answers.get(name.as_str()) {
                    (host.zone, host.agent) = (answer.zone.clone(), answer.agent.clone());
                }
                // It may have come back into the state. Its verdict follows, once waivers are judged.
                host.verdicts
                    .pop_if(|last| last.verdict() == HostVerdict::Removed);
            }
            None if is_recheck => {}
            None => {
                update.host(host, &[]);
                turn(host, HostVerdict::Removed, now_ms);
            }
        }
    }
    history.hosts = hosts.into_values().collect();
    history.causes.extend(update.causes);
}

fn warnings(plan: &Plan<'_>) -> Vec<String> {
    let missed = plan.missed_by.iter().map(|(agent, hosts)| {
        let hosts = count(hosts.len(), "host");
        format!("Agent {agent} could not reach {hosts} that another agent read. Check its routes and its firewall.")
    });
    missed
        .chain(
            plan.warnings
                .iter()
                .map(|warning| shorten(warning, MAX_LINE_CHARS)),
        )
        .take(MAX_WARNINGS)
        .collect()
}

struct Update<'a> {
    manifest: &'a Manifest,
    /// Those seen in this run.
    causes: BTreeMap<String, CauseRecord>,
    now_ms: i64,
}

impl Update<'_> {
    /// `outcomes` are all that the state holds for the host.
    fn host(&mut self, host: &mut HostRecord, outcomes: &[&Outcome<'_>]) {
        let now_ms = self.now_ms;
        let mut open: BTreeMap<String, DifferenceRecord> = host
            .differences
            .drain(..)
            .map(|it| (it.address.clone(), it))
            .collect();
        let mut end = |drift: DifferenceRecord, status: DriftStatus| {
            let (found, expected) = Default::default();
            host.past.push(DifferenceRecord {
                status: status.into(),
                ended_ms: now_ms,
                found,
                expected,
                is_unconfirmed: false,
                ..drift
            });
        };
        for outcome in outcomes {
            match (outcome.verdict, open.remove(&outcome.step.address)) {
                (Verdict::Changed | Verdict::Gone, earlier) => {
                    let mut drift = self.drift(outcome);
                    match earlier {
                        Some(earlier) if is_same(&earlier.found, &drift.found) => {
                            (drift.status, drift.first_seen_ms) =
                                (earlier.status, earlier.first_seen_ms);
                        }
                        Some(earlier) => end(earlier, DriftStatus::Superseded),
                        None => {}
                    }
                    host.differences.push(drift);
                }
                (Verdict::Unread, Some(earlier)) => host.differences.push(DifferenceRecord {
                    is_unconfirmed: true,
                    ..earlier
                }),
                (Verdict::Unchanged, Some(earlier)) => {
                    let status = self.ending(&earlier, outcome.step);
                    end(earlier, status);
                }
                (Verdict::Skipped, Some(earlier)) => end(earlier, DriftStatus::Accepted),
                (_, None) => {}
            }
        }
        open.into_values()
            .for_each(|unmanaged| end(unmanaged, DriftStatus::Accepted));

        host.steps_read = outcomes
            .iter()
            .filter(|it| it.is_drift() || it.verdict == Verdict::Unchanged)
            .count() as u32;
        host.gaps = gaps(&host.gaps, outcomes, now_ms);
        if host.steps_read > 0
            && host
                .gaps
                .iter()
                .all(|gap| gap.reason() == Reason::Unsupported)
        {
            host.last_read_ms = now_ms;
        }
    }

    fn drift(&mut self, outcome: &Outcome<'_>) -> DifferenceRecord {
        let (step, description) = (outcome.step, outcome.describe());
        let found = Found::of(outcome, &description);
        let identity = format!(
            "{:?}",
            (
                &step.resource,
                &step.item,
                outcome.verdict as i32,
                &description.essence
            )
        );
        let cause = hex::encode(&found::digest(&identity)[..8]);
        let subject = subject(self.manifest, step);
        let first = || describe(outcome, subject.clone(), &description, &found);
        let known = self.causes.entry(cause.clone()).or_insert_with(first);
        // One host's path would mislead about the others.
        if known.subject != subject {
            known.subject.clear();
        }
        DifferenceRecord {
            address: step.address.clone(),
            resource: step.resource.clone(),
            cause,
            first_seen_ms: self.now_ms,
            last_seen_ms: self.now_ms,
            found: found.digests(),
            expected: self.expected(step),
            ..DifferenceRecord::default()
        }
    }

    fn expected(&self, step: &Step) -> Vec<u8> {
        found::digest(
            self.manifest
                .attribute_sets
                .get(step.attributes as usize)
                .map_or("", String::as_str),
        )
    }

    /// Why a step that had drifted matches the state again.
    fn ending(&self, drift: &DifferenceRecord, step: &Step) -> DriftStatus {
        // The state has taken note that the host is wrong, and the host still is.
        if !step.out_of_sync.is_empty() && drift.expected != self.expected(step) {
            return DriftStatus::Accepted;
        }
        let stored = self.manifest.attributes(step);
        // The host now has what the state has. If that is not what was found, the host has changed.
        let host_changed = |(name, value): (&String, &Vec<u8>)| match name.as_str() {
            GONE => stored.get("state").is_none_or(|state| state != "absent"),
            IN_SYNC | HIDDEN => false,
            name => stored
                .get(name)
                .is_some_and(|stored| found::digest(&found::as_text(stored)) != *value),
        };
        match drift.expected == self.expected(step) || drift.found.iter().any(host_changed) {
            true => DriftStatus::Resolved,
            false => DriftStatus::Accepted,
        }
    }
}

/// Whether the host is as it was. The diff also moves with the state, and content is not always fetched.
fn is_same(earlier: &Digests, later: &Digests) -> bool {
    let have_hashes = earlier.contains_key("sha256") && later.contains_key("sha256");
    let counts = |(name, _): &(&String, _)| *name != DIFF && !(have_hashes && *name == "content");
    earlier
        .iter()
        .filter(counts)
        .eq(later.iter().filter(counts))
}

fn subject(manifest: &Manifest, step: &Step) -> String {
    let stored = manifest.attributes(step);
    let mut names = ["path", "name"]
        .into_iter()
        .filter(|name| !step.is_sensitive(name));
    shorten(
        names
            .find_map(|name| stored.get(name)?.as_str())
            .unwrap_or_default(),
        MAX_LINE_CHARS,
    )
}

fn describe(
    outcome: &Outcome<'_>,
    subject: String,
    description: &Description,
    found: &Found,
) -> CauseRecord {
    let step = outcome.step;
    let lines = description
        .lines
        .iter()
        .take(MAX_LINES)
        .map(|line| DiffLine {
            tone: match line.tone {
                Tone::Plain => LineTone::Plain,
                Tone::Removed => LineTone::Removed,
                Tone::Added => LineTone::Added,
                Tone::Position => LineTone::Position,
            }
            .into(),
            text: shorten(&line.text, MAX_LINE_CHARS),
        });
    CauseRecord {
        step: if step.address == step.resource {
            step.address.clone()
        } else {
            step.shared_address()
        },
        resource: step.resource.clone(),
        subject,
        is_gone: outcome.verdict == Verdict::Gone,
        lines: lines.collect(),
        lines_omitted: description.lines.len().saturating_sub(MAX_LINES) as u32,
        example_host: step.host_name().to_owned(),
        accept: found
            .as_accept()
            .filter(|accept| accept.len() <= MAX_ACCEPT_BYTES)
            .unwrap_or_default(),
    }
}

fn gaps(earlier: &[GapRecord], outcomes: &[&Outcome<'_>], now_ms: i64) -> Vec<GapRecord> {
    let mut gaps: BTreeMap<Reason, GapRecord> = BTreeMap::new();
    for unread in outcomes
        .iter()
        .filter_map(|outcome| outcome.unread.as_ref())
    {
        let cause = unread.reason();
        // A project has no flags to excuse unread steps with.
        let advice = unread
            .advice
            .split(" --allow-un")
            .next()
            .unwrap_or_default();
        let first = || GapRecord {
            unread: Some(Unread::new(
                cause,
                shorten(&unread.detail, MAX_LINE_CHARS),
                shorten(advice, MAX_LINE_CHARS),
            )),
            steps: 0,
            since_ms: earlier
                .iter()
                .find(|gap| gap.reason() == cause)
                .map_or(now_ms, |gap| gap.since_ms),
        };
        gaps.entry(cause).or_insert_with(first).steps += 1;
    }
    gaps.into_values().collect()
}

fn verdict(host: &HostRecord) -> HostVerdict {
    if host
        .differences
        .iter()
        .any(|drift| !drift.is_unconfirmed && !waives(drift.waiver.as_ref()))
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

fn turn(host: &mut HostRecord, verdict: HostVerdict, time_ms: i64) {
    if host
        .verdicts
        .last()
        .is_none_or(|last| last.verdict() != verdict)
    {
        host.verdicts.push(VerdictChange {
            time_ms,
            verdict: verdict.into(),
        });
    }
}

fn tally(hosts: &[HostRecord]) -> Tally {
    let mut tally = Tally::default();
    for host in hosts {
        *match host.verdict() {
            HostVerdict::Clean => &mut tally.hosts_clean,
            HostVerdict::Drifted => &mut tally.hosts_drifted,
            HostVerdict::Waived => &mut tally.hosts_waived,
            HostVerdict::Unread => &mut tally.hosts_unread,
            HostVerdict::Skipped => &mut tally.hosts_skipped,
            HostVerdict::Removed => continue,
        } += 1;
        tally.steps_read += host.steps_read;
        tally.steps_unread += host.gaps.iter().map(|gap| gap.steps).sum::<u32>();
        for drift in &host.differences {
            *if waives(drift.waiver.as_ref()) {
                &mut tally.steps_waived
            } else {
                &mut tally.steps_drifted
            } += 1;
        }
    }
    tally
}

/// Keeps the history within bounds. What ended just now stays, since its alerts are yet to be made.
fn forget(history: &mut History, now_ms: i64) {
    fn keep_last<T>(items: &mut Vec<T>, most: usize) {
        items.drain(..items.len().saturating_sub(most));
    }
    keep_last(&mut history.checks, MAX_CHECKS);
    let mut hosts_by_cause: HashMap<String, usize> = HashMap::new();
    for host in &mut history.hosts {
        let fresh = host
            .past
            .iter()
            .filter(|drift| drift.ended_ms == now_ms)
            .count();
        host.past
            .retain(|drift| now_ms - drift.ended_ms < MAX_PAST_MS);
        keep_last(&mut host.past, MAX_PAST.max(fresh));
        keep_last(&mut host.verdicts, MAX_PAST);
        for drift in host.differences.iter().chain(&host.past) {
            *hosts_by_cause.entry(drift.cause.clone()).or_default() +=
                usize::from(drift.ended_ms == 0);
        }
    }
    history
        .hosts
        .retain(|host| host.verdict() != HostVerdict::Removed || !host.past.is_empty());
    history
        .causes
        .retain(|id, _| hosts_by_cause.contains_key(id));

    let mut causes = Vec::from_iter(&mut history.causes);
    causes.sort_by_key(|(id, _)| std::cmp::Reverse(hosts_by_cause[*id]));
    let mut bytes = 0;
    for (_, cause) in causes {
        bytes += cause.accept.len()
            + cause
                .lines
                .iter()
                .map(|line| line.text.len())
                .sum::<usize>();
        if bytes > MAX_DIFF_BYTES {
            cause.lines_omitted += std::mem::take(&mut cause.lines).len() as u32;
            cause.accept.clear();
        }
    }
}
