//! What the commands print.

pub(crate) mod answers;
pub(crate) mod history;
pub(crate) mod json;
pub(crate) mod plan;
pub(crate) mod progress;
pub(crate) mod projects;
pub(crate) mod report;
mod streamed;
pub(crate) mod terminal;

use std::collections::BTreeMap;
use std::hash::Hash;

use itertools::Itertools;

/// Sorted by key, so that what is printed is the same each time.
pub(crate) fn group_by<T, K: Hash + Ord>(
    items: impl IntoIterator<Item = T>,
    key: impl FnMut(&T) -> K,
) -> BTreeMap<K, Vec<T>> {
    items
        .into_iter()
        .into_group_map_by(key)
        .into_iter()
        .collect()
}

pub(crate) fn distinct<T: Copy + Eq + Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().unique().collect()
}
