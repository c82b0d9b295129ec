//! What controllers agree on and keep, and the one way to change it.

pub(crate) mod audit;
mod blobs;
mod clock;
pub(crate) mod envelope;
mod error;
pub(crate) mod events;
mod jobs;
pub(crate) mod ledger;
pub(crate) mod migrate;
pub(crate) mod pages;
pub(crate) mod raft;
pub(crate) mod results;
mod room;
pub(crate) mod sealed;
pub(crate) mod vault;

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use muster_link::simulator::SIMULATOR;
use muster_proto::{AuditEntry, PackedManifest};
use tokio::sync::RwLock;

use crate::wire::command::Change;
use crate::wire::{Blob, Chunk, Command};
pub(crate) use blobs::Bundle;
pub(crate) use clock::{Clock, JUMP_MS, wall_ms};
pub(crate) use error::{Error, Refusal};
use ledger::Shared;
use raft::Raft;
use vault::Vault;

#[derive(Clone, Copy)]
pub(crate) struct Retention {
    /// How many ended runs are kept.
    pub runs: NonZeroUsize,
    /// How long what has ended stays in histories, and an entry in the audit log.
    pub history_ms: i64,
}

pub(crate) struct Store {
    pub ledger: Shared,
    pub vault: Vault,
    /// None in process, where a command is committed by applying it.
    pub raft: Option<Raft>,
    pub retention: Retention,
    pub clock: Clock,
    /// Runs that have their place among the live ones, and are not committed yet.
    starting: Mutex<usize>,
    queue_of_runs: tokio::sync::Mutex<()>,
    /// Keeps expiry from sweeping up chunks whose owner is not committed yet.
    storing: RwLock<()>,
    /// The manifest of the newest submission, until the dispatcher takes it. That spares decoding a second copy.
    submitted: Mutex<Option<(Blob, PackedManifest)>>,
}

/// Runs what may take long enough to hold up heartbeats.
pub(crate) async fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    let Some(simulator) = SIMULATOR.get() else {
        return Ok(tokio::task::spawn_blocking(work).await?);
    };
    let (mut work, mut outcome) = (Some(work), None);
    simulator.run_blocking(&mut || outcome = work.take().map(|work| work()));
    Ok(outcome.expect("a simulator runs its work"))
}

impl Store {
    pub(crate) fn new(
        ledger: Shared,
        vault: Vault,
        raft: Option<Raft>,
        retention: Retention,
    ) -> Arc<Self> {
        Arc::new(Self {
            ledger,
            vault,
            raft,
            retention,
            clock: Clock::default(),
            starting: Mutex::default(),
            queue_of_runs: tokio::sync::Mutex::default(),
            storing: RwLock::default(),
            submitted: Mutex::default(),
        })
    }

    /// One that is not replicated, and ends with the process.
    pub(crate) fn in_memory() -> Arc<Self> {
        let retention = Retention {
            runs: NonZeroUsize::MIN,
            history_ms: 400 * 24 * 3600 * 1000,
        };
        Self::new(
            Shared::default(),
            Vault::new(muster_link::random_bytes()),
            None,
            retention,
        )
    }

    pub(crate) async fn commit(&self, change: Change) -> Result<u64, Error> {
        self.commit_by("", change).await
    }

    /// For a change that the member `by` asked for, which the audit log is to show.
    pub(crate) async fn commit_by(&self, by: &str, change: Change) -> Result<u64, Error> {
        self.append(by, Vec::new(), Some(change)).await
    }

    /// Puts something in the audit log that changes nothing else.
    pub(crate) async fn note(&self, by: &str, action: &str, subject: String) -> Result<u64, Error> {
        let entry = AuditEntry {
            action: action.into(),
            subject,
            ..AuditEntry::default()
        };
        self.commit_by(by, Change::Note(entry)).await
    }

    /// Before a change that a member waits for, and would take for undone after an error.
    async fn confirm_quorum(&self) -> Result<(), Error> {
        match &self.raft {
            Some(raft) => raft.confirm_quorum().await,
            None => Ok(()),
        }
    }

    async fn append(
        &self,
        by: &str,
        chunks: Vec<Chunk>,
        change: Option<Change>,
    ) -> Result<u64, Error> {
        if !by.is_empty() {
            self.confirm_quorum().await?;
        }
        let command = Command {
            now_ms: self.clock.now_ms(),
            chunks,
            change,
            by: by.to_owned(),
            makes_events: true,
        };
        let reply = match &self.raft {
            None => self.ledger.apply(command),
            Some(raft) => raft.write(Some(command)).await?,
        };
        Ok(reply?)
    }
}
