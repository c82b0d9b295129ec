//! Reads the steps of one session in rounds. It does no I/O: scripts go out and output comes in.
//!
//! Each round runs every unfinished step against the facts so far, and merges the probes that
//! they still lack into one script.

mod facts;
pub(crate) mod files;
mod round;
mod walk;

use std::collections::HashSet;

use muster_proto::{Cause, StepResult, Unread};

use crate::probe::Probe;
use crate::probe::batch::{HELPERS, SESSION};
use crate::steps::Readable;
pub(crate) use facts::{Facts, Read, Stop};
pub(crate) use round::Round;

/// Enough for a path through the 40 links that Linux allows, a round each.
const MAX_ROUNDS: usize = 60;
/// One batch, then up to three tries at setting its stuck steps apart.
const MAX_STALLS: usize = 4;
const MAX_LANES: usize = 64;
/// All that one session may print.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

pub(crate) struct Reader<'a> {
    steps: Vec<Progress<'a>>,
    facts: Facts<'a>,
    alone: HashSet<Probe>,
    timeout_seconds: u32,
    rounds: usize,
    stalls: usize,
    last_round_stalled: bool,
    output_left: usize,
}

struct Progress<'a> {
    step: &'a Readable<'a>,
    wanted: Vec<Probe>,
    result: Option<StepResult>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(steps: &'a [Readable<'a>], facts: Facts<'a>, timeout_seconds: u32) -> Self {
        let unstarted = |step| Progress { step, wanted: Vec::new(), result: None };
        Self {
            steps: steps.iter().map(unstarted).collect(),
            facts,
            alone: HashSet::new(),
            timeout_seconds,
            rounds: 0,
            stalls: 0,
            last_round_stalled: false,
            output_left: MAX_OUTPUT_BYTES,
        }
    }

    /// The next script to run in the session's shell, or none when no more can be learnt.
    pub(crate) fn next_round(&mut self) -> Option<Round> {
        let mut waiting = self.advance_steps();
        if waiting.is_empty() || self.rounds == MAX_ROUNDS || self.stalls == MAX_STALLS {
            return None;
        }
        let lanes = if self.last_round_stalled { MAX_LANES } else { 1 };
        if lanes > 1 {
            // Steps on one dead mount then share few lanes.
            waiting.sort_by_key(|&index| &self.steps[index].wanted);
        }
        let lanes = waiting.chunks(waiting.len().div_ceil(lanes)).map(|steps| {
            let probes = steps.iter().flat_map(|&index| &self.steps[index].wanted);
            (steps.to_vec(), probes.collect())
        });
        let prelude = if self.rounds == 0 { [HELPERS, SESSION].concat() } else { String::new() };
        let mut round = Round::new(&prelude, lanes, &self.alone, self.timeout_seconds);
        round.max_output = round.max_output.min(self.output_left);
        self.rounds += 1;
        Some(round)
    }

    fn advance_steps(&mut self) -> Vec<usize> {
        let mut waiting = Vec::new();
        for (index, progress) in self.steps.iter_mut().enumerate() {
            if progress.result.is_none() {
                progress.result = progress.step.judge(&self.facts);
                progress.wanted = self.facts.take_wanted();
                waiting.extend(progress.result.is_none().then_some(index));
            }
        }
        waiting
    }

    pub(crate) fn absorb(&mut self, round: &Round, output: &[u8]) {
        self.output_left = self.output_left.saturating_sub(output.len());
        let (answers, overran) = round.read(output);
        self.facts.learn(answers.records);
        let retried: HashSet<Probe> = answers.retry_alone.into_iter().collect();

        let mut stalled = false;
        self.last_round_stalled = false;
        for lane in round.lanes() {
            let is_open = |probe: &Probe| !self.facts.knows(probe) && !retried.contains(probe);
            if lane.iter().any(|&index| self.steps[index].wanted.iter().any(is_open)) {
                stalled = true;
                match *lane {
                    [only] => self.steps[only].result = Some(self.stuck(only, overran).into()),
                    _ => self.last_round_stalled = true,
                }
            }
        }
        self.stalls += usize::from(stalled);
        self.alone.extend(retried);
    }

    fn stuck(&self, step: usize, overran: bool) -> Unread {
        let subject = self.steps[step].step.subject();
        if overran {
            Unread::new(
                Cause::TimedOut,
                format!("Reading {subject} took more than {} s.", self.timeout_seconds),
                "Look for a dead mount or a guard that hangs, or raise --read-timeout.",
            )
        } else {
            facts::failure(format!("the shell on the host gave up while reading {subject}"))
        }
    }

    /// A result for each step, in order. Unfinished ones get `interruption`, if there was one.
    pub(crate) fn finish(mut self, interruption: Option<Unread>) -> Vec<StepResult> {
        let overran = self.stalls == MAX_STALLS;
        let count = self.steps.len();
        let result = |index: usize| match self.steps[index].result.take() {
            Some(result) => result,
            None => interruption.clone().unwrap_or_else(|| self.stuck(index, overran)).into(),
        };
        (0..count).map(result).collect()
    }
}

#[cfg(test)]
mod tests;
