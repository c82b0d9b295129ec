//! A command of its own, for the reads that no tool does for many operands at once.

use std::borrow::Cow;

use super::script::Script;
use super::{Facts, Printed, Probe, Read, Record, Stop, Tool};
use crate::excerpt::excerpt;

/// How shells and other programs say that they could not start a process.
pub(crate) const FORK_FAILURES: [&str; 6] = [
    "Cannot fork",
    "cannot fork",
    "can't fork",
    "fork failed",
    "Resource temporarily unavailable",
    "Cannot allocate memory",
];

pub(crate) fn probe(user: Option<&str>, code: Vec<u8>) -> Probe {
    Probe::new(Tool::Command, code).by(user)
}

/// The exit status of `code`, and what it printed on either stream.
pub(crate) fn ask<'a>(facts: &'a Facts, user: Option<&str>, code: Vec<u8>) -> Read<(u8, &'a [u8])> {
    answer(facts, &probe(user, code))
}

/// The same, for a caller that keeps the probe.
pub(crate) fn answer<'a>(facts: &'a Facts, probe: &Probe) -> Read<(u8, &'a [u8])> {
    match facts.ask(probe)?.as_deref() {
        Ok([status, output @ ..]) => Ok((*status, output)),
        Ok([]) => Err(Stop::failed("a command gave no exit status")),
        Err(reason) => Err(Stop::failed(reason)),
    }
}

/// What `code` printed, if it succeeded. `name` is what errors call it.
pub(crate) fn ask_output<'a>(
    facts: &'a Facts,
    user: Option<&str>,
    name: &str,
    code: Vec<u8>,
) -> Read<&'a [u8]> {
    match ask(facts, user, code)? {
        (0, output) => Ok(output),
        (status, output) => Err(failure(name, status, output)),
    }
}

/// What a program printed on standard output, if it succeeded.
pub(crate) fn ask_program<'a>(facts: &'a Facts, words: &[&str]) -> Read<Cow<'a, str>> {
    ask_output(facts, None, words[0], program(words)).map(String::from_utf8_lossy)
}

/// Code that runs a program, and keeps its warnings out of its answer.
pub(crate) fn program(words: &[&str]) -> Vec<u8> {
    Script::default().code("quietly").arguments(words).finish()
}

pub(crate) fn failure(name: &str, status: u8, output: &[u8]) -> Stop {
    let complaint = excerpt(output);
    match status {
        127 => Stop::failed(format!("{name} is not installed, or not on the PATH")),
        _ => Stop::explained(
            format!("{name} failed with exit status {status}: {complaint}"),
            &complaint,
        ),
    }
}

pub(crate) fn is_silent_success(record: &Record) -> bool {
    matches!(record.as_deref(), Ok([0]))
}

pub(super) fn script(script: &mut Script, commands: &[&[u8]]) {
    script.code("{ ").code(commands.concat()).code("; } 2>&1");
}

pub(super) fn record(printed: Printed<'_>) -> Record {
    Ok([&[printed.status], printed.output].concat())
}
