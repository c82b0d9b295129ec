//! Every event of the histories and of the audit log, in one order, to be read from any point.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use itertools::Itertools;
use muster_proto::{AuditEntry, AuditLog};

use super::pages::{self, HeldPage};
use super::vault::Vault;
use super::{Bundle, Store, audit, spawn_blocking};
use crate::store;
use crate::wire::command::Change;
use crate::wire::{Event, Events, FileEvents, Page};

/// A reader holds one page at a time.
const PAGE_EVENTS: usize = 2000;
/// So many recent pages are filed at once. Most have one event.
pub(crate) const RECENT_PAGES: usize = 200;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("that is no cursor. Give --after the `cursor` of the last event that you have")]
    Malformed,
    #[error(
        "some events after that cursor are no longer kept. Leave out --after to start at the oldest that is"
    )]
    Expired,
    #[error(
        "this cluster has no event with that cursor: it is another one, or was restored from a backup. Leave out --after to start again"
    )]
    Unknown,
    #[error(transparent)]
    Store(#[from] store::Error),
}

/// Names an event. Its time tells it from one that had its number before a restore.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Cursor {
    pub number: u64,
    pub time_ms: i64,
}

pub(crate) enum Entry {
    OfHistory(Event),
    OfAudit(AuditEntry),
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.number, self.time_ms)
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (number, time_ms) = text.trim().split_once('-').ok_or(Error::Malformed)?;
        Ok(Self {
            number: number.parse().map_err(|_| Error::Malformed)?,
            time_ms: time_ms.parse().map_err(|_| Error::Malformed)?,
        })
    }
}

impl Entry {
    pub(crate) fn cursor(&self) -> Cursor {
        let (number, time_ms) = match self {
            Self::OfHistory(event) => (event.number, event.time_ms),
            Self::OfAudit(entry) => (entry.event, entry.time_ms),
        };
        Cursor { number, time_ms }
    }

    /// None if it is about the cluster.
    pub(crate) fn project(&self) -> Option<&str> {
        let project = match self {
            Self::OfHistory(event) => &event.project,
            Self::OfAudit(entry) => &entry.project,
        };
        Some(project.as_str()).filter(|name| !name.is_empty())
    }
}

/// The pages that hold `events`, for a revision.
pub(crate) fn paged(events: impl Iterator<Item = Event>, bundle: &mut Bundle) -> Vec<Page> {
    let page = |events: Vec<Event>| Page {
        first_ms: events[0].time_ms,
        last_ms: events[events.len() - 1].time_ms,
        count: events.len() as u32,
        entries: Some(bundle.add(&Events { events })),
        ..Page::default()
    };
    events
        .chunks(PAGE_EVENTS)
        .into_iter()
        .map(Vec::from_iter)
        .map(page)
        .collect()
}

fn open(vault: &Vault, HeldPage { page, sealed }: &HeldPage) -> Result<Vec<Event>, store::Error> {
    let mut events = vault.join::<Events>(sealed)?.events;
    if !page.project.is_empty() {
        for (event, number) in events.iter_mut().zip(page.number..) {
            event.number = number;
            event.project.clone_from(&page.project);
        }
    }
    Ok(events)
}

/// One page for these, which follow each other.
fn joined(vault: &Vault, some: &[HeldPage], bundle: &mut Bundle) -> Result<Page, store::Error> {
    if let [only] = some {
        return Ok(only.page.clone());
    }
    let events: Vec<Event> = some
        .iter()
        .map(|held| open(vault, held))
        .flatten_ok()
        .try_collect()?;
    Ok(Page {
        number: events[0].number,
        last_event: events[events.len() - 1].number,
        first_ms: events[0].time_ms,
        last_ms: events.iter().map(|event| event.time_ms).max().unwrap_or(0),
        count: events.len() as u32,
        entries: Some(bundle.add(&Events { events })),
        project: String::new(),
    })
}

impl Store {
    /// The number after which a reader goes on. Without a cursor, that is where all is still kept. It may wait for
    /// the disk.
    pub(crate) fn events_start(&self, cursor: Option<Cursor>) -> Result<u64, Error> {
        let expired = self.ledger.get().records.expired_events;
        let Some(cursor) = cursor.filter(|it| it.number != expired) else {
            return Ok(expired);
        };
        let own = self
            .events_after(cursor.number.saturating_sub(1))?
            .next()
            .transpose()?;
        match own.is_some_and(|entry| entry.cursor() == cursor) {
            true => Ok(cursor.number),
            false => Err(Error::Unknown),
        }
    }

    /// Those that there are now. It reads them from the disk as it goes.
    pub(crate) fn events_after(
        &self,
        number: u64,
    ) -> Result<impl Iterator<Item = Result<Entry, store::Error>> + Send + use<>, Error> {
        let ledger = self.ledger.get();
        let records = &ledger.records;
        if number < records.expired_events {
            return Err(Error::Expired);
        }
        let later = |pages: &[Page]| {
            let first = pages.partition_point(|page| page.last_event <= number);
            pages::hold(&ledger, &pages[first..]).map_err(store::Error::from)
        };
        let event_pages = [later(&records.event_pages)?, later(&records.recent_events)?].concat();
        let latest = records.audit.iter().filter(|entry| entry.event > number);
        let latest = audit::opened(&self.vault, latest.cloned().collect());

        let vault = self.vault.clone();
        let of_histories = event_pages.into_iter().map(move |held| open(&vault, &held));
        let vault = self.vault.clone();
        let of_audit = later(&records.audit_pages)?
            .into_iter()
            .map(move |held| Ok(vault.join::<AuditLog>(&held.sealed)?.entries))
            .chain([latest]);
        // An error comes first, so that nothing after a gap is given.
        let position =
            |entry: &Result<Entry, store::Error>| entry.as_ref().ok().map(|it| it.cursor().number);
        let all = of_histories
            .flatten_ok()
            .map_ok(Entry::OfHistory)
            .merge_by(of_audit.flatten_ok().map_ok(Entry::OfAudit), move |a, b| {
                position(a) <= position(b)
            });
        Ok(all.filter_ok(move |entry| entry.cursor().number > number))
    }

    /// The leader's task.
    pub(crate) async fn keep_filing_events(&self) -> Infallible {
        let mut ledger = self.ledger.watch();
        loop {
            _ = ledger
                .wait_for(|it| it.records.recent_events.len() >= RECENT_PAGES)
                .await;
            if let Err(error) = self.file_events().await {
                tracing::warn!("the events are not filed yet: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }

    pub(crate) async fn file_events(&self) -> Result<u64, store::Error> {
        let (recent, first_page) = {
            let ledger = self.ledger.get();
            let filed = &ledger.records.event_pages;
            // By the start of the page before, so that a clock that is wrong for a while drops nothing.
            let now_ms = filed.last().map_or(0, |page| page.first_ms);
            (
                pages::hold(&ledger, &ledger.records.recent_events)?,
                pages::first_kept(filed, now_ms - self.retention.history_ms),
            )
        };
        let (vault, mut bundle) = (self.vault.clone(), self.bundle());
        let join = move || {
            let mut count = 0;
            let share_a_page = |one: &HeldPage, next: &HeldPage| {
                count += one.page.count as usize;
                let has_room = count + next.page.count as usize <= PAGE_EVENTS;
                count = if has_room { count } else { 0 };
                has_room
            };
            let pages = recent
                .chunk_by(share_a_page)
                .map(|some| joined(&vault, some, &mut bundle));
            pages.try_collect().map(|pages| (pages, bundle))
        };
        let (pages, bundle) = spawn_blocking(join).await??;
        self.commit_bundle(
            "",
            bundle,
            Change::FileEvents(FileEvents { pages, first_page }),
        )
        .await
    }
}
