//! Reads the steps of one session in rounds. It does no I/O: scripts go out and output comes in.
//!
//! Each round runs every unfinished step against the facts so far, and merges the probes that
//! they still lack into one script.

mod round;
mod triage;

use std::collections::BTreeSet;

use muster_proto::{StepResult, Unread};

use crate::kinds::Readable;
use crate::probe::batch::{HELPERS, SESSION};
use crate::probe::{Facts, Loss, Probe, failure};
use round::Round;
use triage::Triage;

/// Enough for a path through the 40 links that Linux allows, a round each, and for the retries.
const MAX_ROUNDS: usize = 100;
/// Rounds of one session that may run into the time limit.
const MAX_OVERRUNS: usize = 12;
/// All that one session may print.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

pub(crate) struct Reader<'a> {
    steps: Vec<Progress<'a>>,
    facts: Facts<'a>,
    triage: Triage,
    timeout_seconds: u32,
    rounds: usize,
    overruns: usize,
    output_left: usize,
}

struct Progress<'a> {
    step: &'a Readable<'a>,
    result: Option<StepResult>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(steps: &'a [Readable<'a>], facts: Facts<'a>, timeout_seconds: u32) -> Self {
        let unstarted = |step| Progress { step, result: None };
        Self {
            steps: steps.iter().map(unstarted).collect(),
            facts,
            triage: Triage::new(),
            timeout_seconds,
            rounds: 0,
            overruns: 0,
            output_left: MAX_OUTPUT_BYTES,
        }
    }

    /// The next script to run in the session's shell, or none when no more can be learnt.
    pub(crate) fn next_round(&mut self) -> Option<Round> {
        let wanted = self.advance_steps();
        if wanted.is_empty() || self.rounds == MAX_ROUNDS || self.overruns == MAX_OVERRUNS {
            return None;
        }
        self.facts.start_round();
        let prelude: &[&str] = if self.rounds == 0 {
            &[HELPERS, SESSION]
        } else {
            &[]
        };
        let mut round = Round::new(
            prelude,
            self.triage.lanes(&wanted),
            self.triage.alone(),
            self.timeout_seconds,
        );
        round.max_output = round.max_output.min(self.output_left);
        self.rounds += 1;
        Some(round)
    }

    /// Judges the unfinished steps, and returns what they wait for.
    fn advance_steps(&mut self) -> BTreeSet<Probe> {
        let mut wanted = BTreeSet::new();
        for progress in self
            .steps
            .iter_mut()
            .filter(|progress| progress.result.is_none())
        {
            self.facts.step_label = progress.step.label();
            progress.result = progress.step.judge(&self.facts);
            let asked = self.facts.take_wanted();
            if progress.result.is_none() {
                wanted.extend(asked);
            }
        }
        wanted
    }

    pub(crate) fn absorb(&mut self, round: &Round, output: &[u8]) {
        self.output_left = self.output_left.saturating_sub(output.len());
        let outcome = round.read(output);
        let loss = self.loss(outcome.overran);
        if outcome.overran {
            self.overruns += 1;
        }
        let settled = self.triage.settle(outcome);
        self.facts.learn(settled.records);
        for probe in settled.lost {
            self.facts.give_up(probe, loss);
        }
    }

    fn loss(&self, overran: bool) -> Loss {
        if overran {
            Loss::TimedOut {
                seconds: self.timeout_seconds,
            }
        } else {
            Loss::ShellGaveUp
        }
    }

    /// A result for each step, in order. Unfinished ones get `interruption`, if there was one.
    pub(crate) fn finish(mut self, interruption: Option<Unread>) -> Vec<StepResult> {
        if interruption.is_none() {
            self.facts.learn(self.triage.take_unconfirmed_successes());
            self.facts.close(self.loss(self.overruns == MAX_OVERRUNS));
            self.advance_steps();
        }
        let unfinished = interruption.unwrap_or_else(|| failure("the read did not finish"));
        let result =
            |progress: Progress<'_>| progress.result.unwrap_or_else(|| unfinished.clone().into());
        self.steps.into_iter().map(result).collect()
    }
}

#[cfg(test)]
mod tests;
