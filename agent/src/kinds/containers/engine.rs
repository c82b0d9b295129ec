//! Docker or Podman: the one that a step names, or else Docker if the host has it.

use serde_json::Value;

use crate::kinds::shared::Stored;
use crate::probe::{Facts, Read, command};

/// Sets `engine` from the first argument, and prints it as the first line.
const CHOOSE: &str = r#"
    engine=$1
    shift
    [ "$engine" ] || { engine=docker; command -v docker >/dev/null || engine=podman; }
    echo "$engine"
    [ "$engine" != docker ] || require_awake docker"#;

pub(super) struct Answer {
    pub engine: String,
    pub status: u8,
    pub output: String,
}

pub(super) fn ask(
    stored: Stored<'_>,
    facts: &Facts,
    code: &str,
    arguments: &[&str],
) -> Read<Answer> {
    let named = match stored.argument("engine")? {
        Some(_) => stored.choice("engine", &["docker", "podman"])?,
        None => "",
    };
    let code = command::shell(
        &[command::AWAKE, CHOOSE, code],
        &[&[named], arguments].concat(),
    );
    let (status, output) = command::ask(facts, None, code)?;
    let output = String::from_utf8_lossy(output);
    let (engine, output) = output.split_once('\n').unwrap_or_default();
    Ok(Answer {
        engine: engine.to_owned(),
        status,
        output: output.to_owned(),
    })
}

/// Whether the engine is Podman, and what it says of the object, if it has one of that name.
pub(super) fn inspect(
    stored: Stored<'_>,
    facts: &Facts,
    class: &str,
    name: &str,
) -> Read<Option<(bool, Value)>> {
    let Answer {
        engine,
        status,
        output,
    } = ask(
        stored,
        facts,
        r#"quietly "$engine" "$1" inspect -- "$2""#,
        &[class, name],
    )?;
    if status == 0 {
        let parsed = serde_json::from_str::<[Value; 1]>(&output)
            .ok()
            .filter(|[it]| it.is_object());
        let [object] = parsed.ok_or_else(|| command::nonsense(&engine))?;
        return Ok(Some((engine == "podman", object)));
    }
    // Only what follows the JSON, which would hold a container's environment.
    let complaint = output
        .rsplit_once("]\n")
        .map_or(&*output, |(_, complaint)| complaint);
    if is_missing(&complaint.to_lowercase(), class, &name.to_lowercase()) {
        return Ok(None);
    }
    Err(command::failure(&engine, status, complaint.as_bytes()))
}

fn is_missing(complaint: &str, class: &str, name: &str) -> bool {
    let phrases = [
        format!("no such {class}"),
        format!("{class} not known"),
        format!("{class} not found"),
        format!("{class} {name} not found"),
    ];
    phrases.iter().any(|phrase| complaint.contains(phrase))
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
