//! Logins that `ssh` makes, and so muster must.

use muster_lab::{Host, eventually};

use super::read;
use crate::lab;
use crate::plans::shell;

#[test]
#[ignore = "needs the lab"]
fn each_of_sshs_default_key_exchanges_is_spoken() {
    let lab = lab();
    let defaults = lab.sh("ssh -G -F none h 2>/dev/null | sed -n 's/^kexalgorithms //p'");
    let names = Vec::from_iter(defaults.split(','));
    assert!(names.len() > 8, "{defaults}");
    let start = |name| lab.machine().sshd(&format!("KexAlgorithms {name}")).start();
    let machines = Vec::from_iter(names.iter().map(start));
    let hosts = Vec::from_iter(machines.iter().zip(&names).map(|(it, name)| it.host(name)));
    // One at a time, since the large groups take seconds in a build for tests.
    read(&lab, &hosts, &["--parallelism=1"]).assert_clean(names.len());
}

#[test]
#[ignore = "needs the lab"]
fn a_key_file_picks_its_key_in_the_agent() {
    let lab = lab();
    lab.sh(
        "ssh-keygen -q -t ed25519 -N '' -f other; ssh-keygen -q -t dsa -N '' -f unknown_type
        cp id locked; ssh-keygen -q -p -N 'a passphrase' -f locked
        ssh-agent -a agent >/dev/null",
    );
    eventually("the agent listens", || lab.path("agent").exists());
    let takes_other = format!(
        "echo '{}' >>/home/deploy/.ssh/authorized_keys",
        lab.sh("cat other.pub")
    );
    let machine = lab.machine().setup(&takes_other).start();
    for (loading, key) in [
        ("ssh-add id", Some("locked")),
        ("ssh-add other id", Some("id.pub")),
        ("ssh-add unknown_type id", None),
        // Nobody is there to confirm the first.
        ("ssh-add -c other; ssh-add id", None),
    ] {
        lab.sh(&format!(
            "export SSH_AUTH_SOCK=agent; exec 2>&1; ssh-add -D; {loading}"
        ));
        let host = machine.host("h").with("private_key_file", key);
        let state = muster_lab::State::of([&host], "f", &crate::hostname());
        lab.drift_through(&["env", "SSH_AUTH_SOCK=agent"], &state, &[])
            .assert_clean(1);
    }
}

#[test]
#[ignore = "needs the lab"]
fn an_ipv6_address_counts_in_any_spelling() {
    let lab = lab();
    lab.sh(
        "ip link add rack type veth peer name other; ip link set rack up; ip link set other up
        ip address add fe80::77/64 dev rack nodad; ip address add fd00:7::5/128 dev lo nodad",
    );
    let machine = lab.machine().start();
    let (port, key) = (machine.port, machine.host_key());
    lab.append(
        "short",
        &format!("[fd00:7::5]:{port},[fe80::77%rack]:{port} {key}\n"),
    );
    for address in ["FD00:0007:0:0:0:0:0:0005", "fe80::0077%rack"] {
        let options = format!("-F none -i id -oBatchMode=yes -oUserKnownHostsFile=short -p {port}");
        shell(&lab, &format!("ssh {options} deploy@{address} true")).assert_ok();
        let host = Host::new("h", address, port).with("known_hosts_file", "short");
        read(&lab, &[host], &[]).assert_clean(1);
    }
}
