//! Networked agents: placement, faults, fairness and warm connections.

use muster_lab::state::{file, guarded};
use muster_lab::{Dead, Host, State, eventually};

use crate::gated::{AGENT_FLAGS, GatedFleet};
use crate::{hostname, lab, missing};

#[test]
#[ignore = "needs the lab"]
fn twins_in_two_zones_are_told_apart() {
    let lab = lab();
    let cluster = lab.cluster(1, "");
    let networks = [lab.network(), lab.network()];
    let zones = [("eu", &networks[0]), ("us", &networks[1])].map(|(zone, network)| {
        let machine = lab.machine().inside(network).port(22).start();
        machine.write("/etc/zone", zone);
        machine.sh("echo '127.0.0.5 twin' >>/etc/hosts");
        lab.append(
            &format!("{zone}.known"),
            &format!("* {}\n", machine.host_key()),
        );
        let scope = format!(
            "--zone {zone} --network 127.0.0.0/24 --network ::1/128 --via {}",
            network.address
        );
        (
            cluster.agent(
                zone,
                Some(network),
                &scope,
                &format!("--known-hosts {zone}.known"),
            ),
            machine,
        )
    });

    let twin = |name: &str| Host::new(name, "127.0.0.5", 22);
    let hosts = [
        twin("eu_direct"),
        twin("us_direct"),
        twin("eu_behind").via(&[&networks[0].address]),
        twin("us_behind").via(&[&networks[1].address]),
        Host::new("us_v6", "::1", 22),
        twin("undecided"),
        Host::new("nowhere", "127.9.9.9", 22),
    ];
    let state = State::of(&hosts, "zone", &file("/etc/zone", "eu"));
    let rules = "--place eu=host:eu_direct --place us=host:us_direct,us_v6";
    let run = cluster.drift(&state, rules);
    let drifted =
        ["us_behind", "us_direct", "us_v6"].map(|host| format!("zone@{host} content=\"us\""));
    run.assert_finds(
        &[
            &drifted[..],
            &[
                "zone@undecided unread:ambiguous".into(),
                "zone@nowhere unread:no_agent".into(),
            ],
        ]
        .concat(),
    );
    assert!(
        run.report["drift"]
            .as_array()
            .unwrap()
            .iter()
            .all(|entry| entry["agent"] == "us")
    );
    assert_eq!(
        zones[0].1.logins(),
        3,
        "one direct, and two for the host behind the jump host"
    );

    lab.append("terraform.tfstate", &state.to_json().to_string());
    let explained = cluster.run(&format!("explain {rules}"));
    explained
        .assert_says("the rule eu=host:eu_direct")
        .assert_says(&format!("it fronts the jump host {}", networks[1].address));
    explained.assert_says("The zones eu and us cover 127.0.0.5 equally well");
}

#[test]
#[ignore = "needs the lab"]
fn a_cluster_gives_the_report_of_the_in_process_run() {
    let lab = lab();
    let (cluster, machine) = (lab.cluster(1, ""), lab.machine().start());
    let _agents = ["a", "b"].map(|name| cluster.agent(name, None, "", ""));
    let dead = lab
        .dead_hosts("down", 2, Dead::Refusing)
        .into_iter()
        .map(|host| host.with("timeout", "1s"));
    let hosts = Vec::from_iter(dead.chain(machine.hosts("h", 12)));
    let mut state = State::of(
        &hosts,
        "secret",
        &file("/etc/hostname", "hunter2").sensitive("content"),
    );
    // Together they are more than gRPC's usual limit on a message.
    for (n, host) in hosts.iter().enumerate() {
        state
            .add(host, "edited", file("/etc/hostname", "old\n"))
            .add(
                host,
                "large",
                file("/none", &format!("{n} ").repeat(300_000)),
            );
    }
    let expected = lab
        .drift(&state, &[])
        .assert_says("Read 36 of 42 steps")
        .stdout
        .clone();
    assert_eq!(cluster.drift(&state, "").stdout, expected);
    assert_eq!(cluster.run("runs 1").stdout, expected);
}

#[test]
#[ignore = "needs the lab"]
fn a_run_survives_an_agent_that_is_killed_frozen_cut_off_or_drained() {
    let lab = lab();
    let (cluster, site, far) = (lab.cluster(1, ""), lab.network(), lab.network());
    let mut fleet = GatedFleet::new(lab.machine().inside(&site).start());
    // So that an agent on another network reaches the hosts.
    fleet.state = fleet.state.via(&format!("{}:2299", site.address));
    let _bastion = lab.machine().inside(&site).port(2299).start();
    let _steady = cluster.agent("steady", Some(&site), "", AGENT_FLAGS);
    let mut victim = cluster.agent("victim", Some(&far), "", AGENT_FLAGS);

    for fault in ["KILL", "TERM", "STOP", "partition"] {
        let run = fleet.start(&cluster, "");
        match fault {
            "partition" => lab.partition(&far),
            signal => victim.signal(signal),
        }
        fleet.open();
        // Four that it had started, and up to four that change hands as the queues run dry.
        fleet.assert_whole(&run(), 8);
        match fault {
            "partition" => lab.heal(&far),
            "STOP" => victim.signal("CONT"),
            _ => {
                assert_eq!(victim.exit_code(), (fault == "TERM").then_some(0));
                victim.start();
            }
        }
        cluster.wait_for("agents", "victim", |agent| agent["connected"] == true);
    }
}

#[test]
#[ignore = "needs the lab"]
fn an_agent_that_cannot_reach_its_hosts_is_blamed_and_an_empty_zone_is_not_unreachable() {
    let lab = lab();
    let (cluster, elsewhere) = (lab.cluster(1, ""), lab.network());
    let state = State::of(&lab.machine().start().hosts("h", 6), "f", &hostname());
    let mut agents = [
        cluster.agent("blind", Some(&elsewhere), "", ""),
        cluster.agent("sighted", None, "", ""),
    ];
    let run = cluster.drift(&state, "");
    run.assert_clean(6)
        .assert_says("Warning: Agent blind could not reach 3 hosts");
    assert_eq!(run.report["agent_faults"][0]["agent"], "blind");

    agents.iter_mut().for_each(|agent| agent.kill());
    let run = cluster.drift(&state, "--agent-grace 1 --allow-unreachable 100%");
    run.assert_finds(&Vec::from_iter(
        (1..=6).map(|n| format!("f@h{n} unread:no_agent")),
    ));
}

#[test]
#[ignore = "needs the lab"]
fn cancelling_or_a_deadline_frees_the_agents() {
    let lab = lab();
    let (cluster, machine) = (lab.cluster(1, ""), lab.machine().start());
    let _agent = cluster.agent("a", None, "", "--allow guards --parallelism 1");
    let slow = State::of(
        &machine.hosts("h", 2),
        "slow",
        &guarded("unless", "echo >>/tmp/started; sleep 600"),
    );
    let stopped = ["slow@h1 unread:cancelled", "slow@h2 unread:cancelled"];
    cluster
        .drift(&slow, "--read-timeout 10m --deadline 2")
        .assert_finds(&stopped)
        .assert_says("stopped at its --deadline");

    let run = cluster.start_drift(&slow, "--read-timeout 10m");
    eventually("the second run has the only slot", || {
        machine.sh("cat /tmp/started | wc -l") == "2"
    });
    cluster
        .run("runs 2 --cancel")
        .assert_fails("Partial report");
    run().assert_finds(&stopped);
    cluster
        .drift(&State::of(&machine.hosts("h", 1), "f", &missing()), "")
        .assert_finds(&["f@h1 gone"]);
    assert_eq!(machine.sh("cat /tmp/started | wc -l"), "2");
}

#[test]
#[ignore = "needs the lab"]
fn connections_stay_warm_until_their_keys_or_their_time_run_out() {
    let lab = lab();
    let (cluster, bastion, machine) = (
        lab.cluster(1, ""),
        lab.machine().start(),
        lab.machine().start(),
    );
    let mut agent = cluster.agent("a", None, "", "");
    let hosts = [
        machine.host("direct"),
        machine.host("behind").via(&[&bastion.as_jump_host()]),
    ];
    let state = State::of(&hosts, "f", &hostname());
    let logins_after_a_run = || {
        cluster.drift(&state, "").assert_clean(2);
        (bastion.logins(), machine.logins())
    };
    assert_eq!(
        [logins_after_a_run(), logins_after_a_run()],
        [(1, 2), (1, 2)]
    );

    lab.sh(&format!(
        "cp known_hosts all; sed -i /:{}/d known_hosts",
        bastion.port
    ));
    cluster
        .drift(&state, "")
        .assert_finds(&["f@behind unread:host_key"]);
    lab.sh("cp all known_hosts; mv id old; ssh-keygen -q -t ed25519 -N '' -f id");
    cluster
        .drift(&state, "")
        .assert_finds(&["f@behind unread:login", "f@direct unread:login"]);
    lab.sh("mv old id");

    for limit in ["--max-idle 1", "--max-age 1"] {
        agent.kill();
        agent.start_with(limit);
        logins_after_a_run();
        let open = format!(
            "ss -Htn state established '( dport = {} or dport = {} )'",
            bastion.port, machine.port
        );
        eventually("the connections are closed", || lab.sh(&open).is_empty());
    }
}

/// russh never frees a channel that the client closes first, so a kept connection would grow with each run.
#[test]
#[ignore = "needs the lab"]
fn servers_get_to_close_sessions_and_tunnels_first() {
    let lab = lab();
    let [bastion, machine] = [(); 2].map(|()| lab.machine().sshd("LogLevel DEBUG2").start());
    let cluster = lab.cluster(1, "");
    let _agent = cluster.agent("a", None, "", "--max-idle 1");
    let state = State::of(&[machine.host("h")], "name", &hostname()).via(&bastion.as_jump_host());
    cluster.drift(&state, "").assert_clean(1);
    for server in [machine, bastion] {
        let closings =
            || server.sh("grep -oE 'channel 0: (send|rcvd) close' /var/log/sshd.log || true");
        eventually("the channel is closed", || closings().contains("rcvd"));
        assert_eq!(closings(), "channel 0: send close\nchannel 0: rcvd close");
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_warm_connection_is_used_only_while_its_name_leads_there() {
    let lab = lab();
    let cluster = lab.cluster(1, "");
    let networks = [lab.network(), lab.network()];
    let port = lab.port();
    let [old, new] = networks
        .each_ref()
        .map(|network| lab.machine().inside(network).port(port).start());
    let bastion = lab.machine().start();
    old.write("/srv/conf", "managed\n");
    lab.append("relay", "exec 3<>/dev/tcp/$1/$2; cat <&3 & cat >&3");
    let mut agent = cluster.agent("a", None, "", "");
    agent.kill();
    let proxy = ["--proxy-command".into(), "bash relay %h %p".into()];
    agent.arguments.extend(proxy);
    agent.start();

    let named = |name: &str| Host::new(name, "web.lab", port);
    let hosts = [
        named("direct"),
        named("behind").via(&[&bastion.as_jump_host()]),
        named("proxied").with("proxy_command", ["bash", "relay", "%h", "%p"]),
        Host::new("gated", "127.0.0.1", port).via(&[&format!("web.lab:{port}")]),
    ];
    let state = State::of(&hosts, "f", &file("/srv/conf", "managed\n"));
    let point_at = |address: &str| {
        let lines = format!("127.0.0.1 localhost lab\n{address} web.lab\n");
        lab.sh(&format!("printf '{lines}' >/run/hosts"));
        bastion.sh(&format!("printf '{lines}' >/etc/hosts"));
    };
    let [first, second] = networks.each_ref().map(|network| &network.address);
    point_at(first);
    cluster.drift(&state, "").assert_clean(4);

    // One of several addresses will do, wherever it comes in the answer.
    lab.sh(&format!(
        "printf '{second} web.lab\n{first} web.lab\n' >/run/hosts"
    ));
    let logins = old.logins();
    let resolved_here = State::of([&hosts[0], &hosts[3]], "f", &file("/srv/conf", "managed\n"));
    cluster.drift(&resolved_here, "").assert_clean(2);
    assert_eq!((old.logins(), new.logins()), (logins, 0));

    point_at(second);
    cluster.drift(&state, "").assert_finds(&[
        "f@behind gone",
        "f@direct gone",
        "f@gated gone",
        "f@proxied gone",
    ]);
}
