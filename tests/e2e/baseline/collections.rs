//! The collections that are not files, each against the host's own tool.

use std::collections::BTreeSet;

use muster_lab::{Lab, Machine, Run, eventually};

use super::{accept, check, differences, list, record};
use crate::lab;

fn recorded(lab: &Lab, machine: &Machine<'_>, watch: &str) {
    list(lab, machine, watch);
    record(lab, "--become --force").assert_ok();
    check(lab).assert_ok().assert_never_says("Warning");
}

fn assert_differs(lab: &Lab, expected: &[&str]) -> Run {
    let run = check(lab);
    assert_eq!(differences(&run), expected, "{}", run.stdout);
    assert_eq!(run.code, 2, "{}", run.stdout);
    accept(lab);
    check(lab).assert_ok();
    run
}

/// The names of all elements in the baseline.
fn names(lab: &Lab) -> BTreeSet<String> {
    let listed = lab.sh("jq -r '.resources[0].instances[0].attributes.objects[] | to_entries[] | select(.value.elements == null) | .key' base");
    listed.lines().map(str::to_owned).collect()
}

fn lines(text: &str) -> BTreeSet<String> {
    text.lines().map(str::to_owned).collect()
}

const DEB: &str = r#"deb() {
  mkdir -p "/tmp/$1$2/DEBIAN"; cd "/tmp/$1$2"
  printf 'Package: %s\nVersion: 1.0\nArchitecture: %s\nMulti-Arch: same\nMaintainer: lab\nDescription: lab\n' "$1" "$2" >DEBIAN/control
  printf '#!/bin/sh\n%s\n' "$3" >DEBIAN/postinst; chmod 755 DEBIAN DEBIAN/postinst
  dpkg-deb -b . ../p.deb >/dev/null; dpkg -i ../p.deb >/dev/null 2>&1 || true
}
dpkg --add-architecture i386; dpkg --add-architecture armhf
"#;

#[test]
#[ignore = "needs the lab"]
fn dpkg_gives_every_package_and_architecture() {
    let lab = lab();
    let machine = lab
        .machine()
        .setup(&format!("{DEB}deb both i386 true"))
        .start();
    recorded(&lab, &machine, "packages = ['*']");
    assert_eq!(
        names(&lab),
        lines(&machine.sh("dpkg-query -W -f '${Package}\\n'"))
    );

    recorded(
        &lab,
        &machine,
        "packages = ['*', 'broken', 'both:armhf']\nexclude = ['package:noisy*']",
    );
    machine.sh(&format!("{DEB}deb both armhf true; deb broken i386 false; deb noisy-1 i386 true; dpkg -r netcat-openbsd"));
    assert_differs(
        &lab,
        &[
            "package:both architectures=armhf, i386",
            "package:both:armhf added installed_version=1.0",
            "package:broken added installed_version=1.0 status=half-configured",
            "package:netcat-openbsd removed",
        ],
    );
}

#[test]
#[ignore = "needs the lab"]
fn rpm_and_apk_give_every_version() {
    const RPM: &str = r"install_rpm() {
      printf 'Name: kernel\nVersion: %s\nRelease: 1\nSummary: s\nLicense: l\nBuildArch: noarch\n%%description\n%%files\n' $1 >/tmp/spec
      rpmbuild --quiet -bb --define '_rpmdir /tmp' /tmp/spec; HOME=/root rpm -i --force-debian --oldpackage /tmp/noarch/kernel-$1-1.noarch.rpm
    }
    ";
    let lab = lab();
    let machine = lab
        .machine()
        .setup(&format!(
            "rm /etc/os-release; echo ID=fedora >/etc/os-release; {RPM}install_rpm 5.2"
        ))
        .start();
    recorded(&lab, &machine, "packages = ['*', 'kernel', 'absent']");
    machine.sh(&format!("{RPM}install_rpm 5.1"));
    assert_differs(&lab, &["package:kernel installed_version=0:5.1-1, 0:5.2-1"]);

    // This database is written by the test, in apk's format.
    let package = |name: &str, version: &str| {
        format!("C:Q1x=\nP:{name}\nV:{version}\nA:x86_64\nF:usr\nR:x\n\n")
    };
    machine.write("/etc/os-release", "ID=alpine\n");
    machine.write(
        "/lib/apk/db/installed",
        &[package("musl", "1.2.5-r0"), package("zlib", "1.3-r1")].concat(),
    );
    recorded(&lab, &machine, "packages = ['*']");
    machine.write(
        "/lib/apk/db/installed",
        &[package("musl", "1.2.5-r1"), package("zlib", "1.3-r1")].concat(),
    );
    assert_differs(&lab, &["package:musl installed_version=1.2.5-r1"]);
    machine.sh("rm /lib/apk/db/installed");
    assert_eq!(
        check(&lab).assert_fails("installed").report["differences"],
        serde_json::json!([])
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_service_that_keeps_failing_is_drift_and_one_that_a_timer_starts_is_not() {
    let lab = lab();
    let machine = lab.machine().systemd().start();
    let install = "[Install]\nWantedBy=multi-user.target\n";
    machine.write("/srv/app", "exec sleep 600\n");
    machine.write(
        "/etc/systemd/system/app.service",
        &format!(
            "[Service]\nExecStart=/bin/sh /srv/app\nRestart=always\nRestartSec=300\n{install}"
        ),
    );
    machine.write(
        "/etc/systemd/system/job.service",
        "[Service]\nExecStart=/bin/sleep 600\n",
    );
    machine.write(
        "/etc/systemd/system/site@.service",
        &format!("[Service]\nExecStart=/bin/sleep 600\n{install}"),
    );
    machine.sh("systemctl -q enable --now app site@a");
    recorded(&lab, &machine, "services = ['*', 'app']");
    machine.sh("systemctl start job; systemctl stop site@a; systemctl -q mask e2scrub_all.timer; systemctl kill -s KILL app
        until systemctl show -p SubState app | grep -q auto-restart; do sleep 0.1; done");
    assert_differs(
        &lab,
        &[
            "unit:app.service is_failing=true running=false",
            "unit:e2scrub_all.timer is_masked=true",
            "unit:site@a.service running=false",
        ],
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_crash_loop_is_drift_even_while_the_service_is_up() {
    let lab = lab();
    let machine = lab.machine().systemd().start();
    machine.write("/srv/app", "exec sleep 600\n");
    machine.write(
        "/etc/systemd/system/app.service",
        "[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=/bin/sh /srv/app\nRestart=always\nRestartSec=0\n",
    );
    machine.sh("systemctl start app");
    recorded(&lab, &machine, "services = ['app']");
    machine.write("/srv/app", "sleep 1; exit 1\n");
    machine.sh("systemctl kill app");
    let restarts = || {
        machine
            .sh("systemctl show --value -p NRestarts app")
            .parse::<u32>()
            .unwrap()
    };
    eventually("it has failed three times", || restarts() >= 3);
    assert_differs(&lab, &["unit:app.service is_failing=true running=false"]);
}

/// Each is a way to run the awk programs.
const AWKS: [&str; 3] = ["/usr/bin/mawk", "/usr/bin/gawk", "/bin/busybox"];

#[test]
#[ignore = "needs the lab"]
fn accounts_ports_sysctls_and_mounts_are_what_the_hosts_tools_say_with_any_awk() {
    let lab = lab();
    let machine = lab.machine().start();
    let listen = |arguments: &str| {
        machine.sh(&format!(
            "setsid -f nc -lk {arguments} </dev/null >/dev/null 2>&1; sleep 0.3"
        ))
    };
    listen("::1 7001");
    listen(":: 7002");
    listen("-u 127.0.0.9 7003");
    let watch = "users = ['*']\nuser_groups = ['*']\nports = ['*/*:70*']\nsysctls = ['net.ipv4.conf.all.*', 'kernel.printk']\nmounts = ['*']\nmodules = ['*']";
    recorded(&lab, &machine, watch);
    let expected = machine.sh(r#"cut -d : -f 1 /etc/passwd /etc/group; findmnt -rn -o TARGET | grep -v ^/proc/sys/fs/
        ss -Hltun | awk '$5 ~ /:70..$/ { sub(/^\*/, "[::]", $5); print $1 "/" $5 }'
        sysctl -N net.ipv4.conf.all kernel.printk; [ ! -e /proc/modules ] || cut -d ' ' -f 1 /proc/modules"#);
    assert_eq!(names(&lab), lines(&expected));
    for awk in AWKS {
        machine.sh(&format!("ln -sf {awk} /usr/bin/awk"));
        check(&lab).assert_ok();
    }

    recorded(&lab, &machine, &watch.replace("'*/*:70*'", "'*'"));
    // The kernel picks these ports.
    listen("127.0.0.1 0");
    listen("-u 0");
    machine.sh("mkdir -p /var/lib/docker/x /run/user/7; mount -t tmpfs x /var/lib/docker/x; mount -t tmpfs x /run/user/7");
    check(&lab).assert_ok();

    listen("0");
    machine.sh("echo 1024 65535 >/proc/sys/net/ipv4/ip_local_port_range");
    listen("7004");
    machine.sh("useradd -u 4000 -g users -G sudo -c 'A B' new; groupadd -g 4001 ops; echo 'root:x:0:0::/:/bin/sh' >>/etc/passwd
        echo 2 >/proc/sys/net/ipv4/conf/all/arp_ignore; mkdir '/srv/a b'; mount -t tmpfs -o size=1m,noexec,mode=700 x '/srv/a b'");
    assert_differs(
        &lab,
        &[
            "group:ops added gid=4001 members=[]",
            r#"group:sudo members=["new"]"#,
            "mount:/srv/a b added fstype=tmpfs options=rw,noexec,relatime,mode=700 source=x",
            r#"port:tcp/0.0.0.0:7004 added uids=["0"]"#,
            r#"port:tcp/0.0.0.0:ephemeral added uids=["0"]"#,
            "sysctl:net.ipv4.conf.all.arp_ignore value=2",
            r#"user:new added comment=A B group=users groups=["sudo"] home=/home/new shell=/bin/sh uid=4000"#,
            "user:root (2) added comment= group=root groups=[] home=/ shell=/bin/sh uid=0",
        ],
    );
}

#[test]
#[ignore = "needs the lab"]
fn all_sysctls_are_quiet_and_one_that_is_denied_is_unread() {
    let lab = lab();
    let machine = lab.machine().start();
    // Other tests change what is not of this machine's network.
    recorded(
        &lab,
        &machine,
        "sysctls = ['net.*', 'fs.*', 'kernel.*', 'vm.*']",
    );
    machine.sh("ip link add veth7 type veth peer name veth8");
    check(&lab).assert_ok();
    list(&lab, &machine, "sysctls = ['vm.*']");
    record(&lab, "--force")
        .assert_fails("vm.mmap_rnd_bits")
        .assert_says("pass --become");
}

/// The kernel of the tests may have no modules, so the list is the test's own.
#[test]
#[ignore = "needs the lab"]
fn a_module_is_drift_and_its_users_are_not() {
    let lab = lab();
    let machine = lab.machine().start();
    machine.write("/srv/modules", "ext4 999424 1 - Live 0x0\n");
    machine.sh(
        "mount -t proc proc /mnt; mount -t tmpfs proc /proc; ln -s /mnt/self /srv/modules /proc",
    );
    recorded(&lab, &machine, "modules = ['*']");
    machine.write(
        "/srv/modules",
        "rootkit 16384 0 - Live 0x0 (OE)\next4 999424 3 jbd2, Live 0x0\n",
    );
    assert_differs(&lab, &["module:rootkit added taint=OE"]);
}

#[test]
#[ignore = "needs the lab"]
fn a_firewall_rule_is_drift_and_its_counters_are_not() {
    let lab = lab();
    let machine = lab.machine().start();
    machine.sh("nft 'add table inet t; add chain inet t in { type filter hook input priority 0; }; add rule inet t in counter
        add set inet t banned { type ipv4_addr; flags timeout; }; add set inet t admins { type ipv4_addr; }'
        iptables -A INPUT -p tcp --dport 9 -j DROP");
    recorded(
        &lab,
        &machine,
        "firewall = true\nexclude = ['firewall:nft/ip/*']",
    );
    machine.sh("nft 'add element inet t banned { 127.9.9.9 timeout 1h }'");
    for awk in AWKS {
        machine.sh(&format!("ln -sf {awk} /usr/bin/awk"));
        check(&lab).assert_ok();
    }
    machine.sh("nft 'add element inet t admins { 127.9.9.9 }'; iptables -I INPUT -p tcp --dport 9 -j ACCEPT; iptables -P FORWARD DROP");
    let run = check(&lab);
    let found = differences(&run);
    let subjects = Vec::from_iter(found.iter().map(|line| line.split(' ').next().unwrap()));
    assert_eq!(
        subjects,
        [
            "firewall:iptables/filter/FORWARD",
            "firewall:iptables/filter/INPUT",
            "firewall:nft/inet/t/admins"
        ]
    );
    run.assert_says("+-A INPUT -p tcp -m tcp --dport 9 -j ACCEPT");
    record(&lab, "--force").assert_fails("pass --become");
}
