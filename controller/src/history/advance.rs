//! Folds a run's outcomes into what earlier checks found.
//!
//! A difference ends only when its own subject is read and found unchanged, or has left the state. One
//! that could not be read stays open.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};

use muster_drift::collection::stored_element;
use muster_drift::waiver::{Case, Waivers, waives};
use muster_drift::words::{count, shorten};
use muster_drift::{Difference, Fingerprint, HostId, Outcome, Outcomes};
use muster_proto::{
    Attributes, CauseRecord, CheckSummary, DifferenceRecord, DriftStatus, GapRecord, History,
    HostRecord, HostVerdict, JobResult, Manifest, Reason, Step, Unread, Verdict, VerdictChange,
};

use super::evidence::{self, Keeper};
use super::recheck::StepDigests;
use super::{MAX_TEXT_CHARS, causes, retention, view};

const MAX_WARNINGS: usize = 10;

/// What one run found.
pub(crate) struct Reading<'a> {
    pub manifest: &'a Manifest,
    pub results: &'a [JobResult],
    /// The run was not stopped.
    pub is_complete: bool,
}

/// The history after a check. Without a reading, the check failed; without waivers, notes stay as they are.
pub(crate) fn advance(
    before: &History,
    mut check: CheckSummary,
    reading: Option<&Reading<'_>>,
    waivers: Option<&Waivers>,
) -> History {
    let mut history = before.clone();
    let now_ms = check.ended_ms;
    if let Some(reading) = reading {
        let is_recheck = check.check.as_ref().is_some_and(|check| check.is_recheck);
        take_in(&mut history, reading, is_recheck, now_ms);
        history.groups = reading.manifest.groups.clone();
        if let Some(waivers) = waivers.filter(|_| !is_recheck) {
            history.warnings.extend(waivers.warnings(reading.manifest));
        }
        if reading.is_complete && !is_recheck {
            history.last_complete_ms = now_ms;
        }
    }
    for host in &mut history.hosts {
        if let Some(waivers) = waivers {
            waive(host, &history.causes, waivers, now_ms);
        }
        evidence::hold(host);
        if host.verdict() != HostVerdict::Removed {
            set_verdict(host, verdict(host), now_ms);
        }
    }
    evidence::rate(&mut history);
    check.tally = Some(view::tally(view::present(&history)));
    check.failure = shorten(&check.failure, 2 * MAX_TEXT_CHARS);
    history.checks.push(check);
    retention::trim(&mut history, now_ms);
    history
}

fn waive(
    host: &mut HostRecord,
    causes: &BTreeMap<String, CauseRecord>,
    waivers: &Waivers,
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
        record.waiver = waivers.judge(&case, || &found, now_ms);
    }
}

fn take_in(history: &mut History, reading: &Reading<'_>, is_recheck: bool, now_ms: i64) {
    let outcomes = Outcomes::assemble(reading.manifest, reading.results);
    if !is_recheck {
        history.warnings = warnings(&outcomes);
    }
    let mut by_host: BTreeMap<HostId<'_>, Vec<&Outcome<'_>>> = BTreeMap::new();
    for outcome in &outcomes.steps {
        by_host
            .entry(HostId::of(outcome.step))
            .or_default()
            .push(outcome);
    }
    let mut results: HashMap<HostId<'_>, &JobResult> = HashMap::new();
    for result in reading.results {
        let steps = reading
            .manifest
            .jobs
            .get(result.job as usize)
            .into_iter()
            .flat_map(|job| &job.steps);
        results.extend(steps.map(|step| (HostId::of(step), result)));
    }
    let digests = StepDigests::of(reading.manifest);

    let mut earlier: HashMap<String, HostRecord> = HashMap::new();
    let found_causes = outcomes.causes();
    let mut update = Update {
        keeper: Keeper::of(&found_causes),
        manifest: reading.manifest,
        open: HashMap::new(),
        expected: HashMap::new(),
        now_ms,
    };
    let is_whole_state = reading
        .manifest
        .state
        .as_ref()
        .is_none_or(|state| state.unselected == 0);
    let is_gone = |record: &DifferenceRecord| {
        record.element.is_empty()
            && history
                .causes
                .get(&record.cause)
                .is_some_and(|cause| cause.is_gone)
    };
    for mut host in history.hosts.drain(..) {
        let has_returned = |record: &mut DifferenceRecord| {
            let outcome = outcomes.of_step(&record.address);
            record.status() == DriftStatus::Left
                && outcome.is_some_and(|outcome| outcome.verdict != Verdict::Skipped)
        };
        let returned = host.past.extract_if(.., has_returned);
        host.differences
            .extend(returned.map(|record| DifferenceRecord {
                ended_ms: 0,
                ..record
            }));
        let is_in_run = by_host.contains_key(&HostId(host.key()));
        for mut record in std::mem::take(&mut host.differences) {
            record.set_status(DriftStatus::Known);
            // A difference follows its step, whatever the step's host is called now.
            match outcomes.of_step(&record.address) {
                Some(_) => update
                    .open
                    .entry(record.address.clone())
                    .or_default()
                    .push(record),
                None if is_recheck && !is_in_run => host.differences.push(record),
                // A refresh takes a step that is gone out of the state.
                None if is_in_run && is_whole_state && is_gone(&record) => {
                    host.past.push(ended(record, DriftStatus::Accepted, now_ms))
                }
                None => host.past.push(ended(record, DriftStatus::Left, now_ms)),
            }
        }
        // A host whose route has changed is still known by its name.
        earlier.insert(
            if is_in_run { host.key() } else { &host.name }.to_owned(),
            host,
        );
    }

    for (id, outcomes) in by_host {
        let name = outcomes[0].step.host_name();
        let mut host = earlier
            .remove(id.0)
            .or_else(|| earlier.remove(name))
            .unwrap_or_default();
        host.name = name.to_owned();
        host.id.clone_from(&outcomes[0].step.host_id);
        host.steps_digest = digests.of_host(id);
        if let Some(result) = results.get(&id) {
            host.zone.clone_from(&result.zone);
            host.agent.clone_from(&result.agent);
        }
        // It may have come back into the state. Its verdict follows, once waivers are judged.
        host.verdicts
            .pop_if(|last| last.verdict() == HostVerdict::Removed);
        update.host(&mut host, &outcomes);
        history.hosts.push(host);
    }
    for mut host in earlier.into_values() {
        if !is_recheck {
            update.host(&mut host, &[]);
            set_verdict(&mut host, HostVerdict::Removed, now_ms);
        }
        history.hosts.push(host);
    }
    history
        .hosts
        .sort_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
    history
        .causes
        .extend(causes::records(&found_causes, &outcomes.held()));
}

fn warnings(outcomes: &Outcomes<'_>) -> Vec<String> {
    let missed = outcomes.missed_by.iter().map(|(agent, hosts)| {
        let hosts = count(hosts.len(), "host");
        format!("Agent {agent} could not reach {hosts} that another agent read. Check its routes and its firewall.")
    });
    let others = outcomes
        .warnings
        .iter()
        .map(|warning| shorten(warning, MAX_TEXT_CHARS));
    missed.chain(others).take(MAX_WARNINGS).collect()
}

struct Update<'a> {
    keeper: Keeper<'a>,
    manifest: &'a Manifest,
    /// What earlier checks left open, by address.
    open: HashMap<String, Vec<DifferenceRecord>>,
    /// The digest of each attribute set that was needed.
    expected: HashMap<u32, Vec<u8>>,
    now_ms: i64,
}

impl Update<'_> {
    /// `outcomes` are all that the state holds for the host.
    fn host(&mut self, host: &mut HostRecord, outcomes: &[&Outcome<'_>]) {
        for outcome in outcomes {
            self.step(host, outcome);
        }
        host.steps_read = outcomes.iter().filter(|outcome| outcome.is_read()).count() as u32;
        host.gaps = gaps(&host.gaps, outcomes, self.now_ms);
        if host.steps_read > 0
            && host
                .gaps
                .iter()
                .all(|gap| gap.reason() == Reason::Unsupported)
        {
            host.last_read_ms = self.now_ms;
        }
    }

    fn step(&mut self, host: &mut HostRecord, outcome: &Outcome<'_>) {
        let open = self
            .open
            .remove(&outcome.step.address)
            .unwrap_or_default()
            .into_iter();
        let mut open = BTreeMap::from_iter(open.map(|record| (record.element.clone(), record)));
        // A record of the step as a whole stands for each of its elements.
        let whole = if outcome.has_drift() {
            open.remove("")
        } else {
            None
        };
        let mut is_whole_continued = false;
        for difference in &outcome.differences {
            let mut record = self.record(difference);
            let own = open.remove(&record.element);
            let found = difference.delta.fingerprint();
            let is_same = |earlier: &&DifferenceRecord| {
                found.is_unchanged_since(&Fingerprint(earlier.found.clone()))
            };
            let continued = own.as_ref().or(whole.as_ref()).filter(is_same);
            self.keeper.add_evidence(&mut record, difference, continued);
            match continued {
                Some(earlier) => {
                    record.status = earlier.status;
                    record.first_seen_ms = earlier.first_seen_ms;
                    if earlier.incident() != record.cause {
                        record.first_cause = earlier.incident().to_owned();
                    }
                    is_whole_continued |= own.is_none();
                }
                None => host.past.extend(
                    own.map(|earlier| ended(earlier, DriftStatus::Superseded, self.now_ms)),
                ),
            }
            host.differences.push(record);
        }
        if let Some(whole) = whole.filter(|_| !is_whole_continued) {
            host.past
                .push(ended(whole, DriftStatus::Superseded, self.now_ms));
        }

        let manifest = self.manifest;
        let stored = LazyCell::new(|| manifest.attributes(outcome.step));
        for record in open.into_values() {
            if outcome.misses(&record.element) {
                host.differences.push(DifferenceRecord {
                    is_unconfirmed: true,
                    ..record
                });
            } else if outcome.verdict == Verdict::Skipped {
                host.past
                    .push(ended(record, DriftStatus::Left, self.now_ms));
            } else {
                let status = self.ending(&record, outcome.step, &stored);
                host.past.push(ended(record, status, self.now_ms));
            }
        }
    }

    fn record(&mut self, difference: &Difference<'_>) -> DifferenceRecord {
        let Difference { step, delta, .. } = difference;
        DifferenceRecord {
            address: step.address.clone(),
            resource: step.resource.clone(),
            shared_address: step.shared_address(),
            element: if delta.element.is_some() {
                difference.subject().to_owned()
            } else {
                String::new()
            },
            cause: delta.cause.to_string(),
            first_seen_ms: self.now_ms,
            last_seen_ms: self.now_ms,
            found: delta.fingerprint().0.clone(),
            variant: delta.variant.clone().unwrap_or_default(),
            expected: self.expected(step),
            package_cause: difference
                .package_cause()
                .map(|id| id.to_string())
                .unwrap_or_default(),
            severity: Some(difference.severity().into()),
            ..DifferenceRecord::default()
        }
    }

    fn expected(&mut self, step: &Step) -> Vec<u8> {
        let json = self
            .manifest
            .attribute_sets
            .get(step.attributes as usize)
            .map_or("", String::as_str);
        let digest = |bytes: &[u8]| muster_link::sha256(bytes)[..16].to_vec();
        let shared = self
            .expected
            .entry(step.attributes)
            .or_insert_with(|| digest(json.as_bytes()));
        match step.patch.as_bytes() {
            [] => shared.clone(),
            patch => digest(&[shared, patch].concat()),
        }
    }

    /// Why a subject that had drifted matches the state again.
    fn ending(
        &mut self,
        record: &DifferenceRecord,
        step: &Step,
        stored: &Attributes,
    ) -> DriftStatus {
        if record.expected == self.expected(step) {
            return DriftStatus::Resolved;
        }
        // The state has taken note that the host is wrong, and the host still is.
        if !step.out_of_sync.is_empty() {
            return DriftStatus::Accepted;
        }
        let stored = match record.element.as_str() {
            "" => Some(stored),
            element => stored_element(&step.kind, stored, element),
        };
        // The host now has what the state has. If that is not what was found, the host has changed.
        if Fingerprint(record.found.clone()).contradicts(stored) {
            DriftStatus::Resolved
        } else {
            DriftStatus::Accepted
        }
    }
}

fn ended(mut record: DifferenceRecord, status: DriftStatus, now_ms: i64) -> DifferenceRecord {
    evidence::drop_leads(&mut record);
    // One that has left needs these to be known again.
    if status != DriftStatus::Left {
        record.found.clear();
        record.expected.clear();
    }
    DifferenceRecord {
        status: status.into(),
        ended_ms: now_ms,
        is_unconfirmed: false,
        ..record
    }
}

/// Each step counts once, under the reason of its first gap.
fn gaps(earlier: &[GapRecord], outcomes: &[&Outcome<'_>], now_ms: i64) -> Vec<GapRecord> {
    let mut gaps: BTreeMap<Reason, GapRecord> = BTreeMap::new();
    for unread in outcomes
        .iter()
        .filter_map(|outcome| outcome.gaps.first())
        .map(|gap| &gap.unread)
    {
        let reason = unread.reason();
        let [detail, advice] =
            [&unread.detail, &unread.advice].map(|text| shorten(text, MAX_TEXT_CHARS));
        let first = || GapRecord {
            unread: Some(Unread::new(reason, detail, advice)),
            steps: 0,
            since_ms: earlier
                .iter()
                .find(|gap| gap.reason() == reason)
                .map_or(now_ms, |gap| gap.since_ms),
        };
        gaps.entry(reason).or_insert_with(first).steps += 1;
    }
    gaps.into_values().collect()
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

fn set_verdict(host: &mut HostRecord, verdict: HostVerdict, time_ms: i64) {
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
