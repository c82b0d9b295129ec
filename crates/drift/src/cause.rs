//! The same difference, on any number of hosts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use crate::difference::Difference;
use crate::identity::CauseId;
use crate::outcome::{HostId, Outcomes};

pub struct Cause<'a> {
    pub id: CauseId,
    /// Sorted by address, and never empty.
    pub differences: Vec<&'a Difference<'a>>,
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
                cause.differences.iter().map(|it| it.rank()).min(),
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
