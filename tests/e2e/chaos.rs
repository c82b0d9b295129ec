//! Seeded mixtures of controller and agent faults, against real processes.
//!
//! `MUSTER_FAULT_ROUNDS` sets how many rounds run. A seed fixes a round's faults, not their timing.

use std::thread::sleep;
use std::time::Duration;

use muster_lab::state::guarded;
use muster_lab::{Lab, Network, Service, State, eventually};

use crate::{lab, missing};

const HOSTS: u16 = 16;
/// Rounds mostly wait, so several clusters take turns with the cores.
const ROUNDS_PER_CLUSTER: u64 = 25;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Terminate,
    Freeze,
    Partition,
}

impl Fault {
    fn strike(self, lab: &Lab, service: &mut Service<'_>, network: &Network) {
        match self {
            Self::Kill => service.kill(),
            Self::Terminate => service.signal("TERM"),
            Self::Freeze => service.signal("STOP"),
            Self::Partition => lab.partition(network),
        }
    }

    fn mend(self, lab: &Lab, service: &mut Service<'_>, network: &Network) {
        match self {
            Self::Kill => service.start(),
            Self::Terminate => {
                assert_eq!(service.exit_code(), Some(0));
                service.start();
            }
            Self::Freeze => service.signal("CONT"),
            Self::Partition => lab.heal(network),
        }
    }
}

fn run_rounds(seeds: std::ops::Range<u64>) {
    let lab = lab();
    let (mut cluster, site) = (lab.cluster(3, ""), lab.network());
    let machine = lab.machine().inside(&site).start();
    let mut agents = ["a", "b"]
        .map(|name| cluster.agent(name, Some(&site), "", "--allow guards --parallelism 2"));
    let hosts = machine.hosts("h", HOSTS);
    let mut state = State::of(&hosts, "slow", &guarded("unless", "sleep 0.4"));
    hosts
        .iter()
        .step_by(3)
        .for_each(|host| _ = state.add(host, "f", missing()));
    let undisturbed = cluster.drift(&state, "").findings();
    assert_eq!(undisturbed.len(), 6);

    for (runs, seed) in (2..).zip(seeds) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut fault = || {
            random
                .choice([
                    Fault::Kill,
                    Fault::Kill,
                    Fault::Terminate,
                    Fault::Freeze,
                    Fault::Partition,
                ])
                .unwrap()
        };
        let (controller_fault, agent_fault) = (fault(), fault());
        let leader = cluster.leader();
        let struck = random
            .choice([
                vec![leader],
                vec![leader],
                vec![(leader + 1) % 3],
                vec![0, 1, 2],
            ])
            .unwrap();
        let agent = &mut agents[random.usize(0..2)];
        println!(
            "seed {seed}: {controller_fault:?} for {struck:?} with {leader} leading, {agent_fault:?} for {}",
            agent.name
        );

        let run = cluster.start_drift(&state, "");
        eventually("the run is acknowledged", || {
            cluster
                .json("runs")
                .as_array()
                .is_some_and(|all| all.len() == runs)
        });
        sleep(Duration::from_millis(random.u64(0..600)));
        for &position in &struck {
            let (controller, network) = &mut cluster.controllers[position];
            controller_fault.strike(&lab, controller, network);
        }
        sleep(Duration::from_millis(random.u64(0..500)));
        agent_fault.strike(&lab, agent, &site);
        sleep(Duration::from_millis(random.u64(0..4000)));
        for &position in &struck {
            let (controller, network) = &mut cluster.controllers[position];
            controller_fault.mend(&lab, controller, network);
        }
        agent_fault.mend(&lab, agent, &site);

        run().assert_finds(&undisturbed);
        for (controller, _) in &cluster.controllers {
            cluster.wait_for("controllers", &controller.name, |it| {
                it["connected"] == true
            });
        }
        let listed = cluster.json("runs");
        let is_whole = |run: &serde_json::Value| {
            run["hosts_answered"] == HOSTS && run["steps_drifted"] == 6 && run["steps_unread"] == 0
        };
        assert!(
            listed
                .as_array()
                .is_some_and(|all| all.len() == runs && all.iter().all(is_whole)),
            "seed {seed}: {listed}"
        );
    }
}

#[test]
#[ignore = "needs the lab"]
fn no_run_or_result_is_lost_or_doubled() {
    let rounds: u64 =
        std::env::var("MUSTER_FAULT_ROUNDS").map_or(5, |rounds| rounds.parse().unwrap());
    std::thread::scope(|scope| {
        for first in (0..rounds).step_by(ROUNDS_PER_CLUSTER as usize) {
            scope.spawn(move || run_rounds(first..rounds.min(first + ROUNDS_PER_CLUSTER)));
        }
    });
}
