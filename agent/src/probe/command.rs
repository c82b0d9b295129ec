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

pub(super) const MAX_LONG_BYTES: usize = 16 << 20;

/// For the start of a [`shell`] whose tools would tell any other user that there is nothing.
pub(crate) const REQUIRE_ROOT: &str =
    r#"[ "$uid" = 0 ] || { echo 'you need to be root'; exit 1; }"#;

/// For the start of a [`shell`] whose tools insist on a cache: sets `scratch` to a folder that goes with it.
pub(crate) const SCRATCH: &str = r#"scratch=$(mktemp -d "${TMPDIR:-/tmp}/muster.$$.XXXXXX") || exit
    trap 'rm -rf "$scratch"' EXIT"#;

/// Defines `require_awake NAME`, for a [`shell`] that talks to a daemon's socket.
pub(crate) const AWAKE: &str = include_str!("awake.sh");

/// Defines `has_nf_tables`.
pub(crate) const NF_TABLES: &str = include_str!("nf_tables.sh");

/// Code that runs `parts`, one after the other, in a subshell that has `arguments`.
pub(crate) fn shell(parts: &[&str], arguments: &[&str]) -> Vec<u8> {
    let mut script = Script::default();
    script.code("(set --").arguments(arguments).code("\n");
    for part in parts {
        script.library(part);
    }
    script.code(")").finish()
}

/// A command that may print up to 16 MiB.
pub(crate) fn long_probe(code: Vec<u8>) -> Probe {
    Probe::new(Tool::LongCommand, code)
}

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
        Err(reason) => Err(Stop::explained(reason, reason)),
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

/// The text of an answer, if its command succeeded. `name` is what errors call that.
pub(crate) fn text<'a>(name: &str, answer: Read<(u8, &'a [u8])>) -> Read<Cow<'a, str>> {
    match answer? {
        (0, output) => Ok(String::from_utf8_lossy(output)),
        (status, output) => Err(failure(name, status, output)),
    }
}

/// What a [`shell`] printed, if it succeeded.
pub(crate) fn ask_shell<'a>(
    facts: &'a Facts,
    name: &str,
    parts: &[&str],
    arguments: &[&str],
) -> Read<Cow<'a, str>> {
    text(name, ask(facts, None, shell(parts, arguments)))
}

/// The error for a tool that succeeded, and printed what it never does.
pub(crate) fn nonsense(name: &str) -> Stop {
    Stop::failed(format!("{name} gave an answer that makes no sense"))
}

/// What a program printed on standard output, if it succeeded.
pub(crate) fn ask_program<'a>(facts: &'a Facts, words: &[&str]) -> Read<Cow<'a, str>> {
    text(words[0], ask(facts, None, program(words)))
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

/// The exit status follows the output, since that of the whole is `head`'s.
pub(super) fn long_script(script: &mut Script, commands: &[&[u8]]) {
    script.code("{ { ").code(commands.concat());
    script.code(r#"; } 2>&1; printf '\nstatus %s' "$?"; } | head -c "#);
    script.code(MAX_LONG_BYTES.to_string());
}

pub(super) fn long_record(printed: Printed<'_>) -> Record {
    if printed.output.len() >= MAX_LONG_BYTES {
        return Err("a listing is past the limit of 16 MiB".into());
    }
    let ended = memchr::memrchr(b'\n', printed.output).and_then(|end| {
        let (output, last_line) = printed.output.split_at(end);
        let status = str::from_utf8(last_line).ok()?.strip_prefix("\nstatus ")?;
        Some([&[status.parse().ok()?], output].concat())
    });
    ended
        .filter(|_| printed.status == 0)
        .ok_or_else(|| "a listing was cut short".into())
}
