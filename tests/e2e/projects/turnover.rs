//! Hosts that come and go: inventories from a server or a command, losses, and new keys.

use muster_lab::Machine;

use super::central::Central;
use super::fleet::{Fleet, SETTINGS};
use crate::lab;

#[test]
#[ignore = "needs the lab"]
fn an_inventory_from_a_server_retires_quietly_and_not_most_hosts_unasked() {
    let lab = lab();
    let fleet = Fleet::new(&lab, Central::new(&lab, 1, ""), 4, 4);
    let central = &fleet.central;
    let url = format!(
        "'{}/inventory'\ninventory-headers.X-Team = 'hunter2'",
        central.receiver
    );
    central
        .declare(&SETTINGS.replace("'hosts.ini'", &url))
        .assert_ok();
    central.check(0, &[]).assert_says("no drift on 4 hosts");
    assert_eq!(central.posts("/inventory")[0]["team"], "hunter2");

    fleet.list(&[1]);
    let failed = ["The check failed, so drift would go unnoticed"];
    central
        .check(1, &failed)
        .assert_says("has lost 3 of its 4 hosts")
        .assert_says("--retire 3");
    fleet
        .run("project check prod --retire 2")
        .assert_says("has lost 3");
    let runner = central.user("ci", "--role runner");
    lab.run(&format!("project check prod --retire 3 {runner}"))
        .assert_fails("needs admin or operator");
    central.write("hosts.ini", "");
    central
        .check(1, &[])
        .assert_says("names no hosts, so nobody is retired");
    assert_eq!(central.host("web4")["verdict"], "clean");

    fleet.list(&[1, 2]);
    central
        .check(0, &["Checks work again"])
        .assert_says("no drift on 2 hosts");
    central.write("hosts.ini", "");
    fleet
        .run("project check prod --retire 2")
        .assert_says("it has no hosts");
    assert_eq!(central.audited("hosts.retire")[1], "admin prod: up to 2");
    fleet.list(&[1, 2, 3]);
    central.check(0, &[]).assert_says("no drift on 3 hosts");

    central.write("hooks.status", "403");
    let refused = fleet.run("project check prod");
    refused
        .assert_says("the inventory's URL: it answered 403")
        .assert_never_says(&central.receiver);
}

#[test]
#[ignore = "needs the lab"]
fn a_host_that_is_shut_down_during_a_check_is_no_outage_unless_it_is_still_listed() {
    let lab = lab();
    let fleet = Fleet::new(&lab, Central::new(&lab, 1, "--allow-state-command"), 4, 4);
    // Each call finds what the last one was told would come next.
    let command = format!(
        "inventory-command = 'cd {}; cat hosts.ini; mv next.ini hosts.ini || true'",
        lab.path("").display()
    );
    fleet
        .central
        .declare(&SETTINGS.replace("inventory = 'hosts.ini'", &command))
        .assert_ok();
    fleet.central.check(0, &[]);

    fleet
        .central
        .write("next.ini", &fleet.inventory(&[1, 2, 3]));
    fleet.shut_down(4, &[3, 4]);
    let alerts = ["1 host not read: Host not reachable during refresh"];
    fleet
        .central
        .check(1, &alerts)
        .assert_says("1 of 3 hosts not fully read");
    assert_eq!(fleet.central.host("web4")["verdict"], "removed");

    let failing = SETTINGS.replace(
        "inventory = 'hosts.ini'",
        "inventory-command = 'echo web1; echo hunter2 >&2; exit 3'",
    );
    fleet.central.declare(&failing).assert_ok();
    fleet
        .run("project check prod")
        .assert_says("exit status: 3")
        .assert_never_says("hunter2");
}

fn fingerprint(machine: &Machine<'_>) -> String {
    machine.sh(&format!(
        "echo '{}' | ssh-keygen -lf - | cut -d ' ' -f 2",
        machine.host_key()
    ))
}

#[test]
#[ignore = "needs the lab"]
fn a_new_key_is_trusted_only_once_approved_and_only_where_the_agent_allows_that() {
    let lab = lab();
    let mut fleet = Fleet::new(&lab, Central::new(&lab, 1, ""), 2, 2);
    let [one, two] = [1, 2].map(|number| fingerprint(fleet.web(number)));
    // The first host has another key than is on record, and the second has none there.
    let wrong = format!("[*]:{} {}\n", fleet.web(1).port, fleet.web(2).host_key());
    fleet.central.write("known_hosts", &wrong);
    fleet
        .central
        .check(1, &["2 hosts not read: Host key not trusted"]);
    fleet
        .run("project approve prod")
        .assert_says(&one)
        .assert_says(&two);
    assert_eq!(
        fleet.central.host("web1")["unread"][0]["host_key"],
        one.as_str()
    );

    let approve = |flags: &str| {
        lab.run(&format!(
            "project approve prod {flags} --reason rebuilt --credentials {}",
            fleet.central.cluster.admin
        ))
    };
    approve(&format!("--host web1 --fingerprint {two}")).assert_fails("Nothing was approved");
    approve("--host web1 --fingerprint MD5:00").assert_fails("is no fingerprint");
    fleet.central.write(
        "keys",
        &format!("\u{feff}# new\r\nweb1 {one}\r\n\r\nweb2,{two}\r\n"),
    );
    approve("--from keys").assert_says("Approved 2 keys");
    assert_eq!(
        fleet.central.audited("key.approve"),
        [format!("admin prod: web1 {one}, web2 {two}: rebuilt")]
    );
    fleet
        .central
        .check(1, &[])
        .assert_says("--allow approved-keys");
    assert_eq!(fleet.web(1).logins(), 0);

    fleet.agent.kill();
    fleet
        .central
        .cluster
        .wait_for("agents", "agent", |it| it["connected"] == false);
    fleet.agent.start_with("--allow approved-keys");
    fleet
        .central
        .check(0, &["2 hosts read again, after: Host key not trusted"]);

    // Neither an approval nor the connection that it led to outlasts a withdrawal or a revocation.
    approve("--host web1 --withdraw").assert_ok();
    lab.append(
        "known_hosts",
        &format!("@revoked * {}\n", fleet.web(2).host_key()),
    );
    fleet
        .central
        .check(1, &["2 hosts not read: Host key not trusted"]);
    fleet
        .run("project approve prod")
        .assert_says(&one)
        .assert_never_says(&two);
}
