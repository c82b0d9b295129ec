//! Jump hosts, ssh_config, proxy commands, and hosts that do not answer.

use std::time::Instant;

use muster_lab::{Dead, Host, State, eventually};

use crate::{hostname, lab, missing};

#[test]
#[ignore = "needs the lab"]
fn a_fleet_behind_a_stock_bastion_shares_its_logins() {
    let lab = lab();
    let inner = lab.network();
    let bastion = lab
        .machine()
        .inside(&inner)
        .stock_bastion()
        .sshd("MaxSessions 0")
        .start();
    let fleet = lab.machine().inside(&inner).sshd("MaxSessions 1").start();
    let mut state = State::default();
    for host in fleet.hosts("h", 150) {
        let host = host.via(&[&bastion.as_jump_host()]);
        state
            .add(&host, "user", hostname())
            .add(&host.sudo(), "root", hostname());
    }
    lab.drift(&state, &[]).assert_clean(300);
    assert_eq!(fleet.logins(), 150);
    // One, unless the machine is so busy that the bastion misses a ping.
    assert!((1..=8).contains(&bastion.logins()));
}

#[test]
#[ignore = "needs the lab"]
fn chains_from_the_block_and_from_ssh_config() {
    let lab = lab();
    let inner = lab.network();
    let [outer, middle, target] = [(); 3].map(|()| lab.machine().inside(&inner).start());
    middle.sh("echo '127.0.0.7 web.inner' >>/etc/hosts");
    lab.append(
        "config",
        &format!(
            "Host web\n HostName web.inner\n Port {}\n ProxyJump middle\n\
             Host middle\n HostName 127.0.0.1\n Port {}\n ProxyJump plain@{}\n\
             Host *\n User deploy\n IdentityFile ~/id\n UserKnownHostsFile ~/known_hosts\n",
            target.port,
            middle.port,
            outer.as_jump_host()
        ),
    );
    let configured = Host {
        name: "configured".into(),
        ssh: serde_json::json!({"host": "web", "ssh_config_file": "config"}),
    };
    let chain = [
        outer.as_jump_host(),
        format!("careful@127.0.0.1:{}", middle.port),
    ];
    let hosts = [
        configured,
        target.host("literal").via(&[&chain[0], &chain[1]]),
    ];
    lab.drift(&State::of(&hosts, "f", &hostname()), &[])
        .assert_clean(2);

    lab.sh(&format!("sed -i /:{}/d known_hosts", middle.port));
    let run = lab.drift(&State::of(&hosts, "f", &hostname()), &[]);
    run.assert_finds(&["f@configured unread:host_key", "f@literal unread:host_key"])
        .assert_says("The host key of jump host");
    assert_eq!(target.logins(), 2);
}

#[test]
#[ignore = "needs the lab"]
fn each_failure_beyond_a_bastion_gets_its_own_cause() {
    let lab = lab();
    let [bastion, target] = [(); 2].map(|()| lab.machine().start());
    let closed = lab.machine().sshd("AllowTcpForwarding no").start();
    let mut hosts = vec![target.host("fine")];
    for (name, dead) in [
        ("refusing", Dead::Refusing),
        ("mute", Dead::Mute),
        ("silent", Dead::Silent),
        ("unrouted", Dead::Unrouted),
    ] {
        hosts.extend(
            lab.dead_hosts(name, 10, dead)
                .into_iter()
                .map(|host| host.with("timeout", "2s")),
        );
    }
    let mut expected: Vec<String> = hosts[1..]
        .iter()
        .map(|host| format!("f@{} unread:unreachable", host.name))
        .collect();
    for n in 0..10 {
        hosts.push(
            target
                .host(&format!("nameless{n}"))
                .with("host", format!("host{n}.invalid")),
        );
        expected.push(format!("f@nameless{n} unread:dns"));
    }
    lab.drift(&State::of(&hosts, "f", &hostname()), &[])
        .assert_finds(&expected);

    let mut hosts: Vec<Host> = hosts
        .into_iter()
        .map(|host| host.via(&[&bastion.as_jump_host()]))
        .collect();
    hosts.push(target.host("forbidden").via(&[&closed.as_jump_host()]));
    expected.push("f@forbidden unread:forwarding".into());
    let run = lab.drift(&State::of(&hosts, "f", &hostname()), &["--verbose"]);
    run.assert_finds(&expected).assert_says(&format!(
        "through jump hosts {}: connection refused.",
        bastion.as_jump_host()
    ));
    assert_eq!(bastion.logins(), 1);
}

#[test]
#[ignore = "needs the lab"]
fn a_dead_bastion_is_one_cause_with_a_count() {
    let lab = lab();
    let port = lab.dead_hosts("bastion", 1, Dead::Refusing)[0].ssh["port"].clone();
    lab.sh(&format!(
        "nft add rule inet lab input tcp dport {port} counter"
    ));
    let behind = |host: Host| {
        host.via(&[&format!("127.0.0.1:{port}")])
            .with("timeout", "2s")
    };
    let hosts: Vec<Host> = lab
        .dead_hosts("h", 1000, Dead::Refusing)
        .into_iter()
        .map(behind)
        .collect();
    let run = lab.drift(&State::of(&hosts, "f", &hostname()), &[]);
    run.assert_says(&format!(
        "Nothing answered at jump host 127.0.0.1:{port}: connection refused.\n    on 1000 hosts"
    ));
    assert!(run.stdout.lines().count() < 10, "{}", run.stdout);
    assert!(
        lab.sh("nft list ruleset").contains("counter packets 3 "),
        "one window has three attempts"
    );
}

#[test]
#[ignore = "needs the lab"]
fn dead_hosts_wait_side_by_side() {
    let lab = lab();
    let live = lab.machine().start().hosts("live", 5);
    let dead = [
        lab.dead_hosts("mute", 30, Dead::Mute),
        lab.dead_hosts("refusing", 30, Dead::Refusing),
    ]
    .concat();
    let state = State::of(dead.iter().chain(&live), "f", &missing());

    let started = Instant::now();
    let (muster, report) = lab.start_drift(&[], &state, &["--parallelism", "10"]);
    let waiting = format!("ss -Htn state established dport = {}", dead[0].ssh["port"]);
    eventually(
        "all 30 mute hosts are waited for at once, on 10 slots",
        || lab.sh(&waiting).lines().count() == 30,
    );
    let run = muster_lab::Run::new(muster.wait(), &report);
    assert!(
        started.elapsed().as_secs() >= 10,
        "each host is owed its whole window"
    );
    let unread = dead
        .iter()
        .map(|host| format!("f@{} unread:unreachable", host.name));
    run.assert_finds(
        &unread
            .chain(live.iter().map(|host| format!("f@{} gone", host.name)))
            .collect::<Vec<_>>(),
    );
    run.assert_says("Error: Host not reachable during refresh");
}

#[test]
#[ignore = "needs the lab"]
fn a_host_that_comes_up_within_the_window_is_read() {
    let lab = lab();
    let machine = lab.machine().start();
    lab.sh(&format!(
        "nft add rule inet lab input tcp dport {} counter reject with tcp reset",
        machine.port
    ));
    let (muster, report) =
        lab.start_drift(&[], &State::of([&machine.host("h")], "f", &hostname()), &[]);
    eventually("the first dial is refused", || {
        !lab.sh("nft list ruleset").contains("packets 0")
    });
    lab.sh("nft flush ruleset");
    muster_lab::Run::new(muster.wait(), &report).assert_clean(1);
}

#[test]
#[ignore = "needs the lab"]
fn proxy_commands_run_only_when_allowed_and_leave_nothing_behind() {
    let lab = lab();
    let machine = lab.machine().start();
    let relay = "sleep 600 & echo $! >child; exec 3<>/dev/tcp/$0/$1; cat <&3 & cat >&3";
    let hosts = [
        machine
            .host("relayed")
            .with("proxy_command", ["bash", "-c", relay, "%h", "%p"]),
        machine
            .host("failing")
            .with("proxy_command", ["sh", "-c", "echo no ticket >&2"])
            .with("timeout", "1s"),
        machine
            .host("missing")
            .with("proxy_command", ["no-such-program"]),
    ];
    let state = State::of(&hosts, "f", &hostname());
    lab.drift(&state, &[]).assert_finds(
        &hosts
            .each_ref()
            .map(|host| format!("f@{} unread:not_permitted", host.name)),
    );
    assert!(!lab.path("child").exists());

    let run = lab.drift(&state, &["--allow", "proxy-command"]);
    run.assert_finds(&["f@failing unread:unreachable", "f@missing unread:settings"])
        .assert_says("it said: no ticket");
    let child = format!("/proc/{}/cmdline", lab.sh("cat child"));
    eventually("the proxy's child has ended", || {
        std::fs::read(&child).unwrap_or_default().is_empty()
    });
}

#[test]
#[ignore = "needs the lab"]
fn few_descriptors_slow_a_run_and_fail_no_host() {
    let lab = lab();
    let machine = lab.machine().start();
    let mut hosts = machine.hosts("direct", 40);
    hosts.extend((0..40).map(|n| {
        machine
            .host(&format!("behind{n}"))
            .via(&[&format!("127.3.0.{}:{}", n + 1, machine.port)])
    }));
    hosts.push(machine.host("named").with("host", "localhost"));
    lab.drift_through(
        &["prlimit", "--nofile=32"],
        &State::of(&hosts, "f", &hostname()),
        &[],
    )
    .assert_clean(81);
}
