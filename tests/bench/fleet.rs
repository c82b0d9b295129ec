//! Reading real hosts. One server answers for all of them, on the client's own cores.

use muster_lab::state::{file, guarded, package, service};
use muster_lab::{Dead, Lab, State};

use crate::measure::{compare, seconds};

const PACKAGES: [&str; 4] = ["bash", "dbus", "sudo", "systemd"];
const SERVICES: [(&str, bool); 3] = [("ssh", true), ("dbus", false), ("systemd-journald", false)];

/// 100 hosts with 20 steps each, under sudo, from cold. OpenSSH runs one script that fetches the
/// same facts with one call of each tool, and compares nothing.
pub(crate) fn against_openssh(lab: &Lab) {
    let machine = lab.machine().systemd().start();
    let hosts: Vec<_> = machine.hosts("h", 100).into_iter().map(|host| host.sudo()).collect();
    let paths: Vec<String> = (0..12).map(|n| format!("/etc/app/{n}.conf")).collect();
    let content = "setting = value\n".repeat(60);
    paths.iter().for_each(|path| machine.write(path, &content));
    let versions = PACKAGES.map(|name| machine.sh(&format!("dpkg-query -W -f '${{Version}}' {name}")));

    let mut state = State::of(&hosts, "guard", &guarded("unless", "test -d /etc/app"));
    for host in &hosts {
        for (n, path) in paths.iter().enumerate() {
            state.add(host, &format!("file{n}"), file(path, &content).with("owner", "root"));
        }
        for (name, version) in PACKAGES.iter().zip(&versions) {
            state.add(host, name, package(name, Some(version)));
        }
        for (name, is_enabled) in SERVICES {
            state.add(host, name, service(name, true, is_enabled));
        }
        lab.append("addresses", &format!("{}\n", host.ssh["host"].as_str().unwrap()));
    }
    let (paths, packages, units) = (paths.join(" "), PACKAGES.join(" "), SERVICES.map(|(name, _)| name).join(" "));
    let script = format!(
        "stat -c %a:%U:%G {paths} && sha256sum {paths} && dpkg-query -W {packages} && \
         systemctl show -p LoadState,ActiveState,UnitFileState {units} && test -d /etc/app"
    );

    lab.append("terraform.tfstate", &state.to_json().to_string());
    let muster = || seconds(|| _ = lab.run("drift").assert_ok().assert_says("2000 unchanged"));
    // OpenSSH's default key exchange costs more than the one that muster gets, so it is tried with both.
    for (name, option) in
        [("OpenSSH as installed", ""), ("OpenSSH with curve25519", "-o KexAlgorithms=curve25519-sha256")]
    {
        let openssh = format!(
            "xargs -a addresses -P 64 -I HOST ssh -n -F none -i id -p {} -o BatchMode=yes \
             -o UserKnownHostsFile=known_hosts {option} deploy@HOST \"sudo -n sh -c '{script}'\" >/dev/null",
            machine.port
        );
        compare(5, "s", [("muster", &muster), (name, &|| seconds(|| _ = lab.sh(&openssh)))]);
    }
}

/// Sixty dead hosts on ten slots, against the one window that a single dead host is owed.
pub(crate) fn dead_hosts(lab: &Lab) {
    let live = lab.machine().start().hosts("live", 10);
    let time = |dead: &[muster_lab::Host]| {
        let state = State::of(dead.iter().chain(&live), "f", &file("/etc/missing", ""));
        seconds(|| {
            let counts = &lab.drift(&state, &["--parallelism", "10"]).report["counts"];
            assert_eq!((&counts["gone"], &counts["unread"]), (&live.len().into(), &dead.len().into()));
        })
    };
    for (name, kind) in [("refusing", Dead::Refusing), ("mute", Dead::Mute)] {
        let dead = lab.dead_hosts(name, 60, kind);
        compare(
            3,
            "s",
            [(&format!("60 {name} hosts"), &|| time(&dead)), (&format!("1 {name} host"), &|| time(&dead[..1]))],
        );
    }
}
