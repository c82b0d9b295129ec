//! Brings one host's differences and gaps up to date.
//!
//! A difference ends only when its own subject is read and found unchanged, or has left the state. One
//! that could not be read stays open.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};

use muster_baseline::found_values;
use muster_drift::collection::stored_element;
use muster_drift::words::shorten;
use muster_drift::{Difference, Fingerprint, Outcome, Outcomes};
use muster_proto::{
    Attributes, CauseRecord, DifferenceRecord, DriftStatus, GapRecord, HostRecord, Manifest,
    Reason, Step, Unread, Verdict,
};

use super::{Reading, Recorded};
use crate::history::MAX_TEXT_CHARS;
use crate::history::evidence::Keeper;
use crate::history::settle::end;

/// For the values that could be accepted. Past this, a file is kept by its hash alone.
const MAX_VALUE_BYTES: usize = 64 << 20;

pub(super) struct Update<'a> {
    keeper: Keeper<'a>,
    manifest: &'a Manifest,
    outcomes: &'a Outcomes<'a>,
    recorded: Option<&'a Recorded>,
    /// What earlier checks left open, by address.
    open: HashMap<String, Vec<DifferenceRecord>>,
    /// What was accepted while the run was under way, by address and element.
    accepted: HashMap<(String, String), Fingerprint>,
    /// The digest of each attribute set that was needed.
    expected: HashMap<u32, Vec<u8>>,
    values: BTreeMap<String, String>,
    value_bytes: usize,
    now_ms: i64,
}

impl<'a> Update<'a> {
    pub(super) fn new(
        reading: &Reading<'a>,
        outcomes: &'a Outcomes<'a>,
        keeper: Keeper<'a>,
        now_ms: i64,
    ) -> Self {
        Self {
            keeper,
            manifest: &reading.steps.manifest,
            outcomes,
            recorded: reading.recorded,
            open: HashMap::new(),
            accepted: HashMap::new(),
            expected: HashMap::new(),
            values: BTreeMap::new(),
            value_bytes: 0,
            now_ms,
        }
    }

    /// What accepting each difference that it has seen would record.
    pub(super) fn into_values(self) -> BTreeMap<String, String> {
        self.values
    }

    /// Takes from a host what the run has a say on, and ends what has left the state.
    pub(super) fn gather(
        &mut self,
        host: &mut HostRecord,
        causes: &BTreeMap<String, CauseRecord>,
        is_in_run: bool,
        is_partial: bool,
    ) {
        for record in std::mem::take(&mut host.dormant) {
            let outcome = self.outcomes.of_step(&record.address);
            if record.status() != DriftStatus::Left {
                if self
                    .recorded
                    .is_some_and(|it| it.accepted_since.contains(&record.ended_ms))
                {
                    self.accepted
                        .insert((record.address, record.element), Fingerprint(record.found));
                }
            } else if outcome.is_some_and(|outcome| outcome.verdict != Verdict::Skipped) {
                host.differences.push(DifferenceRecord {
                    ended_ms: 0,
                    ..record
                });
            } else {
                host.dormant.push(record);
            }
        }
        let is_whole_state = self
            .manifest
            .state
            .as_ref()
            .is_none_or(|state| state.unselected == 0);
        for mut record in std::mem::take(&mut host.differences) {
            record.set_status(DriftStatus::Known);
            let is_gone = record.element.is_empty()
                && causes.get(&record.cause).is_some_and(|cause| cause.is_gone);
            // A difference follows its step, whatever the step's host is called now.
            match self.outcomes.of_step(&record.address) {
                Some(_) => self
                    .open
                    .entry(record.address.clone())
                    .or_default()
                    .push(record),
                None if is_partial && !is_in_run => host.differences.push(record),
                // A refresh takes a step that is gone out of the state.
                None if is_in_run && is_whole_state && is_gone && self.recorded.is_none() => {
                    end(host, record, DriftStatus::Accepted, self.now_ms)
                }
                None => end(host, record, DriftStatus::Left, self.now_ms),
            }
        }
    }

    /// `outcomes` are all that the state holds for the host.
    pub(super) fn host(&mut self, host: &mut HostRecord, outcomes: &[&Outcome<'_>]) {
        for outcome in outcomes {
            self.step(host, outcome);
        }
        host.differences.shrink_to_fit();
        host.steps_read = outcomes.iter().filter(|outcome| outcome.is_read()).count() as u32;
        let gaps = gaps(&host.gaps, outcomes, self.now_ms);
        for earlier in std::mem::replace(&mut host.gaps, gaps) {
            if host.gap(earlier.reason()).is_none() {
                host.past_gaps.push(GapRecord {
                    ended_ms: self.now_ms,
                    ..earlier
                });
            }
        }
        if host.is_well_read() {
            host.last_read_ms = self.now_ms;
        }
    }

    fn step(&mut self, host: &mut HostRecord, outcome: &Outcome<'_>) {
        let open = self
            .open
            .remove(outcome.step.address.as_str())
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
        let values = self.values_of(outcome);

        for (difference, value) in outcome.differences.iter().zip(values) {
            let mut record = DifferenceRecord {
                value,
                ..self.record(difference)
            };
            let found = difference.delta.fingerprint();
            let accepted = self
                .accepted
                .get(&(record.address.clone(), record.element.clone()));
            if accepted.is_some_and(|accepted| found.is_unchanged_since(accepted)) {
                continue;
            }
            let own = open.remove(&record.element);
            let is_same = |earlier: &&DifferenceRecord| {
                found.is_unchanged_since(&Fingerprint(earlier.found.clone()))
            };
            let continued = own.as_ref().or(whole.as_ref()).filter(is_same);
            self.keeper.add_evidence(&mut record, difference, continued);
            if let Some(earlier) = continued {
                continue_from(earlier, &mut record);
                is_whole_continued |= own.is_none();
            } else if let Some(earlier) = own {
                end(host, earlier, DriftStatus::Superseded, self.now_ms);
            }
            host.differences.push(record);
        }
        if let Some(whole) = whole.filter(|_| !is_whole_continued) {
            end(host, whole, DriftStatus::Superseded, self.now_ms);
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
                end(host, record, DriftStatus::Left, self.now_ms);
            } else {
                let status = self.ending(&record, outcome.step, &stored);
                end(host, record, status, self.now_ms);
            }
        }
    }

    /// The key of the value of each of its differences; empty where there is none to accept.
    fn values_of(&mut self, outcome: &Outcome<'_>) -> Vec<String> {
        if self.recorded.is_none() || !outcome.has_drift() {
            return vec![String::new(); outcome.differences.len()];
        }
        let values = found_values(self.outcomes, outcome, self.value_bytes < MAX_VALUE_BYTES);
        let mut keep = |value: String| {
            let key = hex::encode(&muster_link::sha256(value.as_bytes())[..16]);
            self.values.entry(key.clone()).or_insert_with(|| {
                self.value_bytes += value.len();
                value
            });
            key
        };
        values
            .into_iter()
            .map(|value| value.map(&mut keep).unwrap_or_default())
            .collect()
    }

    fn record(&mut self, difference: &Difference<'_>) -> DifferenceRecord {
        let Difference { step, delta, .. } = difference;
        let standing_out = self
            .recorded
            .and_then(|it| it.standing_out.get(step.host.as_str()));
        DifferenceRecord {
            address: step.address.to_string(),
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
            is_of_upgrade: difference.is_of_upgrade(),
            packages: difference.packages().map(str::to_owned).collect(),
            stands_out: standing_out
                .is_some_and(|subjects| subjects.contains(difference.subject())),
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

fn continue_from(earlier: &DifferenceRecord, record: &mut DifferenceRecord) {
    record.status = earlier.status;
    record.first_seen_ms = earlier.first_seen_ms;
    record.waived.clone_from(&earlier.waived);
    record.stands_out = earlier.stands_out;
    record.ticket.clone_from(&earlier.ticket);
    record.is_expected = earlier.is_expected;
    if earlier.incident() != record.cause {
        record.first_cause = earlier.incident().to_owned();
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
            unread: Some(Unread {
                host_key: unread
                    .host_key
                    .as_ref()
                    .map(|it| shorten(it, MAX_TEXT_CHARS)),
                ..Unread::new(reason, detail, advice)
            }),
            steps: 0,
            ended_ms: 0,
            since_ms: earlier
                .iter()
                .find(|gap| gap.reason() == reason)
                .map_or(now_ms, |gap| gap.since_ms),
        };
        gaps.entry(reason).or_insert_with(first).steps += 1;
    }
    gaps.into_values().collect()
}
