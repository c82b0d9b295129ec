//! Accepting drift in the cluster.

use muster_lab::{State, eventually};
use serde_json::json;

use super::central::{Central, summaries};
use super::fleet::{CONFIG, Fleet, SETTINGS};
use crate::{lab, missing};

#[test]
#[ignore = "needs the lab"]
fn an_operator_accepts_some_hosts_and_the_record_says_who_and_why() {
    let lab = lab();
    let fleet = Fleet::new(&lab, Central::new(&lab, 1, ""), 3, 3);
    let central = &fleet.central;
    central.check(0, &[]);
    for machine in &fleet.machines {
        machine.write(CONFIG, "workers = 8\n");
    }
    fleet.web(3).sh("chmod 600 /etc/motd");
    fleet.check();
    central.alerts();
    let cause = fleet.cause("file:/etc/app/app.conf");
    let [operator, runner] =
        ["operator", "runner"].map(|role| central.user(role, &format!("--role {role}")));
    let accept = |flags: &str| {
        lab.run(&format!(
            "project accept prod {flags} --reason CHG-1042 {operator}"
        ))
    };

    lab.run(&format!("project accept prod --all --reason x {runner}"))
        .assert_fails("this needs admin or operator");
    accept("--cause 0123").assert_fails("is none of its causes");
    accept("--limit web9").assert_fails("matches no host");
    accept("--subject /etc/motd --limit web1").assert_fails("leave none");
    accept(&format!("--cause {cause} --limit web:!web3"))
        .assert_says("Accepted 2 differences on 2 hosts")
        .assert_says("Still open: 2 differences");

    // At once, and before any host is read again.
    assert_eq!(
        central.status()["hosts"],
        json!({"clean": 2, "drifted": 1, "waived": 0, "unread": 0, "skipped": 0})
    );
    let ended = central.host("web1")["drift"][0].take();
    assert_eq!(
        ["status", "accepted_by", "reason"].map(|field| &ended[field]),
        ["accepted", "operator", "CHG-1042"]
    );
    let alerts = central.alerts();
    assert_eq!(
        summaries(&alerts),
        ["Accepted: /etc/app/app.conf changed on 2 hosts"]
    );
    assert_eq!(
        (&alerts[0]["open_host_count"], &alerts[0]["detail"]),
        (&json!(1), &json!("Accepted by operator: CHG-1042"))
    );
    assert_eq!(
        central.audited("drift.accept"),
        ["operator prod: /etc/app/app.conf changed on 2 hosts (web1, web2): CHG-1042"]
    );
    central
        .check(2, &[])
        .assert_says("Accepted by operator: CHG-1042");

    // --all leaves what is waived for a while.
    central.write("waivers.toml", "[[waiver]]\nsubject = 'file:/etc/motd'\nhosts = 'web'\nowner = 'a'\nreason = 'b'\nexpires = 2999-01-01\naccept.mode = '0600'");
    central
        .declare(&format!("{SETTINGS}waivers = 'waivers.toml'"))
        .assert_ok();
    fleet.check();
    accept("--all")
        .assert_says("Accepted 1 difference")
        .assert_says("Waived, and so left");
    accept(&format!("--cause {}", fleet.cause("file:/etc/motd")))
        .assert_says("Accepted 1 difference");
    accept("--all").assert_ok().assert_says("Nothing to accept");
    assert_eq!((fleet.check(), fleet.open().len()), (0, 0));

    // The accepted values are the baseline now, with their content.
    fleet.web(1).write(CONFIG, "workers = 4\n");
    fleet.web(3).write("/etc/motd", "other\n");
    fleet.run("project recheck prod");
    fleet
        .run("project check prod")
        .assert_says("-workers = 8")
        .assert_says("-welcome");
}

#[test]
#[ignore = "needs the lab"]
fn what_is_accepted_is_the_value_that_was_shown() {
    let lab = lab();
    let fleet = Fleet::new(&lab, Central::new(&lab, 1, ""), 2, 2);
    fleet.check();
    let edit = |number: usize, workers: u8| {
        fleet
            .web(number)
            .write(CONFIG, &format!("workers = {workers}\n"))
    };

    // The host has moved on, and no check has seen that.
    edit(1, 5);
    fleet.check();
    edit(1, 6);
    fleet
        .run("project accept prod --all --reason seen")
        .assert_ok();
    let run = fleet.run("project check prod");
    assert_eq!(
        run.assert_says("-workers = 5")
            .assert_says("+workers = 6")
            .code,
        2
    );

    // A check has, and whoever accepts has not.
    let shown = fleet.last_check();
    edit(1, 7);
    fleet.check();
    fleet
        .run(&format!(
            "project accept prod --all --as-of {shown} --reason seen"
        ))
        .assert_fails("file:/etc/app/app.conf on web1 has changed since check");
    fleet
        .run("project accept prod --all --as-of 999 --reason seen")
        .assert_fails("none of the project's latest");

    // A check that is under way reads against the old baseline. It brings back nothing that was accepted meanwhile,
    // and hides nothing newer.
    edit(2, 7);
    fleet.check();
    let shown = fleet.last_check();
    edit(2, 9);
    fleet.central.alerts();
    fleet.agent.signal("STOP");
    fleet.run("project check prod --no-wait").assert_ok();
    eventually("its run has begun", || {
        !fleet.central.status()["under_way"]["run"].is_null()
    });
    fleet
        .run(&format!(
            "project accept prod --all --as-of {shown} --reason seen"
        ))
        .assert_says("Accepted 2 differences");
    fleet.agent.signal("CONT");
    eventually("it ends", || fleet.last_check() > shown);
    assert_eq!(fleet.open(), ["web2 file:/etc/app/app.conf changed"]);
    let kinds = Vec::from_iter(
        fleet
            .central
            .alerts()
            .into_iter()
            .map(|mut it| it["type"].take()),
    );
    assert_eq!(kinds, ["drift.accepted", "drift.accepted", "drift.new"]);
    fleet
        .run("project check prod")
        .assert_says("-workers = 7")
        .assert_says("+workers = 9");
}

#[test]
#[ignore = "needs the lab"]
fn a_state_that_the_cluster_only_reads_is_not_accepted_into() {
    let lab = lab();
    let (central, machine) = (Central::new(&lab, 1, ""), lab.machine().start());
    let _agent = central.cluster.agent("a", None, "", "");
    central.set_state(&State::of([&machine.host("h")], "f", &missing()), 1);
    central.apply("manual", "").assert_ok();
    assert_eq!(central.cluster.run("project check prod").code, 2);

    for command in ["accept prod --all --reason x", "export prod --out x"] {
        central
            .cluster
            .run(&format!("project {command}"))
            .assert_fails("which the cluster only reads");
    }
}
