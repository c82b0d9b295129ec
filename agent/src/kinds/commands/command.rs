//! `conn3x_command`: whether its guards hold. The command itself is never run.

use std::ops::RangeInclusive;

use crate::kinds::shared::{Kind, Refreshed, Stored, Tested};
use crate::policy::Permission;
use crate::probe::script::{Script, is_variable_name};
use crate::probe::{Facts, Read, Stop, command, stat};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_command",
    attributes: &[
        "command",
        "creates",
        "environment",
        "removes",
        "satisfied",
        "unless",
    ],
    reads: "Whether `creates`, `removes` and `unless` hold. The command is never run",
    tested: Tested::Real("dash, BusyBox"),
    read,
    needs: |stored| {
        let has_guard = matches!(stored.text("unless"), Ok(Some(text)) if !text.is_empty());
        Vec::from_iter(has_guard.then_some(Permission::Guards))
    },
    ..Kind::DEFAULT
};

/// Linux's limit on one argument or variable, with room for a name.
const MAX_TEXT_BYTES: usize = 127 << 10;
/// The exit statuses by which a shell reports death by a signal.
const KILLED: RangeInclusive<u8> = 129..=192;

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let paths = [
        (stored.optional_path("creates")?, true),
        (stored.optional_path("removes")?, false),
    ];
    let paths: Vec<(&str, bool)> = paths
        .into_iter()
        .filter_map(|(path, wanted)| Some((path?, wanted)))
        .collect();
    let unless = stored.argument("unless")?;
    if paths.is_empty() && unless.is_none() {
        return Ok([].into());
    }
    stored.require("satisfied", Stored::flag)?;
    let unless = unless
        .map(|text| unless_script(stored, text, &paths))
        .transpose()?;

    let path_holds = |&(path, should_exist): &(&str, bool)| {
        Ok(stat::ask_target(facts, None, path.as_bytes())?.is_some() == should_exist)
    };
    let mut guards: Vec<Read<bool>> = paths.iter().map(path_holds).collect();
    guards.extend(unless.map(|script| unless_holds(facts, &script)));
    let first_not_holding = guards.into_iter().find(|holds| !matches!(holds, Ok(true)));
    Ok([("satisfied", first_not_holding.unwrap_or(Ok(true))?.into())].into())
}

/// A guard that could not start its processes fails like one that says no. Only its standard error
/// tells them apart, and watching that costs processes, so it is done on a second run.
fn unless_holds(facts: &Facts, guard: &[u8]) -> Read<bool> {
    let silenced = Script::default()
        .code(guard)
        .code(" </dev/null >/dev/null 2>&1")
        .finish();
    if command::ask(facts, None, silenced)?.0 == 0 {
        return Ok(true);
    }
    let (status, output) = command::ask(facts, None, watched(guard))?;
    match (status, output.trim_ascii()) {
        (_, b"ran") if KILLED.contains(&status) => Err(Stop::failed(format!(
            "the `unless` guard was killed by signal {}",
            status - 128
        ))),
        (_, b"ran") => Ok(status == 0),
        _ => Err(Stop::failed(
            "the `unless` guard could not start a process, as at a limit on processes or memory",
        )),
    }
}

/// Prints `ran` and ends as the guard did, unless that complained of a failed fork. It stops at the
/// guard's status and not at the end of the pipe, which a daemon may hold open.
fn watched(guard: &[u8]) -> Vec<u8> {
    let mut script = Script::default();
    script
        .code("{ ")
        .code(guard)
        .code(r#" </dev/null 2>&1 >/dev/null; printf '\n%s %s\n' "$token" "$?"; } 2>/dev/null"#);
    script.code(" | (outcome=ran; while read -r line; do case $line in\n");
    script.code(r#""$token "*) echo "$outcome"; exit "${line#* }" ;;"#);
    for words in command::FORK_FAILURES {
        script
            .code("\n*")
            .quoted(words)
            .code("*) outcome=starved ;;");
    }
    script.code("\nesac; done)").finish()
}

/// As in Conn3x, `unless` runs only when the guards before it hold.
fn unless_script(stored: Stored<'_>, text: &str, paths: &[(&str, bool)]) -> Read<Vec<u8>> {
    let mut script = Script::default();
    for (path, should_exist) in paths {
        script
            .code(if *should_exist { "[ -e " } else { "[ ! -e " })
            .quoted(path)
            .code(" ] && ");
    }
    let environment = stored.map("environment")?;
    if !environment
        .iter()
        .all(|(name, value)| is_variable_name(name) && can_be_passed(value))
    {
        return Err(Stop::malformed(
            "`environment` has an entry that no shell can export",
        ));
    }
    if !can_be_passed(text) {
        return Err(Stop::malformed("`unless` is longer than 127 KiB"));
    }
    // A subshell costs as much as the guard's own shell, and only the variables need one.
    if environment.is_empty() {
        script.code("/bin/sh -c -- ").quoted(text);
    } else {
        script.code("(export").arguments(
            environment
                .iter()
                .map(|(name, value)| format!("{name}={value}")),
        );
        script.code("; exec /bin/sh -c -- ").quoted(text).code(")");
    }
    Ok(script.finish())
}

fn can_be_passed(text: &str) -> bool {
    text.len() <= MAX_TEXT_BYTES && !text.contains('\0')
}
