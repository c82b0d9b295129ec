//! openraft's state machine, on the ledger and its snapshots.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, StoredMembership};
use prost::Message;
use tokio::sync::Mutex;
use tokio_stream::{Stream, StreamExt};

use super::Types;
use super::convert::{LogId, SnapshotMeta};
use super::database::Database;
use crate::store::ledger::{Ledger, Shared};
use crate::store::sealed::Sealed;
use crate::wire;

pub(super) type Snapshot = SnapshotOf<Types, Ledger>;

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

impl StateMachine {
    pub(super) fn open(database: Database, ledger: Shared) -> io::Result<Self> {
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
            database,
            latest: Arc::new(Mutex::new(latest)),
        };
        Ok(Self {
            ledger,
            applied,
            snapshots,
        })
    }
}

pub(super) async fn put(
    database: &Database,
    chunks: Vec<wire::Chunk>,
) -> io::Result<Vec<(Vec<u8>, Sealed)>> {
    if chunks.is_empty() {
        return Ok(Vec::new());
    }
    database
        .in_background(move |database| database.put(chunks))
        .await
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
            let write = move |database: &Database| {
                database.write(|writer| writer.set_snapshot(&header, &ledger))
            };
            self.database.in_background(write).await?;
            let kept = snapshot.snapshot.chunks.clone();
            *latest = Some(snapshot);
            self.database
                .in_background(move |database| database.sweep(&kept))
                .await?;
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
    use crate::store::raft::log::Log;

    struct OnDisk;

    impl StoreBuilder<Types, Log, StateMachine, TempDir> for OnDisk {
        async fn build(&self) -> Result<(TempDir, Log, StateMachine), StorageError<Types>> {
            let folder = TempDir::new().unwrap();
            let database = Database::create(&folder.path().join("db")).unwrap();
            let log = Log::open(database.clone(), 1).unwrap();
            let state_machine = StateMachine::open(database, Shared::default()).unwrap();
            Ok((folder, log, state_machine))
        }
    }

    #[tokio::test]
    async fn passes_the_storage_suite_of_openraft() {
        Suite::test_all(OnDisk).await.unwrap();
    }
}
