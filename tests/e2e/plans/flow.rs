//! From a state to a plan and back.

use std::os::unix::fs::PermissionsExt;

use muster_lab::state::{file, guarded, sha256, write_only};
use muster_lab::{Dead, Lab, Machine, State};
use serde_json::{Value, json};

use super::{STATE, drifted, json, read, shell, shown, write};
use crate::{hostname, lab};

const FOREIGN: &str = r#"{"mode":"managed","type":"cloud_disk","name":"d","later":1.10,"instances":[{"attributes":{"size":12345678901234567890123.000,"tag":"\u003c"}}]}"#;

/// Plans, shows and applies with these flags, on a state with secrets and another provider's resource.
fn record_drift(lab: &Lab, machine: &Machine<'_>, flags: &str) {
    let (mut state, host) = (drifted(machine), machine.hosts("web", 1).remove(0));
    machine.write("/etc/secret", "hunter3\n");
    machine.sh("head -c 2000000 /dev/zero >/etc/large");
    state.add(
        &host,
        "secret",
        file("/etc/secret", "hunter2\n").sensitive("content"),
    );
    state.add(&host, "token", write_only("/etc/secret", "hunter2\n"));
    state.add(
        &host,
        "large",
        file("/etc/large", "small\n").with("mode", "0600"),
    );
    let before = state
        .to_json()
        .to_string()
        .replace(r#""resources":["#, &format!(r#""resources":[{FOREIGN},"#));
    write(lab, STATE, &before);

    let plan = lab.run(&format!(
        "plan -refresh-only -detailed-exitcode -out=fleet.plan --report report.json {flags}"
    ));
    assert_eq!(
        (
            plan.assert_never_says("hunter").code,
            &plan.report["counts"]["changed"]
        ),
        (2, &json!(4))
    );
    assert_eq!(
        lab.path("fleet.plan")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    let show = lab.run("show fleet.plan");
    assert!(plan.stdout.starts_with(&show.assert_ok().stdout));
    assert_eq!(
        show.stdout.split("Planned at").next().unwrap(),
        include_str!("show.txt")
    );
    lab.run("show --json fleet.plan")
        .assert_never_says("hunter")
        .assert_never_says(&sha256("hunter3\n"))
        .assert_never_says("hmac-sha256");
    let secret = &shown(lab, "--show-sensitive fleet.plan")["resource_drift"][3]["change"];
    assert_eq!(
        (
            &secret["after"]["content"],
            &secret["after_sensitive"]["content"]
        ),
        (&json!("hunter3\n"), &json!(true))
    );

    let logins = machine.logins();
    machine.write("/etc/motd", "edited after the plan\n");
    let apply = lab.run("apply fleet.plan");
    apply
        .assert_ok()
        .assert_says("3 steps updated and 1 removed")
        .assert_says("put the configuration back");
    apply
        .assert_says("no longer watched by muster:\n  conn3x_file.site__gone")
        .assert_says("too large to fetch:\n  conn3x_file.site__large");
    assert_eq!(
        (machine.logins(), read(lab, "terraform.tfstate.backup")),
        (logins, before)
    );
    assert!(read(lab, STATE).contains(FOREIGN));

    let mut expected = State::of([&host], "clean", &hostname());
    expected
        .add(&host, "motd", file("/etc/motd", "edited\n"))
        .add(&host, "token", write_only("/etc/secret", "hunter3\n"));
    expected.add(
        &host,
        "secret",
        file("/etc/secret", "hunter3\n").sensitive("content"),
    );
    expected.add(
        &host,
        "large",
        file("/etc/large", "small\n").with("mode", "0600"),
    );
    let after = json(lab, STATE);
    assert_eq!(
        (
            &after["serial"],
            &after["resources"].as_array().unwrap()[1..]
        ),
        (
            &json!(8),
            &expected.to_json()["resources"].as_array().unwrap()[..]
        )
    );
    lab.run("apply fleet.plan")
        .assert_fails("moved from serial 7 to 8");
}

#[test]
#[ignore = "needs the lab"]
fn an_applied_plan_records_what_was_read_and_nothing_else() {
    let lab = lab();
    record_drift(&lab, &lab.machine().start(), "");
}

#[test]
#[ignore = "needs the lab"]
fn a_cluster_gives_the_same_plan() {
    let lab = lab();
    let (machine, cluster) = (lab.machine().start(), lab.cluster(1, ""));
    let _agent = cluster.agent("one", None, "--zone lab --network 127.0.0.0/8", "");
    record_drift(&lab, &machine, &format!("--credentials {}", cluster.admin));
    cluster
        .run("runs 1 --verbose")
        .assert_says("site__secret")
        .assert_never_says("hunter");
}

#[test]
#[ignore = "needs the lab"]
fn a_plan_without_drift_leaves_the_state_untouched() {
    let lab = lab();
    let machine = lab.machine().start();
    let state = State::of(&machine.hosts("web", 2), "name", &hostname()).to_json();
    write(&lab, STATE, &state);
    lab.run("plan --detailed-exitcode --out p")
        .assert_ok()
        .assert_says("No changes.");
    assert_eq!(shown(&lab, "p")["complete"], true);
    lab.run("apply p")
        .assert_ok()
        .assert_says("stays at serial 7");
    assert_eq!(
        (
            read(&lab, STATE),
            lab.path("terraform.tfstate.backup").exists()
        ),
        (state.to_string(), false)
    );

    lab.run("plan --limit web1 --out p")
        .assert_ok()
        .assert_says("This plan is partial")
        .assert_never_says("No changes.");
    let partial = shown(&lab, "p");
    assert_eq!(
        (&partial["complete"], &partial["muster"]["selection"]),
        (&json!(false), &json!("--limit web1"))
    );
}

#[test]
#[ignore = "needs the lab"]
fn only_a_silent_host_is_a_warning() {
    let lab = lab();
    let machine = lab.machine().start();
    let mut state = drifted(&machine);
    state.add(
        &lab.dead_hosts("down", 1, Dead::Refusing)[0]
            .clone()
            .with("timeout", "1s"),
        "motd",
        file("/etc/motd", "managed\n"),
    );
    write(&lab, STATE, state.to_json());
    lab.run("plan --out silent.plan")
        .assert_ok()
        .assert_says("Warning: Host not reachable during refresh");
    let plan = shown(&lab, "silent.plan");
    assert_eq!(
        (
            &plan["complete"],
            &plan["errored"],
            &plan["unread"][0]["cause"]
        ),
        (&json!(false), &json!(false), &json!("unreachable"))
    );
    assert_eq!(
        plan["counts"],
        json!({"unchanged": 1, "changed": 1, "gone": 1, "skipped": 0, "unread": 1})
    );
    lab.run("apply silent.plan --state-out next")
        .assert_ok()
        .assert_says("1 step not read");
    assert_eq!(
        json(&lab, "next")["resources"][1]["instances"][1],
        state.to_json()["resources"][2]["instances"][1]
    );

    // This guard ends only once the test lets it, so the plan cannot have waited for it.
    let hosts = machine.hosts("other", 2);
    state.add(
        &hosts[0].clone().with("user", "nobody"),
        "clean",
        hostname(),
    );
    state.add(
        &hosts[1],
        "slow",
        guarded("unless", "until [ -e /tmp/open ]; do sleep 0.1; done"),
    );
    write(&lab, STATE, state.to_json());
    lab.run("plan --read-timeout 1h --out failed.plan")
        .assert_fails("Login failed")
        .assert_never_says("Run stopped");
    assert!(!lab.path("failed.plan").exists());
    machine.sh("touch /tmp/open");
    lab.run("plan --keep-going --out failed.plan")
        .assert_fails("This plan is incomplete: 2 steps not read");
    assert_eq!(shown(&lab, "failed.plan")["errored"], true);
}

#[test]
#[ignore = "needs the lab"]
fn the_stream_has_the_lines_of_opentofu() {
    let lab = lab();
    let machine = lab.machine().start();
    write(&lab, STATE, drifted(&machine).to_json());
    let lines = |flags: &str| {
        Vec::<Value>::from_iter(
            lab.run(&format!("plan -json {flags}"))
                .stdout
                .lines()
                .map(|line| line.parse().unwrap()),
        )
    };
    let stream = lines("");
    let kinds = Vec::from_iter(stream.iter().map(|line| line["type"].as_str().unwrap())).join(" ");
    assert_eq!(
        kinds,
        format!(
            "version {}resource_drift resource_drift change_summary",
            "refresh_start refresh_complete ".repeat(3)
        )
    );
    let resource = json!({"addr": "conn3x_file.site__gone[\"web1\"]", "module": "", "resource": "conn3x_file.site__gone[\"web1\"]",
        "implied_provider": "conn3x", "resource_type": "conn3x_file", "resource_name": "site__gone", "resource_key": "web1"});
    assert_eq!(
        stream[7]["change"],
        json!({"resource": resource, "action": "delete"})
    );
    assert_eq!(lines("no-such-state")[1]["diagnostic"]["severity"], "error");
}

#[test]
#[ignore = "needs the lab"]
fn a_state_that_can_only_be_read_gets_a_file_to_push() {
    let lab = lab();
    let machine = lab.machine().start();
    write(&lab, "kept", drifted(&machine).to_json());
    for plan in [
        "muster plan --state-command 'echo >>pulls; cat kept' --out p",
        "cat kept | muster plan - --out p",
    ] {
        shell(&lab, plan).assert_ok();
        let pulls = read(&lab, "pulls");
        lab.run("apply p").assert_fails("--state-out");
        lab.run("apply p --state-out next")
            .assert_ok()
            .assert_says("conn3x state push next");
        assert_eq!(
            (&json(&lab, "next")["serial"], read(&lab, "pulls")),
            (&json!(8), pulls)
        );
        assert_eq!(lab.run("apply p --state-out -").stdout, read(&lab, "next"));
        shell(
            &lab,
            "muster apply p --state-out other --state-command 'cat next'",
        )
        .assert_fails("moved from serial 7 to 8");
    }
    shell(
        &lab,
        "muster drift --state-command 'echo no credentials >&2; exit 3'",
    )
    .assert_fails("no credentials");

    let moving = "--state-command 'cat kept; cp next kept' --report report.json";
    let run = shell(&lab, &format!("muster drift {moving}"));
    assert_eq!(
        run.assert_says("from serial 7 to 8").report["state"]["serial_afterwards"],
        8
    );
}
