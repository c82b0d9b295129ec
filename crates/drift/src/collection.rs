//! A collection's elements: a JSON object of objects, by name. Only those that changed leave the agent.

use std::collections::BTreeSet;

use muster_proto::Attributes;
use serde_json::Value;

use crate::kinds;

/// The elements of `found` that differ from `stored`, and null for each that it lacks.
pub fn patch(stored: &Attributes, found: &Attributes) -> Attributes {
    let names = BTreeSet::from_iter(stored.keys().chain(found.keys()));
    let changed = names
        .into_iter()
        .filter(|name| stored.get(*name) != found.get(*name));
    changed
        .map(|name| (name.clone(), found.get(name).cloned().unwrap_or_default()))
        .collect()
}

pub(crate) fn patched(stored: &Attributes, patch: &Attributes) -> Attributes {
    let mut elements = stored.clone();
    for (name, element) in patch {
        match element {
            Value::Null => elements.remove(name),
            _ => elements.insert(name.clone(), element.clone()),
        };
    }
    elements
}

/// What a collection's `stored` attributes hold for the element that is `subject`.
pub fn stored_element<'a>(
    kind: &str,
    stored: &'a Attributes,
    subject: &str,
) -> Option<&'a Attributes> {
    let kind = kinds::of(kind);
    let name = subject.strip_prefix(kind.class)?.strip_prefix(':')?;
    stored.get(kind.elements?)?.get(name)?.as_object()
}
