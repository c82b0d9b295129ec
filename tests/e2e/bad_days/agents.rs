//! Whose fault it is.

use muster_lab::state::guarded;
use muster_lab::{Dead, State};

use crate::{hostname, lab};

#[test]
#[ignore = "needs the lab"]
fn the_hosts_of_a_misconfigured_agent_go_to_a_sound_one_and_it_is_named() {
    let lab = lab();
    let cluster = lab.cluster(1, "");
    let hosts = lab.machine().start().hosts("h", 8);
    let state = State::of(&hosts, "g", &guarded("unless", "true"));
    lab.sh("touch empty; ssh-keygen -q -t ed25519 -N '' -f other");
    for (cause, flags) in [
        ("settings", "--allow guards --known-hosts missing"),
        ("host_key", "--allow guards --known-hosts empty"),
        ("login", "--allow guards --map-identity ./id=other"),
        ("not_permitted", ""),
    ] {
        let broken = cluster.agent(cause, None, "", flags);
        let sound = cluster.agent(&format!("sound-{cause}"), None, "", "--allow guards");
        let run = cluster.drift(&state, "");
        run.assert_clean(8)
            .assert_says(&format!("Warning: Agent {cause} could not read"));
        let fault = &run.report["agent_faults"][0];
        assert_eq!(
            (&fault["agent"], &fault["cause"]),
            (&cause.into(), &cause.into())
        );
        cluster.wait_for("agents", cause, |it| {
            it["problem"]
                .as_str()
                .is_some_and(|it| it.starts_with("failed on"))
        });
        cluster.wait_for("agents", &sound.name, |it| it["problem"].is_null());
        assert!(
            broken.log().contains("a host was not read"),
            "{}",
            broken.log()
        );
    }

    let _alone = cluster.agent("alone", None, "", "--allow guards --known-hosts later");
    cluster
        .drift(&state, "")
        .assert_says("On agent alone: The known_hosts file later cannot be used");
    cluster
        .run("status")
        .assert_says("failed on 8 hosts in run 5: Settings cannot be used");
    lab.sh("cp known_hosts later");
    cluster.drift(&state, "").assert_clean(8);
    cluster.run("status").assert_never_says("failed on");
}

#[test]
#[ignore = "needs the lab"]
fn runs_that_share_a_silent_host_wait_for_it_once() {
    let lab = lab();
    let cluster = lab.cluster(1, "");
    let _agent = cluster.agent("a", None, "", "");
    let host = lab
        .dead_hosts("h", 1, Dead::Mute)
        .remove(0)
        .with("timeout", "8s");
    let state = State::of([&host], "f", &hostname());
    // The host accepts nothing, so its backlog counts the dials.
    let dials = || {
        lab.sh("ss -Hltn '( sport < 7000 )' | awk '{ print $2 }'")
            .parse::<u32>()
            .unwrap()
    };

    for run in [(); 4].map(|()| cluster.start_drift(&state, "")) {
        run().assert_finds(&["f@h1 unread:unreachable"]);
    }
    assert_eq!(dials(), 1);

    // A later run takes no earlier one's word.
    let state = State::of([&host.with("timeout", "1s")], "f", &hostname());
    cluster
        .drift(&state, "")
        .assert_finds(&["f@h1 unread:unreachable"]);
    assert_eq!(dials(), 2);
}
