//! Folds a run's outcomes into what earlier checks found.

mod host;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use muster_drift::waiver::Waivers;
use muster_drift::words::{agent_fault, shorten};
use muster_drift::{HostId, Outcome, Outcomes};
use muster_proto::{Check, CheckSummary, History, HostRecord, HostVerdict, JobResult, Period};

use super::evidence::Keeper;

use super::settle::{set_verdict, settle};
use super::{Abridged, MAX_TEXT_CHARS, causes, parts};
use host::Update;

const MAX_WARNINGS: usize = 10;

/// What one run found.
pub(crate) struct Reading<'a> {
    pub steps: &'a Abridged,
    pub results: &'a [JobResult],
    /// The run was not stopped.
    pub is_complete: bool,
    /// A host's agent is then noted only when its verdict rests on something new.
    pub omits_readers: bool,
    /// Set if the cluster holds the baseline that was read.
    pub recorded: Option<&'a Recorded>,
}

/// What a check knows of the baseline that the cluster holds.
#[derive(Default)]
pub(crate) struct Recorded {
    /// For each new host, the subjects in which it stands out from its peers.
    pub standing_out: BTreeMap<String, BTreeSet<String>>,
    /// The times of the acceptances that came too late for the run.
    pub accepted_since: Vec<i64>,
    pub warnings: Vec<String>,
}

/// The history after a check, with what has ended still in it. Without a reading, the check failed; without waivers,
/// notes stay as they are.
pub(crate) fn advance(
    before: &History,
    mut check: CheckSummary,
    reading: Option<&Reading<'_>>,
    waivers: Option<&Waivers>,
) -> History {
    let mut history = before.clone();
    let now_ms = check.ended_ms;
    if let Some(reading) = reading {
        let is_partial = check.check.as_ref().is_some_and(Check::is_partial);
        take_in(&mut history, reading, is_partial, now_ms);
        if history.groups != reading.steps.manifest.groups {
            history.groups = reading.steps.manifest.groups.clone();
        }
        history.last_reading_ms = now_ms;
        if !is_partial {
            history.last_full_reading_ms = now_ms;
            history.warnings.extend(
                waivers
                    .iter()
                    .flat_map(|it| it.warnings(&reading.steps.manifest)),
            );
            if reading.is_complete {
                history.last_complete_ms = now_ms;
            }
        }
    }
    // A history that a wrong clock has taken ahead stays there, and must end no waiver early.
    let waivers = waivers.map(|waivers| (waivers, check.started_ms));
    settle(&mut history, waivers, now_ms);
    check.tally = history.tally;
    check.failure = shorten(&check.failure, 2 * MAX_TEXT_CHARS);
    history.checks.push(check);
    history
}

fn take_in(history: &mut History, reading: &Reading<'_>, is_partial: bool, now_ms: i64) {
    let outcomes = Outcomes::assemble(&reading.steps.manifest, reading.results);
    if !is_partial {
        history.warnings = warnings(reading, &outcomes);
    }
    let mut by_host: BTreeMap<HostId<'_>, Vec<&Outcome<'_>>> = BTreeMap::new();
    for outcome in &outcomes.steps {
        by_host
            .entry(HostId::of(outcome.step))
            .or_default()
            .push(outcome);
    }
    let mut readers: HashMap<HostId<'_>, &JobResult> = HashMap::new();
    for result in reading.results {
        if !(reading.omits_readers && result.is_unchanged && result.agent.is_empty()) {
            let job = reading.steps.manifest.jobs.get(result.job as usize);
            readers.extend(
                job.iter()
                    .flat_map(|job| &job.steps)
                    .map(|step| (HostId::of(step), result)),
            );
        }
    }

    let found_causes = outcomes.causes();
    let mut update = Update::new(
        reading,
        &outcomes,
        Keeper::of(&found_causes, is_partial),
        now_ms,
    );

    let mut positions: HashMap<String, usize> = HashMap::with_capacity(history.hosts.len());
    for (position, host) in history.hosts.iter_mut().enumerate() {
        let is_in_run = by_host.contains_key(&HostId(host.key()));
        update.gather(host, &history.causes, is_in_run, is_partial);
        // A host whose route has changed is still known by its name.
        positions.insert(
            if is_in_run { host.key() } else { &host.name }.to_owned(),
            position,
        );
    }

    let mut is_unseen = vec![true; history.hosts.len()];
    history
        .hosts
        .reserve_exact(by_host.len().saturating_sub(history.hosts.len()));
    for (id, outcomes) in by_host {
        let name = outcomes[0].step.host_name();
        let position = match positions.remove(id.0).or_else(|| positions.remove(name)) {
            Some(position) => {
                is_unseen[position] = false;
                position
            }
            None => {
                history.hosts.push(HostRecord::default());
                history.hosts.len() - 1
            }
        };
        let host = &mut history.hosts[position];
        name.clone_into(&mut host.name);
        host.id.clone_from(&outcomes[0].step.host_id);
        host.steps_digest = reading.steps.digests.of_host(id);
        // It may have come back into the state. Its verdict follows, once waivers are judged.
        host.verdicts
            .pop_if(|last| last.verdict() == HostVerdict::Removed);
        if host.verdicts.is_empty() {
            host.joined_ms = now_ms;
        }
        update.host(host, &outcomes);
        host.steps_read += reading.steps.omitted_steps(id);
        if let Some(result) = readers
            .get(&id)
            .filter(|_| !reading.omits_readers || has_news(host, now_ms))
        {
            host.zone.clone_from(&result.zone);
            host.agent.clone_from(&result.agent);
        }
    }
    for (host, is_unseen) in history.hosts.iter_mut().zip(is_unseen) {
        if is_unseen && !is_partial && host.verdict() != HostVerdict::Removed {
            update.host(host, &[]);
            set_verdict(host, HostVerdict::Removed, now_ms);
            host.stays.push(Period {
                start_ms: host.joined_ms,
                end_ms: now_ms,
            });
        }
    }
    history.hosts.sort_unstable_by(parts::order);
    history.values.extend(update.into_values());
    history
        .causes
        .extend(causes::records(&found_causes, &outcomes.held()));
}

fn has_news(host: &HostRecord, now_ms: i64) -> bool {
    host.differences
        .iter()
        .any(|record| record.first_seen_ms == now_ms)
        || host.gaps.iter().any(|gap| gap.since_ms == now_ms)
}

fn warnings(reading: &Reading<'_>, outcomes: &Outcomes<'_>) -> Vec<String> {
    let missed = outcomes.missed_by.iter().map(|(&(agent, reason), hosts)| {
        let (failure, advice) = agent_fault(agent, reason, hosts.len());
        format!("{failure} that another agent read. {advice}")
    });
    let of_baseline = reading
        .recorded
        .iter()
        .flat_map(|it| &it.warnings)
        .map(String::as_str);
    let others = of_baseline.chain(outcomes.warnings.iter().copied());
    missed
        .chain(others.map(|warning| shorten(warning, MAX_TEXT_CHARS)))
        .take(MAX_WARNINGS)
        .collect()
}
