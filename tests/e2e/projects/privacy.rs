//! Who sees content that not every user of its host may read, and what a history keeps of a secret.

use muster_lab::State;
use muster_lab::state::file;

use super::central::Central;
use crate::lab;
use crate::web::{HTTP, page_for};

const PRIVATE: [&str; 4] = [
    "stored-closed",
    "found-closed",
    "stored-inner",
    "found-inner",
];

#[test]
#[ignore = "needs the lab"]
fn private_content_shows_only_to_those_who_could_read_it() {
    let lab = lab();
    let (central, machine) = (Central::new(&lab, 1, HTTP), lab.machine().start());
    let _agent = central.cluster.agent("a", None, "", "");
    machine.sh("mkdir -m 700 /srv/shut");
    let host = machine.host("h").sudo();
    let mut state = State::default();
    for (name, path) in [
        ("open", "/srv/open"),
        ("closed", "/srv/closed"),
        ("inner", "/srv/shut/inner"),
    ] {
        machine.write(path, &format!("found-{name}\n"));
        state.add(&host, name, file(path, &format!("stored-{name}\n")));
    }
    machine.sh("chmod 600 /srv/closed");
    state.add(&host, "gone", file("/srv/shut/gone", "stored-gone\n"));
    central.set_state(&state, 1);
    central.apply("manual", "").assert_ok();
    let checked = central.cluster.run("project check prod").stdout;
    let alerts = central.alerts();

    let token = central.cluster.token("--role viewer --name guest");
    lab.run(&format!("login {token}")).assert_ok();
    let as_viewer = |command: &str| {
        lab.run(&format!("{command} --credentials credentials.json"))
            .stdout
    };
    let pass = as_viewer("sign-in");
    let page = |path: &str| page_for(&lab, &central, &pass, path);
    let cause_pages = alerts.iter().map(|alert| {
        page(&format!(
            "/projects/prod/causes/{}",
            alert["cause"].as_str().unwrap()
        ))
    });
    let followed = central
        .cluster
        .run("runs 1 --markdown drift.md --junit drift.xml --report report.json");
    let direct = lab.drift(
        &state,
        &["--markdown", "direct.md", "--junit", "direct.xml"],
    );

    let for_anyone = [
        serde_json::to_string(&alerts).unwrap(),
        as_viewer("project history prod"),
        as_viewer("project history prod --json"),
        as_viewer("runs 1 --verbose --report viewer.json"),
        lab.sh("cat viewer.json"),
        page("/api/v1/projects/prod/causes"),
        cause_pages.collect(),
        lab.sh("cat drift.md"),
        lab.sh("cat drift.xml"),
        lab.sh("cat direct.md"),
        lab.sh("cat direct.xml"),
    ];
    for (position, output) in for_anyone.iter().enumerate() {
        assert!(
            output.contains("found-open") && output.contains("/srv/closed"),
            "{position}: {output}"
        );
        assert!(!output.contains("stored-gone"), "{output}");
        assert!(
            !PRIVATE.iter().any(|text| output.contains(text)),
            "{output}"
        );
    }
    for output in [
        checked,
        followed.stdout,
        direct.stdout,
        lab.sh("cat report.json"),
    ] {
        assert!(PRIVATE.iter().all(|text| output.contains(text)), "{output}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_further_change_to_a_secret_is_new_drift() {
    let lab = lab();
    let (central, machine) = (Central::new(&lab, 1, ""), lab.machine().start());
    let _agent = central.cluster.agent("a", None, "", "");
    let secret = file("/srv/secret", "first\n").sensitive("content");
    central.set_state(&State::of([&machine.host("h")], "secret", &secret), 1);
    central.apply("manual", "").assert_ok();
    let new = "New drift: /srv/secret changed on 1 host";

    machine.write("/srv/secret", "second\n");
    central.check(2, &[new]);
    central.check(2, &[]);
    machine.write("/srv/secret", "third\n");
    central
        .check(2, &[new])
        .assert_says("superseded")
        .assert_never_says("third");
    central.check(2, &[]);
    machine.write("/srv/secret", "first\n");
    central.check(0, &["Put back: /srv/secret changed on 1 host"]);
}
