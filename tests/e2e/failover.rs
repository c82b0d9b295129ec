//! Runs that outlive controllers, and controllers whose storage fails.

use muster_lab::state::file;
use muster_lab::{Host, State, eventually};

use crate::gated::{AGENT_FLAGS, GatedFleet};
use crate::lab;
use crate::sealing::{PRIVATE_KEY, assert_sealed};

#[test]
#[ignore = "needs the lab"]
fn a_run_outlives_its_leader() {
    let lab = lab();
    let (mut cluster, fleet) = (lab.cluster(3, ""), GatedFleet::new(lab.machine().start()));
    let _agents = ["a", "b"].map(|name| cluster.agent(name, None, "", AGENT_FLAGS));
    for fault in [
        "kill the leader",
        "cut off the leader",
        "kill a follower",
        "kill all",
    ] {
        let run = fleet.start(&cluster, "");
        let leader = cluster.leader();
        let killed = match fault {
            "kill the leader" => vec![leader],
            "kill a follower" => vec![(leader + 1) % 3],
            "kill all" => vec![0, 1, 2],
            _ => Vec::new(),
        };
        killed
            .iter()
            .for_each(|&position| cluster.controllers[position].0.kill());
        if killed.is_empty() {
            lab.partition(&cluster.controllers[leader].1);
        }
        fleet.open();
        if killed.len() == 3 {
            cluster
                .controllers
                .iter_mut()
                .for_each(|(controller, _)| controller.start());
        }
        // Each agent holds eight, and may be late in telling the new leader.
        fleet.assert_whole(&run(), 16);

        match killed[..] {
            [] => assert!(
                cluster.controllers[leader]
                    .0
                    .log()
                    .contains("no longer leading")
            ),
            [position] => cluster.controllers[position].0.start(),
            _ => {}
        }
        lab.heal(&cluster.controllers[leader].1);
        for (controller, _) in &cluster.controllers {
            cluster.wait_for("controllers", &controller.name, |it| {
                it["connected"] == true && it["lag"] == 0
            });
        }
    }
    assert_eq!(cluster.json("runs").as_array().unwrap().len(), 4);
}

#[test]
#[ignore = "needs the lab"]
fn without_a_quorum_commands_say_so() {
    let lab = lab();
    let mut cluster = lab.cluster(3, "");
    let leader = cluster.leader();
    [1, 2]
        .into_iter()
        .for_each(|offset| cluster.controllers[(leader + offset) % 3].0.kill());
    cluster.run("token --role viewer").assert_fails("no quorum");
    let status = cluster.run("status --json");
    assert!(
        status
            .assert_fails("no quorum")
            .stdout
            .contains(r#""leader": null"#)
    );
}

/// Steps that no zone takes, so that a run only stores its manifest and ends.
fn incompressible_state(seed: u64, kilobytes: usize) -> State {
    let mut random = fastrand::Rng::with_seed(seed);
    let content = String::from_iter((0..kilobytes << 10).map(|_| random.alphanumeric()));
    State::of(
        [&Host::new("h", "127.0.0.1", 1)],
        "f",
        &file("/a/telltale/path", &content),
    )
}

#[test]
#[ignore = "needs the lab"]
fn a_large_manifest_costs_no_election_and_is_stored_once_and_sealed() {
    let lab = lab();
    let cluster = lab.cluster(3, "--keep-runs 2");
    let backup_bytes = || {
        cluster.run("backup --out backup").assert_ok();
        lab.path("backup").metadata().unwrap().len()
    };
    let state = incompressible_state(1, 12_000);
    let sizes = [(); 2].map(|()| {
        cluster
            .drift(&state, "")
            .assert_finds(&["f@h unread:no_agent"]);
        backup_bytes()
    });
    assert!(
        sizes[0] > 8_000_000 && sizes[1] < sizes[0] + 10_000,
        "{sizes:?}"
    );
    assert_eq!(
        cluster
            .controllers
            .iter()
            .map(|(it, _)| it.log().matches(" leading").count())
            .sum::<usize>(),
        1
    );
    assert_sealed(
        &lab,
        "backup ctl*/ledger.redb",
        &["/a/telltale/path", "PRIVATE KEY", PRIVATE_KEY],
    );

    for seed in [2, 3] {
        cluster.drift(&incompressible_state(seed, 1), "");
    }
    eventually("the old runs expire", || backup_bytes() < 100_000);
    cluster.run("runs 1").assert_fails("may have expired");
}

#[test]
#[ignore = "needs the lab"]
fn a_member_that_missed_the_compacted_log_catches_up_by_snapshot() {
    let lab = lab();
    let mut cluster = lab.cluster(3, "");
    let (leader, late) = (cluster.leader(), (cluster.leader() + 1) % 3);
    cluster.controllers[late].0.kill();
    // One slot, so that each result is a log entry. The key is missing, so nothing is dialled.
    let _agent = cluster.agent("a", None, "", "--parallelism 1 --map-identity ./id=missing");
    let hosts =
        Vec::from_iter((1..=1500).map(|port| Host::new(&format!("h{port}"), "127.0.0.1", port)));
    let run = cluster.drift(&State::of(&hosts, "f", &file("/a", "")), "");
    let expected = run.assert_says("Read 0 of 1500 steps").stdout.clone();

    let name = cluster.controllers[late].0.name.clone();
    cluster.controllers[late].0.start();
    cluster.wait_for("controllers", &name, |it| {
        it["connected"] == true && it["lag"] == 0
    });
    for position in [3 - leader - late, leader] {
        cluster
            .run(&format!("revoke {}", cluster.controllers[position].0.name))
            .assert_ok();
        cluster.controllers[position]
            .0
            .assert_stops("has been revoked");
    }
    assert_eq!(
        (cluster.leader(), cluster.run("runs 1").stdout),
        (late, expected)
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_bad_data_folder_stops_its_controller_and_is_left_alone() {
    let lab = lab();
    let mut cluster = lab.cluster(1, "");
    cluster.drift(&incompressible_state(1, 200), "");
    let controller = &mut cluster.controllers[0].0;
    let name = controller.name.clone();
    lab.run(&format!(
        "controller --data-dir {name} --listen 127.0.0.1:0"
    ))
    .assert_fails("in use by another muster process");
    controller.kill();

    lab.sh(&format!("cp -a {name} intact"));
    let scramble = "perl -0777 -pi -e 'for ($i = 5000; $i < length; $i += 1000) { substr($_, $i, 1) ^= \"x\" }' ledger.redb";
    for (damage, words) in [
        ("echo muster-controller 4 >format", "Run a newer muster"),
        ("truncate -s 0 ledger.redb", "is damaged"),
        ("truncate -s 20000 ledger.redb", "is damaged"),
        (scramble, "is damaged"),
        ("rm ledger.redb", "cannot be read"),
        ("rm format", "is no controller's data folder"),
        ("rm cluster.key", "Copy it from another controller"),
    ] {
        let fingerprint = format!("sha256sum {name}/*");
        let before = lab.sh(&format!(
            "rm -r {name}; cp -a intact {name}; (cd {name}; {damage}); {fingerprint}"
        ));
        controller.start();
        controller.assert_stops(words);
        assert_eq!(lab.sh(&fingerprint), before, "{damage}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_full_disk_stops_the_controller_and_loses_nothing() {
    let lab = lab();
    let mut cluster = lab.cluster(1, "");
    let expected = cluster
        .drift(&incompressible_state(1, 1), "")
        .assert_finds(&["f@h unread:no_agent"])
        .stdout
        .clone();
    let name = cluster.controllers[0].0.name.clone();
    cluster.controllers[0].0.kill();
    lab.sh(&format!("mv {name} moved; mkdir {name}; mount -t tmpfs -o size=6m small {name}; cp -a moved/* {name}"));
    cluster.controllers[0].0.start();

    assert_eq!(cluster.drift(&incompressible_state(2, 10_000), "").code, 1);
    cluster.controllers[0]
        .0
        .assert_stops("No space left on device");
    lab.sh(&format!("mount -o remount,size=100m {name}"));
    cluster.controllers[0].0.start();
    assert_eq!(cluster.run("runs 1").stdout, expected);
}
