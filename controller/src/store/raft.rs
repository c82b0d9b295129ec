//! Replication, on openraft. One controller is a group of one.

pub(crate) mod backup;
mod convert;
pub(crate) mod database;
mod health;
mod log;
mod marks;
mod network;
mod peers;
mod roster;
mod service;
mod storage;

use std::sync::Arc;
use std::time::Duration;

use muster_link::Credentials;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{ClientWriteError, ForwardReason, RaftError};
use openraft::{Config, Instant, ServerState, SnapshotPolicy};
use tokio::sync::watch;

use crate::store::Error;
use crate::store::ledger::{Reply, Shared};
use crate::wire;
use database::Database;
use log::Log;
use peers::Peers;
pub(crate) use roster::{Peer, check_removal, group, hand_over, is_in_group, maintain_group};
pub(crate) use service::service;

openraft::declare_raft_types!(pub(crate) Types: D = wire::Command, R = Reply);

type Metrics = openraft::RaftMetrics<Types>;

/// A commit waits for as long as this controller leads, since a far or lossy link may take long over a large entry.
/// This is for a quorum that answers and stores nothing.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(120);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(crate) struct Raft {
    core: openraft::Raft<Types, storage::StateMachine>,
    log: Log,
    peers: Arc<Peers>,
}

impl std::fmt::Display for wire::Command {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "command at {}", self.now_ms)
    }
}

impl Raft {
    pub(crate) async fn start(
        database: Database,
        ledger: Shared,
        credentials: watch::Receiver<Credentials>,
    ) -> anyhow::Result<Self> {
        // A follower stands after a lease of the longest time-out, and then one time-out more. A round
        // trip must fit in a time-out, which it does since connections are kept open.
        let config = Config {
            heartbeat_interval: 300,
            election_timeout_min: 1000,
            election_timeout_max: 1500,
            enable_pre_vote: Some(true),
            snapshot_policy: SnapshotPolicy::LogsSinceLast(512),
            max_in_snapshot_log_to_keep: 128,
            // `marks` makes this safe.
            allow_log_reversion: Some(true),
            // A slow disk must not hold up heartbeats. What waits is a range of the log, so it is small.
            enable_unbounded_state_machine_buffer: Some(true),
            ..Config::default()
        };
        let id = credentials.borrow().id;
        let log = Log::open(database.clone(), id)?;
        let peers = Arc::new(Peers::new(credentials, log.marks.clone()));
        let core = openraft::Raft::new(
            id,
            Arc::new(config.validate()?),
            network::Factory(peers.clone()),
            log.clone(),
            storage::StateMachine::open(database, ledger)?,
        );
        Ok(Self {
            core: core.await?,
            log,
            peers,
        })
    }

    pub(crate) async fn stop(&self) {
        _ = tokio::time::timeout(Duration::from_secs(2), self.core.shutdown()).await;
    }

    pub(crate) fn id(&self) -> u64 {
        *self.core.node_id()
    }

    pub(crate) fn metrics(&self) -> Metrics {
        self.read(Metrics::clone)
    }

    fn read<T>(&self, read: impl FnOnce(&Metrics) -> T) -> T {
        read(&self.core.metrics().borrow_watched())
    }

    /// Whether this controller leads, and a quorum has answered a message that was sent within `age`.
    fn has_quorum(&self, age: Duration) -> bool {
        self.read(|metrics| {
            let is_alone = metrics.membership_config.voter_ids().eq([metrics.id]);
            let is_answered = metrics
                .last_quorum_acked
                .is_some_and(|at| at.elapsed() < age);
            metrics.state == ServerState::Leader && (is_alone || is_answered)
        })
    }

    /// The term in which this controller leads with a quorum behind it, if it does.
    fn leading_term(&self) -> Option<u64> {
        let term = self.read(|metrics| metrics.current_term);
        self.has_quorum(self.peers.patience()).then_some(term)
    }

    async fn until(&self, condition: impl Fn() -> bool) {
        let mut metrics = self.core.metrics();
        while !condition() {
            // A quorum that falls silent changes no metric.
            if let Ok(Err(_)) =
                tokio::time::timeout(Duration::from_millis(100), metrics.changed()).await
            {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }

    /// Gives up on `work` when this controller no longer leads.
    async fn while_leading<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let term = self.leading_term().ok_or(Error::NotLeading)?;
        tokio::select! {
            biased;
            outcome = work => outcome,
            () = self.until(|| self.leading_term() != Some(term)) => Err(Error::NotLeading),
            () = tokio::time::sleep(COMMIT_TIMEOUT) => Err(Error::NotLeading),
        }
    }

    /// After an error, the command may still be committed. Without a command, the entry is blank.
    pub(super) async fn write(&self, command: Option<wire::Command>) -> Result<Reply, Error> {
        let writing = async {
            loop {
                let written = match command.clone() {
                    Some(command) => self.core.client_write(command).await,
                    None => self.core.write_blank().await,
                };
                match written {
                    Ok(written) => return Ok(written.data),
                    // Between far controllers, one lost packet does this. Nothing was written.
                    Err(RaftError::APIError(ClientWriteError::ForwardToLeader(refusal)))
                        if refusal.reason == ForwardReason::LeaseExpired =>
                    {
                        tokio::time::sleep(RETRY_PAUSE).await;
                    }
                    Err(_) => return Err(Error::NotLeading),
                }
            }
        };
        self.while_leading(writing).await
    }

    /// Waits for a quorum to answer afresh. A command that is logged without one would fail now, and
    /// take effect when the quorum is back.
    pub(super) async fn confirm_quorum(&self) -> Result<(), Error> {
        let asked = tokio::time::Instant::now();
        let confirming = async {
            _ = self.core.trigger().heartbeat().await;
            self.until(|| self.has_quorum(asked.elapsed() + Duration::from_nanos(1)))
                .await;
            Ok(())
        };
        self.while_leading(confirming).await
    }

    /// Runs `lead` whenever this controller leads, and drops it when it no longer does. Returns only if
    /// its storage fails.
    pub(crate) async fn take_part(&self, lead: impl AsyncFn() -> Error) -> anyhow::Error {
        let failure = || {
            let of_core =
                || self.read(|metrics| Some(metrics.running_state.as_ref().err()?.to_string()));
            self.log.failure().or_else(of_core)
        };
        let lead_in_turn = async {
            loop {
                self.until(|| self.leading_term().is_some()).await;
                let term = self.leading_term();
                let leading = async {
                    // Once this is applied, so is all that was ever committed.
                    self.write(None).await.ok()?.ok()?;
                    tracing::info!(term, "leading");
                    Some(lead().await)
                };
                let reason = tokio::select! {
                    reason = leading => reason,
                    () = self.until(|| self.leading_term() != term) => None,
                };
                tracing::info!(
                    term,
                    reason = reason.map(|error| error.to_string()),
                    "no longer leading"
                );
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        };
        tokio::select! {
            never = lead_in_turn => never,
            never = health::keep(self) => match never {},
            () = self.until(|| failure().is_some()) => anyhow::anyhow!("{}", failure().unwrap_or_default()),
        }
    }
}
