//! `conn3x_script`: a program that reads its own part of the host, and says whether that is in sync.

use std::collections::HashMap;

use serde_json::value::RawValue;

use crate::excerpt::excerpt;
use crate::kinds::shared::{Kind, Refreshed, Stored, Tested, as_stored};
use crate::policy::Permission;
use crate::probe::script::Script;
use crate::probe::{Facts, Read, Stop, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_script",
    attributes: &[
        "args",
        "changes",
        "in_sync",
        "interpreter",
        "program",
        "program_sha256",
        "state",
    ],
    reads: "What its program answers in the modes `read` and `plan`",
    tested: Tested::Real("programs in sh and Python"),
    read,
    needs: |_| vec![Permission::Scripts],
    ..Kind::DEFAULT
};

const MAX_PROGRAM_BYTES: usize = 1 << 20;
/// `run.sh` prints one byte more.
const MAX_OUTPUT_BYTES: usize = 512 << 10;

/// The members of a program's answer, as the text that it printed for each.
type Answer<'a> = HashMap<String, &'a RawValue>;

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    stored.require("in_sync", Stored::flag)?;
    let state = call(stored, facts, "read", stored.argument("state")?)?
        .get("state")
        .map(|raw| raw.get());
    let answer = call(stored, facts, "plan", state)?;
    let in_sync: Option<bool> = answer.get("in_sync").and_then(|raw| raw.get().parse().ok());
    let in_sync = in_sync
        .ok_or_else(|| Stop::failed("the program's plan has no `in_sync` of true or false"))?;
    let changes = answer.get("changes").map_or("[]", |raw| raw.get());
    let state = state.unwrap_or("null");
    Ok(Refreshed::from([
        ("state", as_stored(state.as_bytes()).into()),
        ("changes", as_stored(changes.as_bytes()).into()),
        ("in_sync", in_sync.into()),
    ]))
}

fn call<'a>(
    stored: Stored<'_>,
    facts: &'a Facts,
    mode: &str,
    state: Option<&str>,
) -> Read<Answer<'a>> {
    let program = stored.required("program")?;
    if program.len() > MAX_PROGRAM_BYTES {
        return Err(Stop::malformed("`program` is larger than 1 MiB"));
    }
    let args = compact("args", stored.argument("args")?)?;
    let state = compact("state", state)?;
    let input = format!(r#"{{"args":{args},"mode":"{mode}","state":{state}}}"#);
    let mut code = Script::default();
    code.code("\n")
        .code(include_str!("script/run.sh"))
        .code("run_program")
        .arguments([program, &input]);
    code.arguments(stored.list("interpreter")?);
    let (status, printed) = command::ask(facts, None, code.finish())?;

    let (output, errors) = printed.split_at(memchr::memchr(0, printed).unwrap_or(printed.len()));
    let answer: Option<Answer<'a>> = serde_json::from_slice(output).ok();
    let error = answer
        .as_ref()
        .and_then(|it| serde_json::from_str::<String>(it.get("error")?.get()).ok());
    let quote = |text: &[u8]| {
        if facts.hashes_only {
            String::new()
        } else {
            format!(": {}", excerpt(text))
        }
    };
    let was_starved = command::FORK_FAILURES
        .iter()
        .any(|words| memchr::memmem::find(errors, words.as_bytes()).is_some());
    let problem = match (error.filter(|error| !error.is_empty()), answer) {
        (Some(error), _) => format!("reported an error{}", quote(error.as_bytes())),
        _ if status != 0 => format!(
            "ended with exit status {status}{}",
            quote(errors.get(1..).unwrap_or(output))
        ),
        _ if was_starved => {
            "could not start a process, as at a limit on processes or memory".to_owned()
        }
        _ if output.len() > MAX_OUTPUT_BYTES => "printed more than 512 KiB".to_owned(),
        (_, None) => "did not print one JSON object".to_owned(),
        (_, Some(answer)) => return Ok(answer),
    };
    Err(Stop::failed(format!("the program's {mode} {problem}")))
}

/// JSON on one line, as Go passes it on: keys and numbers stay as they are written.
fn compact(attribute: &str, json: Option<&str>) -> Read<String> {
    let json: &RawValue = serde_json::from_str(json.unwrap_or("{}"))
        .map_err(|_| Stop::malformed(format!("`{attribute}` is not JSON")))?;
    let mut in_string = false;
    let mut is_escaped = false;
    let is_kept = |&character: &char| {
        in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        in_string || !character.is_ascii_whitespace()
    };
    Ok(json.get().chars().filter(is_kept).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn compacting_drops_only_the_layout(map in prop::collection::btree_map(r#"[a "\\\n]{0,5}"#, r#"[a "\\\n]{0,5}"#, 0..4)) {
            let pretty = serde_json::to_string_pretty(&map).unwrap();
            prop_assert_eq!(compact("args", Some(&pretty)).unwrap(), serde_json::to_string(&map).unwrap());
        }
    }
}
