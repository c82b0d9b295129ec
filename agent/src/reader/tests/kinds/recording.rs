//! What a machine answered while a table ran on it.
//!
//! Each line is the number of a case, a question and its answer. An answer holds until a later case has another.

use std::collections::BTreeMap;

use muster_lab::tables::{Case, FOLDER};

use super::super::*;
use super::check::Host;
use crate::probe::Record;

/// Each character is one byte.
type Answer = Result<String, String>;

#[derive(Default)]
pub(super) struct Recording {
    answers: BTreeMap<String, Vec<(usize, Answer)>>,
    case: usize,
    /// If set, it is given the recorded answer to each probe, if there is one, and answers instead.
    pub tamper: Option<Box<Tamper>>,
}

type Tamper = dyn FnMut(&Probe, Option<Record>) -> Record;

fn path(kind: &str) -> String {
    format!("{FOLDER}/answers/{kind}.jsonl")
}

/// A long one is told apart by its hash.
fn question(probe: &Probe) -> String {
    let user = probe
        .user
        .as_deref()
        .map(|user| format!("as {user}: "))
        .unwrap_or_default();
    let operand = String::from_utf8_lossy(&probe.operand);
    let end = &operand[operand.ceil_char_boundary(operand.len().saturating_sub(80))..];
    if end == operand {
        return format!("{user}{:?} {operand}", probe.tool);
    }
    let hash = hex::encode(&muster_link::sha256(&probe.operand)[..6]);
    format!("{user}{:?} {hash}...{end}", probe.tool)
}

impl Recording {
    pub(super) fn load(kind: &str) -> Self {
        let text = fs::read_to_string(path(kind))
            .unwrap_or_else(|error| panic!("{}: {error}", path(kind)));
        let mut recording = Self::default();
        for line in text.lines() {
            let (case, question, answer) = serde_json::from_str(line).unwrap();
            recording
                .answers
                .entry(question)
                .or_default()
                .push((case, answer));
        }
        recording
    }

    pub(super) fn save(&self, kind: &str) {
        let mut lines = Vec::new();
        for (question, answers) in &self.answers {
            lines.extend(
                answers
                    .iter()
                    .map(|(case, answer)| (case, question, answer)),
            );
        }
        lines.sort();
        let text = String::from_iter(lines.iter().map(|line| format!("{}\n", json!(line))));
        fs::write(path(kind), text).unwrap();
    }

    pub(super) fn note_value(&mut self, command: &str, value: &str) {
        self.note(format!("$({command})"), Ok(value.to_owned()));
    }

    pub(super) fn note_record(&mut self, probe: &Probe, record: &Record) {
        let answer = record
            .clone()
            .map(|bytes| bytes.into_iter().map(char::from).collect());
        self.note(question(probe), answer);
    }

    fn note(&mut self, question: String, answer: Answer) {
        let answers = self.answers.entry(question).or_default();
        answers.retain(|(case, _)| *case != self.case);
        if answers.last().is_none_or(|(_, earlier)| *earlier != answer) {
            answers.push((self.case, answer));
        }
    }

    fn answer(&self, question: &str) -> Option<Answer> {
        let (_, answer) = self
            .answers
            .get(question)?
            .iter()
            .rfind(|(case, _)| *case <= self.case)?;
        Some(answer.clone())
    }

    fn record(&mut self, probe: &Probe) -> Record {
        let question = question(probe);
        let record = self
            .answer(&question)
            .map(|it| it.map(|text| text.chars().map(|c| c as u8).collect()));
        match &mut self.tamper {
            Some(tamper) => tamper(probe, record),
            None => record
                .unwrap_or_else(|| panic!("no answer to {question}: run tests/kinds --record")),
        }
    }
}

impl Host for Recording {
    fn begin(&mut self, _: &Case) {
        self.case += 1;
    }

    fn value(&mut self, command: &str) -> String {
        self.answer(&format!("$({command})"))
            .expect("it is recorded")
            .unwrap()
    }

    fn read(
        &mut self,
        _: &Case,
        [step]: &[Readable<'_>; 1],
        mut facts: Facts<'_>,
    ) -> (StepResult, usize) {
        for rounds in 0..MAX_ROUNDS {
            if let Some(result) = step.judge(&facts) {
                return (result, rounds);
            }
            let records = facts
                .take_wanted()
                .into_iter()
                .map(|probe| (probe.clone(), self.record(&probe)))
                .collect();
            facts.start_round();
            facts.learn(records);
        }
        panic!("it never came to a verdict");
    }
}
