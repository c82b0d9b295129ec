//! What an update records of an entry that earlier records overlap. It never accepts drift: whatever one of them
//! covered keeps its recorded value, or its absence, even under another entry.

use muster_drift::collection::{self, UNRECORDED};
use muster_drift::fixed_start;
use muster_drift::name::is_within;
use muster_drift::scope::Scope;
use muster_proto::Attributes;
use serde_json::Value;

use crate::entry::Entry;
use crate::model::Record;

pub(super) struct Merged {
    pub elements: Attributes,
    pub has_drift: bool,
}

struct Earlier<'a> {
    scope: Scope,
    elements: Attributes,
    unread: &'a [String],
}

/// Whether two entries could have a subject in common.
pub(super) fn overlap(a: &Entry, b: &Entry) -> bool {
    let [of_a, of_b] = [a, b].map(|it| fixed_start(&it.settings.pattern));
    a.list.class() == b.list.class() && (of_a.starts_with(of_b) || of_b.starts_with(of_a))
}

/// `gaps` are the paths that could not be read now.
pub(super) fn merge(
    entry: &Entry,
    found: Attributes,
    gaps: &[String],
    records: &[&Record],
) -> Merged {
    let scope_of = |entry: &Entry| entry.scope().expect("it was checked when it was read");
    let scope = scope_of(entry);
    let mut earlier = Vec::from_iter(records.iter().map(|record| Earlier {
        scope: scope_of(&record.entry),
        elements: record.elements.to_map(),
        unread: &record.unread,
    }));
    earlier.retain(|it| !collection::is_unrecorded(&it.elements));
    // One that has hashes knows more, and after that the entry's own.
    earlier.sort_by_key(|it| {
        (
            it.scope.settings.metadata_only,
            it.scope.settings.pattern != entry.settings.pattern,
        )
    });
    let mut merged = Merged {
        elements: Attributes::new(),
        has_drift: false,
    };
    for old in &earlier {
        for (name, stored) in old.elements.iter().filter(|(name, _)| scope.covers(name)) {
            let now = found.get(name);
            if merged.elements.contains_key(name) || (now.is_none() && !scope.admits(stored)) {
                continue;
            }
            let stored = adapted(stored, &old.scope, &scope);
            let completed = now.and_then(|now| completed(&stored, now));
            merged.has_drift |= completed.is_none() && !gaps.iter().any(|gap| is_within(name, gap));
            merged
                .elements
                .insert(name.clone(), completed.unwrap_or(stored));
        }
    }
    for (name, element) in found {
        if merged.elements.contains_key(&name) {
            continue;
        }
        if earlier.iter().any(|old| old.would_have(&name, &element)) {
            merged.has_drift = true;
        } else {
            merged.elements.insert(name, element);
        }
    }
    merged
}

impl Earlier<'_> {
    fn would_have(&self, name: &str, element: &Value) -> bool {
        self.scope.covers(name)
            && self.scope.admits(element)
            && !self.unread.iter().any(|gap| is_within(name, gap))
    }
}

/// Whether one of `records` is of the same entry, and has no gap at `path`.
pub(super) fn was_read(entry: &Entry, path: &str, records: &[&Record]) -> bool {
    let touches = |gap: &String| is_within(path, gap) || is_within(gap, path);
    records
        .iter()
        .any(|it| *it.entry == *entry && !it.unread.iter().any(touches))
}

/// A stored element under other settings.
fn adapted(stored: &Value, from: &Scope, to: &Scope) -> Value {
    let mut fields = stored.as_object().cloned().unwrap_or_default();
    to.trim(&mut fields);
    let mut unrecorded = Vec::from_iter(collection::unrecorded(stored));
    if from.settings.metadata_only && !to.settings.metadata_only && stored["type"] != "directory" {
        unrecorded.push("sha256");
        fields.insert(UNRECORDED.into(), unrecorded.into());
    }
    fields.into()
}

/// `stored` with the values that it lacks, if `found` agrees with those that it has.
fn completed(stored: &Value, found: &Value) -> Option<Value> {
    let mut fields = found.as_object()?.clone();
    let mut seen = collection::comparable(fields.clone(), stored);
    let mut expected = stored.as_object()?.clone();
    // The hash stands for it.
    let content = expected.remove("content");
    seen.remove("content");
    if seen != expected {
        return None;
    }
    if collection::knows_less(found, stored) {
        return Some(stored.clone());
    }
    fields.extend(content.map(|content| ("content".to_owned(), content)));
    Some(fields.into())
}
