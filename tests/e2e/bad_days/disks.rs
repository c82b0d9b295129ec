//! Disks that are slow, full, or put back to a snapshot.

use muster_lab::state::file;
use muster_lab::{Service, State, eventually};

use super::restart_with_shim;
use crate::projects::central::Central;
use crate::{hostname, lab};

const FILL: &str = "cat /dev/zero >disk/filler 2>/dev/null || true";

#[test]
#[ignore = "needs the lab"]
fn a_leader_with_a_slow_disk_gives_way_and_is_named() {
    let lab = lab();
    let mut cluster = lab.cluster(3, "");
    for (controller, _) in &mut cluster.controllers {
        restart_with_shim(&lab, controller);
    }
    let _agent = cluster.agent("a", None, "", "");
    let state = State::of(&lab.machine().start().hosts("h", 10), "f", &hostname());
    let slow = cluster.leader();
    let name = &cluster.controllers[slow].0.name;
    lab.append(&format!("{name}.sync"), "1000");

    cluster.drift(&state, "").assert_clean(10);
    eventually("another leads", || cluster.leader() != slow);
    cluster.wait_for("controllers", name, |it| {
        it["problem"]
            .as_str()
            .is_some_and(|it| it.contains("its disk takes"))
    });
    cluster.drift(&state, "").assert_clean(10);
    assert_ne!(cluster.leader(), slow);
}

#[test]
#[ignore = "needs the lab"]
fn a_controller_that_was_put_back_elects_nobody_until_it_is_whole() {
    let lab = lab();
    let mut cluster = lab.cluster(3, "");
    let leader = cluster.leader();
    let [forgetful, absent] = [1, 2].map(|offset| (leader + offset) % 3);
    let name = cluster.controllers[forgetful].0.name.clone();
    let wait_for_all = |cluster: &muster_lab::Cluster<'_>| {
        for (controller, _) in &cluster.controllers {
            let is_whole = |it: &serde_json::Value| {
                it["connected"] == true && it["lag"] == 0 && it["problem"].is_null()
            };
            cluster.wait_for("controllers", &controller.name, is_whole);
        }
    };
    cluster.controllers[forgetful].0.kill();
    lab.sh(&format!("cp -a {name} snapshot"));
    cluster.controllers[forgetful].0.start();
    for _ in 0..3 {
        cluster.token("--role viewer");
        wait_for_all(&cluster);
    }

    // A write that only the leader and the forgetful one have. The other two could elect a leader without it.
    cluster.controllers[absent].0.kill();
    cluster.token("--role operator");
    for position in [leader, forgetful] {
        cluster.controllers[position].0.kill();
    }
    lab.sh(&format!("rm -r {name}; cp -a snapshot {name}"));
    for position in [forgetful, absent] {
        cluster.controllers[position].0.start();
    }
    eventually("it notices", || {
        cluster.controllers[forgetful]
            .0
            .log()
            .contains("disk was put back")
    });
    cluster.run("token --role viewer").assert_fails("no quorum");

    cluster.controllers[leader].0.start();
    wait_for_all(&cluster);
    cluster.controllers[leader].0.kill();
    cluster.leader();
    cluster.run("status").assert_says("operator");
}

#[test]
#[ignore = "needs the lab"]
fn however_little_room_there_is_a_command_says_what_it_has_written() {
    let lab = lab();
    let machine = lab.machine().start();
    machine.write("/srv/f", &"x".repeat(100_000));
    let state = State::of([&machine.host("h")], "f", &file("/srv/f", "")).to_json();
    lab.append("original", &state.to_string());
    lab.sh("mkdir disk; mount -t tmpfs -o size=1m disk disk; cp original disk/state");
    lab.run("plan disk/state --out plan").assert_ok();

    let mut codes = Vec::new();
    for room in (0..320).step_by(16) {
        lab.sh(&format!("rm -rf disk/* disk/.??*; cp original disk/state; {FILL}; truncate -s -{room}K disk/filler"));
        let run = lab.run("apply plan");
        let stored: serde_json::Value = lab.sh("cat disk/state").parse().unwrap();
        assert_eq!(stored != state, run.code == 0, "with {room} KiB: {run:?}");
        assert!(
            run.code == 0 || run.stderr.contains("No space left"),
            "{run:?}"
        );
        assert_eq!(
            lab.sh("ls -A disk | grep -vxE 'state|state.backup|filler' || true"),
            ""
        );
        codes.push(run.code);
    }
    assert!(codes.contains(&0) && codes.contains(&1));

    lab.sh(&format!("rm disk/*; cp plan disk/plan; {FILL}"));
    for command in [
        "plan original --out disk/plan",
        "drift original --report disk/report",
        "drift original --junit disk/junit",
    ] {
        lab.run(command).assert_fails("No space left");
    }
    lab.sh("cmp plan disk/plan");
}

#[test]
#[ignore = "needs the lab"]
fn a_full_disk_uses_up_no_token_and_spoils_no_folder() {
    let lab = lab();
    let cluster = lab.cluster(1, "");
    let [user, agent, controller] =
        ["viewer", "agent", "controller"].map(|role| cluster.token(&format!("--role {role}")));
    let network = lab.network();
    let login = format!("login {user} --credentials disk/user.json");
    let mut services = [
        ("a", format!("agent --join {agent}")),
        (
            "c",
            format!(
                "controller --listen {}:7400 --join {controller}",
                network.address
            ),
        ),
        (
            "founder",
            format!("controller --listen {}:7401", network.address),
        ),
    ]
    .map(|(name, arguments)| Service::new(&lab, name, Some(&network), &arguments));
    lab.sh(&format!(
        "mkdir disk; mount -t tmpfs -o size=1m disk disk; for name in a c founder; do mkdir disk/$name; ln -s disk/$name; done
         {FILL}; truncate -s -12K disk/filler"
    ));

    lab.run(&login).assert_fails("No space left");
    for service in &mut services {
        service.start();
        service.assert_stops("No space left");
    }

    lab.sh("mount -o remount,size=100m disk");
    lab.run(&login).assert_ok();
    services.iter_mut().for_each(Service::start);
    cluster.wait_for("agents", "a", |it| it["connected"] == true);
    cluster.wait_for("controllers", "c", |it| it["voter"] == true);
    eventually("the other cluster is founded", || {
        lab.run("status --credentials founder/admin.json").code == 0
    });
}

#[test]
#[ignore = "needs the lab"]
fn a_lone_controller_that_stops_for_its_disk_says_so_once_and_then_that_it_is_back() {
    let lab = lab();
    let mut central = Central::new(&lab, 1, "");
    let _agent = central.cluster.agent("a", None, "", "");
    central.set_state(
        &State::of([&lab.machine().start().host("h")], "f", &hostname()),
        1,
    );
    central.apply("1s", "").assert_ok();
    let controller = &mut central.cluster.controllers[0].0;
    let name = controller.name.clone();
    controller.kill();
    lab.sh(&format!(
        "mkdir disk; mount -t tmpfs -o size=20m disk disk; mv {name} disk; ln -s disk/{name}"
    ));
    controller.start();
    central.cluster.leader();

    // The database has holes, and fills them as it is written.
    lab.sh(FILL);
    let controller = &mut central.cluster.controllers[0].0;
    controller.assert_stops("No space left");
    controller.start();
    controller.assert_stops("No space left");
    lab.sh("rm disk/filler");
    controller.start();
    let types = || {
        Vec::from_iter(
            central
                .posts("/hook")
                .iter()
                .map(|post| post["body"]["type"].clone()),
        )
    };
    eventually("both are told", || types().len() >= 2);
    assert_eq!(types(), ["check.stalled", "check.resumed"]);
}
