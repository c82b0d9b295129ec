//! Which package made a new user or group. No database lists accounts, so its scripts must name it.

use serde_json::Value;

use crate::inquiry::changed::Changed;
use crate::inquiry::database::Database;

const SYSTEM_IDS: std::ops::Range<u64> = 1..1000;
const COMMANDS: [&str; 4] = ["adduser", "useradd", "addgroup", "groupadd"];

pub(super) fn maker<'a>(account: &Changed, database: &Database<'a>) -> Option<&'a str> {
    if !is_harmless(account) {
        return None;
    }
    let mut by_package = database.script_lines.chunk_by(|a, b| a.0 == b.0);
    let lines =
        by_package.find(|lines| makes(&account.name, lines.iter().map(|(_, line)| *line)))?;
    Some(lines[0].0)
}

/// A system account that cannot log in, and shares no group with others.
fn is_harmless(account: &Changed) -> bool {
    let Changed { name, after, .. } = account;
    let is_system = |id: &Value| id.as_u64().is_some_and(|id| SYSTEM_IDS.contains(&id));
    let is_empty = |names: &Value| names.as_array().is_some_and(Vec::is_empty);
    if account.class == "group" {
        return is_system(&after["gid"]) && is_empty(&after["members"]);
    }
    is_system(&after["uid"])
        && is_empty(&after["groups"])
        && [name, "nogroup", "nobody"]
            .iter()
            .any(|group| after["group"] == *group)
        && [
            "/usr/sbin/nologin",
            "/sbin/nologin",
            "/usr/bin/nologin",
            "/bin/false",
            "/usr/bin/false",
        ]
        .iter()
        .any(|shell| after["shell"] == *shell)
}

/// As a line of sysusers.d, or as an argument of a command, which may be a variable.
fn makes<'a>(name: &'a str, lines: impl Iterator<Item = &'a str>) -> bool {
    let mut spellings = vec![name.to_owned()];
    for line in lines {
        let unquoted = line.replace(['"', '\'', '{', '}', ';'], "");
        let words = Vec::from_iter(unquoted.split_whitespace());
        let is_command =
            |word: &&str| COMMANDS.contains(&word.rsplit('/').next().unwrap_or_default());
        let arguments = match words[..] {
            ["u" | "u!" | "g", ..] => words.get(1..2).unwrap_or_default(),
            [assignment] => {
                let variable = assignment
                    .split_once('=')
                    .filter(|(_, value)| *value == name);
                spellings.extend(variable.map(|(variable, _)| format!("${variable}")));
                continue;
            }
            _ => words
                .iter()
                .position(is_command)
                .map_or(&[][..], |at| &words[at + 1..]),
        };
        if arguments
            .iter()
            .any(|word| spellings.iter().any(|it| it == word))
        {
            return true;
        }
    }
    false
}
