//! One exchange with the session's shell.

use std::collections::{BTreeSet, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::probe::Probe;
use crate::probe::batch::{Answers, Batch, end_marker, frames, write_round};
use crate::probe::script::{Script, random_token};

/// Room for warnings, and for what a tool prints once however many operands it has.
const BASE_ALLOWANCE: usize = 1 << 20;

pub(crate) struct Round {
    pub script: Vec<u8>,
    /// The line that starts with this ends the round's output.
    pub end_marker: String,
    /// A host that prints more is flooding.
    pub max_output: usize,
    token: String,
    /// Lanes run side by side, and the probes of each one after another.
    lanes: Vec<Batch>,
}

pub(super) struct Outcome<'a> {
    pub lanes: Vec<LaneOutcome<'a>>,
    /// Whether the host stopped the round at its deadline.
    pub overran: bool,
}

pub(super) struct LaneOutcome<'a> {
    pub answers: Answers,
    pub finished_commands: usize,
    /// The probes of each command that did not finish, in the order in which they run.
    pub unanswered: Vec<Vec<&'a Probe>>,
    /// Whether it was still running at the deadline.
    pub is_stuck: bool,
}

#[derive(Clone, Default)]
struct LaneOutput {
    bytes: Vec<u8>,
    is_running: bool,
}

impl Round {
    pub(super) fn new(
        prelude: &[&str],
        lanes: Vec<BTreeSet<&Probe>>,
        alone: &HashSet<Probe>,
        timeout_seconds: u32,
    ) -> Self {
        let mut max_output_bytes = BASE_ALLOWANCE
            + lanes
                .iter()
                .flatten()
                .map(|probe| probe.max_output_bytes())
                .sum::<usize>();
        let lanes: Vec<Batch> = lanes
            .into_iter()
            .map(|probes| Batch::new(probes, alone))
            .collect();

        let token = random_token();
        let mut script = Script::default();
        for library in prelude {
            script.library(library);
        }
        write_round(&mut script, &token, timeout_seconds, |script| {
            if let [only] = lanes.as_slice() {
                only.write(script);
            } else {
                for (index, lane) in lanes.iter().enumerate() {
                    lane.write(script.code("{\n"));
                    script.code(format!("}} | lane {index} &\n"));
                }
                script.code("wait\n");
                // Encoding and tagging more than double a lane's output.
                max_output_bytes *= 3;
            }
        });
        Self {
            script: script.finish(),
            end_marker: end_marker(&token),
            max_output: max_output_bytes,
            token,
            lanes,
        }
    }

    pub(super) fn read(&self, output: &[u8]) -> Outcome<'_> {
        let end = frames(output, &self.token).remove(b"end".as_slice());
        let overran = end.is_some_and(|(_, status)| status != 0);
        if let [only] = self.lanes.as_slice() {
            return Outcome {
                lanes: vec![LaneOutcome::read(only, output, overran)],
                overran,
            };
        }
        let lanes = self.lanes.iter().zip(self.untangle(output));
        let lanes = lanes.map(|(lane, output)| {
            LaneOutcome::read(lane, &output.bytes, overran && output.is_running)
        });
        Outcome {
            lanes: lanes.collect(),
            overran,
        }
    }

    fn untangle(&self, output: &[u8]) -> Vec<LaneOutput> {
        let mut outputs = vec![LaneOutput::default(); self.lanes.len()];
        let tag = format!("{}-", self.token);
        for line in String::from_utf8_lossy(output).lines() {
            let tagged = line
                .strip_prefix(&tag)
                .and_then(|line| line.split_once(' '));
            let decoded = tagged.and_then(|(lane, text)| {
                let output = outputs.get_mut(lane.parse::<usize>().ok()?)?;
                match text {
                    "(started)" => output.is_running = true,
                    "(ended)" => output.is_running = false,
                    encoded => BASE64_STANDARD
                        .decode_vec(encoded, &mut output.bytes)
                        .ok()?,
                }
                Some(())
            });
            // A damaged line is a hole in some lane's output, which could read as changed content.
            if decoded.is_none() && !line.is_empty() && !line.starts_with(&self.end_marker) {
                return vec![LaneOutput::default(); self.lanes.len()];
            }
        }
        outputs
    }
}

impl<'a> LaneOutcome<'a> {
    fn read(batch: &'a Batch, output: &[u8], is_stuck: bool) -> Self {
        let mut answers = Answers::default();
        let unanswered = batch.read(output, &mut answers);
        Self {
            answers,
            finished_commands: batch.commands() - unanswered.len(),
            unanswered,
            is_stuck,
        }
    }
}
