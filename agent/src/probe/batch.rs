//! Many probes as one script, and that script's output as records.
//!
//! Each command's output ends in a line `TOKEN NAME STATUS`. The token is random and appears in
//! no process's arguments, so nothing on the host can imitate that line.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::script::{Script, random_token};
use super::{Failure, Printed, Probe, Record, Tool, split_line};
use crate::excerpt::excerpt;

/// Functions that every script may call, also one that runs as another user.
pub(crate) const HELPERS: &str = include_str!("helpers.sh");
/// Functions of the session's own shell.
pub(crate) const SESSION: &str = include_str!("session.sh");

/// Half of Linux's usual limit on one command's arguments.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

pub(crate) struct Batch {
    token: String,
    /// Unlike the token it is passed to tools, so other users of the host can see it.
    separator: String,
    sections: Vec<Section>,
}

enum Section {
    /// One run of one tool.
    Tool(Vec<Probe>),
    /// A script of its own, whose token that user may learn.
    AsUser(String, Batch),
}

#[derive(Default)]
pub(crate) struct Answers {
    pub records: Vec<(Probe, Record)>,
    /// Probes whose command failed as a whole.
    pub retry_alone: Vec<Probe>,
}

impl Batch {
    /// Probes in `alone` get a command to themselves.
    pub(crate) fn new(probes: BTreeSet<&Probe>, alone: &HashSet<Probe>) -> Self {
        let probes = Vec::from_iter(probes);
        let mut sections = Vec::new();
        for same_user in probes.chunk_by(|a, b| a.user == b.user) {
            let own = tool_sections(same_user, alone);
            match &same_user[0].user {
                None => sections.extend(own),
                Some(user) => sections.push(Section::AsUser(user.clone(), Self::of(own))),
            }
        }
        Self::of(sections)
    }

    fn of(sections: Vec<Section>) -> Self {
        Self {
            token: random_token(),
            separator: random_token(),
            sections,
        }
    }

    pub(crate) fn write(&self, script: &mut Script) {
        script.code(format!("token={}\nmark start\n", self.token));
        for (index, section) in self.sections.iter().enumerate() {
            match section {
                Section::Tool(probes) => {
                    probes[0]
                        .tool
                        .script(script, &operands(probes), &self.separator);
                }
                Section::AsUser(user, batch) => {
                    let mut inner = Script::default();
                    batch.write(inner.code("{\n").library(HELPERS));
                    let inner = inner.code("} </dev/null\n").finish();
                    script
                        .code("printf %s ")
                        .quoted(inner)
                        .code(" | as_user ")
                        .quoted(user);
                }
            }
            script.code(format!("\nmark {index}\n"));
        }
    }

    /// Adds what `output` answers. Returns the probes of each command that did not finish.
    pub(crate) fn read(&self, output: &[u8], answers: &mut Answers) -> Vec<Vec<&Probe>> {
        let frames = frames(output, &self.token);
        let mut unanswered = Vec::new();
        for (index, section) in self.sections.iter().enumerate() {
            let Some(&(output, status)) = frames.get(index.to_string().as_bytes()) else {
                unanswered.push(section.probes());
                continue;
            };
            match section {
                Section::Tool(probes) => {
                    let separator = &self.separator;
                    answers.add(
                        probes,
                        Printed {
                            output,
                            status,
                            separator,
                        },
                    );
                }
                Section::AsUser(user, batch) if frames_start(output, &batch.token) => {
                    let cut_off = batch.read(output, answers).concat();
                    if !cut_off.is_empty() {
                        unanswered.push(cut_off);
                    }
                }
                Section::AsUser(user, _) => {
                    let reason = format!("switching to {user} failed: {}", excerpt(output));
                    answers.fail(section.probes(), &reason);
                }
            }
        }
        unanswered
    }

    /// How many commands it runs. All that another user runs count as one.
    pub(crate) fn commands(&self) -> usize {
        self.sections.len()
    }
}

impl Section {
    fn probes(&self) -> Vec<&Probe> {
        match self {
            Self::Tool(probes) => probes.iter().collect(),
            Self::AsUser(_, batch) => batch.sections.iter().flat_map(Self::probes).collect(),
        }
    }
}

impl Answers {
    fn add(&mut self, probes: &[Probe], printed: Printed<'_>) {
        match probes[0].tool.split(printed, &operands(probes)) {
            Ok(records) => self.records.extend(probes.iter().cloned().zip(records)),
            Err(Failure::Operand(_)) if probes.len() > 1 => {
                self.retry_alone.extend_from_slice(probes)
            }
            Err(Failure::Operand(reason) | Failure::Tool(reason)) => self.fail(probes, &reason),
        }
    }

    fn fail<'a>(&mut self, probes: impl IntoIterator<Item = &'a Probe>, reason: &str) {
        let failed = probes
            .into_iter()
            .map(|probe| (probe.clone(), Err(reason.to_owned())));
        self.records.extend(failed);
    }
}

fn operands(probes: &[Probe]) -> Vec<&[u8]> {
    probes
        .iter()
        .map(|probe| probe.operand.as_slice())
        .collect()
}

fn tool_sections(sorted: &[&Probe], alone: &HashSet<Probe>) -> Vec<Section> {
    let mut sections: Vec<Vec<Probe>> = Vec::new();
    let mut room = 0;
    for &probe in sorted {
        let cost = probe.argument_bytes();
        let is_alone =
            matches!(probe.tool, Tool::Command | Tool::LongCommand) || alone.contains(probe);
        match sections.last_mut() {
            Some(open) if !is_alone && cost <= room && open[0].tool == probe.tool => {
                open.push(probe.clone());
                room -= cost;
            }
            _ => {
                sections.push(vec![probe.clone()]);
                room = if is_alone {
                    0
                } else {
                    MAX_ARGUMENT_BYTES.saturating_sub(cost)
                };
            }
        }
    }
    sections.into_iter().map(Section::Tool).collect()
}

/// Has the session's shell run what `write_body` writes, for at most so many seconds.
pub(crate) fn write_round(
    script: &mut Script,
    token: &str,
    seconds: u32,
    write_body: impl FnOnce(&mut Script),
) {
    // The shell runs a function only once it has read all of it, so a cut script does nothing.
    write_body(script.code("\nbatch() {\n"));
    script.code(format!("}}\ntoken={token}\nround {seconds} </dev/null\n"));
}

/// The line that starts with this ends a round's output.
pub(crate) fn end_marker(token: &str) -> String {
    format!("{token} end ")
}

fn frames_start(output: &[u8], token: &str) -> bool {
    frames(output, token).contains_key(b"start".as_slice())
}

/// The output before each mark, and the mark's status, by the mark's name.
pub(crate) fn frames<'a>(output: &'a [u8], token: &str) -> HashMap<&'a [u8], (&'a [u8], u8)> {
    let marker = format!("\n{token} ");
    let mut frames = HashMap::new();
    let mut rest = output;
    while let Some(at) = memchr::memmem::find(rest, marker.as_bytes()) {
        let (line, after) = split_line(&rest[at + marker.len()..]);
        // A line cut short could turn status 127 into 1.
        let is_whole = at + marker.len() + line.len() < rest.len();
        let mark = std::str::from_utf8(line)
            .ok()
            .and_then(|line| line.split_once(' '));
        if let Some((name, status)) = mark.filter(|_| is_whole)
            && let Ok(status) = status.parse()
        {
            frames.insert(name.as_bytes(), (&rest[..at], status));
        }
        rest = after;
    }
    frames
}
