//! The redb file: the log, the vote, the latest snapshot, and the chunks. A write is on disk when it returns.

mod chunks;
mod trial;

use std::fs::File;
use std::io;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use muster_link::simulator::SIMULATOR;
use prost::Message;
use redb::{Durability, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};

use crate::store::ledger::Ledger;
use crate::store::sealed::Sealed;
use crate::store::spawn_blocking;
use crate::wire::{Blob, Entry, LogId, Marks, Membership, SnapshotHeader, Vote, Voters};
use chunks::{CHUNKS, Holders};
use trial::Trial;

const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
/// One message for each of the names below.
const VALUES: TableDefinition<&str, &[u8]> = TableDefinition::new("values");

pub(super) const VOTE: &str = "vote";
pub(super) const COMMITTED: &str = "committed";
pub(super) const PURGED: &str = "purged";
pub(super) const MARKS: &str = "marks";
const SNAPSHOT_HEADER: &str = "snapshot header";
const SNAPSHOT_RECORDS: &str = "snapshot records";

/// The kernel caches the file too.
const CACHE_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(crate) struct Database {
    file: Arc<redb::Database>,
    holders: Arc<Holders>,
}

pub(super) struct Writer<'a>(&'a WriteTransaction);

fn failed(error: impl Into<redb::Error>) -> io::Error {
    io::Error::other(error.into().to_string())
}

impl Database {
    fn of(file: redb::Database) -> Self {
        Self {
            file: Arc::new(file),
            holders: Arc::default(),
        }
    }

    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let file = redb::Builder::new()
            .set_cache_size(CACHE_BYTES)
            .create(path);
        let database = Self::of(file.map_err(failed)?);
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

    /// Opening writes to the file, so it is opened on trial first.
    pub(crate) fn open(path: &Path) -> anyhow::Result<Self> {
        let file =
            File::open(path).with_context(|| format!("{} cannot be read", path.display()))?;
        // redb panics on some kinds of damage.
        let checked = std::panic::catch_unwind(|| check(file))
            .unwrap_or_else(|_| Err(anyhow!("its pages make no sense")));
        checked.map_err(|error| {
            let advice = "It was left as it is. Replace this controller, or restore a backup into a new folder";
            anyhow!("the database {} is damaged ({error:#}). {advice}", path.display())
        })?;
        let database = redb::Builder::new().set_cache_size(CACHE_BYTES).open(path);
        let unopened = || format!("{} cannot be opened", path.display());
        let database = Self::of(database.with_context(unopened)?);
        database.list_chunks().with_context(unopened)?;
        Ok(database)
    }

    /// For work that writes.
    pub(super) async fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        if let Some(simulator) = SIMULATOR.get() {
            tokio::time::sleep(simulator.write_time()).await;
        }
        let database = self.clone();
        spawn_blocking(move || work(&database))
            .await
            .map_err(io::Error::other)?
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
        let mut transaction = self.file.begin_write().map_err(failed)?;
        transaction.set_durability(durability).map_err(failed)?;
        // Otherwise damage to the last commit looks like a crash during it, and is silently undone.
        transaction.set_two_phase_commit(true);
        change(Writer(&transaction))?;
        transaction.commit().map_err(failed)
    }

    pub(super) fn value<M: Message + Default>(&self, name: &str) -> io::Result<Option<M>> {
        let table = self
            .file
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
            .file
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
            .file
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
        let Some(mut header) = self.value::<SnapshotHeader>(SNAPSHOT_HEADER)? else {
            return Ok(None);
        };
        let records = self.value(SNAPSHOT_RECORDS)?;
        let ledger = Ledger {
            records: records.ok_or_else(|| io::Error::other("the snapshot lacks its records"))?,
            chunks: self.chunks(header.chunks.take())?,
        };
        Ok(Some((header, ledger)))
    }

    /// A snapshot of an earlier format owns every row, so it gets its list before any row is added.
    fn list_chunks(&self) -> io::Result<()> {
        let header = self.value::<SnapshotHeader>(SNAPSHOT_HEADER)?;
        let Some(mut header) = header.filter(|header| header.chunks.is_none()) else {
            return Ok(());
        };
        header.chunks = Some(Blob {
            chunks: self.chunks(None)?.into_keys().collect(),
        });
        self.write(|writer| writer.set(SNAPSHOT_HEADER, &header))
    }

    /// The ledger with every entry applied, committed or not: one that this controller did not
    /// know to be committed may have been acknowledged all the same.
    pub(crate) fn replay(&self) -> io::Result<Ledger> {
        let (header, mut ledger) = self.snapshot()?.unwrap_or_default();
        let mut next = header.last.map_or(0, |last| last.index + 1);
        loop {
            let entries = self.entries(next.., CACHE_BYTES)?;
            let Some(last) = entries.last() else { break };
            next = last.id.unwrap_or_default().index + 1;
            for mut command in entries.into_iter().filter_map(|entry| entry.command) {
                ledger
                    .chunks
                    .extend(self.put(std::mem::take(&mut command.chunks))?);
                _ = ledger.apply(command);
            }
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
            writer.set(MARKS, &Marks::default())?;
            writer.set(PURGED, &start)?;
            writer.set(COMMITTED, &start)?;
            writer.set_snapshot(
                &SnapshotHeader {
                    last: Some(start),
                    membership_id: Some(start),
                    membership: Some(membership),
                    chunks: None,
                },
                ledger,
            )
        })
    }
}

fn check(file: File) -> anyhow::Result<()> {
    ensure!(file.metadata()?.len() > 0, "it is empty");
    let mut trial = redb::Builder::new()
        .set_cache_size(CACHE_BYTES)
        .create_with_backend(Trial::new(file)?)?;
    ensure!(trial.check_integrity()?, "its checksums do not match");
    Database::of(trial).last_entry()?;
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
        let header = SnapshotHeader {
            chunks: Some(Blob {
                chunks: ledger.chunks.keys().cloned().collect(),
            }),
            ..header.clone()
        };
        self.set(SNAPSHOT_HEADER, &header)?;
        self.set(SNAPSHOT_RECORDS, &ledger.records)?;
        for (hash, sealed) in &ledger.chunks {
            if let Sealed::InMemory(bytes) = sealed {
                self.put_chunk(hash, bytes)?;
            }
        }
        Ok(())
    }
}
