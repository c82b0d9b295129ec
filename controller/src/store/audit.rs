//! The audit log: its latest entries are in the ledger's records, and the others on sealed pages.

use std::convert::Infallible;
use std::time::Duration;

use muster_proto::{AuditEntry, AuditLog, Lines};

use super::pages::{self, HeldPage};
use super::vault::Vault;
use super::{Error, Store};
use crate::wire::command::Change;
use crate::wire::{FileAudit, Page};

pub(crate) const PAGE_ENTRIES: usize = 500;

/// The log as it was at one moment.
pub(crate) struct Audit {
    vault: Vault,
    pages: Vec<HeldPage>,
    latest: Vec<AuditEntry>,
}

impl Audit {
    /// How many entries each part has, the oldest first.
    pub(crate) fn sizes(&self) -> Vec<usize> {
        let filed = self.pages.iter().map(|held| held.page.count as usize);
        filed.chain([self.latest.len()]).collect()
    }

    /// Oldest first. It may wait for the disk.
    pub(crate) fn part(&self, position: usize) -> Result<Vec<AuditEntry>, Error> {
        match self.pages.get(position) {
            Some(held) => Ok(self.vault.join::<AuditLog>(&held.sealed)?.entries),
            None => opened(&self.vault, self.latest.clone()),
        }
    }
}

pub(super) fn opened(
    vault: &Vault,
    mut entries: Vec<AuditEntry>,
) -> Result<Vec<AuditEntry>, Error> {
    for entry in &mut entries {
        if !entry.sealed_detail.is_empty() {
            let detail: String = vault.open_message(&std::mem::take(&mut entry.sealed_detail))?;
            entry.subject = format!("{}: {detail}", entry.subject);
        }
        if !entry.sealed_changes.is_empty() {
            let changes: Lines = vault.open_message(&std::mem::take(&mut entry.sealed_changes))?;
            entry.changes = changes.lines;
        }
    }
    Ok(entries)
}

impl Store {
    pub(crate) fn audit(&self) -> Result<Audit, Error> {
        let ledger = self.ledger.get();
        Ok(Audit {
            vault: self.vault.clone(),
            pages: pages::hold(&ledger, &ledger.records.audit_pages)?,
            latest: ledger.records.audit.clone(),
        })
    }

    /// The leader's task.
    pub(crate) async fn keep_filing_audit(&self) -> Infallible {
        let mut ledger = self.ledger.watch();
        loop {
            _ = ledger
                .wait_for(|ledger| ledger.records.audit.len() >= PAGE_ENTRIES)
                .await;
            if let Err(error) = self.file_audit().await {
                tracing::warn!("the audit log is not filed yet: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }

    pub(crate) async fn file_audit(&self) -> Result<u64, Error> {
        let (entries, number, first_page) = {
            let records = &self.ledger.get().records;
            let entries = records.audit[..PAGE_ENTRIES].to_vec();
            let filed = &records.audit_pages;
            // By the start of the page before, so that a clock that is wrong for a while drops nothing.
            let now_ms = filed.last().map_or(0, |page| page.first_ms);
            (
                entries,
                pages::next_number(filed),
                pages::first_kept(filed, now_ms - self.retention.history_ms),
            )
        };
        let page = Page {
            number,
            first_ms: entries[0].time_ms,
            last_ms: entries.iter().map(|entry| entry.time_ms).max().unwrap_or(0),
            count: entries.len() as u32,
            last_event: entries.last().map_or(0, |entry| entry.event),
            ..Page::default()
        };
        let last = entries.last().cloned();
        let file = |blob| {
            Change::FileAudit(FileAudit {
                page: Some(Page {
                    entries: Some(blob),
                    ..page
                }),
                last,
                first_page,
            })
        };
        let entries = opened(&self.vault, entries)?;
        self.commit_with(AuditLog { entries }, file).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Command;

    #[tokio::test]
    async fn no_flood_pushes_out_an_entry_and_only_age_does() {
        const DAY_MS: i64 = 24 * 3600 * 1000;
        let store = Store::in_memory();
        let note = async |now_ms| {
            let change = Some(Change::Note(AuditEntry::default()));
            store
                .ledger
                .apply(Command {
                    now_ms,
                    change,
                    ..Command::default()
                })
                .unwrap();
            if store.ledger.get().records.audit.len() > PAGE_ENTRIES {
                store.file_audit().await.unwrap();
            }
        };
        let times = || {
            let audit = store.audit().unwrap();
            let entries = (0..audit.sizes().len()).flat_map(|part| audit.part(part).unwrap());
            Vec::from_iter(entries.map(|entry| entry.time_ms))
        };
        let flood = Vec::from_iter((0..20_000).map(|number| number * (399 * DAY_MS / 20_000)));
        for time in &flood {
            note(*time).await;
        }
        assert_eq!(times(), flood);

        for number in 0..2000 {
            note(600 * DAY_MS + number).await;
        }
        assert!((180 * DAY_MS..=200 * DAY_MS).contains(&times()[0]));
    }
}
