//! `/etc/passwd`, `/etc/group` and `/etc/shadow`.

use std::collections::BTreeSet;

use super::{Entry, changed, statements};

const USER_FIELDS: [&str; 6] = ["password field", "uid", "gid", "comment", "home", "shell"];

/// The fields after the name.
#[derive(PartialEq)]
struct Row<'a>(Vec<&'a str>);

impl<'a> Row<'a> {
    fn field(&self, position: usize) -> &'a str {
        self.0.get(position).copied().unwrap_or_default()
    }
}

/// Calls `describe` for each line that differs, with the name, and the line before and after.
fn each_change(
    before: &str,
    after: &str,
    mut describe: impl FnMut(&str, Option<&Row<'_>>, Option<&Row<'_>>),
) {
    let [before, after] = [before, after].map(|text| {
        let rows = statements(text).filter_map(|line| line.split_once(':'));
        rows.map(|(name, rest)| (name, Row(rest.split(':').collect())))
    });
    for Entry { key, before, after } in changed(before, after) {
        for position in 0..before.len().max(after.len()) {
            let (old, new) = (before.get(position), after.get(position));
            if old != new {
                describe(key, old, new);
            }
        }
    }
}

pub(super) fn users(before: &str, after: &str) -> Vec<String> {
    let mut sentences = Vec::new();
    let mut as_root = Vec::new();
    each_change(before, after, |name, old, new| {
        // No cut may lose these.
        let is_root = new.is_some_and(|row| row.field(1).parse() == Ok(0));
        let sentences = if is_root {
            &mut as_root
        } else {
            &mut sentences
        };
        match (old, new) {
            (_, None) => sentences.push(format!("user {name} removed")),
            (None, Some(new)) => {
                sentences.push(format!("user {name} added, with uid {}", new.field(1)))
            }
            (Some(old), Some(new)) => {
                for (position, field) in USER_FIELDS.iter().enumerate() {
                    match (old.field(position), new.field(position)) {
                        (old, new) if old == new => {}
                        _ if position == 0 => {
                            sentences.push(format!("user {name}: {field} changed"))
                        }
                        (old, new) => {
                            sentences.push(format!("user {name}: {field} {old} -> {new}"))
                        }
                    }
                }
            }
        }
    });
    [as_root, sentences].concat()
}

pub(super) fn groups(before: &str, after: &str) -> Vec<String> {
    let mut sentences = Vec::new();
    each_change(before, after, |name, old, new| {
        let Some(row) = new else {
            return sentences.push(format!("group {name} removed"));
        };
        match (old.map(|old| old.field(1)), row.field(1)) {
            (None, gid) => sentences.push(format!("group {name} added, with gid {gid}")),
            (Some(old), gid) if old != gid => {
                sentences.push(format!("group {name}: gid {old} -> {gid}"))
            }
            _ => {}
        }
        let [old, new] = [old, new].map(|row| {
            let members = row.map_or("", |row| row.field(2)).split(',');
            BTreeSet::from_iter(members.filter(|member| !member.is_empty()))
        });
        sentences.extend(
            new.difference(&old)
                .map(|user| format!("user {user} added to group {name}")),
        );
        sentences.extend(
            old.difference(&new)
                .map(|user| format!("user {user} removed from group {name}")),
        );
    });
    sentences
}

/// Quotes no hash.
pub(super) fn passwords(before: &str, after: &str) -> Vec<String> {
    let mut sentences = Vec::new();
    each_change(before, after, |name, old, new| {
        let is_locked = |hash: &str| hash.starts_with(['!', '*']);
        let news = match (old.map(|row| row.field(0)), new.map(|row| row.field(0))) {
            (_, None) => "password entry removed",
            (Some(old), Some(new)) if old == new => "password ageing changed",
            (_, Some("")) => "needs no password",
            (None, Some(new)) if is_locked(new) => "password entry added, locked",
            (Some(old), Some(new)) if is_locked(new) && !is_locked(old) => "password locked",
            (Some(old), Some(new)) if old.trim_start_matches('!') == new => "password unlocked",
            (Some(_), Some(_)) => "password changed",
            (None, Some(_)) => "password set",
        };
        sentences.push(format!("user {name}: {news}"));
    });
    sentences
}
