//! A collection's elements: a JSON object of objects, by name. Only those that changed leave the agent.

use std::collections::BTreeSet;

use muster_proto::Attributes;
use serde_json::Value;

use crate::{fingerprint, kinds};

/// The field of an element that lists those of its other fields that were not recorded. They are not compared.
pub const UNRECORDED: &str = "unrecorded";

/// The attribute of a collection that lists the paths at which its recording has gaps.
pub const UNREAD: &str = "unread";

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

pub fn patched(stored: &Attributes, patch: &Attributes) -> Attributes {
    let mut elements = stored.clone();
    muster_proto::apply_patch(&mut elements, patch.clone());
    elements
}

/// The fields of an element that were not recorded.
pub fn unrecorded(element: &Value) -> impl Iterator<Item = &str> {
    let fields = element[UNRECORDED].as_array().into_iter().flatten();
    fields.filter_map(Value::as_str)
}

/// Whether `found` could not be read for a field that `stored` has recorded.
pub fn knows_less(found: &Value, stored: &Value) -> bool {
    unrecorded(found).any(|field| unrecorded(stored).all(|it| it != field))
}

/// Whether a collection could not be recorded at all. It then has one element, of which nothing is known.
pub fn is_unrecorded(elements: &Attributes) -> bool {
    let first = elements.values().next().and_then(Value::as_object);
    first.is_some_and(|fields| fields.keys().eq([UNRECORDED]))
}

/// What was `found`, as far as it can be compared with `stored`. A field that either lacks stays as it is stored.
pub fn comparable(mut found: Attributes, stored: &Value) -> Attributes {
    let lacking = Value::from_iter(found.remove_entry(UNRECORDED));
    for field in unrecorded(stored)
        .chain(unrecorded(&lacking))
        .chain([UNRECORDED])
    {
        match stored.get(field) {
            Some(value) => found.insert(field.to_owned(), value.clone()),
            None => found.remove(field),
        };
    }
    // Without its architectures, a package was recorded with only its newest version.
    if unrecorded(stored).any(|field| field == "architectures")
        && let Some(Value::String(versions)) = found.get_mut("installed_version")
        && let Some(newest) = versions
            .split(", ")
            .max_by_key(|it| rpm_version::Evr::parse(it))
    {
        *versions = newest.to_owned();
    }
    found
}

/// The digest that a waiver's `entries` names. It is of the fields that every version of a baseline has.
pub(crate) fn digest(mut elements: Attributes) -> Vec<u8> {
    for fields in elements.values_mut().filter_map(Value::as_object_mut) {
        fields.retain(|name, _| {
            !matches!(name.as_str(), UNRECORDED | "uid" | "gid" | "device")
                && !name.starts_with("target_")
        });
    }
    fingerprint::digest(&Value::Object(elements).to_string())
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
