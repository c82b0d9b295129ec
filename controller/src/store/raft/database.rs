//! The redb file: the log, the vote, and the latest snapshot. A write is on disk when it returns.

use std::io;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use prost::Message;
use redb::backends::InMemoryBackend;
use redb::{
    Durability, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition, WriteTransaction,
};

use crate::store::ledger::Ledger;
use crate::wire::{Entry, LogId, Membership, SnapshotHeader, Vote, Voters};

const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
/// One message for each of the names below.
const VALUES: TableDefinition<&str, &[u8]> = TableDefinition::new("values");
/// The snapshot's chunks. They never change, so a new snapshot writes only the new ones.
const CHUNKS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("chunks");

pub(super) const VOTE: &str = "vote";
pub(super) const COMMITTED: &str = "committed";
pub(super) const PURGED: &str = "purged";
const SNAPSHOT_HEADER: &str = "snapshot header";
const SNAPSHOT_RECORDS: &str = "snapshot records";

/// The ledger is in memory anyway, so little is read twice.
const CACHE_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub(crate) struct Database(Arc<redb::Database>);

pub(super) struct Writer<'a>(&'a WriteTransaction);

fn failed(error: impl Into<redb::Error>) -> io::Error {
    io::Error::other(error.into().to_string())
}

impl Database {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let database = Self(Arc::new(
            redb::Builder::new()
                .set_cache_size(CACHE_BYTES)
                .create(path)
                .map_err(failed)?,
        ));
        database.write(|Writer(transaction)| {
            transaction
                .open_table(LOG)
                .and(transaction.open_table(VALUES))
                .and(transaction.open_table(CHUNKS))
                .map_err(failed)?;
            Ok(())
        })?;
        Ok(database)
    }

    /// Opening writes to the file, so a copy in memory is checked first.
    pub(crate) fn open(path: &Path) -> anyhow::Result<Self> {
        let bytes =
            std::fs::read(path).with_context(|| format!("{} cannot be read", path.display()))?;
        // redb panics on some kinds of damage.
        let checked = std::panic::catch_unwind(|| check(bytes))
            .unwrap_or_else(|_| Err(anyhow!("its pages make no sense")));
        checked.map_err(|error| {
            let advice = "It was left as it is. Replace this controller, or restore a backup into a new folder";
            anyhow!("the database {} is damaged ({error:#}). {advice}", path.display())
        })?;
        let database = redb::Builder::new().set_cache_size(CACHE_BYTES).open(path);
        Ok(Self(Arc::new(database.with_context(|| {
            format!("{} cannot be opened", path.display())
        })?)))
    }

    pub(super) fn write(
        &self,
        change: impl FnOnce(Writer<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.write_with(Durability::Immediate, change)
    }

    pub(super) fn write_with(
        &self,
        durability: Durability,
        change: impl FnOnce(Writer<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut transaction = self.0.begin_write().map_err(failed)?;
        transaction.set_durability(durability).map_err(failed)?;
        // Otherwise damage to the last commit looks like a crash during it, and is silently undone.
        transaction.set_two_phase_commit(true);
        change(Writer(&transaction))?;
        transaction.commit().map_err(failed)
    }

    pub(super) fn value<M: Message + Default>(&self, name: &str) -> io::Result<Option<M>> {
        let table = self
            .0
            .begin_read()
            .map_err(failed)?
            .open_table(VALUES)
            .map_err(failed)?;
        Ok(table
            .get(name)
            .map_err(failed)?
            .map(|bytes| M::decode(bytes.value()))
            .transpose()?)
    }

    /// Stops after the entry that reaches `max_bytes`.
    pub(super) fn entries(
        &self,
        range: impl RangeBounds<u64>,
        max_bytes: usize,
    ) -> io::Result<Vec<Entry>> {
        let table = self
            .0
            .begin_read()
            .map_err(failed)?
            .open_table(LOG)
            .map_err(failed)?;
        let mut entries = Vec::new();
        let mut bytes = 0;
        for row in table
            .range((range.start_bound().cloned(), range.end_bound().cloned()))
            .map_err(failed)?
        {
            let (_, entry) = row.map_err(failed)?;
            entries.push(Entry::decode(entry.value())?);
            bytes += entry.value().len();
            if bytes >= max_bytes {
                break;
            }
        }
        Ok(entries)
    }

    pub(super) fn last_entry(&self) -> io::Result<Option<Entry>> {
        let table = self
            .0
            .begin_read()
            .map_err(failed)?
            .open_table(LOG)
            .map_err(failed)?;
        Ok(table
            .last()
            .map_err(failed)?
            .map(|(_, entry)| Entry::decode(entry.value()))
            .transpose()?)
    }

    pub(super) fn snapshot(&self) -> io::Result<Option<(SnapshotHeader, Ledger)>> {
        let Some(header) = self.value(SNAPSHOT_HEADER)? else {
            return Ok(None);
        };
        let records = self.value(SNAPSHOT_RECORDS)?;
        let mut ledger = Ledger {
            records: records.ok_or_else(|| io::Error::other("the snapshot lacks its records"))?,
            ..Ledger::default()
        };
        let chunks = self
            .0
            .begin_read()
            .map_err(failed)?
            .open_table(CHUNKS)
            .map_err(failed)?;
        for row in chunks.iter().map_err(failed)? {
            let (hash, sealed) = row.map_err(failed)?;
            ledger
                .chunks
                .insert(hash.value().to_vec(), sealed.value().to_vec().into());
        }
        Ok(Some((header, ledger)))
    }

    /// The ledger with every entry applied, committed or not: one that this controller did not
    /// know to be committed may have been acknowledged all the same.
    pub(crate) fn replay(&self) -> io::Result<Ledger> {
        let (header, mut ledger) = self.snapshot()?.unwrap_or_default();
        let entries = self.entries(header.last.map_or(0, |last| last.index + 1).., usize::MAX)?;
        for command in entries.into_iter().filter_map(|entry| entry.command) {
            _ = ledger.apply(command);
        }
        Ok(ledger)
    }

    /// Makes this the only member of a new group that starts out with `ledger`.
    pub(crate) fn start_group(&self, id: u64, address: &str, ledger: &Ledger) -> io::Result<()> {
        let term = self.value::<Vote>(VOTE)?.map_or(0, |vote| vote.term) + 1;
        let start = LogId {
            term,
            node: id,
            index: 1,
        };
        let membership = Membership {
            configs: vec![Voters { nodes: vec![id] }],
            addresses: [(id, address.to_owned())].into(),
        };
        self.write(|writer| {
            writer.remove_entries(..)?;
            writer.set(
                VOTE,
                &Vote {
                    term,
                    node: id,
                    committed: false,
                },
            )?;
            writer.set(PURGED, &start)?;
            writer.set(COMMITTED, &start)?;
            writer.set_snapshot(
                &SnapshotHeader {
                    last: Some(start),
                    membership_id: Some(start),
                    membership: Some(membership),
                },
                ledger,
            )
        })
    }
}

fn check(bytes: Vec<u8>) -> anyhow::Result<()> {
    ensure!(!bytes.is_empty(), "it is empty");
    let copy = InMemoryBackend::new();
    copy.set_len(bytes.len() as u64)?;
    copy.write(0, &bytes)?;
    drop(bytes);
    let mut copy = redb::Builder::new()
        .set_cache_size(CACHE_BYTES)
        .create_with_backend(copy)?;
    ensure!(copy.check_integrity()?, "its checksums do not match");
    Database(Arc::new(copy)).last_entry()?;
    Ok(())
}

impl Writer<'_> {
    pub(super) fn set(&self, name: &str, value: &impl Message) -> io::Result<()> {
        self.0
            .open_table(VALUES)
            .map_err(failed)?
            .insert(name, value.encode_to_vec().as_slice())
            .map_err(failed)?;
        Ok(())
    }

    pub(super) fn append(&self, entries: &[Entry]) -> io::Result<()> {
        let mut log = self.0.open_table(LOG).map_err(failed)?;
        for entry in entries {
            log.insert(
                entry.id.unwrap_or_default().index,
                entry.encode_to_vec().as_slice(),
            )
            .map_err(failed)?;
        }
        Ok(())
    }

    pub(super) fn remove_entries(&self, range: impl RangeBounds<u64>) -> io::Result<()> {
        let range = (range.start_bound().cloned(), range.end_bound().cloned());
        self.0
            .open_table(LOG)
            .map_err(failed)?
            .retain_in(range, |_, _| false)
            .map_err(failed)
    }

    pub(super) fn set_snapshot(&self, header: &SnapshotHeader, ledger: &Ledger) -> io::Result<()> {
        self.set(SNAPSHOT_HEADER, header)?;
        self.set(SNAPSHOT_RECORDS, &ledger.records)?;
        let mut chunks = self.0.open_table(CHUNKS).map_err(failed)?;
        chunks
            .retain(|hash, _| ledger.chunks.contains_key(hash))
            .map_err(failed)?;
        for (hash, sealed) in &ledger.chunks {
            if chunks.get(hash.as_slice()).map_err(failed)?.is_none() {
                chunks
                    .insert(hash.as_slice(), sealed.as_ref())
                    .map_err(failed)?;
            }
        }
        Ok(())
    }
}
