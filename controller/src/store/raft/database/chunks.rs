//! The chunks of the ledger, which live on disk only.
//!
//! A row stays while anything holds it: the ledger, the latest snapshot, a backup that is being sent, or a reader.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use prost::bytes::Bytes;
use redb::{Durability, ReadableDatabase, ReadableTable, TableDefinition};

use super::{Database, Writer, failed};
use crate::store::sealed::{Sealed, Stored};
use crate::wire::{Blob, Chunk};

pub(super) const CHUNKS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("chunks");

/// The rows that are held, by hash.
#[derive(Default)]
pub(super) struct Holders(Mutex<HashMap<Vec<u8>, Weak<Row>>>);

struct Row {
    file: Arc<redb::Database>,
    hash: Vec<u8>,
    size: usize,
}

impl Stored for Row {
    fn size(&self) -> usize {
        self.size
    }

    fn read(&self) -> io::Result<Bytes> {
        let transaction = self.file.begin_read().map_err(failed)?;
        let table = transaction.open_table(CHUNKS).map_err(failed)?;
        let row = table.get(self.hash.as_slice()).map_err(failed)?;
        Ok(Bytes::copy_from_slice(row.ok_or_else(missing)?.value()))
    }
}

fn missing() -> io::Error {
    io::Error::other("the database lacks a chunk")
}

impl Database {
    fn holders(&self) -> MutexGuard<'_, HashMap<Vec<u8>, Weak<Row>>> {
        self.holders
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn hold(&self, hash: Vec<u8>, size: usize) -> (Vec<u8>, Sealed) {
        let mut holders = self.holders();
        let holder = holders.entry(hash.clone()).or_default();
        let row = holder.upgrade().unwrap_or_else(|| {
            Arc::new(Row {
                file: self.file.clone(),
                hash: hash.clone(),
                size,
            })
        });
        *holder = Arc::downgrade(&row);
        (hash, Sealed::OnDisk(row))
    }

    /// Not synced by itself: until a snapshot syncs them, the log has them too.
    pub(in crate::store::raft) fn put(
        &self,
        chunks: Vec<Chunk>,
    ) -> io::Result<Vec<(Vec<u8>, Sealed)>> {
        let mut held = Vec::new();
        if chunks.is_empty() {
            return Ok(held);
        }
        // Held within the transaction, so that no sweep comes between.
        self.write_with(Durability::None, |writer| {
            for Chunk { hash, sealed } in chunks {
                writer.put_chunk(&hash, &sealed)?;
                held.push(self.hold(hash, sealed.len()));
            }
            Ok(())
        })?;
        Ok(held)
    }

    /// Those that a snapshot lists, or all if it has no list.
    pub(super) fn chunks(&self, listed: Option<Blob>) -> io::Result<HashMap<Vec<u8>, Sealed>> {
        let transaction = self.file.begin_read().map_err(failed)?;
        let table = transaction.open_table(CHUNKS).map_err(failed)?;
        let hashes = match listed {
            Some(listed) => listed.chunks,
            None => table
                .iter()
                .map_err(failed)?
                .map(|row| Ok(row.map_err(failed)?.0.value().to_vec()))
                .collect::<io::Result<_>>()?,
        };
        let hold = |hash: Vec<u8>| {
            let row = table.get(hash.as_slice()).map_err(failed)?;
            let size = row.ok_or_else(missing)?.value().len();
            Ok(self.hold(hash, size))
        };
        hashes.into_iter().map(hold).collect()
    }

    /// Removes the rows that nothing holds, apart from those of `snapshot`.
    pub(in crate::store::raft) fn sweep(
        &self,
        snapshot: &HashMap<Vec<u8>, Sealed>,
    ) -> io::Result<()> {
        self.write_with(Durability::None, |Writer(transaction)| {
            let mut holders = self.holders();
            holders.retain(|_, row| row.strong_count() > 0);
            let mut table = transaction.open_table(CHUNKS).map_err(failed)?;
            let is_needed = |hash: &[u8]| holders.contains_key(hash) || snapshot.contains_key(hash);
            table.retain(|hash, _| is_needed(hash)).map_err(failed)
        })
    }
}

impl Writer<'_> {
    pub(super) fn put_chunk(&self, hash: &[u8], sealed: &[u8]) -> io::Result<()> {
        let mut table = self.0.open_table(CHUNKS).map_err(failed)?;
        if table.get(hash).map_err(failed)?.is_none() {
            table.insert(hash, sealed).map_err(failed)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_spares_what_is_held() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::create(&folder.path().join("db")).unwrap();
        let chunk = |byte| Chunk {
            hash: vec![byte],
            sealed: vec![byte; 3].into(),
        };
        let mut held = database.put(vec![chunk(1), chunk(2)]).unwrap();
        held.truncate(1);

        database.sweep(&HashMap::new()).unwrap();

        assert_eq!(held[0].1.read().unwrap(), [1; 3][..]);
        assert_eq!(
            Vec::from_iter(database.chunks(None).unwrap().into_keys()),
            [[1]]
        );
    }
}
