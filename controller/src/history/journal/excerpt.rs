//! The past of some hosts or of one cause, from the journal.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use muster_proto::{CauseRecord, CheckSummary, History, HostRecord};

use super::Journal;
use crate::store::Error;

/// Of ended differences in one excerpt. The latest are taken.
const MAX_PAST: usize = 200_000;

impl Journal {
    /// These hosts of `current`, in their order and each with its past, and the causes that they name.
    pub(crate) fn with_past(
        &self,
        current: &History,
        hosts: &[&HostRecord],
    ) -> Result<History, Error> {
        let mut excerpt = History::default();
        let mut by_key = HashMap::new();
        let mut pages = BTreeSet::new();
        for (position, host) in hosts.iter().enumerate() {
            by_key.extend([&host.name, host.key()].map(|key| (key, position)));
            pages.extend(self.index.pages_of(host));
            excerpt.hosts.push(HostRecord {
                verdicts: Vec::new(),
                ..HostRecord::clone(host)
            });
        }
        let position_of = |host: &HostRecord| {
            by_key
                .get(host.key())
                .or(by_key.get(host.name.as_str()))
                .copied()
        };
        let mut found = self.gather(pages, |host| position_of(host).is_some())?;
        for mut events in found.hosts {
            let Some(position) = position_of(&events) else {
                continue;
            };
            let host = &mut excerpt.hosts[position];
            host.past.append(&mut events.past);
            host.past_gaps.append(&mut events.past_gaps);
            host.verdicts.append(&mut events.verdicts);
        }
        for (host, now) in excerpt.hosts.iter_mut().zip(hosts) {
            // The page with its last change of verdict may have expired.
            if host.verdicts.last() != now.verdicts.last() {
                host.verdicts.extend(&now.verdicts);
            }
        }

        let records = excerpt
            .hosts
            .iter()
            .flat_map(|host| host.differences.iter().chain(&host.past));
        let mut lacking = Vec::new();
        for id in BTreeSet::from_iter(records.map(|record| &record.cause)) {
            match current
                .causes
                .get(id)
                .cloned()
                .or_else(|| found.causes.remove(id))
            {
                Some(cause) => _ = excerpt.causes.insert(id.clone(), cause),
                None => lacking.push(id.as_str()),
            }
        }
        excerpt.causes.extend(self.causes(lacking)?);
        excerpt.warnings = found.warnings;
        Ok(excerpt)
    }

    /// The differences of one cause that have ended, as the past of their hosts, and its record. A host is there once
    /// for each time.
    pub(crate) fn past_of_cause(&self, id: &str) -> Result<History, Error> {
        let pages = self
            .ended_cause(id)
            .into_iter()
            .flat_map(|cause| &cause.pages);
        let found = self.gather(pages.copied().collect(), |host| {
            host.past.retain(|record| record.cause == id);
            !host.past.is_empty()
        })?;
        Ok(History {
            causes: self.causes([id])?,
            ..found
        })
    }

    /// The latest records of causes that have ended.
    pub(crate) fn causes<'a>(
        &self,
        ids: impl IntoIterator<Item = &'a str>,
    ) -> Result<BTreeMap<String, CauseRecord>, Error> {
        let ids = BTreeSet::from_iter(ids);
        let pages = ids.iter().filter_map(|id| self.ended_cause(id));
        let mut causes = BTreeMap::new();
        for position in BTreeSet::from_iter(pages.map(|cause| cause.record_page)) {
            let all = self
                .entries(position as usize)?
                .into_iter()
                .flat_map(|entry| entry.causes);
            causes.extend(all.filter(|(id, _)| ids.contains(id.as_str())));
        }
        Ok(causes)
    }

    /// Oldest first.
    pub(crate) fn latest_checks(&self, most: usize) -> Result<Vec<CheckSummary>, Error> {
        let mut checks = Vec::new();
        for (position, held) in self.pages.iter().enumerate().rev() {
            if checks.len() < most && held.page.count > 0 {
                checks.extend(self.checks(position)?.into_iter().rev());
            }
        }
        checks.truncate(most);
        checks.reverse();
        Ok(checks)
    }

    /// The events on these pages that `keeps` leaves, oldest first, with the causes that come along.
    fn gather(
        &self,
        pages: BTreeSet<u32>,
        keeps: impl Fn(&mut HostRecord) -> bool + Sync,
    ) -> Result<History, Error> {
        let select = |entries: Vec<History>| {
            let mut page = History::default();
            for mut entry in entries.into_iter().rev() {
                entry.hosts.retain_mut(&keeps);
                for record in entry.hosts.iter().flat_map(|host| &host.past) {
                    if let Some((id, cause)) = entry.causes.remove_entry(&record.cause) {
                        page.causes.entry(id).or_insert(cause);
                    }
                }
                page.hosts.extend(entry.hosts.into_iter().rev());
            }
            page
        };
        let mut found = History::default();
        let mut past = 0;
        let latest_first = pages.into_iter().rev().map(|position| position as usize);
        for page in self.digest_pages(latest_first, select) {
            if past >= MAX_PAST {
                found.warnings.push(format!("Only the latest {past} ended differences are shown. `muster project report` has all."));
                break;
            }
            let page = page?;
            past += page.hosts.iter().map(|host| host.past.len()).sum::<usize>();
            found.hosts.extend(page.hosts);
            for (id, cause) in page.causes {
                found.causes.entry(id).or_insert(cause);
            }
        }
        found.hosts.reverse();
        Ok(found)
    }
}
