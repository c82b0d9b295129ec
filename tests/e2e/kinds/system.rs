//! cron, timer, sysctl, repository, hostname, timezone, locale, mount, download and archive.

use muster_lab::State;
use muster_lab::state::sha256;
use serde_json::json;

use super::{Cases, synced};
use crate::lab;

#[test]
#[ignore = "needs the lab"]
fn cron_download_and_archive() {
    let lab = lab();
    for machine in [lab.machine(), lab.machine().busybox()] {
        let machine = machine
            .setup("cd /srv; for name in a b c d; do echo one >$name; done; mkdir e; ln -s e f")
            .start();
        let job = "# Managed by Conn3x.\nSHELL=/bin/sh\nPATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n\
                   0 3 * * * root date +\\%F\n";
        let mut cases = Cases::new(&lab, &machine);
        let cron = |name: &str| {
            machine.write(&format!("/etc/cron.d/{name}"), job);
            synced(
                "cron",
                json!({"name": name, "schedule": "0  3 * *\t*", "command": "date +%F"}),
            )
        };
        let explanation = format!("/etc/cron.d/moved: {job} -> {}", job.replace("0 3", "0 4"));
        cases.drifts(
            "moved",
            cron("moved"),
            "sed -i 's/0 3/0 4/' /etc/cron.d/moved",
            &[&explanation],
        );
        cases.drifts(
            "dropped",
            cron("dropped"),
            "rm /etc/cron.d/dropped",
            &["/etc/cron.d/dropped: a file -> (none)"],
        );
        cases.survives("closed", cron("closed"), "chmod 600 /etc/cron.d/closed");

        let download = |path: &str| {
            synced(
                "download",
                json!({"dest": path, "sha256": sha256("one\n"), "mode": "0644"}),
            )
        };
        let explanation = format!("sha256: {} -> {}", sha256("one\n"), sha256("two\n"));
        cases.drifts(
            "edited",
            download("/srv/a"),
            "cd /srv; echo two >a",
            &[&explanation],
        );
        cases.drifts(
            "removed",
            download("/srv/b"),
            "rm b",
            &["/srv/b: a file -> (none)"],
        );
        cases.drifts(
            "swapped",
            download("/srv/c"),
            "rm c; mkdir c",
            &["/srv/c: a file -> a directory"],
        );
        cases.survives(
            "linked",
            download("/srv/d"),
            "mv d g; ln -s g d; chmod 600 g",
        );
        cases.drifts(
            "archive",
            synced("archive", json!({"creates": "/srv/f"})),
            "rmdir e",
            &["creates: /srv/f -> (none)"],
        );
        cases.check();
        cases.check_unread_without("stat");
    }
}

#[test]
#[ignore = "needs the lab"]
fn timers_under_a_real_systemd() {
    let lab = lab();
    let machine = lab.machine().systemd().start();
    let heading = "[Unit]\nDescription=100%% sure\n\n";
    let service = format!("{heading}[Service]\nType=oneshot\nUser=app\nExecStart=/bin/date +%%F\n");
    let timer = |name: &str| {
        let rest = "[Timer]\nOnCalendar=2099-01-01\nPersistent=false\n\n[Install]\nWantedBy=timers.target\n";
        machine.write(&format!("/etc/systemd/system/{name}.service"), &service);
        machine.write(
            &format!("/etc/systemd/system/{name}.timer"),
            &format!("{heading}{rest}"),
        );
        let attributes = json!({"name": name, "description": "100% sure", "user": "app", "command": "/bin/date +%F"});
        synced("timer", attributes).with("on_calendar", "2099-01-01")
    };
    let mut cases = Cases::new(&lab, &machine);
    cases.drifts(
        "stopped",
        timer("stopped"),
        "systemctl stop stopped.timer",
        &["timer: active -> inactive"],
    );
    cases.drifts(
        "disabled",
        timer("disabled"),
        "systemctl disable disabled.timer",
        &["timer: enabled -> disabled"],
    );
    let gone = [
        "/etc/systemd/system/gone.timer: a file -> (none)",
        "timer: a unit that systemd knows -> (none)",
    ];
    cases.drifts(
        "gone",
        timer("gone"),
        "cd /etc/systemd/system; rm gone.timer; systemctl daemon-reload",
        &gone,
    );
    let explanation = format!(
        "/etc/systemd/system/edited.service: {service} -> {}",
        service.replace("app", "root")
    );
    cases.drifts(
        "edited",
        timer("edited"),
        "sed -i s/app/root/ edited.service",
        &[&explanation],
    );
    let stale = ["timer: loaded as it is on disk -> in need of a daemon-reload"];
    cases.drifts(
        "stale",
        timer("stale"),
        "touch -d tomorrow stale.timer",
        &stale,
    );
    machine.sh(
        "systemctl enable --now stopped.timer disabled.timer gone.timer edited.timer stale.timer",
    );
    cases.check();
    cases.check_unread_without("systemctl");
}

#[test]
#[ignore = "needs the lab"]
fn kernel_settings_and_mounts() {
    let lab = lab();
    // Only settings under net, which are the lab's own.
    let machine = lab
        .machine()
        .setup("ip link add v.1 type veth; ip link add v2 type veth")
        .start();
    let sysctl = |name: &str, value: &str, in_file: &str| {
        let path = format!("/etc/sysctl.d/90-conn3x-{}.conf", name.replace('/', "_"));
        machine.write(
            &path,
            &format!("# Managed by Conn3x.\n{name} = {in_file}\n"),
        );
        machine.sh(&format!("sysctl -p {path}"));
        synced("sysctl", json!({"name": name, "value": value}))
    };
    let mut cases = Cases::new(&lab, &machine);
    let range = sysctl(
        "net.ipv4.ip_local_port_range",
        "40000   50000",
        "40000 50000",
    );
    let explanation = ["live value: 40000 50000 -> 40000 60000"];
    cases.drifts(
        "live",
        range,
        "sysctl -w net.ipv4.ip_local_port_range='40000 60000'",
        &explanation,
    );
    let dotted = sysctl("net.ipv4.conf.v/1.rp_filter", "2", "2");
    cases.drifts(
        "dotted",
        dotted,
        "sysctl -w net/ipv4/conf/v.1/rp_filter=0",
        &["live value: 2 -> 0"],
    );
    let explanation = ["/etc/sysctl.d/90-conn3x-net_ipv4_tcp_sack.conf: a file -> (none)"];
    cases.drifts(
        "unsaved",
        sysctl("net/ipv4/tcp_sack", "1", "1"),
        "rm /etc/sysctl.d/*sack.conf",
        &explanation,
    );
    cases.fails(
        "unknown",
        sysctl("net.ipv4.conf.v2.rp_filter", "1", "1"),
        "ip link del v2",
        "has no setting",
    );
    cases.check();
    cases.check_unread_without("head sha256sum");

    let machine = lab.machine().start();
    let mount = |name: &str| {
        machine.sh(&format!(
            "mkdir /srv/{name}; echo ' scratch\t/srv/{name} tmpfs size=1m,nodev 0 2' >>/etc/fstab; mount /srv/{name}"
        ));
        let attributes =
            json!({"src": "scratch", "fstype": "tmpfs", "opts": "size=1m,nodev", "passno": 2});
        synced("mount", attributes).with("path", format!("/srv/{name}"))
    };
    let mut cases = Cases::new(&lab, &machine);
    cases.drifts(
        "unmounted",
        mount("a"),
        "umount /srv/a",
        &["mounted: scratch tmpfs -> (none)"],
    );
    cases.drifts(
        "other",
        mount("b"),
        "umount /srv/b; mount -t tmpfs x /srv/b",
        &["mounted: scratch tmpfs -> x tmpfs"],
    );
    let stacked = ["mounted: scratch tmpfs -> scratch tmpfs, under x ramfs"];
    cases.drifts("stacked", mount("c"), "mount -t ramfs x /srv/c", &stacked);
    let entry =
        "fstab entry: scratch /srv/d tmpfs size=1m,nodev 0 2 -> scratch /srv/d tmpfs size=1m 0 2";
    cases.drifts(
        "edited",
        mount("d"),
        r"sed -i '\|/srv/d|s/,nodev//' /etc/fstab",
        &[entry],
    );
    let entry = "fstab entry: scratch /srv/e tmpfs size=1m,nodev 0 2 -> (none)";
    cases.drifts(
        "commented",
        mount("e"),
        r"sed -i '\|/srv/e|s/^ /#/' /etc/fstab",
        &[entry],
    );
    cases.survives("remounted", mount("f"), "mount -o remount,ro /srv/f");
    cases.check();
    cases.check_unread_without("findmnt");
}

#[test]
#[ignore = "needs the lab"]
fn name_zone_and_locale() {
    let lab = lab();
    let setup = "ln -sf ../usr/share/zoneinfo/Europe/Oslo /etc/localtime; update-locale --no-checks LANG=en_US.UTF-8";
    let machine = lab.machine().setup(setup).start();
    let named = |kind: &str, name: &str| synced(kind, json!({"name": name}));
    let mut cases = Cases::new(&lab, &machine);
    let explanations = ["/etc/hostname: lab -> LAB", "live name: lab -> localhost"];
    cases.drifts(
        "name",
        named("hostname", "lab"),
        "hostname localhost; echo LAB >/etc/hostname",
        &explanations,
    );
    let script = "ln -sf /usr/share/zoneinfo/UTC /etc/localtime";
    cases.drifts(
        "zone",
        named("timezone", "Europe/Oslo"),
        script,
        &["time zone: Europe/Oslo -> UTC"],
    );
    cases.drifts(
        "locale",
        named("locale", "en_US.utf8"),
        "update-locale LANG=C",
        &["LANG: en_US.utf8 -> C"],
    );
    cases.check();

    machine.sh(r#"hostname lab; rm /etc/hostname /etc/localtime /usr/sbin/update-locale
        cp /usr/share/zoneinfo/Europe/Oslo /etc/localtime; echo ' LANG="en_US.UTF-8"' >/etc/locale.conf"#);
    let run = cases.drift();
    run.assert_finds(&["zone@h in_sync=false"]);
    assert_eq!(
        run.explanations("zone@h"),
        ["/etc/localtime: a link to Europe/Oslo -> a regular file"]
    );
    machine.sh("rm /usr/bin/uname");
    cases
        .drift()
        .assert_finds(&["name@h unread:read_failed", "zone@h in_sync=false"]);
    cases.check_unread_without("stat");
}

#[test]
#[ignore = "needs the lab"]
fn repositories_of_each_family() {
    let lab = lab();
    let machine = lab.machine().start();
    let repository = |name: &str| {
        synced(
            "repository",
            json!({"name": name, "url": "file:/srv/repo", "key": "KEY\n"}),
        )
    };
    let apt = |name: &str, suites: &str| {
        let key = format!("/etc/apt/keyrings/conn3x-{name}.asc");
        let source = format!(
            "# Managed by Conn3x.\nTypes: deb\nURIs: file:/srv/repo\n{suites}\nSigned-By: {key}\n"
        );
        machine.write(&key, "KEY\n");
        machine.write(&format!("/etc/apt/sources.list.d/{name}.sources"), &source);
        repository(name)
    };
    let mut cases = Cases::new(&lab, &machine);
    let rekeyed = apt("a", "Suites: x y\nComponents: main").with("suites", ["x", "y"]);
    let explanation = ["/etc/apt/keyrings/conn3x-a.asc: KEY\n -> OTHER\n"];
    cases.drifts(
        "rekeyed",
        rekeyed,
        "echo OTHER >/etc/apt/keyrings/conn3x-a.asc",
        &explanation,
    );
    let explanation = ["/etc/apt/sources.list.d/b.sources: a file -> (none)"];
    cases.drifts(
        "flat",
        apt("b", "Suites: ./").with("suites", ["./"]),
        "rm /etc/apt/sources.list.d/b.*",
        &explanation,
    );
    cases.survives(
        "parts",
        apt("c", "Suites: z\nComponents: p q")
            .with("suites", ["z"])
            .with("components", ["p", "q"]),
        "",
    );
    assert!(
        machine
            .sh("apt-get update --print-uris")
            .contains("dists/z/q")
    );
    cases.check();

    let key = "/etc/pki/rpm-gpg/RPM-GPG-KEY-conn3x-r";
    machine.write(key, "KEY\n");
    let state = State::of([&cases.host], "r", &repository("r").with("priority", 7));
    for (os, path, [refresh, format], list) in [
        (
            "ID=\"rocky\"",
            "/etc/yum.repos.d/r.repo",
            ["", ""],
            "dnf --releasever 9 repolist",
        ),
        (
            "ID=x\nID_LIKE='y suse'",
            "/etc/zypp/repos.d/r.repo",
            ["autorefresh=1\n", "type=rpm-md\n"],
            "zypper repos",
        ),
    ] {
        machine.write("/etc/os-release", os);
        let start = "# Managed by Conn3x.\n[r]\nname=r\nbaseurl=file:/srv/repo\nenabled=1\n";
        machine.write(
            path,
            &format!("{start}{refresh}gpgcheck=1\ngpgkey=file://{key}\n{format}priority=7\n"),
        );
        assert!(machine.sh(list).split_whitespace().any(|word| word == "r"));
        lab.drift(&state, &[]).assert_clean(1);
        machine.sh(&format!("sed -i s/gpgcheck=1/gpgcheck=0/ {path}"));
        lab.drift(&state, &[])
            .assert_finds(&["r@h in_sync=false"])
            .assert_says("+gpgcheck=0");
    }
    for os in ["ID=alpine", "ID=arch"] {
        machine.write("/etc/os-release", os);
        lab.drift(&state, &[])
            .assert_finds(&["r@h unread:read_failed"]);
    }
}
