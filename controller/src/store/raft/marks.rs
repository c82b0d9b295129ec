//! Noticing that this controller's disk was put back to an earlier state, and keeping it from harm until it is whole.
//!
//! Such a controller has forgotten votes that it gave and entries that it acknowledged, and cannot tell by
//! itself. So each counts its synced writes, and all remember each other's counts. One that learns of a
//! count it no longer has takes no part, until the others have told it the most that it can have promised.

use std::cmp::max;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::convert::{LogId, Vote};
use crate::wire::{self, Pulse};

pub(super) struct Marks {
    own: u64,
    state: Mutex<State>,
}

struct State {
    /// Its own mark is the one on its disk.
    known: wire::Marks,
    /// The most writes that an earlier process of this controller is known to have made.
    lost_writes: u64,
    floor: Option<Floor>,
    /// It has caught up with the floor, which the next write records.
    is_mended: bool,
}

/// No lower than anything that this controller has voted for or acknowledged.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Floor {
    vote: (u64, u64, bool),
    last: Option<LogId>,
}

fn rank(vote: wire::Vote) -> (u64, u64, bool) {
    (vote.term, vote.node, vote.committed)
}

impl Marks {
    pub(super) fn new(own: u64, mut known: wire::Marks) -> Self {
        let mark = known.by_member.entry(own).or_default();
        mark.process = u64::from_le_bytes(muster_link::random_bytes());
        mark.first = mark.writes;
        let state = State {
            known,
            lost_writes: 0,
            floor: None,
            is_mended: false,
        };
        Self {
            own,
            state: Mutex::new(state),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn known(&self) -> wire::Marks {
        self.state().known.clone()
    }

    pub(super) fn is_rolled_back(&self) -> bool {
        self.state().known.is_rolled_back
    }

    /// Call it before acting on the message that `told` came with.
    pub(super) fn learn(&self, told: Option<&wire::Marks>) {
        let state = &mut *self.state();
        for (&member, &mark) in told.iter().flat_map(|told| &told.by_member) {
            let known = state.known.by_member.entry(member).or_insert(mark);
            let is_same_process = mark.process == known.process;
            if member != self.own {
                // One that has lost writes must not talk the others out of what they remember.
                let from = if is_same_process {
                    mark.writes
                } else {
                    mark.first
                };
                if from >= known.writes {
                    *known = mark;
                }
            } else if !is_same_process && mark.writes > known.first {
                state.lost_writes = max(state.lost_writes, mark.writes);
                if !std::mem::replace(&mut state.known.is_rolled_back, true) {
                    tracing::warn!(
                        "this controller's disk was put back to an earlier state. It takes no part until it has heard from the others, and caught up"
                    );
                }
            }
        }
    }

    /// What the next synced write is to store.
    pub(super) fn next(&self) -> wire::Marks {
        let state = self.state();
        let mut next = state.known.clone();
        let mark = next.by_member.entry(self.own).or_default();
        mark.writes += 1;
        if state.is_mended {
            mark.writes = max(mark.writes, state.lost_writes + 1);
            mark.first = mark.writes;
            next.is_rolled_back = false;
        }
        next
    }

    /// `stored` is from `next`, and on disk.
    pub(super) fn confirm(&self, stored: &wire::Marks) {
        let mut state = self.state();
        let mark = stored.by_member[&self.own];
        let earlier = state.known.by_member.insert(self.own, mark);
        if earlier.is_some_and(|earlier| earlier.first != mark.first) {
            tracing::info!("this controller is whole again");
            state.known.is_rolled_back = false;
            state.floor = None;
            state.is_mended = false;
        }
    }

    /// Whether it may follow, or be, a leader with this vote.
    pub(super) fn admits_vote(&self, vote: Vote) -> bool {
        let state = self.state();
        !state.known.is_rolled_back
            || state
                .floor
                .is_some_and(|floor| rank(vote.into()) >= floor.vote)
    }

    /// Whether it may vote for, or be, a candidate with a log that ends so.
    pub(super) fn admits_log(&self, last: Option<LogId>) -> bool {
        let state = self.state();
        !state.known.is_rolled_back || state.floor.is_some_and(|floor| last >= floor.last)
    }

    /// `pulses` were asked for after the loss was known. True if the next write makes it whole.
    pub(super) fn mend(
        &self,
        pulses: &BTreeMap<u64, Pulse>,
        vote: Vote,
        last: Option<LogId>,
    ) -> bool {
        let mut state = self.state();
        if state.known.is_rolled_back {
            state.floor = state.floor.or_else(|| floor(self.own, pulses));
            state.is_mended = state
                .floor
                .is_some_and(|floor| rank(vote.into()) >= floor.vote && last >= floor.last);
        }
        state.is_mended
    }
}

/// None until every quorum that had this controller in it has another member who has answered.
fn floor(own: u64, pulses: &BTreeMap<u64, Pulse>) -> Option<Floor> {
    let last = |pulse: &Pulse| pulse.last.map(LogId::from);
    let furthest = pulses.values().max_by_key(|pulse| last(pulse))?;
    let configs = furthest.membership.iter().flat_map(|it| &it.configs);
    let mut others = BTreeSet::from_iter(configs.flat_map(|voters| &voters.nodes));
    others.remove(&own);
    let is_whole = |pulse: &Pulse| pulse.marks.as_ref().is_some_and(|it| !it.is_rolled_back);
    let doubtful = others
        .iter()
        .filter(|id| !pulses.get(id).is_some_and(is_whole));
    // With all heard, there is no more to learn, whatever they have lost themselves.
    let has_heard_all = others.iter().all(|id| pulses.contains_key(id));
    if !has_heard_all && doubtful.count() >= others.len() / 2 {
        return None;
    }
    let votes = pulses
        .values()
        .map(|pulse| rank(pulse.vote.unwrap_or_default()));
    Some(Floor {
        vote: votes.max()?,
        last: last(furthest),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(marks: &Marks) -> wire::Marks {
        let stored = marks.next();
        marks.confirm(&stored);
        stored
    }

    fn vote(term: u64) -> Vote {
        wire::Vote {
            term,
            node: 2,
            committed: true,
        }
        .into()
    }

    fn entry(index: u64) -> Option<LogId> {
        Some(
            wire::LogId {
                term: 5,
                node: 2,
                index,
            }
            .into(),
        )
    }

    fn pulses(voters: u64, from: &[u64]) -> BTreeMap<u64, Pulse> {
        let pulse = |&id: &u64| {
            let configs = vec![wire::Voters {
                nodes: (1..=voters).collect(),
            }];
            let pulse = Pulse {
                marks: Some(wire::Marks::default()),
                vote: Some(vote(5).into()),
                last: entry(10 + id).map(Into::into),
                membership: Some(wire::Membership {
                    configs,
                    ..Default::default()
                }),
                ..Pulse::default()
            };
            (id, pulse)
        };
        from.iter().map(pulse).collect()
    }

    #[test]
    fn a_lost_write_is_noticed_and_a_restart_is_not_taken_for_one() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let peer = Marks::new(2, wire::Marks::default());
            let mut own = Marks::new(1, wire::Marks::default());
            let mut disks = vec![write(&own)];
            for _ in 0..random.u8(1..20) {
                if random.bool() {
                    own = Marks::new(1, disks.last().unwrap().clone());
                }
                disks.push(write(&own));
                peer.learn(Some(&own.known()));
                own.learn(Some(&peer.known()));
                assert!(!own.is_rolled_back(), "seed {seed}");
            }

            let own = Marks::new(1, disks[random.usize(..disks.len() - 1)].clone());
            // Writes of its own, before it meets the peer, hide nothing.
            for _ in 0..random.u8(..40) {
                write(&own);
            }
            peer.learn(Some(&own.known()));
            own.learn(Some(&peer.known()));
            assert!(own.is_rolled_back(), "seed {seed}");
            assert!(Marks::new(1, write(&own)).is_rolled_back(), "seed {seed}");

            assert!(own.mend(&pulses(2, &[2]), vote(5), entry(12)));
            write(&own);
            peer.learn(Some(&own.known()));
            own.learn(Some(&peer.known()));
            assert!(!own.is_rolled_back(), "seed {seed}");
        }
    }

    #[test]
    fn it_takes_no_part_until_every_quorum_has_told_it_the_floor() {
        let marks = Marks::new(
            1,
            wire::Marks {
                is_rolled_back: true,
                ..Default::default()
            },
        );
        assert!(!marks.mend(&pulses(3, &[2]), vote(9), entry(99)));
        assert!(!marks.admits_vote(vote(9)) && !marks.admits_log(entry(99)));

        assert!(!marks.mend(&pulses(3, &[2, 3]), vote(5), entry(12)));
        assert!(marks.admits_vote(vote(5)) && !marks.admits_vote(vote(4)));
        assert!(marks.admits_log(entry(13)) && !marks.admits_log(entry(12)));

        assert_eq!(floor(1, &pulses(5, &[2, 3])), None);
        assert!(floor(1, &pulses(5, &[2, 3, 4])).is_some());
    }
}
