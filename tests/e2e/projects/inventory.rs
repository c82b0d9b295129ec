//! Projects whose baseline the cluster records from an inventory, and holds.

use muster_lab::{Service, eventually};
use serde_json::json;

use super::central::{Central, summaries};
use super::fleet::{CONFIG, Fleet, SETTINGS};
use crate::lab;
use crate::sealing::assert_sealed;

#[test]
#[ignore = "needs the lab"]
fn a_new_host_is_held_to_its_peers_and_one_that_leaves_is_retired() {
    let lab = lab();
    let fleet = Fleet::new(&lab, Central::new(&lab, 1, ""), 5, 3);
    let central = &fleet.central;
    central.check(0, &[]).assert_says("no drift on 3 hosts");

    // Each host has an id of its own, which is no drift.
    fleet.web(5).sh(&format!("echo 'debug = true' >>{CONFIG}; rm /etc/motd; touch /etc/paused /etc/app/extra; useradd intruder"));
    fleet.list(&[1, 2, 3, 4, 5]);
    let run = fleet.run("project check prod");
    assert_eq!(
        run.assert_says("+debug = true")
            .assert_says("web5: a new host, which differs in this from its peers")
            .code,
        2
    );
    let standing_out = [
        "file:/etc/app/app.conf changed",
        "file:/etc/app/extra added",
        "file:/etc/motd removed",
        "file:/etc/paused added",
        "user:intruder added",
    ]
    .map(|it| format!("web5 {it}"));
    assert_eq!(fleet.open(), standing_out);
    assert_eq!(central.alerts().len(), 5);
    central.check(2, &[]);
    assert_eq!(central.history()["differences"][0]["stands_out"], true);

    // Leaving and coming back launders nothing.
    fleet.web(1).sh("echo other >/etc/app/id");
    fleet.list(&[2, 3, 4]);
    assert_eq!(fleet.check(), 0);
    assert_eq!(
        ["web1", "web5"].map(|name| central.host(name)["verdict"].take()),
        ["removed", "removed"]
    );
    fleet.list(&[1, 2, 3, 4, 5]);
    assert_eq!(fleet.check(), 2);
    assert_eq!(
        fleet.open(),
        [
            &["web1 file:/etc/app/id changed".to_owned()],
            &standing_out[..]
        ]
        .concat()
    );
    let updates = central.audited("baseline.update");
    assert_eq!(
        updates[2..],
        [
            "(muster) prod: retired web1, web5",
            "(muster) prod: returned web1, web5"
        ]
    );

    // What it stands out in ends by being put right, or accepted.
    fleet.web(5).sh(&format!(
        "echo 'workers = 4' >{CONFIG}; echo welcome >/etc/motd; rm /etc/paused"
    ));
    fleet.check();
    fleet
        .run("project accept prod --all --reason CHG-1")
        .assert_says("Accepted 3 differences on 2 hosts");
    assert_eq!(fleet.check(), 0);
}

#[test]
#[ignore = "needs the lab"]
fn a_host_that_cannot_be_recorded_is_unread_and_a_broken_inventory_retires_nobody() {
    let lab = lab();
    let fleet = Fleet::new(&lab, Central::new(&lab, 1, ""), 4, 3);
    let central = &fleet.central;
    let port = lab.port();
    let late = |port: u16| {
        format!(
            "{}late ansible_host=127.0.0.1 ansible_port={port} ansible_timeout=1\n",
            fleet.inventory(&[1, 2, 3])
        )
    };
    central.write("hosts.ini", &late(port));
    central.check(1, &["1 host not read: Host not reachable during refresh"]);
    central.check(1, &[]);
    assert_eq!(central.audited("baseline.update").len(), 1);

    for (inventory, words) in [("", "names no hosts"), ("[web\n", "hosts.ini")] {
        central.write("hosts.ini", inventory);
        fleet
            .run("project check prod")
            .assert_says("the last check failed")
            .assert_says(words);
    }
    lab.sh("rm hosts.ini");
    fleet
        .run("project check prod")
        .assert_says("Put it on each of them");
    assert_eq!(central.host("web1")["verdict"], "clean");

    // It is as new when it can first be read.
    fleet.web(4).sh("echo defaced >/etc/motd");
    central.write("hosts.ini", &late(fleet.web(4).port));
    assert_eq!(fleet.check(), 2);
    assert_eq!(fleet.open(), ["late file:/etc/motd changed"]);

    // A group of its own has no peers for it, which is said.
    central.write(
        "hosts.ini",
        &format!(
            "{}[db]\ndb1 ansible_host=127.0.0.1 ansible_port={}",
            fleet.inventory(&[1, 2, 3]),
            fleet.web(4).port
        ),
    );
    fleet
        .run("project check prod")
        .assert_ok()
        .assert_says("too few hosts to compare them with: db1");
}

#[test]
#[ignore = "needs the lab"]
fn an_inventory_sees_the_projects_variables_and_none_of_the_controllers() {
    let lab = lab();
    let fleet = Fleet::new(&lab, Central::new(&lab, 1, ""), 1, 1);
    let host = "web1 ansible_host=\"{{ lookup('env', 'HOME', default='127.0.0.1') }}\" ansible_port=\"{{ lookup('env', 'PORT') }}\"";
    fleet.central.write("hosts.ini", host);
    let settings = format!("{SETTINGS}env.PORT = {}", fleet.web(1).port);

    fleet
        .central
        .declare(&settings.replace("user = 'deploy'\n", ""))
        .assert_ok();
    fleet
        .run("project check prod")
        .assert_says("no user is set");
    fleet.central.declare(&settings).assert_ok();
    assert_eq!(fleet.check(), 0);

    for (settings, words) in [
        (
            SETTINGS.replace("watch = 'watch.toml'", ""),
            "needs a `watch` file",
        ),
        (
            SETTINGS.replace("inventory = 'hosts.ini'", "state = '/srv/state'"),
            "for a project with an `inventory`",
        ),
        (format!("{SETTINGS}state = '/srv/state'"), "not both"),
        (
            SETTINGS.replace("watch.toml", "hosts.ini"),
            "the watch file",
        ),
    ] {
        fleet.central.declare(&settings).assert_fails(words);
    }
}

#[test]
#[ignore = "needs the lab"]
fn the_baseline_is_sealed_and_outlasts_a_leader_a_restore_and_a_move() {
    const MARKER: &str = "a-line-that-only-the-baseline-holds";
    let lab = lab();
    let mut fleet = Fleet::new(&lab, Central::new(&lab, 3, ""), 2, 2);
    fleet.web(1).write(CONFIG, MARKER);

    // The leader is lost while it records.
    fleet.agent.signal("STOP");
    fleet.run("project check prod --no-wait").assert_ok();
    eventually("it records", || {
        fleet.central.cluster.json("runs")[0]["is_recording"] == true
    });
    let leader = fleet.central.cluster.leader();
    fleet.central.cluster.controllers[leader].0.kill();
    fleet.agent.signal("CONT");
    eventually("the next leader ends the check", || {
        fleet.central.status()["standing"] == "clean"
    });

    fleet.web(1).write("/etc/motd", "accepted\n");
    fleet.web(2).write("/etc/motd", "open\n");
    fleet.check();
    fleet
        .run("project accept prod --limit web1 --reason CHG-7")
        .assert_ok();
    fleet.run("backup --out backup --key-out key").assert_ok();
    assert_sealed(
        &lab,
        "ctl*/ledger.redb backup",
        &[MARKER, "/etc/app/id", "/etc/motd", "web1"],
    );

    // What is exported is a baseline like any other, with what was accepted and why.
    fleet.run("project export prod --out exported").assert_ok();
    fleet
        .run("project export prod --out exported")
        .assert_fails("exists");
    lab.run("baseline log exported")
        .assert_says("CHG-7")
        .assert_says("admin");
    let drift =
        lab.run("drift exported --identity id --known-hosts known_hosts --report report.json");
    assert_eq!(
        (
            drift.code,
            drift.report["differences"].as_array().unwrap().len()
        ),
        (2, 1),
        "{drift:#?}"
    );
    assert!(lab.sh("cat exported").contains(MARKER));

    let mut restored = Service::new(
        &lab,
        "restored",
        None,
        "controller --listen 127.0.0.1:7401 --restore backup --cluster-key key",
    );
    restored.start();
    lab.readmit_all("restored");
    lab.run("project export prod --out again --credentials restored/admin.json")
        .assert_ok();
    lab.sh("cmp exported again");

    // One that was recorded by the command moves in, with its drift.
    lab.run("baseline --inventory hosts.ini --watch watch.toml --out own --user deploy --become --identity id --known-hosts known_hosts").assert_ok();
    fleet.web(1).write("/etc/motd", "later\n");
    fleet.central.alerts();
    fleet
        .run("project import prod projects.toml")
        .assert_fails("projects.toml");
    fleet
        .run("project import prod own")
        .assert_says("Imported 2 hosts");
    assert_eq!(fleet.check(), 2);
    assert_eq!(fleet.open(), ["web1 file:/etc/motd changed"]);
    assert_eq!(
        summaries(&fleet.central.alerts()),
        [
            "New drift: /etc/motd changed on 1 host",
            "Accepted into the state: /etc/motd changed on 1 host"
        ]
    );
    assert_eq!(
        json!(fleet.central.audited("baseline.import")),
        json!(["admin prod: 2 hosts"])
    );
}
