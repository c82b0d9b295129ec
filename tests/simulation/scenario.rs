//! One seed: a cluster is set up, goes through some episodes of faults, and must then be as it promised.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use itertools::Itertools;
use muster_proto::Role;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use turmoil::Sim;

use crate::faults::{BLACKOUT, Dice, Episode, Fault, LONG};
use crate::fleet::Fleet;
use crate::machine::{self, Disk, elapsed, machines};
use crate::members::Member;
use crate::receiver::Receiver;
use crate::user::{Phase, User};

/// It starts the lines that tell what happened.
pub(crate) const STORY: &str = "story:";

const TICK: Duration = Duration::from_millis(10);
const AGENTS: usize = 3;
const DRIFT_ENDS: Duration = Duration::from_secs(40);
/// For setting up, and for all to be well after the last fault.
const PATIENCE: Duration = Duration::from_secs(180);

struct Scenario<'a> {
    sim: Sim<'a>,
    user: Rc<User>,
    members: Vec<Rc<Member>>,
    controllers: usize,
    /// Between controllers, one way.
    latency: Duration,
    /// The controllers whose disks have failed at some time.
    failed_disks: Vec<usize>,
    rolled_back: Option<usize>,
}

pub(crate) fn tell(event: impl std::fmt::Display) {
    println!("{STORY} {:7.2} {event}", elapsed().as_secs_f64());
}

pub(crate) fn play(seed: u64) {
    let folder = tempfile::tempdir().unwrap();
    // By a name that is the same in every run.
    std::env::set_current_dir(folder.path()).unwrap();
    let top = Path::new("/proc/self/cwd");
    // A task's panic would otherwise end that task alone.
    let left_behind = folder.path().to_owned();
    std::panic::set_hook(Box::new(move |panic| {
        eprintln!("at {:.2} s, {panic}", elapsed().as_secs_f64());
        _ = std::fs::remove_dir_all(&left_behind);
        std::process::exit(1);
    }));
    if let Ok(filter) = std::env::var("MUSTER_LOG") {
        let lines = tracing_subscriber::fmt::layer().with_target(false);
        tracing_subscriber::registry()
            .with(lines)
            .with(filter.parse::<Targets>().unwrap())
            .init();
    }
    machine::take_over(seed, move || {
        let mut random = Rng::with_seed(seed);
        let mut scenario = Scenario::new(&mut random, top);
        scenario.play(&mut random);
        for member in &scenario.members {
            member.kill(&mut scenario.sim);
        }
        // The user's connections could not be closed from outside the simulation.
        std::mem::forget(scenario);
    });
}

impl Scenario<'_> {
    fn new(random: &mut Rng, top: &Path) -> Self {
        let mut sim = turmoil::Builder::new()
            .rng_seed(random.u64(..))
            .tick_duration(TICK)
            .simulation_duration(Duration::MAX)
            .max_message_latency(2 * TICK)
            .tcp_capacity(4096)
            .enable_random_order()
            .build();
        let controllers = if random.u8(..5) == 0 { 5 } else { 3 };
        let latency = Duration::from_millis(random.choice([0, 0, 40, 300]).unwrap());
        let has_broken_agent = random.u8(..3) == 0;
        tell(format!(
            "{controllers} controllers, {latency:?} apart; a broken agent: {has_broken_agent}"
        ));

        let fleet = Arc::new(Fleet::new(random, DRIFT_ENDS));
        let member = |number| {
            let role = if number < controllers {
                Role::Controller
            } else {
                Role::Agent
            };
            Rc::new(Member::new(
                number,
                role,
                top,
                has_broken_agent && number == controllers,
            ))
        };
        let members = Vec::from_iter((0..controllers + AGENTS).map(member));
        for member in &members {
            member.install(&mut sim, &fleet);
        }
        let user = Rc::new(User::new(
            members.clone(),
            fleet,
            Receiver::start(random.fork()),
            top,
        ));
        sim.client("user", user.clone().act());
        Self {
            sim,
            user,
            members,
            controllers,
            latency,
            failed_disks: Vec::new(),
            rolled_back: None,
        }
    }

    fn play(&mut self, random: &mut Rng) {
        self.heal();
        self.run_until("the cluster is set up", Phase::Ready);
        for controller in &self.members[..self.controllers] {
            copy_folder(
                &controller.folder,
                &controller.folder.with_extension("snapshot"),
            );
        }
        self.user.phase.set(Phase::Snapshotted);
        self.run_until("all have written since the snapshot", Phase::Storm);

        let mut dice = Dice {
            random,
            controllers: self.controllers,
            members: self.members.len(),
            may_roll_back: true,
        };
        for _ in 0..dice.random.u8(2..=5) {
            self.go_through(&dice.episode(self.user.leader.get()));
            self.run_for(Duration::from_millis(dice.random.u64(..4000)));
        }
        self.run_for(DRIFT_ENDS.saturating_sub(elapsed()));
        tell("the faults are over");
        self.user.phase.set(Phase::Calm);
        self.run_until("all is well again", Phase::Done);
    }

    fn go_through(&mut self, episode: &Episode) {
        tell(format!("{episode:?}"));
        let began = elapsed();
        for fault in &episode.faults {
            self.inflict(fault);
        }
        self.run_for(episode.length);
        if episode.length == LONG && episode.spares_a_majority(self.controllers, self.rolled_back) {
            assert!(
                self.user.last_write_began.get() > began,
                "a majority could talk, and took no write: {episode:?}"
            );
        }
        // One that was put back may have lost the project, or its note of having told.
        if episode.length == BLACKOUT && self.rolled_back.is_none() {
            assert!(
                !self.user.receiver.of_type("check.stalled").is_empty(),
                "checks stopped, and nobody was told"
            );
        }
        self.heal();
    }

    fn inflict(&mut self, fault: &Fault) {
        let members = self.members.clone();
        let name = |number: usize| members[number].name.as_str();
        match *fault {
            Fault::Kill(member) => {
                members[member].is_held_down.set(true);
                members[member].kill(&mut self.sim);
            }
            Fault::Terminate(member) => {
                members[member].is_held_down.set(true);
                members[member].sigterm.notify_waiters();
            }
            Fault::Cut(ref pairs) => {
                for &(from, to) in pairs {
                    self.sim.partition_oneway(name(from), name(to));
                }
            }
            Fault::Delay(a, b, latency) => self.set_latency(name(a), name(b), latency),
            Fault::ClockJump(member, seconds) => machines()[member].clock_offset_seconds = seconds,
            Fault::WrongClockAtStart(member, seconds) => {
                machines()[member].clock_offset_seconds = seconds;
                members[member].kill(&mut self.sim);
            }
            Fault::Disk(controller, disk) => {
                machines()[controller].disk = disk;
                if !matches!(disk, Disk::Slow(_)) {
                    self.failed_disks.push(controller);
                }
            }
            Fault::RollBack(controller) => {
                let member = &members[controller];
                member.kill(&mut self.sim);
                std::fs::remove_dir_all(&member.folder).unwrap();
                copy_folder(&member.folder.with_extension("snapshot"), &member.folder);
                self.rolled_back = Some(controller);
            }
            Fault::Burst => self.user.burst.notify_one(),
        }
    }

    /// With jitter.
    fn set_latency(&self, a: &str, b: &str, latency: Duration) {
        self.sim.set_link_latency(a, b, latency.mul_f64(0.9));
        self.sim
            .set_link_max_message_latency(a, b, latency.mul_f64(1.2) + TICK);
    }

    fn heal(&mut self) {
        for pair in self.members.iter().combinations(2) {
            let [a, b] = [pair[0], pair[1]];
            self.sim.repair(a.name.as_str(), b.name.as_str());
            if b.role == Role::Controller {
                self.set_latency(&a.name, &b.name, self.latency);
            }
        }
        for member in &self.members {
            member.is_held_down.set(false);
            let machine = &mut machines()[member.number];
            machine.clock_offset_seconds = 0;
            machine.disk = Disk::Sound;
        }
    }

    fn step(&mut self) {
        self.sim.step().unwrap();
        machine::set_elapsed(self.sim.elapsed());
        for member in &self.members {
            member.supervise(&mut self.sim, self.failed_disks.contains(&member.number));
        }
    }

    fn run_for(&mut self, time: Duration) {
        let end = elapsed() + time;
        while elapsed() < end {
            self.step();
        }
    }

    fn run_until(&mut self, what: &str, phase: Phase) {
        let end = elapsed() + PATIENCE;
        while self.user.phase.get() != phase {
            assert!(
                elapsed() < end,
                "gave up waiting until {what}: {}",
                self.user.awaited.borrow()
            );
            self.step();
        }
    }
}

fn copy_folder(from: &Path, to: &Path) {
    std::fs::create_dir(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
}
