//! Ctrl-C and SIGTERM, wherever a command has got to.

use std::os::unix::process::ExitStatusExt;

use muster_lab::{Lab, Process, Service, State, eventually};

use crate::{hostname, lab};

fn start(lab: &Lab, arguments: &[&str]) -> Process {
    Process::start(lab.muster(&[]).args(arguments))
}

fn wait_for_file(lab: &Lab, name: &str) {
    eventually(&format!("{name} is there"), || lab.path(name).exists());
}

#[test]
#[ignore = "needs the lab"]
fn a_fetch_that_hangs_before_or_after_the_run_is_ended() {
    let lab = lab();
    let state = State::of([&lab.machine().start().host("h")], "f", &hostname());
    lab.append("state", &state.to_json().to_string());
    // It ends when muster does.
    let hang = "touch hanging; while echo >&2; do sleep 0.1; done";
    let after = format!("if mkdir first; then cat state; else {hang}; fi");
    for (signal, number) in [("INT", 2), ("TERM", 15)] {
        for command in [hang, &after] {
            lab.sh("rm -rf first hanging");
            let mut process = start(&lab, &["drift", "--state-command", command]);
            wait_for_file(&lab, "hanging");
            process.signal(signal);
            eventually("it ends", || process.has_ended());
            assert_eq!(process.wait().status.signal(), Some(number));
        }
    }
}

#[test]
#[ignore = "needs the lab"]
fn waiting_for_a_cluster_is_ended_and_a_second_signal_ends_a_drain() {
    let lab = lab();
    let (cluster, machine) = (lab.cluster(1, ""), lab.machine().start());
    let gate = muster_lab::state::guarded("unless", "touch /tmp/began; sleep 600");
    lab.append(
        "state",
        &State::of([&machine.host("h")], "g", &gate)
            .to_json()
            .to_string(),
    );
    let drift = [
        "drift",
        "state",
        "--read-timeout",
        "600",
        "--credentials",
        &cluster.admin,
    ];

    let mut agent = cluster.agent("a", None, "", "--allow guards");
    let run = start(&lab, &drift);
    eventually("the read has begun", || {
        machine.sh("ls /tmp").contains("began")
    });
    agent.signal("TERM");
    eventually("it drains", || agent.log().contains("draining"));
    eventually("it ends", || {
        agent.signal("TERM");
        agent.has_ended()
    });
    assert_eq!(agent.exit_code(), None);

    let [for_agent, for_controller] =
        ["agent", "controller"].map(|role| cluster.token(&format!("--role {role}")));
    cluster.controllers[0].0.signal("STOP");
    let connections = || {
        lab.sh("ss -Htn state established dport = 7400")
            .lines()
            .count()
    };
    let mut joining = [
        Service::new(&lab, "late", None, &format!("agent --join {for_agent}")),
        Service::new(
            &lab,
            "later",
            None,
            &format!("controller --listen 127.0.0.1:7400 --join {for_controller}"),
        ),
    ];
    drop(run);
    for service in &mut joining {
        eventually("nobody is connected", || connections() == 0);
        service.start();
        eventually("it has dialled", || connections() > 0);
        service.signal("TERM");
        assert_eq!(service.exit_code(), Some(0), "{}", service.log());
    }
    let submitting = start(&lab, &drift);
    eventually("it has dialled", || connections() > 0);
    submitting.signal("INT");
    let run = muster_lab::Run::new(submitting.wait(), &lab.path("none"));
    run.assert_fails("The run was not confirmed")
        .assert_says("Read 0 of 1");
}
