//! The procedures of docs/runbook.md, one test for each heading, with its commands.

use muster_lab::{Cluster, Lab, Service, State, eventually};

use crate::gated::{AGENT_FLAGS, GatedFleet};
use crate::{lab, missing};

fn voters(cluster: &Cluster<'_>) -> Vec<String> {
    let status = cluster.json("status");
    let voters = status["controllers"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|it| it["voter"] == true);
    voters
        .map(|it| it["name"].as_str().unwrap().to_owned())
        .collect()
}

fn assert_reads(lab: &Lab, cluster: &Cluster<'_>) {
    cluster
        .drift(
            &State::of([&lab.machine().start().host("h")], "f", &missing()),
            "",
        )
        .assert_finds(&["f@h gone"]);
}

#[test]
#[ignore = "needs the lab"]
fn replace_a_controller() {
    let lab = lab();
    let mut cluster = lab.cluster(3, "");
    let mut agent = cluster.agent("a", None, "", "");
    let (dead, _) = cluster.controllers.remove((cluster.leader() + 1) % 3);
    let name = dead.name.clone();
    drop(dead);
    let survivor = cluster.controllers[0].0.name.clone();
    eventually("the loss is seen", || {
        cluster.run("status").stdout.contains("DOWN")
    });
    cluster
        .run(&format!("revoke {survivor}"))
        .assert_fails("would have no quorum");
    cluster.run(&format!("revoke {name}")).assert_ok();
    cluster.add_controller();
    assert_eq!(
        voters(&cluster),
        Vec::from_iter(cluster.controllers.iter().map(|(it, _)| it.name.clone()))
    );

    // The agent has learnt the newcomer's address by itself.
    let address = cluster.address(2);
    eventually("the agent knows the newcomer", || {
        lab.sh("cat a/agent.json").contains(&address)
    });
    agent.kill();
    agent.start();
    assert_reads(&lab, &cluster);
}

#[test]
#[ignore = "needs the lab"]
fn restart() {
    let lab = lab();
    let (mut cluster, fleet) = (lab.cluster(3, ""), GatedFleet::new(lab.machine().start()));
    let _agent = cluster.agent("a", None, "", AGENT_FLAGS);
    let run = fleet.start(&cluster, "");
    let first_leader = cluster.leader();
    for position in 0..3 {
        let controller = &mut cluster.controllers[position].0;
        controller.signal("TERM");
        assert_eq!(controller.exit_code(), Some(0));
        controller.start();
        let name = controller.name.clone();
        cluster.wait_for("controllers", &name, |it| {
            it["connected"] == true && it["lag"] == 0
        });
    }
    assert!(
        cluster.controllers[first_leader]
            .0
            .log()
            .contains("handed_over=true")
    );
    fleet.open();
    fleet.assert_whole(&run(), 0);
}

#[test]
#[ignore = "needs the lab"]
fn back_up_and_restore() {
    let lab = lab();
    let mut cluster = lab.cluster(1, "");
    let _agent = cluster.agent("a", None, "", "");
    assert_reads(&lab, &cluster);
    let expected = cluster
        .run("runs 1")
        .assert_says("Drift found in 1 resource")
        .stdout
        .clone();
    cluster.run("backup --out muster.backup").assert_ok();
    let (address, (lost, network)) = (cluster.address(0), &mut cluster.controllers[0]);
    lost.kill();
    lab.sh(&format!(
        "cp {}/cluster.key saved.key; head -c 900 muster.backup >cut.backup",
        lost.name
    ));
    lab.append(
        "other.key",
        &format!("muster-cluster-key-1:{}", "0".repeat(64)),
    );

    let mut restored = Service::new(
        &lab,
        "restored",
        Some(network),
        &format!("controller --listen {address}"),
    );
    restored.start_with("--restore cut.backup --cluster-key saved.key");
    restored.assert_stops("cut off or damaged");
    restored.start_with("--restore muster.backup --cluster-key other.key");
    restored.assert_stops("not the one that this data was sealed with");
    restored.start_with("--restore muster.backup --cluster-key saved.key");
    lab.readmit_all("restored");
    assert_eq!(cluster.run("runs 1").stdout, expected);
    assert_reads(&lab, &cluster);
}

#[test]
#[ignore = "needs the lab"]
fn recover_from_a_lost_quorum() {
    let lab = lab();
    let mut cluster = lab.cluster(3, "");
    let _agent = cluster.agent("a", None, "", "");
    assert_reads(&lab, &cluster);
    let expected = cluster
        .run("runs 1")
        .assert_says("Drift found in 1 resource")
        .stdout
        .clone();
    let name = cluster.controllers[2].0.name.clone();
    cluster.wait_for("controllers", &name, |it| it["lag"] == 0);
    cluster.controllers.drain(..2).for_each(drop);

    cluster.controllers[0].0.kill();
    cluster.controllers[0].0.start_with("--recover");
    eventually("the old admin is told what to do", || {
        cluster.run("runs").stderr.contains("muster readmit admin")
    });
    lab.readmit_all(&name);
    assert_eq!(
        (cluster.run("runs 1").stdout, voters(&cluster)),
        (expected, vec![name])
    );
    cluster.add_controller();
    assert_reads(&lab, &cluster);
}

#[test]
#[ignore = "needs the lab"]
fn rotate_the_authority() {
    let lab = lab();
    let mut cluster = lab.cluster(3, "");
    let _agent = cluster.agent("a", None, "", "");
    lab.run(&format!(
        "login {} --credentials idle.json",
        cluster.token("--role viewer --name idle")
    ))
    .assert_ok();
    lab.sh(&format!("cp {} stolen.json", cluster.admin));

    cluster.run("rotate-ca").assert_ok();
    assert_reads(&lab, &cluster);
    eventually("all who connect have renewed", || {
        cluster.json("status")["on_old_authority"] == serde_json::json!(["idle"])
    });
    cluster
        .run("rotate-ca --finish")
        .assert_fails("have not renewed yet, and would be cut off: idle");
    cluster.run("rotate-ca --finish --force").assert_ok();

    let leader = cluster.leader();
    cluster.controllers[leader].0.kill();
    assert_reads(&lab, &cluster);
    for file in ["idle.json", "stolen.json"] {
        lab.run(&format!("runs --credentials {file}"))
            .assert_fails("");
    }
}
