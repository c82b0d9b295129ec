//! Who is in the group. The leader keeps it in step with the ledger's controllers.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use muster_proto::Role;
use openraft::{BasicNode, ChangeMembers, Instant, ServerState};

use super::Raft;
use super::health::SLOW_SYNC;
use crate::store::Refusal;
use crate::store::ledger::{Ledger, Shared};

/// A learner this close to the leader would not hold up commits as a voter.
const CAUGHT_UP_ENTRIES: u64 = 8;
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Peer {
    pub is_voter: bool,
    /// Only the leader knows this of the others.
    pub is_responsive: bool,
    pub lag: Option<u64>,
    /// Its disk was put back to an earlier state.
    pub is_rolled_back: bool,
    pub sync_time: Duration,
}

impl Peer {
    pub(crate) fn has_slow_disk(&self) -> bool {
        self.sync_time >= SLOW_SYNC
    }
}

pub(crate) fn group(raft: &Raft) -> BTreeMap<u64, Peer> {
    let metrics = raft.metrics();
    let mut pulses = raft.peers.pulses();
    pulses.insert(raft.id(), raft.pulse());
    let voters: BTreeSet<u64> = metrics.membership_config.voter_ids().collect();
    let peer = |id: u64| {
        let heard = metrics
            .heartbeat
            .as_ref()
            .and_then(|heard| *heard.get(&id)?);
        let matched = metrics
            .replication
            .as_ref()
            .and_then(|matched| *matched.get(&id)?);
        let pulse = pulses.get(&id);
        let is_rolled_back = pulse
            .and_then(|it| it.marks.as_ref())
            .is_some_and(|it| it.is_rolled_back);
        let lag = matched
            .zip(metrics.last_log_index)
            .map(|(matched, last)| last.saturating_sub(matched.index));
        Peer {
            is_voter: voters.contains(&id),
            is_responsive: id == metrics.id
                || heard.is_some_and(|at| at.elapsed() < raft.peers.patience()),
            lag: lag.filter(|_| !is_rolled_back),
            is_rolled_back,
            sync_time: Duration::from_millis(pulse.map_or(0, |it| it.sync_ms.into())),
        }
    };
    metrics
        .membership_config
        .nodes()
        .map(|(&id, _)| (id, peer(id)))
        .collect()
}

pub(crate) fn is_in_group(raft: &Raft, id: u64) -> bool {
    raft.read(|metrics| {
        let lists = [
            &metrics.membership_config,
            &metrics.committed_membership_config,
        ];
        lists.iter().any(|list| list.get_node(&id).is_some())
    })
}

/// Refuses to revoke a controller if those that remain would have no quorum.
pub(crate) fn check_removal(raft: &Raft, ledger: &Ledger, name: &str) -> Result<(), Refusal> {
    let group = group(raft);
    let (leaving, staying): (Vec<_>, Vec<_>) = ledger
        .members_in(Role::Controller)
        .partition(|member| member.name == name);
    let voters: Vec<&Peer> = staying
        .iter()
        .filter_map(|member| group.get(&member.id))
        .filter(|peer| peer.is_voter)
        .collect();
    if leaving.is_empty()
        || voters.iter().filter(|peer| peer.is_responsive).count() * 2 > voters.len()
    {
        return Ok(());
    }
    Err(Refusal::NeededForQuorum(name.to_owned()))
}

/// Adds enrolled controllers as learners, promotes them once caught up, and removes revoked ones.
pub(crate) async fn maintain_group(ledger: &Shared, raft: &Raft) -> Infallible {
    loop {
        let enrolled: BTreeMap<u64, BasicNode> = ledger
            .get()
            .members_in(Role::Controller)
            .map(|member| (member.id, BasicNode::new(&member.address)))
            .collect();
        let group = group(raft);
        let ids = |wanted: &dyn Fn(bool, &Peer) -> bool| -> BTreeSet<u64> {
            group
                .iter()
                .filter(|(id, peer)| wanted(enrolled.contains_key(id), peer))
                .map(|(&id, _)| id)
                .collect()
        };
        let is_ready = |peer: &Peer| {
            peer.is_responsive && peer.lag.is_some_and(|lag| lag <= CAUGHT_UP_ENTRIES)
        };
        let voters = ids(&|is_enrolled, peer| is_enrolled && (peer.is_voter || is_ready(peer)));
        let leavers = ids(&|is_enrolled, _| !is_enrolled);
        // A leader that died in the middle of a change leaves both the old voters and the new.
        let is_settled = raft
            .metrics()
            .membership_config
            .get_joint_config()
            .as_slice()
            == [voters.clone()];

        let change = if enrolled.keys().any(|id| !group.contains_key(id)) {
            Some(ChangeMembers::AddNodes(enrolled))
        } else if !is_settled {
            Some(ChangeMembers::ReplaceAllVoters(voters))
        } else {
            (!leavers.is_empty()).then_some(ChangeMembers::RemoveNodes(leavers))
        };
        if let Some(change) = change {
            tracing::info!(?change, "changing the group");
            if let Err(error) = raft.core.change_membership(change, false).await {
                tracing::warn!("the group did not change: {error}");
            }
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// The voter that should lead next: one with a sound disk, and furthest along.
pub(super) fn successor(raft: &Raft) -> Option<(u64, Peer)> {
    let is_fit = |(id, peer): &(u64, Peer)| {
        *id != raft.id() && peer.is_voter && peer.is_responsive && !peer.is_rolled_back
    };
    let others = group(raft).into_iter().filter(is_fit);
    others.min_by_key(|(_, peer)| (peer.has_slow_disk(), peer.lag.unwrap_or(u64::MAX)))
}

/// If this controller leads, lets its successor take over.
pub(crate) async fn hand_over(raft: &Raft) {
    let is_leader = raft.read(|metrics| metrics.state == ServerState::Leader);
    if let Some((successor, _)) = successor(raft).filter(|_| is_leader) {
        let has_successor = || {
            raft.read(|metrics| {
                metrics
                    .current_leader
                    .is_some_and(|leader| leader != metrics.id)
            })
        };
        let handing_over = async {
            _ = raft.core.trigger().transfer_leader(successor).await;
            raft.until(has_successor).await;
        };
        let handed_over = tokio::time::timeout(HANDOVER_TIMEOUT, handing_over)
            .await
            .is_ok();
        tracing::info!(successor, handed_over, "handing over");
    }
}
