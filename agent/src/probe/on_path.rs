//! Commands that are given a path. Root runs one only if nobody else could redirect that path.
//!
//! The walk that decides this takes a round. So the command also goes out in that round, behind a
//! check in the shell that passes the plain case: no link, and only locked directories on the way.

use super::script::Script;
use super::walk::{Access, Last, Walk};
use super::{Facts, Probe, Read, Stop, command};

/// The exit status of a command that the check has kept from running.
const NOT_PLAIN: u8 = 99;

/// The answer to `command`, which opens the file at `path`.
pub(crate) fn open<'a>(facts: &'a Facts, path: &str, command: Probe) -> Read<(u8, &'a [u8])> {
    let mut check = check_directories(path);
    check.code("[ ! -L ").quoted(path);
    check.code(" ] && [ -f ").quoted(path).code(" ]");
    let access = Walk::new(facts, path.as_bytes()).run(Last::Follow);
    ask(facts, access, check, command)
}

/// The answer to `command`, which reads or obeys what is in the directory at `path`.
pub(crate) fn enter<'a>(facts: &'a Facts, path: &str, command: Probe) -> Read<(u8, &'a [u8])> {
    let any_entry = format!("{path}/_");
    let mut check = check_directories(&any_entry);
    check.code("[ -d ").quoted(path).code(" ]");
    let access = Walk::new(facts, any_entry.as_bytes()).run(Last::Keep);
    ask(facts, access, check, command)
}

fn ask<'a>(
    facts: &'a Facts,
    access: Read<Access>,
    mut check: Script,
    command: Probe,
) -> Read<(u8, &'a [u8])> {
    check.code(format!(" || exit {NOT_PLAIN}\n"));
    let checked = [b"(", &check.finish()[..], &command.operand, b")"].concat();
    let checked = Probe::new(command.tool.clone(), checked);
    match access {
        Err(Stop::Waiting) => command::answer(facts, &checked).and(Err(Stop::Waiting)),
        Err(refusal) => Err(refusal),
        Ok(Access::As(user)) => command::answer(facts, &command.by(Some(&user))),
        Ok(_) => match command::answer(facts, &checked)? {
            (NOT_PLAIN, _) => command::answer(facts, &command),
            answer => Ok(answer),
        },
    }
}

fn check_directories(path: &str) -> Script {
    let directories = path.match_indices('/').map(|(end, _)| &path[..end.max(1)]);
    let mut check = Script::default();
    check.code(r#"[ "$uid" != 0 ] || for entry in $(stat -c %u:%A --"#);
    check.arguments(directories);
    check.code(" 2>/dev/null || echo failed); do\n");
    check.code(format!("locked \"$entry\" || exit {NOT_PLAIN}\ndone\n"));
    check
}
