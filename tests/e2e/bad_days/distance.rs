//! Long, lossy and slow links.

use std::time::Duration;

use muster_lab::state::file;
use muster_lab::{State, eventually};

use super::times_led;
use crate::gated::{AGENT_FLAGS, GatedFleet};
use crate::lab;

fn noise(seed: u64, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    String::from_iter((0..bytes).map(|_| random.alphanumeric()))
}

#[test]
#[ignore = "needs the lab"]
fn controllers_a_world_apart_keep_their_leader_and_elect_the_next() {
    let lab = lab();
    let (mut cluster, fleet) = (lab.cluster(3, ""), GatedFleet::new(lab.machine().start()));
    let _agents = ["a", "b"].map(|name| cluster.agent(name, None, "", AGENT_FLAGS));
    let networks = Vec::from_iter(cluster.controllers.iter().map(|(_, network)| network));
    lab.separate(&networks, Duration::from_millis(600), 0.01);
    // Each has then had to connect, and to elect, over the long links.
    for (controller, _) in &mut cluster.controllers {
        controller.kill();
        controller.start();
    }
    for (controller, _) in &cluster.controllers {
        cluster.wait_for("controllers", &controller.name, |it| {
            it["connected"] == true && it["lag"] == 0
        });
    }

    let led = times_led(&cluster);
    let host = lab.machine().start().host("h");
    let large = State::of([&host], "f", &file("/etc/missing", &noise(1, 700_000)));
    cluster.drift(&large, "").assert_finds(&["f@h gone"]);
    assert_eq!(times_led(&cluster), led);

    let run = fleet.start(&cluster, "");
    let leader = cluster.leader();
    cluster.controllers[leader].0.kill();
    fleet.open();
    fleet.assert_whole(&run(), 16);
}

#[test]
#[ignore = "needs the lab"]
fn an_agent_behind_a_slow_link_with_a_deep_queue_is_kept() {
    let lab = lab();
    let (cluster, far) = (lab.cluster(1, ""), lab.network());
    let machine = lab.machine().inside(&far).start();
    let _agent = cluster.agent("a", Some(&far), "", "");
    lab.throttle(&far, "1mbit", "3s");

    // Each takes ten seconds: what is expected on its way down, and what was found on its way up.
    let mut state = State::default();
    for seed in 0..2 {
        let path = format!("/srv/{seed}");
        machine.sh(&format!(
            "head -c 600000 /dev/urandom | base64 -w 0 >{path}"
        ));
        state.add(
            &machine.host("h"),
            &format!("f{seed}"),
            file(&path, &noise(seed, 800_000)),
        );
    }
    let run = cluster.drift(&state, "");
    assert_eq!(
        (run.code, &run.report["counts"]["changed"]),
        (2, &2.into()),
        "{}",
        run.stderr
    );
    let log = || cluster.controllers[0].0.log();
    assert!(!log().contains("agent left"), "{}", log());

    lab.partition(&far);
    eventually("an agent that is really gone is dropped", || {
        log().contains("agent left")
    });
}
