//! What someone on call reads.

use muster_lab::state::{Step, file, guarded, package, sha256};
use muster_lab::{Dead, State};
use serde_json::json;

use crate::{hostname, lab, missing};

#[test]
#[ignore = "needs the lab"]
fn one_change_on_many_hosts_is_one_entry() {
    let lab = lab();
    let machine = lab.machine().setup("rm /var/log/dpkg.log").start();
    let mut state = State::default();
    for host in machine.hosts("web", 12) {
        let (path, name) = (format!("/srv/{}", host.name), &host.name);
        let on_host = match name.as_str() {
            "web7" => "workers 1\r\n",
            "web9" => "workers 4\n",
            _ => "workers 8\n",
        };
        machine.write(&path, &format!("name {name}\n{on_host}"));
        state.add(
            &host,
            "conf",
            file(&path, &format!("name {name}\nworkers 4\n")),
        );
    }
    let db = machine.host("db");
    state.add(&db, "motd", missing()).add(
        &db,
        "jq",
        package("jq", Some("1")).with("installed_version", ()),
    );
    state
        .add(&db, "swap", Step::new("windows_acl", json!({})))
        .add(&db, "later", missing().with("skipped", true));

    let run = lab.drift(&state, &[]);
    let without_time = |line: &str| match line.split_once("changed at ") {
        Some((start, _)) => format!("{start}changed at TIME\n"),
        None => format!("{line}\n"),
    };
    assert_eq!(
        String::from_iter(run.stdout.lines().map(without_time)),
        include_str!("report.txt")
    );
    let verbose = lab.drift(&state, &["--verbose"]).stdout;
    assert_eq!(verbose.matches("\"]  changed\n").count(), 11);
    assert_eq!(
        run.report["drift"][0],
        json!({"address": "conn3x_file.site__conf[\"web1\"]", "host": "web1", "kind": "changed", "agent": "local", "changes": [
            {"attribute": "content", "before": "name web1\nworkers 4\n", "after": "name web1\nworkers 8\n"},
            {"attribute": "sha256", "before": sha256("name web1\nworkers 4\n"), "after": sha256("name web1\nworkers 8\n")},
        ]})
    );
    assert_eq!(
        run.report["counts"],
        json!({"unchanged": 2, "changed": 11, "gone": 1, "skipped": 1, "unread": 1})
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_few_dead_hosts_or_unsupported_kinds_can_be_allowed() {
    let lab = lab();
    let live = lab.machine().start().hosts("web", 8);
    let dead = lab
        .dead_hosts("down", 2, Dead::Refusing)
        .into_iter()
        .map(|host| host.with("timeout", "100ms"));
    let mut state = State::of(
        &dead.chain(live.clone()).collect::<Vec<_>>(),
        "f",
        &hostname(),
    );
    for (allowance, code) in [("1", 1), ("2", 0), ("19.9%", 1), ("20%", 0)] {
        let run = lab.drift(&state, &["--allow-unreachable", allowance]);
        assert_eq!(
            (run.code, &run.report["success"]),
            (code, &json!(code == 0)),
            "{allowance}"
        );
        run.assert_says("on down2")
            .assert_never_says("the hosts match");
    }

    state
        .add(&live[0], "swap", Step::new("windows_acl", json!({})))
        .add(&live[0], "motd", missing());
    assert_eq!(lab.drift(&state, &["--allow-unreachable=2"]).code, 1);
    let both = ["--allow-unreachable=100%", "--allow-unsupported"];
    assert_eq!(
        lab.drift(&state, &both)
            .assert_says("no reader for conn3x_windows_acl")
            .code,
        2
    );
    state.add(
        &live[1].clone().with("user", "nobody"),
        "refused",
        hostname(),
    );
    assert_eq!(lab.drift(&state, &both).code, 1);
}

#[test]
#[ignore = "needs the lab"]
fn secrets_are_redacted_and_control_characters_escaped() {
    let lab = lab();
    let machine = lab.machine().setup("mkdir /srv/hunter3").start();
    machine.write("/srv/secret", "hunter2");
    machine.write("/srv/hostile", "\x1b[2J\u{202e}\rNo drift\n");
    let host = machine.host("h\x1b[31m");
    let mut state = State::of(
        [&host],
        "secret",
        &file("/srv/secret", "hunter1").sensitive("content"),
    );
    state
        .add(&host, "path", file("/srv/hunter3", "").sensitive("path"))
        .add(&host, "hostile", file("/srv/hostile", ""));
    state.add(
        &host,
        "guard",
        guarded("unless", "echo hunter4; false").sensitive("unless"),
    );
    state.add(
        &machine.host("other").with("user", "hunter5"),
        "login",
        hostname().sensitive("ssh"),
    );
    let run = lab.drift(&state, &["--verbose"]);
    run.assert_says("content: differs (sensitive)")
        .assert_says(r"+\u{1b}[2J\u{202e}");
    for hidden in ["hunter", &sha256("hunter1"), &sha256("hunter2"), "\x1b"] {
        run.assert_never_says(hidden);
    }
    assert_eq!(
        (
            &run.report["counts"]["changed"],
            &run.report["counts"]["unread"]
        ),
        (&json!(3), &json!(2))
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_terminal_gets_colour_and_a_progress_bar() {
    let lab = lab();
    let state = State::of(
        [&lab.machine().start().host("h")],
        "slow",
        &guarded("unless", "sleep 1; false"),
    );
    lab.append("terraform.tfstate", &state.to_json().to_string());
    let on_terminal = |flags: &str| {
        lab.sh(&format!(
            "TERM=xterm script -qc '{} drift {flags}' /dev/null",
            crate::MUSTER
        ))
    };
    let coloured = on_terminal("");
    assert!(
        coloured.contains("0/1 hosts") && coloured.contains("\x1b[33m  ~ conn3x_command"),
        "{coloured:?}"
    );
    assert!(!on_terminal("-no-color").contains("\x1b[33m"));
}

#[test]
#[ignore = "needs the lab"]
fn a_step_with_an_unknown_attribute_drifts_or_is_unsupported() {
    let lab = lab();
    let machine = lab.machine().start();
    let hosts = machine.hosts("h", 1);
    let mut state = State::of(&hosts, "same", &hostname().with("selinux_type", "etc_t"));
    state
        .add(&hosts[0], "gone", missing().with("selinux_type", "etc_t"))
        .add(&hosts[0], "null", hostname().with("unset", ()));
    let run = lab.drift(&state, &[]);
    run.assert_finds(&["gone@h1 gone", "same@h1 unread:unsupported"]);
    assert!(run.detail("same@h1").contains("`selinux_type`"));
    lab.drift(&state, &["--strict"])
        .assert_finds(&["gone@h1 unread:unsupported", "same@h1 unread:unsupported"]);

    lab.append("state", &state.to_json().to_string());
    lab.run("explain state")
        .assert_says("Will be unsupported unless they have drifted")
        .assert_says("`selinux_type`");
}

#[test]
#[ignore = "needs the lab"]
fn a_waiver_does_not_let_an_unknown_attribute_pass() {
    let lab = lab();
    let machine = lab.machine().start();
    machine.sh("chmod 664 /etc/hostname");
    let fields = "step = '*'\nhosts = 'all'\nowner = 'a'\nreason = 'b'\nexpires = 2999-01-01";
    lab.append(
        "waivers.toml",
        &format!("[[waiver]]\n{fields}\naccept.mode = '0664'"),
    );
    let check = |step| {
        lab.drift(
            &State::of([&machine.host("h")], "f", &step),
            &["--waivers", "waivers.toml"],
        )
    };

    check(hostname()).assert_ok();
    let run = check(hostname().with("selinux_type", "etc_t"));
    assert_eq!(run.code, 2);
    assert_eq!(
        run.report["differences"][0]["waiver"]["status"],
        "unverifiable"
    );
}
