//! Files that changed alike by the dozen, such as the bytecode that an upgrade of Python compiles anew. No package
//! explains them, but listed one by one they would bury the rest.

use std::collections::HashSet;

use itertools::Itertools;
use muster_drift::words::count;
use muster_proto::Severity;

use super::entries::{self, Entry, Topics};

const MIN_FILES: usize = 20;
/// They lie below one directory of this depth, such as `/usr/lib/python3.11`.
const DEPTH: usize = 3;

pub(super) struct Crowd<'a> {
    /// Such as "509 *.pyc files below /usr/lib/python3.11 changed on 3 hosts".
    pub summary: String,
    pub hosts: Vec<&'a str>,
}

/// Takes them out of `topics`.
pub(super) fn gather<'a>(topics: &mut Topics<'a>) -> Vec<Crowd<'a>> {
    let candidates = topics.iter().filter_map(|(topic, entries)| {
        let [entry] = &entries[..] else { return None };
        let delta = &entry.first().delta;
        let (place, ending) =
            place_and_ending(entry.first().subject()).filter(|_| is_unremarkable(entry))?;
        Some((
            (
                place,
                ending,
                entries::verb(delta),
                delta.digest,
                entry.hosts(),
            ),
            *topic,
        ))
    });
    let mut crowds = Vec::new();
    let mut gathered = HashSet::new();
    for ((place, ending, verb, _, hosts), members) in candidates.into_group_map() {
        if members.len() >= MIN_FILES {
            let summary = format!(
                "{} *.{ending} files below {place} {verb} on {}",
                members.len(),
                count(hosts.len(), "host")
            );
            crowds.push(Crowd { summary, hosts });
            gathered.extend(members);
        }
    }
    topics.retain(|(topic, _)| !gathered.contains(topic));
    crowds.sort_by(|a, b| (&a.summary, &a.hosts).cmp(&(&b.summary, &b.hosts)));
    crowds
}

fn place_and_ending(subject: &str) -> Option<(&str, &str)> {
    let path = subject.strip_prefix("file:")?;
    let (end, _) = path.match_indices('/').nth(DEPTH)?;
    let (_, ending) = path.rsplit('/').next()?.rsplit_once('.')?;
    Some((&path[..end], ending))
}

/// It belongs to no package, and is the same on all its hosts.
fn is_unremarkable(entry: &Entry<'_>) -> bool {
    entry.severity() == Severity::Medium
        && entry.first().waiver.is_none()
        && entry.rare_values().is_none()
        && entry
            .differences
            .iter()
            .all(|it| it.evidence().provenance.is_none())
}
