//! Finds the probes that are stuck, so that they cost no other its answer.
//!
//! A round runs its probes one after another. When it is cut off, those of the command that was
//! running become suspects, and the next rounds run only the suspects, side by side. Lanes compete
//! for processes and locks, so of their answers only those are believed that cannot come from a
//! shortage. The others just clear their probes, which then run in turn again.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::round::{LaneOutcome, Outcome};
use crate::probe::{Probe, Record, Tool, command};

const MAX_LANES: usize = 64;
/// One batch, then up to three tries at setting its stuck probes apart.
const MAX_STALLS: usize = 4;
/// Each stuck command that is found in turn costs a whole time limit. After this many, all that
/// have not run are tried side by side.
const MAX_FOUND_IN_TURN: usize = 2;

pub(super) struct Triage {
    /// Probes whose command failed as a whole, and that get one to themselves.
    alone: HashSet<Probe>,
    suspects: HashSet<Probe>,
    /// How often each probe was among those that got stuck.
    stalls: HashMap<Probe, usize>,
    /// What lanes answered that no round in turn has answered since.
    unconfirmed: HashMap<Probe, Record>,
    found_in_turn: usize,
    max_lanes: usize,
}

/// What a round has decided.
#[derive(Default)]
pub(super) struct Settled {
    pub records: Vec<(Probe, Record)>,
    pub lost: Vec<Probe>,
}

impl Triage {
    pub(super) fn new() -> Self {
        Self {
            alone: HashSet::new(),
            suspects: HashSet::new(),
            stalls: HashMap::new(),
            unconfirmed: HashMap::new(),
            found_in_turn: 0,
            max_lanes: MAX_LANES,
        }
    }

    pub(super) fn alone(&self) -> &HashSet<Probe> {
        &self.alone
    }

    /// The probes of the next round, by lane. They are sorted, so those on one dead mount share few lanes.
    pub(super) fn lanes<'a>(&self, wanted: &'a BTreeSet<Probe>) -> Vec<BTreeSet<&'a Probe>> {
        let suspects: Vec<&Probe> = wanted
            .iter()
            .filter(|probe| self.suspects.contains(probe))
            .collect();
        if suspects.is_empty() {
            return vec![wanted.iter().collect()];
        }
        let lanes = suspects.chunks(suspects.len().div_ceil(self.max_lanes));
        lanes.map(|lane| lane.iter().copied().collect()).collect()
    }

    pub(super) fn settle(&mut self, mut outcome: Outcome<'_>) -> Settled {
        match outcome.lanes.len() {
            1 => self.settle_in_turn(outcome.lanes.remove(0)),
            _ => self.settle_side_by_side(outcome.lanes),
        }
    }

    fn settle_in_turn(&mut self, lane: LaneOutcome<'_>) -> Settled {
        let mut settled = Settled {
            records: lane.answers.records,
            lost: Vec::new(),
        };
        for (probe, _) in &settled.records {
            self.suspects.remove(probe);
            self.unconfirmed.remove(probe);
        }
        self.alone.extend(lane.answers.retry_alone);
        let Some((running, unstarted)) = lane.unanswered.split_first() else {
            return settled;
        };

        match running[..] {
            // It had all of the time to itself.
            [only] if lane.finished_commands == 0 => settled.lost.push(only.clone()),
            _ => self.suspect(running, &mut settled),
        }
        if !unstarted.is_empty() {
            self.found_in_turn += 1;
        }
        if self.found_in_turn > MAX_FOUND_IN_TURN {
            let untried = unstarted
                .iter()
                .flatten()
                .filter(|probe| !self.unconfirmed.contains_key(probe));
            self.suspects.extend(untried.map(|&probe| probe.clone()));
        }
        settled
    }

    fn settle_side_by_side(&mut self, lanes: Vec<LaneOutcome<'_>>) -> Settled {
        // A lane that died or never started shows a shortage, which may have held up the others too.
        let was_crowded = lanes
            .iter()
            .any(|lane| !lane.is_stuck && !lane.unanswered.is_empty());
        if was_crowded {
            self.max_lanes = (self.max_lanes.min(lanes.len()) / 2).max(2);
        }
        let mut settled = Settled::default();
        for lane in lanes {
            for probe in &lane.answers.retry_alone {
                self.suspects.remove(probe);
            }
            for (probe, record) in lane.answers.records {
                self.suspects.remove(&probe);
                if proves_itself(&probe, &record) {
                    settled.records.push((probe, record));
                } else {
                    self.unconfirmed.insert(probe, record);
                }
            }
            let unanswered = lane.unanswered.concat();
            match unanswered[..] {
                _ if !lane.is_stuck => {
                    for probe in unanswered {
                        self.suspects.remove(probe);
                    }
                }
                _ if was_crowded => {}
                [only] if lane.finished_commands == 0 => settled.lost.push(only.clone()),
                _ => self.suspect(&unanswered, &mut settled),
            }
        }
        settled
    }

    fn suspect(&mut self, probes: &[&Probe], settled: &mut Settled) {
        for &probe in probes {
            let stalls = self.stalls.entry(probe.clone()).or_default();
            *stalls += 1;
            if *stalls >= MAX_STALLS {
                settled.lost.push(probe.clone());
            } else {
                self.suspects.insert(probe.clone());
            }
        }
    }

    /// For when time has run out: guards that held side by side, and are too slow to all run in turn.
    pub(super) fn take_unconfirmed_successes(&mut self) -> Vec<(Probe, Record)> {
        let is_success = |(probe, record): &(Probe, Record)| {
            probe.tool == Tool::Command
                && command::is_silent_success(record)
                && !self.stalls.contains_key(probe)
        };
        self.unconfirmed.drain().filter(is_success).collect()
    }
}

/// These tools start no process of their own, and print nothing that looks like an answer when they fail.
fn proves_itself(probe: &Probe, record: &Record) -> bool {
    matches!(
        probe.tool,
        Tool::Stat { .. } | Tool::Hash(_) | Tool::Content { .. }
    ) && record.is_ok()
}
