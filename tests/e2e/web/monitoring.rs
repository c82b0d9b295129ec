//! Health, metrics, and the alert rules in `deploy/prometheus/`.

use muster_lab::{Host, State, eventually};

use super::{HTTP, api, curl, pass, site};
use crate::projects::central::Central;
use crate::{hostname, lab, missing};

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/prometheus");

#[test]
#[ignore = "needs the lab"]
fn metrics_feed_the_rules_and_a_cut_off_controller_says_so() {
    let lab = lab();
    let (central, machine) = (Central::new(&lab, 3, HTTP), lab.machine().start());
    let _agent = central
        .cluster
        .agent("a", None, "--zone eu --network 127.2.0.0/16", "");
    let mut state = State::of(
        &[machine.host("telltale1"), machine.host("telltale2")],
        "f",
        &missing(),
    );
    state.add(&machine.host("telltale3"), "name", hostname());
    central.set_state(
        state.add(&Host::new("telltale4", "127.3.0.1", 1), "name", hostname()),
        1,
    );
    let waiver = "step = '*'\nhosts = '*1'\naccept = 'gone'\nowner = 'ops'\nreason = 'a trial'\nexpires = 2999-01-01";
    central.write("waivers.toml", &format!("[[waiver]]\n{waiver}"));
    central
        .apply("manual", "waivers = 'waivers.toml'")
        .assert_ok();
    central.cluster.run("project check prod");
    let pass = pass(&central);

    let follower = (central.cluster.leader() + 1) % 3;
    let (site, network) = (
        site(&central, follower),
        &central.cluster.controllers[follower].1,
    );
    let get = |path: &str| curl(&lab, &["-k", &format!("{site}{path}")]);
    let mut metrics = String::new();
    eventually("the follower has all", || {
        metrics = get("/metrics").1;
        let has = |line: &str| metrics.contains(&format!("\nmuster_{line}"));
        has(r#"raft_voters{state="connected"} 3"#)
            && has(r#"agents{zone="eu",state="connected"} 1"#)
            && has("coverage")
    });
    for line in [
        r#"coverage_ratio{project="prod"} 0.75"#,
        r#"hosts{project="prod",verdict="drifted"} 1.0"#,
        r#"drifted_steps{project="prod",state="waived"} 1.0"#,
        r#"unread_hosts{project="prod",cause="no_agent"} 1.0"#,
    ] {
        assert!(
            metrics.lines().any(|it| it == format!("muster_{line}")),
            "{line}\n{metrics}"
        );
    }
    for line in [
        r#"last_complete_check_age_seconds{project="prod"} "#,
        r#"certificate_expiry_timestamp_seconds{holder="agent"} "#,
    ] {
        assert!(
            metrics.contains(&format!("\nmuster_{line}")),
            "{line}\n{metrics}"
        );
    }
    assert!(
        !metrics.contains("telltale")
            && metrics
                .lines()
                .all(|it| it.starts_with('#') || it.starts_with("muster_"))
    );
    lab.append("metrics", &metrics);
    lab.sh("promtool check metrics <metrics");
    lab.sh(&format!(
        "cd {RULES}; promtool check rules rules.yml; promtool test rules rules.test.yml"
    ));
    for name in lab
        .sh(&format!("grep -o 'muster_[a-z_]*' {RULES}/rules.yml"))
        .lines()
    {
        assert!(
            metrics.contains(&format!("# TYPE {name} gauge")),
            "the rules use {name}"
        );
    }

    // Only its Raft traffic is cut, in both directions.
    let rules = "chain i { type filter hook input priority 0; iif eth0 tcp dport 7400 drop; iif eth0 tcp sport 7400 drop; }";
    lab.sh(&format!(
        "{} nft 'table inet cut {{ {rules}; }}'",
        network.wrapper().join(" ")
    ));
    eventually("it is no longer ready", || get("/readyz").0 == 503);
    assert_eq!(
        (
            get("/healthz").0,
            get("/metrics").1.contains("muster_hosts")
        ),
        (200, false)
    );
    assert_eq!(api(&lab, &site, &pass, "/projects")["stale"], true);
    assert!(
        curl(&lab, &["-k", "--oauth2-bearer", &pass, &site])
            .1
            .contains("may be out of date.</p><section")
    );
    lab.heal(network);
    eventually("it is ready again", || get("/readyz").0 == 200);
}
