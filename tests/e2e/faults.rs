//! Hosts that hang, flood or vanish in the middle of a read, and runs that are interrupted.

use muster_lab::state::{file, guarded, package, write_only};
use muster_lab::{Machine, Run, State, eventually};

use crate::{hostname, lab, missing};

/// A FUSE mount whose server never answers.
const DEAD_MOUNT: &str = "mkdir /srv/dead; exec 3<>/dev/fuse
    mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other dead /srv/dead
    tail -f /dev/null >/dev/null 2>&1 &";

fn wait_until_nothing_is_left(machine: &Machine<'_>) {
    let leftovers = "pgrep -a -x 'sh|stat|sleep|sudo|sha256sum|base64|yes' || true";
    eventually("nothing of muster's runs on the host", || {
        machine.sh(leftovers).is_empty()
    });
}

#[test]
#[ignore = "needs the lab"]
fn stuck_steps_time_out_alone() {
    for busybox in [false, true] {
        let lab = lab();
        let machine = lab.machine().sshd("MaxSessions 1");
        let machine = if busybox { machine.busybox() } else { machine }.start();
        machine.sh(DEAD_MOUNT);
        machine.write("/srv/secret", "lab\n");
        let host = machine.host("h").sudo();
        let mut state = State::of([&host], "hang", &guarded("unless", "sleep 600 | sleep 601"));
        state.add(&host, "dead1", file("/srv/dead/a", "")).add(
            &host,
            "dead2",
            guarded("creates", "/srv/dead/b"),
        );
        state.add(&host, "edited", file("/etc/hostname", "")).add(
            &host,
            "secret",
            write_only("/srv/secret", "lab\n"),
        );
        state.add(&host, "guard", guarded("unless", "false")).add(
            &host,
            "package",
            package("none", None),
        );
        for n in 0..100 {
            state.add(
                &host,
                &format!("absent{n}"),
                file(&format!("/srv/d{n}"), "").absent(),
            );
        }
        lab.drift(&state, &["--read-timeout", "5"]).assert_finds(&[
            "dead1@h unread:timed_out",
            "dead2@h unread:timed_out",
            r#"edited@h content="lab\n""#,
            "guard@h satisfied=false",
            "hang@h unread:timed_out",
        ]);
        assert_eq!(machine.logins(), 1);
        wait_until_nothing_is_left(&machine);
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_process_limit_turns_no_guard_into_drift() {
    let lab = lab();
    // Linux counts a uid's processes across all labs, so this user has a uid of its own.
    let setup = format!("usermod -u {} plain", 30000 + std::process::id() % 20000);
    let machine = lab
        .machine()
        .setup(&setup)
        .sshd(r#"ForceCommand prlimit --nproc=40 /bin/sh -c "$SSH_ORIGINAL_COMMAND""#)
        .start();
    let host = machine.host("h").with("user", "plain");
    let mut state = State::of([&host], "drifted", &guarded("unless", "false"));
    let mut expected = vec!["drifted@h satisfied=false".to_owned()];
    // Enough stuck ones, and first in turn, that the others are tried side by side.
    for n in 0..3 {
        state.add(
            &host,
            &format!("stuck{n}"),
            guarded("unless", &format!("a={n}; sleep 600")),
        );
        expected.push(format!("stuck{n}@h unread:timed_out"));
    }
    for n in 0..12 {
        state.add(
            &host,
            &format!("fine{n}"),
            guarded(
                "unless",
                &format!("b={n}; (sleep 0.1; echo a) | sort | cat | grep a"),
            ),
        );
    }
    lab.drift(&state, &["--read-timeout", "4"])
        .assert_finds(&expected);
}

#[test]
#[ignore = "needs the lab"]
fn a_bad_host_costs_only_its_own_steps() {
    let lab = lab();
    let bastion = lab.machine().start();
    let with_tool = |name: &str, tool: &str, script: &str| {
        let machine = lab.machine().start();
        machine.write(tool, &format!("#!/bin/dash\n{script}\n"));
        machine.host(name)
    };
    let kill_server = "pid=$$; until grep -q sshd /proc/$pid/comm; do pid=$(ps -o ppid= $pid | tr -d ' '); done; kill";
    let mut hosts = vec![
        with_tool("floods", "/usr/bin/stat", "seq 600; exec yes"),
        with_tool("floods_early", "/home/deploy/.bashrc", "yes >&2"),
        with_tool("hangs", "/home/deploy/.bashrc", "sleep 600"),
        with_tool(
            "freezes",
            "/usr/bin/stat",
            &format!("{kill_server} -STOP $pid"),
        ),
        with_tool(
            "vanishes",
            "/usr/bin/stat",
            &format!("{kill_server} -KILL $pid"),
        ),
        with_tool("babbles", "/usr/bin/stat", "head -c 5000 /dev/urandom"),
        with_tool("says_nothing", "/usr/bin/sha256sum", "true"),
    ];
    let cause = |host: &muster_lab::Host| {
        if ["hangs", "freezes"].contains(&host.name.as_str()) {
            "timed_out"
        } else {
            "read_failed"
        }
    };
    let expected: Vec<String> = hosts
        .iter()
        .map(|host| format!("f@{} unread:{}", host.name, cause(host)))
        .collect();
    hosts.extend(bastion.hosts("fine", 20));
    let hosts: Vec<_> = hosts
        .into_iter()
        .map(|host| host.via(&[&bastion.as_jump_host()]))
        .collect();
    let state = State::of(&hosts, "f", &hostname());
    lab.drift_through(
        &["prlimit", "--data=400000000"],
        &state,
        &["--read-timeout", "5"],
    )
    .assert_finds(&expected);
}

#[test]
#[ignore = "needs the lab"]
fn ctrl_c_gives_a_partial_report_and_the_host_cleans_up() {
    let lab = lab();
    let machine = lab.machine().start();
    let mut state = State::of([&machine.host("quick")], "a", &guarded("unless", "false"));
    state.add(
        &machine.host("slow"),
        "b",
        guarded("unless", "touch /tmp/started; sleep 600"),
    );
    state.add(&machine.host("queued"), "c", missing());
    let (muster, report) =
        lab.start_drift(&[], &state, &["--parallelism", "1", "--read-timeout", "8"]);
    eventually("the slow guard runs", || {
        machine.sh("ls /tmp").contains("started")
    });
    muster.signal("INT");
    let run = Run::new(muster.wait(), &report);
    run.assert_finds(&[
        "a@quick satisfied=false",
        "b@slow unread:cancelled",
        "c@queued unread:cancelled",
    ]);
    assert!(run.stdout.starts_with("Partial report"));
    assert_eq!(run.report["partial"], true);
    wait_until_nothing_is_left(&machine);
}
