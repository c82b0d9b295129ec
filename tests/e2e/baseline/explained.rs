//! What a package explains and what stays apart, with real dpkg and rpm, and packages that are built here.

use std::collections::BTreeMap;

use muster_lab::{Lab, Machine, Run};

use super::{OPS, check, list_fleet, record};
use crate::lab;
use crate::projects::central::Central;
use crate::web::{HTTP, page_for};

/// `tree VERSION` makes the files of the package `app`.
const TREE: &str = r#"
tree() {
  rm -rf /tmp/tree; mkdir -p /tmp/tree; cd /tmp/tree; mkdir -p usr/bin usr/lib/app etc/app lib/systemd/system etc/sudoers.d
  for name in usr/bin/app usr/bin/app-edited usr/bin/app-setuid usr/bin/app-closed etc/app/app.conf "usr/lib/libapp.so.$1.0"; do
    echo "$name $1" >"$name"
  done
  echo same | tee usr/bin/app-same >usr/bin/app-deleted
  chmod 755 usr/bin/*
  ln -s "libapp.so.$1.0" usr/lib/libapp.so
  if [ "$1" = 1 ]; then touch usr/lib/app/dropped; return; fi
  mkdir usr/lib/app/plugins
  touch usr/lib/app/plugins/new usr/bin/app-helper etc/sudoers.d/app
  chmod 4755 usr/bin/app-helper
  printf '[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n' >lib/systemd/system/app.service
}
account='useradd --system --user-group --shell /usr/sbin/nologin appd'
"#;

/// `install NAME VERSION [NEEDS]` builds and installs a package, which is empty unless it is `app`.
const DEB: &str = r#"
install() {
  rm -rf /tmp/tree; mkdir -p /tmp/tree/usr/bin; echo "$2" >"/tmp/tree/usr/bin/app-$1"
  [ "$1" != app ] || tree "$2"
  cd /tmp/tree; mkdir DEBIAN
  find usr -type f -exec md5sum {} + >DEBIAN/md5sums
  printf 'Package: %s\nVersion: %s-1\nArchitecture: all\nMaintainer: lab\nDescription: test\n' "$1" "$2" >DEBIAN/control
  [ -z "$3" ] || echo "Depends: $3" >>DEBIAN/control
  if [ "$1" = app ]; then
    find lib -type f -exec md5sum {} + >>DEBIAN/md5sums
    echo /etc/app/app.conf >DEBIAN/conffiles
    [ "$2" = 1 ] || { md5sum etc/sudoers.d/app >>DEBIAN/md5sums; printf '#!/bin/sh\n%s\n' "$account" >DEBIAN/postinst; chmod 755 DEBIAN/postinst; }
  fi
  dpkg-deb -Znone --build . /tmp/package.deb >/dev/null; dpkg -i /tmp/package.deb >/dev/null 2>&1
}
"#;

const RPM: &str = r#"
install() {
  mkdir -p /etc/rpm; echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros; echo ID=rocky >/usr/lib/os-release
  rm -rf /tmp/tree; mkdir -p /tmp/tree/usr/bin; echo "$2" >"/tmp/tree/usr/bin/app-$1"
  [ "$1" != app ] || tree "$2"
  cd /tmp/tree
  {
    printf 'Name: %s\nVersion: %s\nRelease: 1\nSummary: test\nLicense: MIT\nBuildArch: noarch\nAutoReqProv: no\n' "$1" "$2"
    [ -z "$3" ] || echo "Requires: $3"
    printf '%%description\n%%install\ncp -a /tmp/tree/. %%{buildroot}\n'
    [ "$1$2" != app2 ] || printf '%%pre\n%s\n' "$account"
    echo %files
    find . ! -type d | cut -c 2-
    find . -type d -path '*/app*' | sed 's/^./%dir /'
  } >/tmp/spec
  rpmbuild --quiet -bb --define '_rpmdir /tmp/repo' --define '__os_install_post %{nil}' /tmp/spec
  rpm -U --nodeps --oldpackage "/tmp/repo/noarch/$1-$2-1.noarch.rpm" 2>/dev/null
}
"#;

const WATCH: &str = "format_version = 2
files = ['/usr/bin/app*', '/usr/lib/app/**', '/usr/lib/libapp*', '/etc/app/app.conf', '/etc/sudoers.d/*', '/etc/systemd/system/**',
  '/usr/lib/systemd/system/app*', '/srv/link']
packages = ['*']
users = ['*']
user_groups = ['*']
services = ['*']";

fn fleet<'a>(lab: &'a Lab, size: usize, tool: &str) -> Vec<Machine<'a>> {
    let setup = format!(
        "{OPS}\n{TREE}{tool}install app 1; install older 2; touch /usr/bin/app-local; ln -s /usr/bin/app /srv/link"
    );
    let machines = Vec::from_iter((0..size).map(|_| lab.machine().setup(&setup).start()));
    list_fleet(lab, &machines, WATCH);
    machines
}

fn upgrade(machine: &Machine<'_>, tool: &str) {
    machine.sh(&format!(
        "{TREE}{tool}install needed 1; install app 2 needed"
    ));
}

/// For each subject of one host, what its package says, such as `app edited`.
fn provenances(run: &Run, host: &str) -> BTreeMap<String, String> {
    let own = run.report["differences"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["host"] == host);
    let entry = |difference: &serde_json::Value| {
        let [package, status] = ["package", "status"]
            .map(|field| difference["provenance"][field].as_str().unwrap_or_default());
        let explains = ["explained", "unconfirmed"].contains(&status);
        assert_eq!(
            difference["explained_by"].as_str(),
            explains.then(|| format!("package:{package}")).as_deref()
        );
        (
            difference["subject"].as_str().unwrap().to_owned(),
            format!("{package} {status}").trim().to_owned(),
        )
    };
    own.map(entry).collect()
}

fn a_package_explains_only_what_it_can_show(tool: &str) {
    let lab = lab();
    let machines = fleet(&lab, 4, tool);
    record(&lab, "--become").assert_ok();
    machines.iter().for_each(|machine| upgrade(machine, tool));
    machines[0].sh(&format!(
        "{TREE}{tool}install rogue 1; install older 1; cd /usr/bin; echo more >>app-edited; chmod u+s app-setuid; chmod 700 app-closed
        rm app-deleted app-local; touch app-stray; useradd --system --shell /usr/sbin/nologin --no-user-group stray"
    ));
    let run = machines[0].assert_untouched_by(&["/var/lib/rpm"], || check(&lab));
    let expected = [
        ("file:/etc/app/app.conf", "app explained"),
        ("file:/etc/sudoers.d/app", "app privilege"),
        ("file:/srv/link", "app explained"),
        ("file:/usr/bin/app", "app explained"),
        ("file:/usr/bin/app-closed", "app metadata"),
        ("file:/usr/bin/app-deleted", "app missing"),
        ("file:/usr/bin/app-edited", "app edited"),
        ("file:/usr/bin/app-helper", "app privilege"),
        ("file:/usr/bin/app-local", ""),
        ("file:/usr/bin/app-needed", "needed explained"),
        ("file:/usr/bin/app-older", "older unconfirmed"),
        ("file:/usr/bin/app-rogue", "rogue unconfirmed"),
        ("file:/usr/bin/app-setuid", "app privilege"),
        ("file:/usr/bin/app-stray", ""),
        ("file:/usr/lib/app/dropped", "app explained"),
        ("file:/usr/lib/app/plugins", "app explained"),
        ("file:/usr/lib/app/plugins/new", "app explained"),
        ("file:/usr/lib/libapp.so", "app explained"),
        ("file:/usr/lib/libapp.so.1.0", "app explained"),
        ("file:/usr/lib/libapp.so.2.0", "app explained"),
        ("file:/usr/lib/systemd/system/app.service", "app explained"),
        ("group:appd", "app explained"),
        ("package:app", "app explained"),
        ("package:needed", "app explained"),
        ("package:older", ""),
        ("package:rogue", ""),
        ("user:appd", "app explained"),
        ("user:stray", ""),
    ];
    let expected =
        BTreeMap::from(expected.map(|(subject, words)| (subject.to_owned(), words.to_owned())));
    assert_eq!(provenances(&run, "web01"), expected, "{}", run.stdout);
    run.assert_says("  ~ app 1-1 to 2-1 on 4 hosts, 13 files, 1 user, 1 group\n")
        .assert_says("  ~ needed 1-1 (new, for app) on 4 hosts, 1 file\n")
        .assert_says("with 1 file: file:/usr/bin/app-rogue\n      too few peers");

    lab.run("plan base --out changes").assert_ok();
    lab.run("accept changes --upgrades --except package:app --reason none")
        .assert_fails("leave none");
    lab.run("accept changes --upgrades --reason patched")
        .assert_ok();
    let left = expected
        .iter()
        .filter(|(_, words)| !words.ends_with("explained"));
    let left = Vec::from_iter(left.map(|(subject, _)| subject.clone()));
    let subjects = || Vec::from_iter(provenances(&check(&lab), "web01").into_keys());
    assert_eq!(subjects(), left);
    lab.run("accept changes --package rog* --reason wanted")
        .assert_ok()
        .assert_says("Accepted 2 differences");
    lab.run("accept changes --subject package:older --reason wanted")
        .assert_ok()
        .assert_says("without 1 difference that they explain");
    lab.run("plan base --out changes").assert_ok();
    lab.run("accept changes --upgrades --reason again")
        .assert_ok()
        .assert_says("Nothing to accept");
}

#[test]
#[ignore = "needs the lab"]
fn dpkg_explains_only_what_it_can_show() {
    a_package_explains_only_what_it_can_show(DEB);
}

#[test]
#[ignore = "needs the lab"]
fn rpm_explains_only_what_it_can_show() {
    a_package_explains_only_what_it_can_show(RPM);
}

#[test]
#[ignore = "needs the lab"]
fn generated_files_are_summed_up_and_an_odd_one_is_not() {
    let lab = lab();
    let machines = fleet(&lab, 4, DEB);
    lab.append("watch.toml", "\nsetuid = ['/usr/bin']");
    let compile = |machine: &Machine<'_>, version: u32| {
        machine.sh(&format!(
            "cd /usr/lib/app; for name in $(seq 30); do echo {version} >$name.pyc; done"
        ));
    };
    machines.iter().for_each(|machine| compile(machine, 1));
    record(&lab, "--become").assert_ok();
    for machine in &machines[..3] {
        upgrade(machine, DEB);
        compile(machine, 2);
    }
    machines[1].sh("echo forged >/usr/lib/app/17.pyc; chmod u+s /usr/bin/app-same");
    let run = check(&lab);
    run.assert_says("29 *.pyc files below /usr/lib/app changed on 3 hosts")
        .assert_says("1 group; unchanged on web04\n")
        .assert_says("file:/usr/lib/app/17.pyc");
    assert!(!run.stdout.contains("/16.pyc"));
    // Two entries of the watch file see it.
    assert_eq!(run.stdout.matches("file:/usr/bin/app-same").count(), 1);
    lab.run("plan base --out changes").assert_ok();
    lab.run("accept changes --all --reason fine").assert_ok();
    check(&lab).assert_ok();
}

#[test]
#[ignore = "needs the lab"]
fn a_package_brings_its_unit_and_one_host_has_no_peers() {
    let lab = lab();
    let machine = lab
        .machine()
        .setup(&format!("{TREE}{DEB}install app 1"))
        .systemd()
        .start();
    list_fleet(&lab, std::slice::from_ref(&machine), WATCH);
    record(&lab, "--become").assert_ok();
    upgrade(&machine, DEB);
    machine.sh("systemctl enable app.service debug-shell.service 2>/dev/null");
    let run = check(&lab);
    let found = provenances(&run, "web01");
    for (subject, expected) in [
        ("unit:app.service", "app unconfirmed"),
        (
            "file:/etc/systemd/system/multi-user.target.wants/app.service",
            "app unconfirmed",
        ),
        ("unit:debug-shell.service", ""),
        (
            "file:/etc/systemd/system/sysinit.target.wants/debug-shell.service",
            "",
        ),
    ] {
        assert_eq!(found[subject], expected, "{subject}");
    }
    run.assert_says(
        "1 unit, 1 user, 1 group\n      too few peers with this version to check against",
    );
}

/// The peers had the new version before, so nothing differs on them, and only the baseline has their values.
#[test]
#[ignore = "needs the lab"]
fn a_project_alerts_once_for_an_upgrade_and_keeps_leads_from_viewers() {
    let lab = lab();
    let (central, machines) = (Central::new(&lab, 1, HTTP), fleet(&lab, 4, DEB));
    let _agent = central.cluster.agent("a", None, "", "");
    machines[1..]
        .iter()
        .for_each(|machine| upgrade(machine, DEB));
    record(&lab, "--become").assert_ok();
    lab.sh("cp base prod.tfstate");
    central.apply("manual", "").assert_ok();
    central.check(0, &[]);
    upgrade(&machines[0], DEB);
    machines[0].sh("cd /; rm usr/bin/app-helper etc/sudoers.d/app
        runuser -u ops -- sudo sh -c 'echo TOKEN=hunter2 >>/usr/bin/app-same'
        sed -i '/app-same/d' var/lib/dpkg/info/app.md5sums; md5sum usr/bin/app-same >>var/lib/dpkg/info/app.md5sums");

    let checked = central.cluster.run("project check prod");
    let alerts = central.alerts();
    assert_eq!(
        Vec::from_iter(
            alerts
                .iter()
                .map(|alert| alert["summary"].as_str().unwrap())
        ),
        [
            "New drift: /usr/bin/app-same changed on 1 host",
            "New drift: app 1-1 to 2-1 on 1 host",
            "New drift: needed 1-1 (new, for app) on 1 host",
        ]
    );
    assert_eq!(
        [&alerts[1]["explained_by"], &alerts[1]["severity"]],
        ["package:app", "low"]
    );
    assert!(
        alerts[1]["change"].to_string().contains("with 13 files"),
        "{alerts:#?}"
    );
    central.check(2, &[]);

    let token = central.cluster.token("--role viewer --name guest");
    lab.run(&format!("login {token}")).assert_ok();
    let as_viewer = |command: &str| {
        lab.run(&format!("{command} --credentials credentials.json"))
            .stdout
    };
    let pages = |pass: String| {
        let cause = format!(
            "/projects/prod/causes/{}",
            alerts[0]["cause"].as_str().unwrap()
        );
        [
            "/projects/prod",
            "/projects/prod/causes",
            "/projects/prod/host?name=web01",
            &cause,
        ]
        .map(|path| page_for(&lab, &central, &pass, path))
    };
    let for_anyone = [
        serde_json::to_string(&alerts).unwrap(),
        as_viewer("project history prod"),
        as_viewer("runs 2 --report viewer.json"),
    ];
    let trusted = [checked.stdout, central.cluster.run("runs 2").stdout];
    let for_anyone = for_anyone
        .into_iter()
        .chain(pages(as_viewer("sign-in")))
        .map(|output| (output, false));
    let trusted = trusted
        .into_iter()
        .chain(pages(central.cluster.run("sign-in").stdout))
        .map(|output| (output, true));
    for (output, is_trusted) in for_anyone.chain(trusted) {
        assert!(
            output.contains("but 3 of 4 hosts with that version differ")
                && output.contains("changed at"),
            "{output}"
        );
        assert_eq!(output.contains("hunter2"), is_trusted, "{output}");
        assert!(!output.contains("libapp.so.2.0"), "{output}");
    }
    assert!(
        !(as_viewer("project history prod --json") + &lab.sh("cat viewer.json"))
            .contains("hunter2")
    );
    assert!(central.history().to_string().contains("hunter2"));

    // Neither a recheck nor a host that cannot answer for its files makes news of them.
    central
        .cluster
        .run("project recheck prod")
        .assert_says("but 3 of 4 hosts");
    machines[0].sh("mv /usr/bin/md5sum /usr/bin/away");
    central.check(2, &[]);
    machines[0].sh("mv /usr/bin/away /usr/bin/md5sum");
    lab.run("plan prod.tfstate --out changes").assert_ok();
    lab.run("accept changes --upgrades --reason patched")
        .assert_ok();
    let accepted = ["app 1-1 to 2-1", "needed 1-1 (new, for app)"]
        .map(|it| format!("Accepted into the state: {it} on 1 host"));
    central.check(2, &accepted.each_ref().map(String::as_str));
}
