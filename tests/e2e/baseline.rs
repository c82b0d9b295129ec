//! `muster baseline`, and the commands that take what it writes.

mod collections;
mod connections;
mod day_two;
mod evidence;
mod explained;
mod files;
mod inventories;
mod patch_day;
mod ssh_config;
mod starter;

use muster_lab::{Dead, Lab, Machine, Run};
use serde_json::Value;

use crate::lab;

const RECORD: &str = "baseline --inventory hosts --watch watch.toml --out base";
const LOGIN: &str = "--user deploy --identity id --known-hosts known_hosts";

fn list(lab: &Lab, machine: &Machine<'_>, watch: &str) {
    std::fs::write(lab.path("hosts"), format!("localhost:{}\n", machine.port)).unwrap();
    std::fs::write(lab.path("watch.toml"), watch).unwrap();
}

/// The hosts are `web01`, `web02` and so on.
fn list_fleet(lab: &Lab, machines: &[Machine<'_>], watch: &str) {
    let line = |(machine, number): (&Machine<'_>, u32)| {
        format!(
            "web{number:02} ansible_host=127.0.0.1 ansible_port={}\n",
            machine.port
        )
    };
    std::fs::write(
        lab.path("hosts"),
        String::from_iter(machines.iter().zip(1..).map(line)),
    )
    .unwrap();
    std::fs::write(lab.path("watch.toml"), watch).unwrap();
}

/// The first difference of a report with this subject.
#[track_caller]
fn difference<'a>(run: &'a Run, subject: &str) -> &'a Value {
    let mut all = run.report["differences"].as_array().unwrap().iter();
    all.find(|it| it["subject"] == subject)
        .unwrap_or_else(|| panic!("no {subject} in {run:#?}"))
}

/// An admin `ops`, whose sudo writes to a file of its own, since the machine has no syslog.
pub(crate) const OPS: &str = "useradd -m ops; printf '%s\n' 'Defaults logfile=/var/log/sudo.log' 'ops ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ops";

fn record(lab: &Lab, flags: &str) -> Run {
    lab.run(&format!("{RECORD} {LOGIN} {flags}"))
}

fn check(lab: &Lab) -> Run {
    lab.run("drift base --report report.json")
}

fn accept(lab: &Lab) {
    lab.run("plan base --out accepted").assert_ok();
    lab.run("apply accepted")
        .assert_ok()
        .assert_never_says("Conn3x's next apply");
}

/// Each drifted step without its attributes, such as `files@web1//etc/motd`.
fn drifted(run: &Run) -> Vec<String> {
    run.findings()
        .iter()
        .map(|finding| finding.split(' ').next().unwrap().to_owned())
        .collect()
}

/// A sorted line for each difference, such as `file:/etc/motd mode=0600 sha256`. Hashes and content are only named.
fn differences(run: &Run) -> Vec<String> {
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let line = |difference: &Value| {
        let mut words = vec![text(&difference["subject"])];
        words.extend(Some(text(&difference["change"])).filter(|it| it != "changed"));
        for change in difference["changes"].as_array().unwrap() {
            words.push(match text(&change["attribute"]) {
                name if name == "sha256" || name == "content" => name,
                name => format!("{name}={}", text(&change["after"])),
            });
        }
        words.join(" ")
    };
    let mut lines = Vec::from_iter(
        run.report["differences"]
            .as_array()
            .unwrap()
            .iter()
            .map(line),
    );
    lines.sort();
    lines
}

const WATCH: &str = r#"
files = ["/srv/secret", "/srv/removed", "/srv/not-yet", "/srv/conf.d/*.conf"]
directories = ["/srv/conf.d"]
packages = ["netcat-openbsd", "not-installed"]
users = ["app", "intruder"]

[groups.web]
files = [{ path = "/srv/page", content = true }, { path = "/bin/true", content = true }]
services = ["dbus", "no-such-unit"]
"#;

#[test]
#[ignore = "needs the lab"]
fn a_baseline_is_a_state_like_any_other() {
    let lab = lab();
    let setup = "cd /srv; mkdir conf.d; echo hunter2 | tee secret conf.d/a.conf >removed; echo one >page; chmod 600 secret";
    let (web, gate) = (
        lab.machine().setup(setup).systemd().start(),
        lab.machine().start(),
    );
    let db = lab.machine().setup(setup).start();
    lab.append("watch.toml", WATCH);
    lab.append(
        "hosts",
        &format!(
            "[web]\nw ansible_port={}\n[db]\nd ansible_port={}\n",
            web.port, db.port
        ),
    );
    lab.sh("mkdir group_vars; printf 'ansible_host: 127.0.0.1\nansible_become: yes\n' >group_vars/all.yml");
    lab.append(
        "group_vars/db",
        &format!(
            "ansible_ssh_common_args: -o ProxyJump={}",
            gate.as_jump_host()
        ),
    );
    db.assert_untouched_by(&[], || record(&lab, ""))
        .assert_ok()
        .assert_says("Recorded 22 steps on 2 hosts")
        .assert_says(
            "Stored by hash alone, being binary, over 1 MiB or withheld by an agent: /bin/true.",
        );
    assert_eq!(gate.logins(), 1);
    assert_eq!(
        lab.sh("stat -c %a base; grep -c hunter2 base || true"),
        "600\n0"
    );
    assert_eq!(
        lab.sh("tofu state list -state=base"),
        "muster_baseline.this"
    );
    check(&lab)
        .assert_clean(22)
        .assert_never_says("out of sync")
        .assert_never_says("Warning");

    web.sh("cd /srv; echo two >page; systemctl mask dbus");
    db.sh("cd /srv; echo hunter3 >secret; rm removed; touch not-yet conf.d/b.conf conf.d/other; chmod 777 conf.d; chmod +t conf.d
        dpkg -r netcat-openbsd; useradd intruder; usermod -aG sudo app");
    let run = check(&lab);
    run.assert_never_says("conn3x apply");
    let expected = [
        "directories@d//srv/conf.d",
        "files@d//srv/conf.d/*.conf",
        "files@d//srv/not-yet",
        "files@d//srv/removed",
        "files@d//srv/secret",
        "files@w//srv/page",
        "packages@d/netcat-openbsd",
        "services@w/dbus",
        "users@d/app",
        "users@d/intruder",
    ];
    assert_eq!(
        (run.code, drifted(&run)),
        (2, expected.map(str::to_owned).into()),
        "{}",
        run.stdout
    );
    run.assert_says("+ file:/srv/conf.d/b.conf  added on d\n      a new file, 0644 root:root")
        .assert_says("-one\n        +two");
    run.assert_never_says("hunter");

    accept(&lab);
    check(&lab)
        .assert_clean(22)
        .assert_never_says("out of sync");
    db.sh("echo more | tee /srv/not-yet >/srv/conf.d/b.conf");
    assert_eq!(drifted(&check(&lab)), expected[1..3]);
}

#[test]
#[ignore = "needs the lab"]
fn a_path_is_still_watched_after_its_removal_is_accepted() {
    let lab = lab();
    let setup = "cd /srv; mkdir folder; echo one | tee hashed >kept";
    let machine = lab.machine().setup(setup).start();
    let watch = "files = ['/srv/hashed', { path = '/srv/kept', content = true }]
        directories = ['/srv/folder']";
    list(&lab, &machine, watch);
    record(&lab, "").assert_ok();
    let addresses = || {
        lab.run("plan base --out listed").assert_ok();
        let shown: Value = lab.run("show listed --json").stdout.parse().unwrap();
        let steps = shown["prior_state"]["values"]["root_module"]["resources"]
            .as_array()
            .unwrap();
        Vec::from_iter(steps.iter().map(|step| step["address"].clone()))
    };
    let recorded = addresses();
    assert_eq!(
        recorded[1],
        r#"conn3x_file.muster_baseline__files["localhost//srv/hashed"]"#
    );
    let all = [
        "directories@localhost//srv/folder",
        "files@localhost//srv/hashed",
        "files@localhost//srv/kept",
    ];
    for (change, words) in [
        ("rm -r folder hashed kept", "- file:/srv/kept  gone"),
        (
            "mkdir folder; echo hunter2 >hashed; echo two >kept",
            "+ file:/srv/kept  added",
        ),
        (
            "chmod 700 folder; echo hunter3 >hashed; echo three >kept",
            "-two\n        +three",
        ),
        ("rm -r folder hashed kept", "- file:/srv/folder  gone"),
        (
            "touch folder; mkdir hashed; ln -s nowhere kept",
            "a new link",
        ),
    ] {
        machine.sh(&format!("cd /srv; {change}"));
        let run = check(&lab);
        run.assert_says(words).assert_never_says("hunter");
        assert_eq!(run.code, 2, "{change}");
        assert_eq!(drifted(&run), all, "{change}");
        accept(&lab);
        check(&lab).assert_clean(3);
        assert_eq!(addresses(), recorded);
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_glob_sees_every_change_below_it() {
    let setup = r#"cd /srv; mkdir -p tree/a/b homes/app/.ssh homes/other; ln -s .. tree/a/loop; ln -s nowhere tree/link
        echo one | tee tree/a/b/deep tree/gone tree/mode homes/app/.ssh/keys >notes.txt; chown -R app homes/app"#;
    let watch = "files = ['/srv/tree/**', '/srv/homes/*/.ssh/key[s]', { path = '/srv/*.txt', content = true }]
        directories = ['/srv/*']";
    let lab = lab();
    for machine in [lab.machine(), lab.machine().busybox()] {
        let machine = machine.setup(setup).start();
        list(&lab, &machine, watch);
        record(&lab, "--become --force").assert_ok();
        machine
            .assert_untouched_by(&[], || check(&lab))
            .assert_clean(4);

        machine.sh(
            r#"cd /srv; echo two | tee tree/a/b/deep notes.txt >homes/app/.ssh/keys; rm tree/gone; chmod 600 tree/mode
            ln -sf mode tree/link; mkfifo tree/..fifo; touch tree/.hidden "tree/it's \$(a)
*"; mkdir new homes/other/.ssh; touch homes/other/.ssh/keys plain"#,
        );
        let run = lab.run("drift base --verbose");
        for (heading, lines) in [
            (
                "~ file:/srv/tree/a/b/deep  changed",
                "content: differs (known only by its hash)",
            ),
            ("- file:/srv/tree/gone  gone", ""),
            (
                "~ file:/srv/tree/mode  changed",
                r#"mode: "0644" -> "0600""#,
            ),
            (
                "~ file:/srv/tree/link  changed",
                "content: differs (known only by its hash)\n      target: \"nowhere\" -> \"mode\"",
            ),
            ("+ file:/srv/tree/..fifo  added", "a new special"),
            ("+ file:/srv/tree/.hidden  added", "a new file"),
            (r"+ file:/srv/tree/it's $(a)\n*  added", "a new file"),
            (
                "~ file:/srv/homes/app/.ssh/keys  changed",
                "content: differs",
            ),
            ("+ file:/srv/homes/other/.ssh/keys  added", "a new file"),
            (
                "~ file:/srv/notes.txt  changed",
                "content:\n        @@ -1 +1 @@\n        -one\n        +two",
            ),
            ("+ file:/srv/new  added", "a new directory"),
        ] {
            let indent = if lines.is_empty() { "" } else { "      " };
            run.assert_says(&format!("{heading} on localhost\n{indent}{lines}"))
                .assert_never_says("/srv/plain");
        }
        accept(&lab);
        check(&lab).assert_clean(4);

        machine.sh("ln -sf /etc/shadow /srv/homes/app/.ssh/keys
            mkdir -p /srv/tree/$(seq -s / 65)");
        let run = check(&lab);
        run.assert_fails("cannot be read as app")
            .assert_says("64 directories deep");
    }
}

#[test]
#[ignore = "needs the lab"]
fn what_was_not_read_is_never_recorded_as_empty() {
    let lab = lab();
    let machine = lab.machine().setup("mkdir -m 711 /srv/closed").start();
    let dead = &lab.dead_hosts("dead", 1, Dead::Refusing)[0];
    list(&lab, &machine, "files = ['/etc/hostname', '/srv/closed/*']");
    lab.append(
        "hosts",
        &format!(
            "dead Ansible_User=x ansible_host=127.0.0.1 ansible_port={}\n",
            dead.ssh["port"]
        ),
    );
    lab.append("hosts", "templated ansible_host='{{ address }}'\n");

    record(&lab, "--limit templated")
        .assert_fails("hosts line 3 (ansible_host) needs `address`, which is not defined")
        .assert_says("No baseline was written");
    assert!(!lab.path("base").exists());
    record(&lab, "")
        .assert_fails("lacks what was not read on")
        .assert_says("on dead")
        .assert_says("listing /srv/closed failed")
        .assert_says("pass --become")
        .assert_says("Ansible_User has no effect")
        .assert_says("Recorded 2 steps on 1 host");
    check(&lab)
        .assert_fails("listing /srv/closed failed")
        .assert_says("on 3 hosts: dead, localhost, templated");
    let lacking = |flags: &str| {
        let run = lab.run(&format!("drift base --report report.json {flags}"));
        run.assert_fails("muster baseline update");
        let unread = run.report["unread"].as_array().unwrap().iter();
        let gaps = unread.filter(|it| it["cause"] == "not_recorded");
        Vec::from_iter(gaps.map(|it| it["host"].as_str().unwrap())).join(" ")
    };
    // The glob can now be read, and is empty. Nobody knows whether it was.
    machine.sh("chmod 755 /srv/closed");
    assert_eq!(lacking("--limit localhost"), "localhost");
    assert_eq!(lacking("--limit !localhost"), "dead templated");
    assert_eq!(
        lacking("--allow-unreachable 100% --allow-unsupported"),
        "dead localhost templated"
    );
    assert_eq!(
        lacking("--subject /etc/hostname"),
        "dead localhost templated"
    );
    assert_eq!(
        lacking("--target conn3x_file.muster_baseline__files"),
        "dead localhost templated"
    );
    assert_eq!(
        lacking(r#"--target conn3x_file.muster_baseline__files["localhost//etc/hostname"]"#),
        "localhost"
    );

    let first = lab.sh("cat base");
    record(&lab, "--limit localhost --become").assert_fails("base exists");
    record(&lab, "--limit templated --force").assert_fails("No baseline was written");
    assert_eq!(lab.sh("cat base"), first);
    record(&lab, "--limit localhost --become --force").assert_ok();
    assert_eq!(lab.sh("cat base.backup"), first);
    check(&lab).assert_clean(2).assert_never_says("lacks");

    list(&lab, &machine, "[groups.wbe]\nusers = ['root']");
    record(&lab, "--force").assert_fails("the inventory has no such group");
    list(&lab, &machine, "");
    record(&lab, "--force").assert_fails("lists nothing");
}

#[test]
#[ignore = "needs the lab"]
fn the_starter_fetches_no_content_and_works_through_agents() {
    let lab = lab();
    let note_fetches = r#"mv /usr/bin/head /usr/bin/real-head
        printf '#!/bin/sh\ncase "$*" in */*) touch /fetched; esac; exec real-head "$@"\n' >/usr/bin/head; chmod 755 /usr/bin/head"#;
    let (cluster, machine) = (
        lab.cluster(1, ""),
        lab.machine().setup(note_fetches).start(),
    );
    let _agent = cluster.agent("a", None, "", "");
    list(&lab, &machine, &lab.run("baseline --starter").stdout);
    std::fs::write(
        lab.path("config"),
        format!(
            "Host box\n HostName 127.0.0.1\n Port {}\n User deploy\n",
            machine.port
        ),
    )
    .unwrap();
    let remote = format!("--credentials {}", cluster.admin);
    lab.run(&format!(
        "baseline --inventory config --watch watch.toml --out base --become {remote}"
    ))
    .assert_ok();
    let check = || lab.run(&format!("drift base --report report.json {remote}"));
    check().assert_ok();
    lab.run(&format!("runs {remote}"))
        .assert_says("recording a baseline");
    lab.run(&format!("runs 1 {remote}"))
        .assert_ok()
        .assert_says("compared nothing");

    machine.sh("echo key >>/home/plain/.ssh/authorized_keys; touch /etc/sudoers.d/new; echo '# note' >>/etc/hosts");
    let found = differences(&check());
    let subjects = Vec::from_iter(found.iter().map(|line| line.split(' ').next().unwrap()));
    assert_eq!(
        subjects,
        [
            "file:/etc/hosts",
            "file:/etc/sudoers.d/new",
            "file:/home/plain/.ssh/authorized_keys"
        ]
    );
    machine.sh("test ! -e /fetched");
}
