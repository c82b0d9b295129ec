//! All that has ended in a project: checks, differences, gaps, verdicts, and the stays of hosts.
//!
//! It is a row of sealed pages on disk. An entry is a small `History` with what ended at one time.

mod excerpt;
mod index;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use muster_drift::Audience;
use muster_proto::{CheckSummary, History, HostRecord};
use prost::Message;
use rayon::prelude::*;

use super::causes;
use crate::store::pages::{self, HeldPage};
use crate::store::vault::Vault;
use crate::store::{Bundle, Error};
use crate::wire::{JournalPage, Page};
pub(crate) use index::EndedCause;
use index::Index;

/// Until a page is this large, or this old, each change stores it again with one more entry.
const PAGE_BYTES: usize = 24 << 10;
const PAGE_SPAN_MS: i64 = 7 * 24 * 3600 * 1000;
const PAGES_AT_ONCE: usize = 64;

/// Cheap to clone. Its reads may wait for the disk.
#[derive(Clone)]
pub(crate) struct Journal {
    vault: Vault,
    pages: Arc<[HeldPage]>,
    index: Arc<Index>,
    audience: Audience,
}

/// Takes out of `history` what has ended, and copies the checks and verdicts that are later than `since_ms`.
pub(crate) fn take_events(history: &mut History, since_ms: i64) -> Vec<History> {
    let updated_ms = history.updated_ms;
    let mut entries: Vec<History> = Vec::new();
    let mut bytes = PAGE_BYTES;
    let mut add = |size: usize, fill: &mut dyn FnMut(&mut History)| {
        if bytes >= PAGE_BYTES {
            entries.push(History {
                updated_ms,
                ..History::default()
            });
            bytes = 0;
        }
        bytes += size;
        if let Some(entry) = entries.last_mut() {
            fill(entry);
        }
    };

    for check in history
        .checks
        .iter()
        .filter(|check| check.ended_ms > since_ms)
    {
        add(check.encoded_len(), &mut |entry| {
            entry.checks.push(check.clone())
        });
    }
    let mut ended_causes = BTreeSet::new();
    for host in &mut history.hosts {
        let mut events = HostRecord {
            past: std::mem::take(&mut host.past),
            past_gaps: std::mem::take(&mut host.past_gaps),
            stays: std::mem::take(&mut host.stays),
            verdicts: host
                .verdicts
                .iter()
                .filter(|it| it.time_ms > since_ms)
                .copied()
                .collect(),
            ..HostRecord::default()
        };
        host.verdicts.drain(..host.verdicts.len().saturating_sub(1));
        if events != HostRecord::default() {
            for record in &mut events.past {
                record.value.clear();
                ended_causes.insert(record.cause.clone());
            }
            events.name.clone_from(&host.name);
            events.id.clone_from(&host.id);
            events.zone.clone_from(&host.zone);
            add(events.encoded_len(), &mut |entry| {
                entry.hosts.push(std::mem::take(&mut events))
            });
        }
    }
    // Last, so that no cause expires before its differences.
    for (id, cause) in ended_causes
        .iter()
        .filter_map(|id| history.causes.get_key_value(id))
    {
        add(cause.encoded_len(), &mut |entry| {
            _ = entry.causes.insert(id.clone(), cause.clone())
        });
    }
    entries
}

impl Journal {
    /// The index of an `earlier` version is brought up to date, if it can be.
    pub(crate) fn open(
        vault: &Vault,
        pages: Vec<HeldPage>,
        earlier: Option<Self>,
    ) -> Result<Self, Error> {
        let start = |pages: &[HeldPage]| pages.first().map(|it| (it.page.number, it.page.first_ms));
        let earlier = earlier.filter(|it| start(&it.pages) == start(&pages));
        let mut index = earlier
            .map(|it| Arc::unwrap_or_clone(it.index))
            .unwrap_or_default();
        for (position, held) in pages.iter().enumerate().skip(index.last_page()) {
            index.add_page(position, &vault.join::<JournalPage>(&held.sealed)?.entries);
        }
        Ok(Self {
            vault: vault.clone(),
            pages: pages.into(),
            index: Arc::new(index),
            audience: Audience::Trusted,
        })
    }

    pub(super) fn for_anyone(self) -> Self {
        Self {
            audience: Audience::Anyone,
            ..self
        }
    }

    /// Oldest first. Other methods name one by its position among these.
    pub(crate) fn pages(&self) -> impl Iterator<Item = &Page> {
        self.pages.iter().map(|held| &held.page)
    }

    /// The positions of those that may have something from this time on.
    pub(crate) fn pages_since(&self, time_ms: i64) -> Range<usize> {
        self.pages
            .partition_point(|held| held.page.last_ms < time_ms)..self.pages.len()
    }

    /// The positions of those that have something of these hosts.
    pub(crate) fn pages_of<'a>(
        &self,
        hosts: impl Iterator<Item = &'a HostRecord>,
    ) -> BTreeSet<usize> {
        let positions = hosts.flat_map(|host| self.index.pages_of(host));
        positions.map(|position| position as usize).collect()
    }

    /// Those of one page, oldest first.
    pub(crate) fn entries(&self, position: usize) -> Result<Vec<History>, Error> {
        let entries = self
            .vault
            .join::<JournalPage>(&self.pages[position].sealed)?
            .entries;
        Ok(match self.audience {
            Audience::Trusted => entries,
            Audience::Anyone => entries.into_iter().map(causes::for_anyone).collect(),
        })
    }

    /// What `digest` makes of the entries of each of these pages, in their order. All cores read a few pages ahead.
    pub(crate) fn digest_pages<T: Send>(
        &self,
        positions: impl Iterator<Item = usize>,
        digest: impl Fn(Vec<History>) -> T + Sync,
    ) -> impl Iterator<Item = Result<T, Error>> {
        let batches = positions.batching(|positions| {
            let batch = Vec::from_iter(positions.take(PAGES_AT_ONCE));
            (!batch.is_empty()).then_some(batch)
        });
        batches.flat_map(move |batch| {
            let digests = batch
                .into_par_iter()
                .map(|position| self.entries(position).map(&digest));
            digests.collect::<Vec<_>>()
        })
    }

    /// Those of one page, oldest first.
    pub(crate) fn checks(&self, position: usize) -> Result<Vec<CheckSummary>, Error> {
        Ok(self
            .entries(position)?
            .into_iter()
            .flat_map(|entry| entry.checks)
            .collect())
    }

    /// The pages that hold `entries`. The first may be a longer one in place of the last that there is.
    pub(crate) fn append(
        &self,
        entries: Vec<History>,
        bundle: &mut Bundle,
    ) -> Result<Vec<Page>, Error> {
        let mut filled: Vec<(Page, JournalPage)> = Vec::new();
        let has_room = |(page, content): &(Page, JournalPage), entry: &History| {
            content.encoded_len() < PAGE_BYTES && entry.updated_ms - page.first_ms < PAGE_SPAN_MS
        };
        if let Some((last, entry)) = self.pages.last().zip(entries.first()) {
            let last = (last.page.clone(), self.vault.join(&last.sealed)?);
            filled.extend(Some(last).filter(|last| has_room(last, entry)));
        }
        let mut number = pages::next_number(self.pages());
        for entry in entries {
            if !filled.last().is_some_and(|last| has_room(last, &entry)) {
                filled.push((
                    Page {
                        number,
                        first_ms: entry.updated_ms,
                        ..Page::default()
                    },
                    JournalPage::default(),
                ));
                number += 1;
            }
            if let Some((page, content)) = filled.last_mut() {
                page.last_ms = entry.updated_ms;
                page.count += entry.checks.len() as u32;
                content.entries.push(entry);
            }
        }
        let store = |(page, content)| Page {
            entries: Some(bundle.add(&content)),
            ..page
        };
        Ok(filled.into_iter().map(store).collect())
    }
}
