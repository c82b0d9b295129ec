//! openraft's storage traits, on the database and the ledger.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use openraft::storage::{EntryResponder, IOFlushed, LogState, RaftLogStorage, RaftStateMachine};
use openraft::type_config::alias::{SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftLogReader, RaftSnapshotBuilder, StoredMembership};
use prost::Message;
use redb::Durability;
use tokio::sync::Mutex;
use tokio_stream::{Stream, StreamExt};

use super::Types;
use super::convert::{Entry, LogId, SnapshotMeta, Vote};
use super::database::{COMMITTED, Database, PURGED, VOTE, Writer};
use crate::store::ledger::{Ledger, Shared};
use crate::store::sealed::Sealed;
use crate::wire;

/// How much of the log goes into one message to a follower.
const APPEND_BYTES: usize = 1 << 20;

pub(super) type Snapshot = SnapshotOf<Types, Ledger>;

#[derive(Clone)]
pub(super) struct Log(Database);

/// The ledger's records live in memory. After a restart it is the last snapshot, and the log applied again.
pub(crate) struct StateMachine {
    ledger: Shared,
    applied: SnapshotMeta,
    snapshots: Snapshots,
}

#[derive(Clone)]
struct Snapshots {
    database: Database,
    latest: Arc<Mutex<Option<Snapshot>>>,
}

pub(crate) struct SnapshotBuilder(Snapshots, Snapshot);

pub(super) fn open(database: Database, ledger: Shared) -> io::Result<(Log, StateMachine)> {
    let mut applied = SnapshotMeta::default();
    let mut latest = None;
    if let Some((header, stored)) = database.snapshot()? {
        applied = header.try_into()?;
        ledger.replace(stored.clone());
        latest = Some(Snapshot {
            meta: applied.clone(),
            snapshot: stored,
        });
    }
    let snapshots = Snapshots {
        database: database.clone(),
        latest: Arc::new(Mutex::new(latest)),
    };
    Ok((
        Log(database),
        StateMachine {
            ledger,
            applied,
            snapshots,
        },
    ))
}

async fn write(
    database: &Database,
    change: impl FnOnce(Writer<'_>) -> io::Result<()> + Send + 'static,
) -> io::Result<()> {
    let database = database.clone();
    tokio::task::spawn_blocking(move || database.write(change)).await?
}

pub(super) async fn put(
    database: &Database,
    chunks: Vec<wire::Chunk>,
) -> io::Result<Vec<(Vec<u8>, Sealed)>> {
    if chunks.is_empty() {
        return Ok(Vec::new());
    }
    let database = database.clone();
    tokio::task::spawn_blocking(move || database.put(chunks)).await?
}

impl Log {
    fn read(&self, range: impl RangeBounds<u64>, max_bytes: usize) -> io::Result<Vec<Entry>> {
        self.0
            .entries(range, max_bytes)?
            .into_iter()
            .map(Entry::try_from)
            .collect()
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        self.read(range, usize::MAX)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start..end, APPEND_BYTES)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.0.value::<wire::Vote>(VOTE)?.map(Into::into))
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let purged = self.0.value::<wire::LogId>(PURGED)?;
        let last = self.0.last_entry()?.and_then(|entry| entry.id).or(purged);
        Ok(LogState {
            last_purged_log_id: purged.map(Into::into),
            last_log_id: last.map(Into::into),
        })
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let vote = wire::Vote::from(*vote);
        write(&self.0, move |writer| writer.set(VOTE, &vote)).await
    }

    /// Not synced by itself: losing it only means learning it again from a leader.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        let Some(committed) = committed.map(wire::LogId::from) else {
            return Ok(());
        };
        let database = self.0.clone();
        tokio::task::spawn_blocking(move || {
            database.write_with(Durability::None, |writer| writer.set(COMMITTED, &committed))
        })
        .await?
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.0.value::<wire::LogId>(COMMITTED)?.map(Into::into))
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry, IntoIter: Send> + Send,
    {
        let entries: Vec<wire::Entry> = entries.into_iter().map(Into::into).collect();
        write(&self.0, move |writer| writer.append(&entries)).await?;
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last_kept: Option<LogId>) -> io::Result<()> {
        write(&self.0, move |writer| {
            writer.remove_entries(last_kept.map_or(0, |id| id.index + 1)..)
        })
        .await
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        write(&self.0, move |writer| {
            writer
                .set(PURGED, &wire::LogId::from(last))
                .and(writer.remove_entries(..=last.index))
        })
        .await
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = Ledger;
    type SnapshotBuilder = SnapshotBuilder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        Ok((
            self.applied.last_log_id,
            self.applied.last_membership.clone(),
        ))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.applied.last_log_id = Some(entry.log_id);
            let reply = match entry.payload {
                EntryPayload::Blank => Ok(0),
                EntryPayload::Normal(mut command) => {
                    self.ledger
                        .log_bytes
                        .fetch_add(command.encoded_len() as u64, Ordering::Relaxed);
                    let chunks = std::mem::take(&mut command.chunks);
                    self.ledger
                        .add_chunks(put(&self.snapshots.database, chunks).await?);
                    self.ledger.apply(command)
                }
                EntryPayload::Membership(membership) => {
                    self.applied.last_membership =
                        StoredMembership::new(Some(entry.log_id), membership);
                    Ok(0)
                }
            };
            if let Some(responder) = responder {
                responder.send(reply);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder {
        SnapshotBuilder(
            self.snapshots.clone(),
            Snapshot {
                meta: self.applied.clone(),
                snapshot: self.ledger.get().clone(),
            },
        )
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, ledger: Ledger) -> io::Result<()> {
        self.snapshots
            .keep(Snapshot {
                meta: meta.clone(),
                snapshot: ledger.clone(),
            })
            .await?;
        self.applied = meta.clone();
        self.ledger.replace(ledger);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.snapshots.latest.lock().await.clone())
    }
}

impl RaftSnapshotBuilder<Types> for SnapshotBuilder {
    type SnapshotData = Ledger;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.0.keep(self.1.clone()).await?;
        Ok(self.1.clone())
    }
}

impl Snapshots {
    /// One that is being built may be overtaken by one from the leader, and must not replace it.
    async fn keep(&self, snapshot: Snapshot) -> io::Result<()> {
        let mut latest = self.latest.lock().await;
        if latest
            .as_ref()
            .is_none_or(|latest| latest.meta.last_log_id <= snapshot.meta.last_log_id)
        {
            let header = (&snapshot.meta).into();
            let ledger = snapshot.snapshot.clone();
            write(&self.database, move |writer| {
                writer.set_snapshot(&header, &ledger)
            })
            .await?;
            let (database, kept) = (self.database.clone(), snapshot.snapshot.chunks.clone());
            *latest = Some(snapshot);
            tokio::task::spawn_blocking(move || database.sweep(&kept)).await??;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use openraft::StorageError;
    use openraft::testing::log::{StoreBuilder, Suite};
    use tempfile::TempDir;

    use super::*;

    struct OnDisk;

    impl StoreBuilder<Types, Log, StateMachine, TempDir> for OnDisk {
        async fn build(&self) -> Result<(TempDir, Log, StateMachine), StorageError<Types>> {
            let folder = TempDir::new().unwrap();
            let (log, state_machine) = open(
                Database::create(&folder.path().join("db")).unwrap(),
                Shared::default(),
            )
            .unwrap();
            Ok((folder, log, state_machine))
        }
    }

    #[tokio::test]
    async fn passes_the_storage_suite_of_openraft() {
        Suite::test_all(OnDisk).await.unwrap();
    }
}
