//! `getent`: entries of the user and group databases.

use super::script::Script;
use super::{Facts, Failure, Printed, Probe, Read, Record, Stop, Tool};

const NOT_FOUND: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Database {
    Users,
    Groups,
}

pub(crate) struct User {
    pub uid: u32,
    pub comment: String,
    pub home: String,
    pub shell: String,
}

pub(crate) fn ask_user(facts: &Facts, name: &str) -> Read<Option<User>> {
    ask(facts, Database::Users, name, |fields| match *fields {
        [_, _, uid, _, comment, home, shell] => Some(User {
            uid: uid.parse().ok()?,
            comment: comment.into(),
            home: home.into(),
            shell: shell.into(),
        }),
        _ => None,
    })
}

pub(crate) fn ask_gid(facts: &Facts, name: &str) -> Read<Option<u32>> {
    ask(facts, Database::Groups, name, |fields| {
        fields.get(2)?.parse().ok()
    })
}

fn ask<T>(
    facts: &Facts,
    database: Database,
    name: &str,
    parse: fn(&[&str]) -> Option<T>,
) -> Read<Option<T>> {
    let entry = facts
        .ask(&Probe::new(Tool::Account(database), name))?
        .as_ref()
        .map_err(Stop::failed)?;
    if entry.is_empty() {
        return Ok(None);
    }
    let parsed = parse(&Vec::from_iter(String::from_utf8_lossy(entry).split(':')));
    parsed.map(Some).ok_or_else(|| {
        Stop::failed(format!(
            "getent gave an entry for {name} that makes no sense"
        ))
    })
}

pub(super) fn script(script: &mut Script, names: &[&[u8]], database: Database) {
    script
        .code(if database == Database::Users {
            "getent passwd"
        } else {
            "getent group"
        })
        .arguments(names);
}

/// A missing name leaves no gap in the output, and musl stops at it. So each is then asked alone.
pub(super) fn split(printed: Printed<'_>, names: &[&[u8]]) -> Result<Vec<Record>, Failure> {
    let entries = printed
        .output
        .split(|&byte| byte == b'\n')
        .filter(|line| !line.is_empty());
    match printed.status {
        0 => Ok(entries.map(|entry| Ok(entry.to_vec())).collect()),
        NOT_FOUND if names.len() == 1 && printed.output.is_empty() => Ok(vec![Ok(Vec::new())]),
        _ => Err(printed.failure("getent")),
    }
}
