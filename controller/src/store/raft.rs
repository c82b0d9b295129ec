//! Replication, on openraft. One controller is a group of one.

pub(crate) mod backup;
mod convert;
pub(crate) mod database;
mod network;
mod roster;
mod storage;

use std::sync::Arc;
use std::time::Duration;

use muster_link::Credentials;
use openraft::async_runtime::WatchReceiver;
use openraft::{Config, Instant, ServerState, SnapshotPolicy};
use tokio::sync::watch;

use crate::store::Error;
use crate::store::ledger::{Reply, Shared};
use crate::wire;
use database::Database;
pub(crate) use network::service;
pub(crate) use roster::{check_removal, group, hand_over, is_in_group, maintain_group};

openraft::declare_raft_types!(pub(crate) Types: D = wire::Command, R = Reply);

pub(crate) type Raft = openraft::Raft<Types, storage::StateMachine>;
type Metrics = openraft::RaftMetrics<Types>;

/// A leader that has not heard from a quorum for this long stops assigning. The others wait
/// longer than this before they elect another.
const QUORUM_TIMEOUT: Duration = Duration::from_secs(2);

impl std::fmt::Display for wire::Command {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "command at {}", self.now_ms)
    }
}

pub(crate) async fn start(
    database: Database,
    ledger: Shared,
    credentials: watch::Receiver<Credentials>,
) -> anyhow::Result<Raft> {
    let config = Config {
        // It is also how long a heartbeat's round trip may take.
        heartbeat_interval: 300,
        election_timeout_min: 1000,
        election_timeout_max: 1500,
        enable_pre_vote: Some(true),
        snapshot_policy: SnapshotPolicy::LogsSinceLast(512),
        max_in_snapshot_log_to_keep: 128,
        ..Config::default()
    };
    let id = credentials.borrow().id;
    let (log, state_machine) = storage::open(database, ledger)?;
    Ok(Raft::new(
        id,
        Arc::new(config.validate()?),
        network::Peers(credentials),
        log,
        state_machine,
    )
    .await?)
}

/// The term in which this controller leads with a quorum behind it, if it does.
fn leading_term(raft: &Raft) -> Option<u64> {
    let metrics = raft.metrics();
    let metrics = metrics.borrow_watched();
    let is_alone = metrics.membership_config.voter_ids().eq([metrics.id]);
    let has_quorum = is_alone
        || metrics
            .last_quorum_acked
            .is_some_and(|at| at.elapsed() < QUORUM_TIMEOUT);
    (metrics.state == ServerState::Leader && has_quorum).then_some(metrics.current_term)
}

async fn until(raft: &Raft, condition: impl Fn() -> bool) {
    let mut metrics = raft.metrics();
    while !condition() {
        // A quorum that falls silent changes no metric.
        if let Ok(Err(_)) =
            tokio::time::timeout(Duration::from_millis(100), metrics.changed()).await
        {
            std::future::pending::<()>().await;
        }
    }
}

/// Runs `lead` whenever this controller leads, and drops it when it no longer does. Returns only if
/// its storage fails.
pub(crate) async fn take_part(raft: &Raft, lead: impl AsyncFn() -> Error) -> anyhow::Error {
    let failure = || raft.metrics().borrow_watched().running_state.clone().err();
    let lead_in_turn = async {
        loop {
            until(raft, || leading_term(raft).is_some()).await;
            let term = leading_term(raft);
            let leading = async {
                // Once this is applied, so is all that was ever committed. A read barrier would not
                // do: a leader that restarts keeps its term, but may have lost its commit index.
                raft.write_blank().await.ok()?;
                tracing::info!(term, "leading");
                Some(lead().await)
            };
            let reason = tokio::select! {
                reason = leading => reason,
                () = until(raft, || leading_term(raft) != term) => None,
            };
            tracing::info!(
                term,
                reason = reason.map(|error| error.to_string()),
                "no longer leading"
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        never = lead_in_turn => never,
        () = until(raft, || failure().is_some()) => anyhow::anyhow!("{}", failure().map(|it| it.to_string()).unwrap_or_default()),
    }
}
