//! muster's own limits, and those of others.

use muster_lab::state::guarded;
use muster_lab::{State, eventually};

use crate::projects::central::Central;
use crate::{hostname, lab, missing};

#[test]
#[ignore = "needs the lab"]
fn runs_past_the_limit_wait_for_their_turn() {
    let lab = lab();
    let (cluster, machine) = (lab.cluster(1, ""), lab.machine().start());
    let _agent = cluster.agent("a", None, "", "--allow guards --parallelism 2");
    let gate = guarded("unless", "while [ ! -e /tmp/open ]; do sleep 0.1; done");
    let state = State::of([&machine.host("h")], "g", &gate);
    lab.append("state", &state.to_json().to_string());
    for number in 0..70 {
        let path = lab.path("state");
        let project = format!(
            "[[project]]\nname = 'p{number}'\nstate = {path:?}\nschedule = '@yearly'\nread-timeout = '5m'\n"
        );
        lab.append("projects.toml", &project);
    }
    cluster.run("project apply projects.toml").assert_ok();
    eventually("the limit is reached", || {
        cluster.json("runs").as_array().unwrap().len() == 64
    });

    let run = cluster.start_drift(&state, "");
    machine.write("/tmp/open", "");
    run().assert_clean(1);
    let standings = || {
        Vec::from_iter(
            cluster.json("project list")["projects"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["standing"].clone()),
        )
    };
    eventually("all are checked", || {
        standings().iter().all(|it| it != "unchecked")
    });
    assert_eq!(standings(), ["clean"; 70]);
}

#[test]
#[ignore = "needs the lab"]
fn a_run_that_failed_for_want_of_a_quorum_never_starts() {
    let lab = lab();
    let mut cluster = lab.cluster(3, "");
    let state = State::of([&lab.machine().start().host("h")], "f", &hostname());
    let followers = [1, 2].map(|offset| (cluster.leader() + offset) % 3);
    for follower in followers {
        cluster.controllers[follower].0.kill();
    }
    cluster.drift(&state, "").assert_fails("no quorum");
    cluster.controllers[followers[0]].0.start();
    cluster.leader();
    assert_eq!(cluster.json("runs"), serde_json::json!([]));
}

#[test]
#[ignore = "needs the lab"]
fn a_status_of_many_megabytes_is_shown() {
    let lab = lab();
    let cluster = lab.cluster(1, "");
    let networks = String::from_iter(
        (0..1200).map(|n| format!(" --network host-{n:04}.{}.internal", "x".repeat(28))),
    );
    for _ in 0..80 {
        cluster.token(&format!("--role agent --zone eu{networks}"));
    }
    assert!(cluster.run("status").assert_ok().stdout.len() > 4 << 20);
    cluster
        .run(&format!("token --role agent{networks}{networks}"))
        .assert_fails("may take 64 KiB");
}

#[test]
#[ignore = "needs the lab"]
fn slack_is_paced_and_its_reason_and_its_pause_are_heeded() {
    let lab = lab();
    let central = Central::new(&lab, 1, "");
    let _agent = central.cluster.agent("a", None, "", "");
    central.set_state(
        &State::of([&lab.machine().start().host("h")], "f", &missing()),
        1,
    );
    let slack = |path: &str| {
        format!(
            "[[project.notify]]\nname = 'chat'\nslack = '{}/{path}'",
            central.receiver
        )
    };
    central.apply("manual", &slack("limited")).assert_ok();
    central.cluster.run("project check prod");
    eventually("the reason shows", || {
        central
            .cluster
            .run("project list")
            .stdout
            .contains("rate_limited")
    });
    for _ in 0..3 {
        central.cluster.run("project test-alert prod").assert_ok();
    }
    assert_eq!(central.posts("/limited").len(), 1);

    // Another address need not wait for the first one's pause.
    central.apply("manual", &slack("slack")).assert_ok();
    central.drain("chat");
    assert_eq!(central.posts("/slack").len(), 4);
}

#[test]
#[ignore = "needs the lab"]
fn validate_refuses_what_a_cluster_would() {
    let lab = lab();
    let project =
        |number, rest: &str| format!("[[project]]\nname = 'p{number}'\nstate = '/s'\n{rest}\n");
    let validate = |text: String| {
        std::fs::write(lab.path("projects.toml"), text).unwrap();
        lab.run("project validate projects.toml")
    };
    let many = |count, rest| String::from_iter((0..count).map(|number| project(number, rest)));
    lab.append("waivers.toml", &format!("#{}\n", "x".repeat(1_040_000)));
    validate(many(1000, "schedule = 'manual'"))
        .assert_ok()
        .assert_says("drift of p0, p1, p2, p3, p4 and 995 more");
    validate(many(1001, "schedule = 'manual'")).assert_fails("more than the 1000 projects");
    validate(many(16, "schedule = 'manual'\nwaivers = 'waivers.toml'")).assert_ok();
    lab.cluster(1, "")
        .run("project apply projects.toml")
        .assert_ok();
    validate(many(17, "schedule = 'manual'\nwaivers = 'waivers.toml'"))
        .assert_fails("larger than 16 MiB");
    validate(project(0, "schedule = '0 0 6 * 1 * 2026'")).assert_fails("Leave out the year");
    validate(project(0, "schedule = '1h'\nheartbeat = 'nowhere'"))
        .assert_fails("`heartbeat` must be");

    let with_secret = |secret: &str| {
        project(
            0,
            &format!(
                "schedule = '1h'\nnotify = [{{ webhook = 'http://localhost', secret = '{secret}' }}]"
            ),
        )
    };
    let refusal = validate(with_secret("short")).stderr;
    let advised = lab.sh(refusal
        .split('`')
        .find(|part| part.contains("openssl"))
        .unwrap());
    assert!(advised.starts_with("whsec_"), "{advised}");
    validate(with_secret(&advised)).assert_ok();
    validate(with_secret(advised.trim_end_matches('='))).assert_ok();
}
