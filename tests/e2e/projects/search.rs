//! Asking what is recorded: `muster find`, the page's search, and `muster recorded`.

use muster_lab::schema::conforming;
use muster_lab::state::{file, sha256};
use muster_lab::{Lab, State};
use serde_json::{Value, json};

use super::central::Central;
use super::fleet::{CONFIG, Fleet};
use crate::lab;
use crate::web::{HTTP, api, page_for, site};

fn answer(lab: &Lab, flags: &str) -> Value {
    let run = lab.run(&format!("find --json {flags}"));
    conforming("find", run.assert_ok().stdout.parse().unwrap())["answers"][0].take()
}

/// The hosts of each match, and whether they have drifted to it.
fn hosts(answer: &Value) -> Value {
    let matches = answer["matches"].as_array().unwrap().iter();
    matches
        .map(|it| json!([it["hosts"], it["drifted"]]))
        .collect()
}

#[test]
#[ignore = "needs the lab"]
fn a_search_answers_from_the_baseline_and_the_drift_and_says_what_it_cannot() {
    let lab = lab();
    let fleet = Fleet::new(&lab, Central::new(&lab, 1, HTTP), 3, 3);
    fleet.check();
    let viewer = fleet.central.user("viewer", "--role viewer");
    let find = |flags: &str| answer(&lab, &format!("--project prod {flags} {viewer}"));
    let [old, new] =
        ["workers = 4\n", "workers = 8\n"].map(|text| format!("--value {}", sha256(text)));
    assert_eq!(
        hosts(&find(&old)),
        json!([[["web1", "web2", "web3"], false]])
    );

    fleet.web(1).sh(&format!(
        "echo 'workers = 8' >{CONFIG}; useradd -u 4242 intruder"
    ));
    fleet.web(2).write(CONFIG, "workers = 8\n");
    fleet
        .run("project check prod --limit nope")
        .assert_fails("matches no host");
    let limited = fleet.run("project check prod --limit web1");
    limited.assert_says("prod, only web1: Drift on 1 of 1 host");
    assert_eq!(
        hosts(&find(&new)),
        json!([[["web1"], true]]),
        "web2 was not read"
    );
    assert_eq!(hosts(&find(&old)), json!([[["web2", "web3"], false]]));
    assert_eq!(
        hosts(&find("--subject user:* --value 4242")),
        json!([[["web1"], true]])
    );
    let aged = find(&old);
    assert_eq!(
        aged["oldest_read"],
        fleet.central.host("web3")["last_good_read"]
    );
    assert_eq!(
        aged["newest_read"],
        fleet.central.host("web1")["last_good_read"]
    );

    fleet
        .run(&format!(
            "project accept prod --subject {CONFIG} --reason CHG-1"
        ))
        .assert_ok();
    assert_eq!(hosts(&find(&new)), json!([[["web1"], false]]));
    fleet.shut_down(3, &[3]);
    fleet.check();
    assert_eq!(
        hosts(&find(&new)),
        json!([[["web1"], false], [["web2"], true]])
    );
    let gaps = json!([{"reason": "unread", "host_count": 1, "hosts": ["web3"]}, {"reason": "not_watched", "host_count": 2, "hosts": ["web1", "web2"]}]);
    assert_eq!(find("--subject package:openssl")["not_covered"], gaps);
    assert_eq!(
        find("--value workers")["matches"],
        json!([]),
        "content is not searched"
    );

    let changes = find("--limit web1 --since yesterday")["changes"].take();
    let changes = Value::from_iter(
        changes
            .as_array()
            .unwrap()
            .iter()
            .map(|it| json!([it["subject"], it["status"]])),
    );
    assert_eq!(
        changes,
        json!([
            ["file:/etc/app/app.conf", "accepted"],
            ["user:intruder", "known"]
        ])
    );
    assert_eq!(find("--since 2999-01-01")["changes"], json!([]));

    let pass = lab.run(&format!("sign-in {viewer}")).stdout;
    let path = format!("/find?value={}", sha256("workers = 8\n"));
    assert_eq!(
        api(&lab, &site(&fleet.central, 0), pass.trim(), &path)["answers"][0],
        find(&new)
    );
    let page = page_for(&lab, &fleet.central, &pass, "/find?q=INTRUDER");
    assert!(
        page.contains("user:intruder") && page.contains("not covered"),
        "{page}"
    );

    let recorded = format!("recorded --host web1 --subject {CONFIG}");
    lab.run(&format!("{recorded} --project prod {viewer}"))
        .assert_fails("needs admin or operator or runner");
    assert_eq!(
        fleet.run(&format!("{recorded} --project prod")).stdout,
        "workers = 8\n"
    );
    assert_eq!(
        fleet.central.audited("baseline.read"),
        [format!("admin prod: {CONFIG} of web1")]
    );

    fleet.run("project export prod --out baseline").assert_ok();
    assert_eq!(
        hosts(&answer(&lab, &format!("baseline {old} --limit web:!web3"))),
        json!([[["web2"], false]])
    );
    lab.run("find baseline --subject user:root")
        .assert_says("3 hosts: web1, web2, web3")
        .assert_says("As read ");
    lab.run("find baseline --subject root")
        .assert_fails("a subject starts with its class");
    lab.run("find baseline --since 1d")
        .assert_fails("needs a project");
    let motd = lab.run("recorded baseline --host web2 --subject file:/etc/motd");
    assert_eq!(
        (&*motd.stdout, &*motd.stderr),
        (
            "welcome\n",
            "Recorded with mode 0644, owner root, group root.\n"
        )
    );
    lab.run("recorded baseline --host web2 --subject /etc/paused")
        .assert_fails("was absent");
    lab.run("recorded baseline --host web2 --subject user:root")
        .assert_fails("is not kept");
}

#[test]
#[ignore = "needs the lab"]
fn a_state_is_searched_by_its_facts_and_keeps_its_secrets() {
    let lab = lab();
    let (central, machine) = (Central::new(&lab, 1, ""), lab.machine().start());
    let _agent = central.cluster.agent("a", None, "", "");
    let both = machine.hosts("h", 2);
    let coloured = "\x1b[1mwelcome\r\n";
    let mut state = State::of(&both, "motd", &file("/etc/motd", coloured));
    state.add(
        &both[0],
        "key",
        file("/etc/key", "hunter2-hunter2").sensitive("content"),
    );
    central.set_state(&state, 1);
    machine.write("/etc/motd", coloured);
    machine.write("/etc/key", "hunter2-hunter2");
    machine.sh("chmod 664 /etc/motd");
    central.apply("manual", "").assert_ok();
    central.cluster.run("project check prod");

    let of_project = format!("--credentials {}", central.cluster.admin);
    for source in ["prod.tfstate", &of_project] {
        let all = lab.run(&format!("find --json {source}"));
        all.assert_says("file:/etc/key")
            .assert_never_says("hunter2")
            .assert_never_says(&sha256("hunter2-hunter2"));
    }
    assert_eq!(
        hosts(&answer(
            &lab,
            "prod.tfstate --subject /etc/motd --value 0644"
        )),
        json!([[["h1", "h2"], false]])
    );
    assert_eq!(
        hosts(&answer(
            &lab,
            &format!("{of_project} --subject /etc/motd --value 0664")
        )),
        json!([[["h1", "h2"], true]])
    );

    assert_eq!(
        lab.run("recorded prod.tfstate --host h2 --subject /etc/motd")
            .stdout,
        coloured
    );
    let key = "recorded prod.tfstate --host h1 --subject /etc/key";
    lab.run(key)
        .assert_fails("--show-sensitive")
        .assert_never_says("hunter2");
    assert_eq!(
        lab.run(&format!("{key} --show-sensitive")).stdout,
        "hunter2-hunter2"
    );
}
