//! Subjects, differences and causes, from real hosts: in a report, and in a project with its alerts and its page.

use std::collections::BTreeSet;

use muster_lab::state::{Step, file, package};
use muster_lab::{Lab, Machine, State};
use serde_json::{Value, json};

use crate::lab;
use crate::projects::central::{Central, summaries};

const SETUP: &str =
    "mkdir -p /srv/app/closed; cd /srv/app; echo 'port 80' >conf; echo KEY-ONE >key; echo old >gone
    echo old >closed/inner; echo one >/srv/tool";
const WATCH: &str = "files = [{ path = '/srv/app/**', content = true }, '/srv/tool']";

/// Records `prod.tfstate` for three machines, h0 to h2.
fn fleet(lab: &Lab) -> [Machine<'_>; 3] {
    let machines = [(); 3].map(|()| lab.machine().setup(SETUP).start());
    for (number, machine) in machines.iter().enumerate() {
        lab.append(
            "hosts",
            &format!(
                "h{number} ansible_host=127.0.0.1 ansible_port={}\n",
                machine.port
            ),
        );
    }
    lab.append("watch.toml", WATCH);
    let login = "--user deploy --identity id --known-hosts known_hosts";
    lab.run(&format!(
        "baseline -i hosts --watch watch.toml --out prod.tfstate {login}"
    ))
    .assert_ok();
    machines
}

/// Each as `HOST SUBJECT CHANGE`.
fn listed(document: &Value) -> BTreeSet<String> {
    let words = |it: &Value| {
        ["host", "subject", "change"]
            .map(|field| it[field].as_str().unwrap())
            .join(" ")
    };
    document["differences"]
        .as_array()
        .unwrap()
        .iter()
        .map(words)
        .collect()
}

fn of<'a>(document: &'a Value, host: &str, path: &str) -> &'a Value {
    let mut differences = document["differences"].as_array().unwrap().iter();
    differences
        .find(|it| it["host"] == host && it["subject"] == format!("file:{path}"))
        .unwrap()
}

#[test]
#[ignore = "needs the lab"]
fn each_match_of_a_glob_has_its_own_verdict_cause_and_waiver() {
    let lab = lab();
    let machines = fleet(&lab);
    let drift = |flags: &str| lab.run(&format!("drift prod.tfstate --report report.json {flags}"));
    for machine in &machines {
        machine.sh("echo 'port 81' >/srv/app/conf");
    }
    let alone = drift("");
    alone
        .assert_says("~ file:/srv/app/conf  changed on 3 hosts of 3")
        .assert_never_says("KEY-ONE");

    machines[0].sh("cd /srv/app; rm gone; echo 'ALL ALL' >new; chmod 4755 new; chmod 700 closed; chmod 664 key");
    let run = drift("");
    let expected = [
        "h0 file:/srv/app/closed changed",
        "h0 file:/srv/app/conf changed",
        "h0 file:/srv/app/gone removed",
        "h0 file:/srv/app/key changed",
        "h0 file:/srv/app/new added",
        "h1 file:/srv/app/conf changed",
        "h2 file:/srv/app/conf changed",
    ];
    assert_eq!(
        (run.code, listed(&run.report)),
        (1, expected.map(String::from).into())
    );
    assert_eq!(run.report["unread"][0]["subject"], "file:/srv/app/closed");
    for host in ["h0", "h1", "h2"] {
        assert_eq!(
            of(&run.report, host, "/srv/app/conf")["cause"],
            of(&alone.report, "h0", "/srv/app/conf")["cause"]
        );
    }
    assert_eq!(
        of(&run.report, "h0", "/srv/app/key")["changes"],
        json!([{"attribute": "mode", "before": "0644", "after": "0664"}])
    );
    run.assert_says("Hosts\n  + file:/srv/app/new  added on h0  (high severity)\n      a new file, 4755 root:root");
    run.assert_says("+ALL ALL").assert_never_says("KEY-ONE");
    let entries = &run.report["drift"][0]["changes"][0];
    assert_eq!(entries["after"]["/srv/app/conf"]["content"], "port 81\n");
    assert!(
        entries["before"]["/srv/app/gone"].is_object()
            && entries["after"]["/srv/app/gone"].is_null()
    );

    machines[0].sh("cd /srv/app; chmod 755 closed; chmod 644 key; rm new");
    let waive = |subject: &str, accept: &str| {
        let note = "hosts = 'all'\nowner = 'o'\nreason = 'r'\nexpires = 2999-01-01";
        lab.append(
            "waivers.toml",
            &format!("[[waiver]]\nsubject = '{subject}'\naccept = {accept}\n{note}\n"),
        );
        drift("--waivers waivers.toml")
    };
    let some = waive("file:/srv/app/conf", "{ diff = \"-port 80\\n+port 81\" }");
    assert_eq!((some.code, &some.report["waived"]), (2, &json!(2)));
    assert_eq!(
        waive("/srv/app/g*", "'gone'").assert_ok().report["waived"],
        3
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_project_tells_each_cause_once_and_in_words() {
    let lab = lab();
    let machines = fleet(&lab);
    let central = Central::new(&lab, 1, "");
    // The agent dials from the lab's own network, as the command that recorded the baseline did.
    let _agent = central.cluster.agent("a", None, "", "");
    central.apply("manual", "").assert_ok();
    central.check(0, &[]);

    for (machine, content) in machines.iter().zip(["two", "odd", "two"]) {
        machine.sh(&format!(
            "echo 'port 81' >/srv/app/conf; echo {content} >/srv/tool"
        ));
    }
    assert_eq!(central.cluster.run("project check prod").code, 2);
    let mut alerts = central.alerts();
    alerts.sort_by_key(|alert| alert["subject"].to_string());
    assert_eq!(
        summaries(&alerts),
        [
            "New drift: /srv/app/conf changed on 3 hosts",
            "New drift: /srv/tool changed on 3 hosts"
        ]
    );
    assert_eq!(
        alerts[1]["change"],
        json!([
            "content: differs (known only by its hash)",
            "2 distinct contents; the rare ones are on h1"
        ])
    );
    let report = lab.run("drift prod.tfstate --report report.json").report;
    assert_eq!(listed(&central.history()), listed(&report));
    assert_eq!(
        alerts[0]["cause"],
        of(&report, "h0", "/srv/app/conf")["cause"]
    );

    // Neither a neighbour nor a further change on one host makes the others new.
    machines[0].sh("echo hello >/srv/app/new; echo three >/srv/tool");
    assert_eq!(central.cluster.run("project check prod").code, 2);
    let alerts = central.alerts();
    assert_eq!(
        BTreeSet::from_iter(summaries(&alerts)),
        [
            "New drift: /srv/app/new added on 1 host",
            "New drift: /srv/tool changed on 1 host"
        ]
        .into()
    );
    machines[0].sh("rm /srv/app/new; echo new >/srv/app/closed/inner");
    central.check(
        2,
        &[
            "New drift: /srv/app/closed/inner changed on 1 host",
            "Put back: /srv/app/new added on 1 host",
        ],
    );

    // What cannot be read is neither put back nor gone.
    machines[0].sh("chmod 700 /srv/app/closed");
    central.check(
        1,
        &[
            "1 host not read: Step could not be read",
            "New drift: /srv/app/closed changed on 1 host",
        ],
    );
    let history = central.history();
    let is_unconfirmed = |path| of(&history, "h0", path)["unconfirmed"].clone();
    assert_eq!(
        ["/srv/app/closed/inner", "/srv/app/conf"].map(is_unconfirmed),
        [true, false]
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_recheck_reads_every_host_whose_steps_have_changed() {
    let lab = lab();
    let machine = lab.machine().start();
    let central = Central::new(&lab, 1, "");
    let _agent = central.cluster.agent("a", None, "", "");
    let hosts = machine.hosts("web", 3);
    let mut state = State::of(&hosts, "name", &crate::hostname());
    central.set_state(&state, 1);
    central.apply("manual", "").assert_ok();
    central.check(0, &[]);

    // A new step, and then a changed one under the same serial.
    let recheck = || {
        let code = central.cluster.run("project recheck prod").code;
        (
            code,
            central
                .cluster
                .json("runs")
                .as_array()
                .unwrap()
                .last()
                .unwrap()["hosts"]
                .clone(),
        )
    };
    central.set_state(state.add(&hosts[0], "more", crate::missing()), 2);
    assert_eq!(recheck(), (2, json!(1)));
    let mut state = State::of(&hosts[..2], "name", &crate::hostname());
    central.set_state(
        state.add(&hosts[2], "name", file("/etc/hostname", "other\n")),
        2,
    );
    assert_eq!(recheck(), (2, json!(2)));
    assert_eq!(
        listed(&central.history()),
        ["web3 file:/etc/hostname changed".to_owned()].into()
    );
}

#[test]
#[ignore = "needs the lab"]
fn other_kinds_have_subjects_and_come_and_go() {
    let lab = lab();
    let host = lab.machine().start().host("h");
    let mut state = State::of([&host], "removed", &package("not-installed", Some("1")));
    state.add(&host, "added", package("sudo", None));
    state.add(&host, "unwanted", crate::hostname().absent());
    state.add(
        &host,
        "group",
        Step::new("group", json!({"name": "root", "gid": 7})),
    );
    state.add(&host, "hidden", crate::missing().sensitive("path"));
    let expected = [
        "h conn3x_file.site__hidden[\"h\"] removed",
        "h file:/etc/hostname added",
        "h group:root changed",
        "h package:not-installed removed",
        "h package:sudo added",
    ];
    assert_eq!(
        listed(&lab.drift(&state, &[]).report),
        expected.map(String::from).into()
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_content_that_many_hosts_share_is_stored_once() {
    let lab = lab();
    let machine = lab.machine().start();
    // Random, and long enough that compression cannot find one copy in the next.
    machine.sh("head -c 700000 /dev/urandom | base64 >/srv/large");
    let size_of_plan = |hosts: u16| {
        let state = State::of(
            &machine.hosts("web", hosts),
            "large",
            &file("/srv/large", "old\n"),
        );
        std::fs::write(lab.path("state"), state.to_json().to_string()).unwrap();
        lab.run("plan state --out p").assert_ok();
        std::fs::metadata(lab.path("p")).unwrap().len()
    };
    let (one, eight) = (size_of_plan(1), size_of_plan(8));
    assert!(one > 700_000 && eight < one + one / 10, "{one} {eight}");
    lab.run("apply p").assert_says("8 steps updated");
    lab.run("drift state").assert_ok();
}
