//! The watch file: what a baseline records, on all hosts and on those of a group.

mod file;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use muster_drift::{SubjectPattern, fixed_start};

use crate::entry::{Entry, Key};

pub struct Watch {
    everywhere: Lists,
    /// Each with the line that it starts at.
    groups: BTreeMap<String, (usize, Lists)>,
}

#[derive(Default)]
struct Lists {
    /// Without what `exclude` and `high` add.
    entries: Vec<Entry>,
    exclude: Vec<String>,
    high: Vec<String>,
}

impl Watch {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let parsed = muster_files::toml::read(path).and_then(|text| file::parse(&text));
        parsed.with_context(|| format!("the watch file {} cannot be used", path.display()))
    }

    pub fn parse(text: &str) -> anyhow::Result<Self> {
        file::parse(text)
    }

    /// Each with its line.
    pub(crate) fn groups(&self) -> impl Iterator<Item = (&String, usize)> {
        self.groups.iter().map(|(name, (line, _))| (name, *line))
    }

    /// What a host in these groups is watched for, each once. Where two lists ask for the same, the one that records
    /// more counts.
    pub(crate) fn entries(&self, groups: &BTreeSet<&String>) -> Vec<Arc<Entry>> {
        let of_groups = groups.iter().filter_map(|name| self.groups.get(*name));
        let lists = Vec::from_iter(
            [&self.everywhere]
                .into_iter()
                .chain(of_groups.map(|(_, lists)| lists)),
        );
        let mut entries: BTreeMap<Key, Entry> = BTreeMap::new();
        for entry in lists.iter().flat_map(|lists| &lists.entries) {
            let settings = &mut entries
                .entry(entry.key())
                .or_insert_with(|| entry.clone())
                .settings;
            settings.keep_content |= entry.settings.keep_content;
            settings.metadata_only &= entry.settings.metadata_only;
        }
        let exclude = BTreeSet::from_iter(lists.iter().flat_map(|lists| &lists.exclude));
        let high = BTreeSet::from_iter(lists.iter().flat_map(|lists| &lists.high));
        let completed = entries.into_values().filter_map(|mut entry| {
            entry.settings.exclude = bearing_on(&entry, &exclude);
            entry.settings.high = bearing_on(&entry, &high);
            if entry.single().is_some() {
                let is_excluded = !entry.scope().ok()?.covers(&entry.element_name());
                entry.settings.exclude.clear();
                return (!is_excluded).then_some(entry);
            }
            Some(entry)
        });
        completed.map(Arc::new).collect()
    }
}

/// The patterns that could match a subject of `entry`. A change to any other then leaves it as it is.
fn bearing_on(entry: &Entry, patterns: &BTreeSet<&String>) -> Vec<String> {
    let start = format!(
        "{}:{}",
        entry.list.class(),
        fixed_start(&entry.settings.pattern)
    );
    let bears = |text: &&&String| {
        let widened = if text.starts_with('/') {
            format!("{}*", fixed_start(text))
        } else {
            text.to_string()
        };
        widened
            .parse()
            .is_ok_and(|pattern: SubjectPattern| pattern.could_match(&start))
    };
    patterns
        .iter()
        .filter(bears)
        .map(|text| text.to_string())
        .collect()
}

#[cfg(test)]
mod tests;
