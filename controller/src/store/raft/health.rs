//! What every controller keeps doing for the group's health, whoever leads.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{Instant as _, ServerState};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep};

use super::convert::LogId;
use super::peers::Lane;
use super::{Raft, roster};
use crate::wire::Pulse;

const INTERVAL: Duration = Duration::from_millis(250);
pub(super) const SLOW_SYNC: Duration = Duration::from_millis(500);
/// A leader gives way to a controller whose disk has been this many times as fast, for this long.
const FASTER: u32 = 4;
const SLOW_FOR: Duration = Duration::from_secs(5);
/// A leader without a quorum calls for this long, and is then quiet for long enough that the others can elect.
const CALLING: Duration = Duration::from_secs(6);
const QUIET: Duration = Duration::from_secs(6);

pub(super) async fn keep(raft: &Raft) -> Infallible {
    tokio::select! {
        never = keep_in_touch(raft) => never,
        never = mend_lost_writes(raft) => never,
        never = give_way_to_a_faster_disk(raft) => never,
        never = give_way_without_a_quorum(raft) => never,
    }
}

impl Raft {
    fn last_entry(&self) -> Option<LogId> {
        self.core.data_metrics().borrow_watched().last_log
    }

    pub(super) fn pulse(&self) -> Pulse {
        let (vote, membership) = self.read(|metrics| {
            (
                metrics.vote.into(),
                metrics.membership_config.membership().into(),
            )
        });
        Pulse {
            marks: Some(self.log.marks.known()),
            vote: Some(vote),
            last: self.last_entry().map(Into::into),
            membership: Some(membership),
            sync_ms: self
                .log
                .sync_time()
                .as_millis()
                .try_into()
                .unwrap_or(u32::MAX),
            has_leader: self.has_leader(),
        }
    }

    pub(crate) fn is_rolled_back(&self) -> bool {
        self.log.marks.is_rolled_back()
    }

    pub(crate) fn is_leading(&self) -> bool {
        self.leading_term().is_some()
    }

    fn has_leader(&self) -> bool {
        let contact = self.read(|metrics| metrics.last_leader_contact);
        self.is_leading() || contact.is_some_and(|at| at.elapsed() < self.peers.patience())
    }

    /// Whether this is the one to speak for a group without a leader: the first of those that it can reach.
    pub(crate) fn speaks_without_a_leader(&self) -> bool {
        let pulses = self.peers.pulses();
        // A leader without a quorum still reaches some followers, so only a majority's word counts.
        let led = pulses.values().filter(|pulse| pulse.has_leader).count();
        let voters = self.read(|metrics| metrics.membership_config.voter_ids().count());
        let is_led = 2 * (led + usize::from(self.has_leader())) > voters;
        !self.is_leading() && !is_led && pulses.keys().all(|&id| id > self.id())
    }
}

async fn keep_in_touch(raft: &Raft) -> Infallible {
    let mut tasks = JoinSet::new();
    let mut running = BTreeMap::<(u64, String), [AbortHandle; 2]>::new();
    loop {
        let nodes = raft.read(|metrics| metrics.membership_config.clone());
        let mut wanted = Vec::from_iter(nodes.nodes().map(|(&id, node)| (id, node.addr.clone())));
        if raft.is_rolled_back() {
            // Its own list may be from long ago.
            let lists = raft
                .peers
                .pulses()
                .into_values()
                .filter_map(|it| it.membership);
            wanted.extend(lists.flat_map(|it| it.addresses));
        }
        wanted.retain(|(id, _)| *id != raft.id());
        for ((id, address), lanes) in running.extract_if(.., |peer, _| !wanted.contains(peer)) {
            lanes.iter().for_each(AbortHandle::abort);
            raft.peers.forget(id, &address);
        }
        while tasks.try_join_next().is_some() {}
        for peer in wanted {
            running.entry(peer).or_insert_with_key(|(id, address)| {
                [Lane::Control, Lane::Bulk].map(|lane| {
                    tasks.spawn(raft.peers.clone().keep_in_touch(*id, address.clone(), lane))
                })
            });
        }
        sleep(INTERVAL).await;
    }
}

async fn mend_lost_writes(raft: &Raft) -> Infallible {
    loop {
        sleep(INTERVAL).await;
        if !raft.is_rolled_back() {
            continue;
        }
        let vote = raft.read(|metrics| metrics.vote);
        if raft
            .log
            .marks
            .mend(&raft.peers.pulses_after_loss(), vote, raft.last_entry())
        {
            // If it fails, the controller stops.
            _ = raft.log.save_marks().await;
        }
    }
}

async fn give_way_to_a_faster_disk(raft: &Raft) -> Infallible {
    let mut fine = Instant::now();
    loop {
        sleep(INTERVAL).await;
        let own = raft.log.sync_time();
        let has_faster_successor =
            || roster::successor(raft).is_some_and(|(_, peer)| peer.sync_time * FASTER < own);
        if own < SLOW_SYNC || !raft.is_leading() || !has_faster_successor() {
            fine = Instant::now();
        } else if fine.elapsed() >= SLOW_FOR {
            tracing::warn!(
                "a write to this controller's disk takes {} ms",
                own.as_millis()
            );
            roster::hand_over(raft).await;
            fine = Instant::now();
        }
    }
}

/// A follower that hears from its leader votes for no other, though that leader may reach no quorum. openraft's own
/// remedy starts when the lease ends, which between far controllers one lost packet brings about.
async fn give_way_without_a_quorum(raft: &Raft) -> Infallible {
    let mut fine = Instant::now();
    loop {
        sleep(INTERVAL).await;
        let is_stranded =
            raft.read(|metrics| metrics.state == ServerState::Leader) && !raft.is_leading();
        if !is_stranded || fine.elapsed() > CALLING + QUIET {
            fine = Instant::now();
        }
        raft.peers
            .is_quiet
            .store(fine.elapsed() > CALLING, Ordering::Relaxed);
    }
}
