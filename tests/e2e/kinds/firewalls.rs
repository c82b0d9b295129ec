//! ufw_rule, iptables_rule and firewalld. The rules apply to the lab's network, where loopback is exempt.

use muster_lab::{State, eventually};
use serde_json::{Value, json};

use super::{Cases, log_calls, synced};
use crate::lab;

#[test]
#[ignore = "needs the lab"]
fn ufw() {
    let lab = lab();
    let setup = "ufw allow 80/tcp; ufw limit 22; ufw allow from 127.9.0.0/16 to any port 6000:6007 proto udp
        ufw deny from 127.9.0.1 to any port 25";
    let machine = lab.machine().setup(setup).start();
    let rule =
        |action: &str, port: &str| synced("ufw_rule", json!({"action": action, "port": port}));
    let mut cases = Cases::new(&lab, &machine);
    cases.volatile = &["/run"];
    cases.drifts(
        "turned",
        rule("allow", "80/tcp"),
        "ufw deny 80/tcp",
        &["rule: ufw allow 80/tcp -> ufw deny 80/tcp"],
    );
    cases.drifts(
        "deleted",
        rule("limit", "22"),
        "ufw delete limit 22",
        &["rule: ufw limit 22 -> (none)"],
    );
    cases.survives(
        "range",
        rule("allow", "6000:6007/udp").with("from", "127.9.0.0/16"),
        "",
    );
    cases.survives("from", rule("deny", "25").with("from", "127.9.0.1"), "");
    cases.check();
    cases.check_unread_without("ufw");
}

#[test]
#[ignore = "needs the lab"]
fn firewalld() {
    let lab = lab();
    let machine = lab.machine().start();
    machine.write(
        "/etc/firewalld/zones/work.xml",
        r#"<zone><source address="127.9.0.0/16"/><port port="81" protocol="tcp"/>
           <rule family="ipv4"><source address="127.8.0.0/16"/><accept/></rule></zone>"#,
    );
    machine.sh("mkdir -p /run/dbus; dbus-daemon --system; firewalld --nofork --nopid >/var/log/started 2>&1 & echo $! >/run/pid");
    eventually("firewalld runs", || {
        machine.sh("firewall-cmd --state 2>&1 || true") == "running"
    });
    let item = |what: &str, value: &str| synced("firewalld", json!({"zone": "work", what: value}));
    let mut cases = Cases::new(&lab, &machine);
    let service = item("service", "ssh").with("zone", ());
    cases.drifts(
        "runtime",
        service,
        "firewall-cmd --remove-service=ssh",
        &["runtime service: ssh -> (none)"],
    );
    let script = "firewall-cmd --permanent --zone=work --remove-port=81/tcp";
    cases.drifts(
        "permanent",
        item("port", "81/tcp"),
        script,
        &["permanent port: 81/tcp -> (none)"],
    );
    let script = "firewall-cmd --zone=work --remove-source=127.9.0.0/16";
    cases.drifts(
        "source",
        item("source", "127.9.0.0/16"),
        script,
        &["runtime source: 127.9.0.0/16 -> (none)"],
    );
    cases.survives(
        "rich",
        item(
            "rich_rule",
            "rule family=ipv4 source address=127.8.0.0/16 accept",
        ),
        "",
    );
    cases.check();

    machine.sh("kill -KILL $(cat /run/pid)");
    let state = State::of([&cases.host], "stopped", &item("port", "81/tcp"));
    lab.drift(&state, &[])
        .assert_finds(&["stopped@h unread:read_failed"]);
    cases.check_unread_without("firewall-cmd");
}

#[test]
#[ignore = "needs the lab"]
fn fifty_rules_make_one_listing() {
    let lab = lab();
    let setup = "iptables -N lab; for port in $(seq 100 148); do iptables -A lab -p tcp --dport $port -j ACCEPT; done";
    let machine = lab.machine().setup(setup).start();
    log_calls(&machine, "iptables iptables-save");
    let host = machine.host("h").sudo();
    let mut state = State::default();
    for port in 100..150 {
        let rule = json!({"chain": "lab", "protocol": "tcp", "destination_port": port.to_string(), "jump": "ACCEPT"});
        state.add(&host, &format!("p{port}"), synced("iptables_rule", rule));
    }
    lab.drift(&state, &[])
        .assert_finds(&["p149@h in_sync=false"]);
    assert_eq!(
        machine.sh("cat /var/log/calls"),
        "iptables --version\niptables-save"
    );
}

/// The attributes of a rule, and the command that checks or adds it, but for `-C` or `-A`.
fn random_rule(random: &mut fastrand::Rng) -> (Value, String) {
    let is_ipv6 = random.u8(..3) == 0;
    let addresses: &[&str] = if is_ipv6 {
        &[
            "::1",
            "0:0::1/128",
            "fd00::5/64",
            "::/0",
            "::ffff:127.0.0.1",
            "::7f00:1",
        ]
    } else {
        &[
            "127.9.0.1",
            "127.9.0.1/32",
            "127.9.1.1/16",
            "0.0.0.0/0",
            "127.9.0.0/255.255.0.0",
        ]
    };
    let protocol = random
        .choice(["tcp", "tcp", "udp", "6", "all", ""])
        .unwrap();
    let has_ports = !matches!(protocol, "all" | "");
    let ports: &[&str] = if has_ports {
        &["22", "22:22", "1000:2000", "0:65535", "1:65535", "1000:"]
    } else {
        &[]
    };
    let port_lists: &[&str] = if has_ports {
        &["80,443", "443,80", "80,90:99"]
    } else {
        &[]
    };
    let mut attributes =
        json!({"chain": "lab", "ip_version": if is_ipv6 { "ipv6" } else { "ipv4" }});
    let mut command = format!(
        "{} $action lab",
        if is_ipv6 { "ip6tables" } else { "iptables" }
    );
    for (attribute, option, values, one_in) in [
        ("protocol", "-p", &[protocol][..], 1),
        ("source", "-s", addresses, 3),
        ("destination", "-d", addresses, 6),
        ("in_interface", "-i", &["eth0", "eth+", "+"], 6),
        ("source_port", "--sport", ports, 6),
        ("destination_port", "--dport", ports, 3),
        ("destination_ports", "-m multiport --dports", port_lists, 6),
        (
            "ctstate",
            "-m conntrack --ctstate",
            &["NEW", "ESTABLISHED,RELATED", "RELATED,ESTABLISHED", "new"],
            5,
        ),
        (
            "comment",
            "-m comment --comment",
            &["web", "two words", "#1 \"a\" \\b $c", "it's", "ü"],
            5,
        ),
        (
            "jump",
            "-j",
            &["ACCEPT", "DROP", "REJECT", "RETURN", "other"],
            1,
        ),
    ] {
        let Some(&value) = random
            .choice(values)
            .filter(|it| !it.is_empty() && random.u8(..one_in) == 0)
        else {
            continue;
        };
        attributes[attribute] = match attribute {
            "destination_ports" | "ctstate" => value.split(',').collect(),
            _ => value.into(),
        };
        command += &format!(" {option} {}", shlex::try_quote(value).unwrap());
    }
    (attributes, command)
}

#[test]
#[ignore = "needs the lab"]
fn a_rule_is_found_where_iptables_finds_it() {
    let lab = lab();
    let setup = "for tool in iptables ip6tables; do $tool -N lab; $tool -N other; done";
    let machine = lab.machine().setup(setup).start();
    let mut random = fastrand::Rng::with_seed(1);
    let rules = Vec::from_iter((0..400).map(|_| random_rule(&mut random)));
    machine.sh(&rules[..200]
        .iter()
        .fold("action=-A".to_owned(), |script, (_, command)| {
            script + "\n" + command
        }));

    let host = machine.host("h").sudo();
    let mut state = State::default();
    let mut checks = "action=-C".to_owned();
    for (number, (attributes, command)) in rules.into_iter().enumerate() {
        state.add(
            &host,
            &format!("r{number}"),
            synced("iptables_rule", attributes),
        );
        checks += &format!("\n{command} 2>/dev/null || echo 'r{number}@h in_sync=false'");
    }
    let missing = machine.sh(&checks);
    assert!((50..200).contains(&missing.lines().count()), "{missing}");
    lab.drift(&state, &[])
        .assert_finds(&Vec::from_iter(missing.lines()));
}
