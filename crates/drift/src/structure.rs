//! Says in words what changed in a file that has a structure. The diff still follows, so a line that is not
//! understood hides nothing.

mod accounts;
mod keys;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use crate::words::count;

const MAX_SENTENCES: usize = 20;

pub(crate) fn describe(path: &str, before: &str, after: &str) -> Vec<String> {
    let (folder, name) = path.rsplit_once('/').unwrap_or_default();
    let mut sentences = match (folder, name) {
        ("/etc", "passwd") => accounts::users(before, after),
        ("/etc", "group") => accounts::groups(before, after),
        ("/etc", "shadow") => accounts::passwords(before, after),
        (_, "authorized_keys" | "authorized_keys2") => keys::describe(folder, before, after),
        (_, "sshd_config") | ("/etc/ssh/sshd_config.d", _) => settings::sshd(before, after),
        ("/etc", "sysctl.conf") | ("/etc/sysctl.d", _) => settings::sysctl(before, after),
        ("/etc", "sudoers") | ("/etc/sudoers.d", _) => rules("sudo rule", before, after),
        ("/etc", "pam.conf") | ("/etc/pam.d", _) => rules("PAM rule", before, after),
        ("/etc", "crontab")
        | ("/etc/cron.d" | "/var/spool/cron" | "/var/spool/cron/crontabs", _) => {
            rules("cron line", before, after)
        }
        _ => Vec::new(),
    };
    if sentences.len() > MAX_SENTENCES {
        let rest = sentences.drain(MAX_SENTENCES..).count();
        sentences.push(format!("and {}", count(rest, "more change")));
    }
    sentences
}

/// The lines that are neither blank nor comments. In sudoers, `#include` and `#1000` are none.
fn statements(text: &str) -> impl Iterator<Item = &str> {
    let is_comment = |line: &str| {
        let rest = line.strip_prefix('#');
        rest.is_some_and(|rest| !rest.starts_with("include") && !is_rule_for_uid(rest))
    };
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    lines.filter(move |line| !line.is_empty() && !is_comment(line))
}

fn is_rule_for_uid(rest: &str) -> bool {
    let mut words = rest.split_whitespace();
    !rest.starts_with(' ')
        && words.next().is_some_and(|uid| uid.parse::<u32>().is_ok())
        && words.next().is_some_and(|host| host.contains('='))
}

/// One key whose values differ. It may have several on each side, or none.
struct Entry<K, V> {
    key: K,
    before: Vec<V>,
    after: Vec<V>,
}

fn changed<K: Ord, V: PartialEq>(
    before: impl IntoIterator<Item = (K, V)>,
    after: impl IntoIterator<Item = (K, V)>,
) -> impl Iterator<Item = Entry<K, V>> {
    let mut sides: BTreeMap<K, (Vec<V>, Vec<V>)> = BTreeMap::new();
    for (key, value) in before {
        sides.entry(key).or_default().0.push(value);
    }
    for (key, value) in after {
        sides.entry(key).or_default().1.push(value);
    }
    let entries = sides
        .into_iter()
        .map(|(key, (before, after))| Entry { key, before, after });
    entries.filter(|entry| entry.before != entry.after)
}

/// For a file in which each line stands by itself.
fn rules(noun: &str, before: &str, after: &str) -> Vec<String> {
    let [before, after] = [before, after].map(|text| {
        let joined = text.replace("\\\n", " ");
        BTreeSet::from_iter(
            statements(&joined).map(|line| Vec::from_iter(line.split_whitespace()).join(" ")),
        )
    });
    let added = after
        .difference(&before)
        .map(|rule| format!("{noun} added: {rule}"));
    let removed = before
        .difference(&after)
        .map(|rule| format!("{noun} removed: {rule}"));
    added.chain(removed).collect()
}
