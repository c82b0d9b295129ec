//! One exchange with the session's shell.

use std::collections::{BTreeSet, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::probe::Probe;
use crate::probe::batch::{Answers, Batch, frames};
use crate::probe::script::{Script, random_token};

/// Room for warnings, and for what a tool prints once however many subjects it has.
const BASE_ALLOWANCE: usize = 1 << 20;

pub(crate) struct Round {
    pub script: Vec<u8>,
    /// The line that starts with this ends the round's output.
    pub end_marker: String,
    /// A host that prints more is flooding.
    pub max_output: usize,
    token: String,
    lanes: Vec<Lane>,
}

/// Steps whose probes run one after another. Lanes run side by side.
struct Lane {
    steps: Vec<usize>,
    batch: Batch,
}

impl Round {
    pub(super) fn new<'a>(
        prelude: &str,
        lanes: impl Iterator<Item = (Vec<usize>, BTreeSet<&'a Probe>)>,
        alone: &HashSet<Probe>,
        timeout_seconds: u32,
    ) -> Self {
        let mut allowance = BASE_ALLOWANCE;
        let lane = |(steps, probes): (_, BTreeSet<&Probe>)| {
            allowance += probes.iter().map(|probe| probe.allowance()).sum::<usize>();
            let batch = Batch::new(probes, alone);
            Lane { steps, batch }
        };
        let lanes: Vec<Lane> = lanes.map(lane).collect();

        let token = random_token();
        let mut script = Script::default();
        // The shell runs a function only once it has read all of it, so a cut script does nothing.
        script.code(prelude).code("\nbatch() {\n");
        if let [only] = lanes.as_slice() {
            only.batch.write(&mut script);
        } else {
            for (index, lane) in lanes.iter().enumerate() {
                lane.batch.write(script.code("{\n"));
                script.code(format!("}} | lane {index} &\n"));
            }
            script.code("wait\n");
            // Encoding and tagging more than double a lane's output.
            allowance *= 3;
        }
        script.code(format!("}}\ntoken={token}\nround {timeout_seconds} </dev/null\n"));
        Self { script: script.finish(), end_marker: format!("{token} end "), max_output: allowance, token, lanes }
    }

    pub(super) fn lanes(&self) -> impl Iterator<Item = &[usize]> {
        self.lanes.iter().map(|lane| lane.steps.as_slice())
    }

    /// The answers in `output`, and whether the host stopped the round at its deadline.
    pub(super) fn read(&self, output: &[u8]) -> (Answers, bool) {
        let mut answers = Answers::default();
        if let [only] = self.lanes.as_slice() {
            only.batch.read(output, &mut answers);
        } else {
            for (lane, output) in self.lanes.iter().zip(self.untangle(output)) {
                lane.batch.read(&output, &mut answers);
            }
        }
        let end = frames(output, &self.token).remove(b"end".as_slice());
        (answers, end.is_some_and(|(_, status)| status != 0))
    }

    fn untangle(&self, output: &[u8]) -> Vec<Vec<u8>> {
        let mut outputs = vec![Vec::new(); self.lanes.len()];
        let tag = format!("{}-", self.token);
        for line in String::from_utf8_lossy(output).lines() {
            let tagged = line.strip_prefix(&tag).and_then(|line| line.split_once(' '));
            let decoded = tagged.and_then(|(lane, encoded)| {
                let output = outputs.get_mut(lane.parse::<usize>().ok()?)?;
                BASE64_STANDARD.decode_vec(encoded, output).ok()
            });
            // A damaged line is a hole in some lane's output, which could read as changed content.
            if decoded.is_none() && !line.is_empty() && !line.starts_with(&self.end_marker) {
                return Vec::new();
            }
        }
        outputs
    }
}
