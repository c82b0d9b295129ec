//! What can go wrong, and which controllers it leaves able to talk.

use std::time::Duration;

use fastrand::Rng;
use itertools::Itertools;

use crate::machine::Disk;

/// Members are named by their numbers. The controllers come first.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Fault {
    Kill(usize),
    Terminate(usize),
    /// Nothing gets from the first of a pair to the second.
    Cut(Vec<(usize, usize)>),
    /// A round trip takes twice this.
    Delay(usize, usize, Duration),
    ClockJump(usize, i64),
    /// The member starts again with a clock that is wrong, and so cannot see a jump.
    WrongClockAtStart(usize, i64),
    Disk(usize, Disk),
    /// The controller is killed, and its folder put back to how it was before the first fault.
    RollBack(usize),
    /// So many writes that the log is compacted.
    Burst,
}

/// Some faults at once, which all end after `length`.
#[derive(Debug)]
pub(crate) struct Episode {
    pub faults: Vec<Fault>,
    pub length: Duration,
}

/// In this time, a majority that can talk must have taken a write.
pub(crate) const LONG: Duration = Duration::from_secs(30);
/// In this time without a quorum, a channel must have been told.
pub(crate) const BLACKOUT: Duration = Duration::from_secs(150);

pub(crate) struct Dice<'a> {
    pub random: &'a mut Rng,
    pub controllers: usize,
    pub members: usize,
    /// Two lost disks may lose a write between them, whatever the code does.
    pub may_roll_back: bool,
}

impl Dice<'_> {
    pub(crate) fn episode(&mut self, leader: usize) -> Episode {
        if self.random.u8(..40) == 0 {
            let survivor = self.random.usize(..self.controllers);
            let faults = (0..self.controllers)
                .filter(|&it| it != survivor)
                .map(Fault::Kill);
            return Episode {
                faults: faults.collect(),
                length: BLACKOUT,
            };
        }
        let faults = (0..self.random.u8(1..=3))
            .map(|_| self.fault(leader))
            .collect();
        let length = match self.random.u8(..4) {
            0 => LONG,
            _ => Duration::from_millis(self.random.u64(100..10_000)),
        };
        Episode { faults, length }
    }

    fn fault(&mut self, leader: usize) -> Fault {
        let random = &mut *self.random;
        let controller = if random.bool() {
            leader
        } else {
            random.usize(..self.controllers)
        };
        let member = if random.u8(..3) > 0 {
            controller
        } else {
            random.usize(..self.members)
        };
        let other = (controller + random.usize(1..self.controllers)) % self.controllers;
        let both_ways = |(a, b)| [(a, b), (b, a)];
        let rest = (0..self.members).filter(|&it| it != member);
        let pairs = (0..self.controllers)
            .cartesian_product(0..self.controllers)
            .filter(|(a, b)| a != b);
        match random.u8(..33) {
            0..5 => Fault::Kill(member),
            5..7 => Fault::Terminate(member),
            7..10 => Fault::Cut(rest.map(|it| (member, it)).flat_map(both_ways).collect()),
            10 => Fault::Cut(rest.map(|it| (member, it)).collect()),
            11 => Fault::Cut(rest.map(|it| (it, member)).collect()),
            12 => Fault::Cut(both_ways((controller, other)).into()),
            13..15 => Fault::Cut(pairs.filter(|_| random.u8(..3) == 0).collect()),
            // The controller reaches only one other, who reaches all.
            15 => Fault::Cut(
                pairs
                    .filter(|&(a, b)| [a, b].contains(&controller) && ![a, b].contains(&other))
                    .collect(),
            ),
            16..18 => Fault::Delay(
                controller,
                other,
                Duration::from_millis(random.u64(50..=300)),
            ),
            18..21 | 30..33 => {
                let seconds = random
                    .choice([30, 3600, 86_400, 200 * 86_400, 20 * 365 * 86_400])
                    .unwrap();
                let seconds = if random.bool() { seconds } else { -seconds };
                if random.bool() {
                    Fault::ClockJump(member, seconds)
                } else {
                    Fault::WrongClockAtStart(member, seconds)
                }
            }
            21..24 => {
                let millis = random.choice([200, 1000, 2500, 20_000]).unwrap();
                Fault::Disk(controller, Disk::Slow(Duration::from_millis(millis)))
            }
            24 => Fault::Disk(controller, Disk::Full),
            25 => Fault::Disk(controller, Disk::FailingSyncs),
            26..29 if std::mem::take(&mut self.may_roll_back) => Fault::RollBack(controller),
            29 => Fault::Burst,
            _ => Fault::Kill(controller),
        }
    }
}

impl Episode {
    /// Whether most controllers are up, have sound disks and all reach each other. `doubtful` is left out.
    pub(crate) fn spares_a_majority(&self, controllers: usize, doubtful: Option<usize>) -> bool {
        let is_sound = |&controller: &usize| {
            let is_hit = |fault: &Fault| matches!(*fault, Fault::Kill(it) | Fault::Terminate(it) | Fault::Disk(it, _) if it == controller);
            Some(controller) != doubtful && !self.faults.iter().any(is_hit)
        };
        let is_cut = |group: &[usize]| {
            self.faults.iter().any(|fault| match fault {
                Fault::Cut(pairs) => pairs
                    .iter()
                    .any(|(a, b)| group.contains(a) && group.contains(b)),
                _ => false,
            })
        };
        let mut majorities = (0..controllers)
            .filter(is_sound)
            .combinations(controllers / 2 + 1);
        majorities.any(|group| !is_cut(&group))
    }
}
