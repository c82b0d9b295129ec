//! The same difference, on any number of hosts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use crate::identity::CauseId;
use crate::outcome::{Difference, HostId, Outcomes};

pub struct Cause<'a> {
    pub id: CauseId,
    /// Sorted by address, and never empty.
    pub differences: Vec<&'a Difference<'a>>,
}

/// The hosts of a cause that have one and the same value.
pub struct Variant<'a> {
    pub hosts: Vec<&'a str>,
}

impl<'a> Outcomes<'a> {
    /// The worst and the widest first.
    pub fn causes(&'a self) -> Vec<Cause<'a>> {
        let mut by_id: BTreeMap<CauseId, Vec<&Difference<'_>>> = BTreeMap::new();
        for difference in self.differences() {
            by_id
                .entry(difference.delta.cause)
                .or_default()
                .push(difference);
        }
        let mut causes = Vec::from_iter(
            by_id
                .into_iter()
                .map(|(id, differences)| Cause { id, differences }),
        );
        causes.sort_by_cached_key(|cause| {
            let first = cause.differences[0];
            (
                Reverse(first.delta.severity),
                Reverse(cause.host_count()),
                first.subject(),
                &first.step.address,
            )
        });
        causes
    }
}

impl Cause<'_> {
    fn host_count(&self) -> usize {
        HashSet::<HostId<'_>>::from_iter(self.differences.iter().map(|it| HostId::of(it.step)))
            .len()
    }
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
