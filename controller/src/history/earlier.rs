//! Finds what a difference was before the last change to its history.

use std::collections::HashMap;

use muster_proto::{DifferenceRecord, History, HostRecord};

/// By address, element and the time of first sight.
pub(super) struct Earlier<'a>(
    HashMap<(&'a str, &'a str, i64), (&'a HostRecord, &'a DifferenceRecord)>,
);

impl<'a> Earlier<'a> {
    pub(super) fn of(before: &'a History) -> Self {
        let records = before
            .hosts
            .iter()
            .flat_map(|host| host.differences.iter().map(move |it| (host, it)));
        Self(
            records
                .map(|(host, it)| ((&*it.address, &*it.element, it.first_seen_ms), (host, it)))
                .collect(),
        )
    }

    /// None if it is new.
    pub(super) fn find(
        &self,
        record: &'a DifferenceRecord,
    ) -> Option<(&'a HostRecord, &'a DifferenceRecord)> {
        // A record of a whole step stands for each of its elements.
        let mut elements = [&record.element, ""].into_iter();
        elements.find_map(|element| {
            self.0
                .get(&(&record.address, element, record.first_seen_ms))
                .copied()
        })
    }
}
