//! ufw_rule and firewalld. The rules apply to the lab's network, where loopback is exempt.

use muster_lab::{State, eventually};
use serde_json::json;

use super::{Cases, synced};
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
