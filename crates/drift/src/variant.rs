//! The values among the hosts of one cause.

use std::collections::BTreeMap;

/// The hosts of a cause that have one and the same value.
pub struct Variant<'a> {
    pub hosts: Vec<&'a str>,
}

/// Groups hosts by their value, the rarest first. For a cause that is known only by hashes.
pub fn variants<'a, V: Ord>(values: impl Iterator<Item = (V, &'a str)>) -> Vec<Variant<'a>> {
    let mut by_value: BTreeMap<V, Vec<&str>> = BTreeMap::new();
    for (value, host) in values {
        by_value.entry(value).or_default().push(host);
    }
    let mut variants = Vec::from_iter(by_value.into_values().map(|mut hosts| {
        hosts.sort_unstable();
        hosts.dedup();
        Variant { hosts }
    }));
    variants.sort_by_key(|variant| (variant.hosts.len(), variant.hosts[0]));
    variants
}
