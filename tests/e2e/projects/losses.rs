//! Nothing is lost to a receiver that refuses alerts, or to a project that is removed.

use muster_lab::State;
use muster_lab::state::file;

use super::central::{Central, summaries};
use crate::lab;

#[test]
#[ignore = "needs the lab"]
fn a_refused_alert_is_sent_shorter_and_a_channel_that_missed_it_is_told_later() {
    let lab = lab();
    let (central, machine) = (Central::new(&lab, 1, ""), lab.machine().start());
    let _agent = central.cluster.agent("a", None, "", "");
    let motd = file("/etc/motd", "welcome\n");
    central.set_state(&State::of([&machine.host("h")], "motd", &motd), 1);
    central.apply("manual", "").assert_ok();
    machine.write("/etc/motd", &"edited\n".repeat(40));

    central.write("hooks.status", "413");
    central.cluster.run("project check prod");
    // Both the alert and the first attempt to catch up.
    muster_lab::eventually("the channel has missed it twice", || {
        central.status()["channels"][0]["dropped"] == 2
    });
    let sizes = Vec::from_iter(
        central
            .posts("/hook")
            .iter()
            .map(|post| post["body"].to_string().len()),
    );
    assert!(sizes[0] > sizes[1] && sizes[1] > sizes[2], "{sizes:?}");

    central.write("hooks.status", "200");
    central.cluster.run("project check prod");
    muster_lab::eventually("the channel is told", || {
        central.status()["channels"][0]["delivered"] == 1
    });
    assert_eq!(
        summaries(&central.alerts()),
        ["Still open. New drift: /etc/motd changed on 1 host"]
    );
    central.check(2, &[]);
}

#[test]
#[ignore = "needs the lab"]
fn a_removed_project_returns_with_its_history() {
    let lab = lab();
    let (central, machine) = (Central::new(&lab, 1, ""), lab.machine().start());
    let _agent = central.cluster.agent("a", None, "", "");
    central.set_state(&State::of([&machine.host("h")], "f", &crate::missing()), 1);
    central.apply("manual", "").assert_ok();
    central.check(2, &["New drift: /etc/missing gone on 1 host"]);
    let first_seen = central.host("h")["drift"][0]["first_seen"].take();

    central.cluster.run("project remove prod").assert_ok();
    central
        .cluster
        .run("project history prod")
        .assert_fails("prod");
    central.apply("manual", "").assert_ok();
    central.check(2, &["Still open. New drift: /etc/missing gone on 1 host"]);
    assert_eq!(central.host("h")["drift"][0]["first_seen"], first_seen);
    assert_eq!(central.history()["checks"].as_array().unwrap().len(), 2);
}
