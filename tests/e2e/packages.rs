//! Package steps against real dpkg, apt, rpm, dnf and zypper, and a stand-in for apk.

use muster_lab::state::{Step, package};
use muster_lab::{Machine, State};

use crate::lab;

const BUILD_DEB: &str = r#"
deb() {
  mkdir -p /tmp/deb/DEBIAN /srv/repo
  printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: lab\nDescription: test\n' "$1" "$2" >/tmp/deb/DEBIAN/control
  dpkg-deb --build /tmp/deb "/srv/repo/$1.deb" >/dev/null
}
publish() {
  cd /srv/repo
  for deb in *.deb; do dpkg-deb --field "$deb"; printf 'Filename: %s\nSize: 1\n\n' "$deb"; done >Packages
  echo 'deb [trusted=yes] file:/srv/repo ./' >/etc/apt/sources.list
  apt-get -qq update
}
"#;

/// Debian's rpm keeps its database in the home folder unless told otherwise.
const BUILD_RPM: &str = r#"
mkdir -p /etc/rpm /srv/repo
echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
package() {
  printf 'Name: %s\nEpoch: %s\nVersion: %s\nRelease: 1\nSummary: test\nLicense: MIT\nBuildArch: noarch\nProvides: %s-alias\n%%description\n%%files\n' \
    "$1" "$2" "$3" "$1" >/tmp/spec
  rpmbuild --quiet -bb --define '_rpmdir /srv/repo' /tmp/spec
}
"#;

fn latest(name: &str, version: &str) -> Step {
    package(name, Some(version))
        .with("state", "latest")
        .with("latest_version", version)
}

fn from_source(name: &str, version: &str, path: &str) -> Step {
    package(name, Some(version))
        .with("source", path)
        .with("source_version", version)
}

#[test]
#[ignore = "needs the lab"]
fn apt() {
    let lab = lab();
    let machine = lab.machine().start();
    let on_host = |script: &str| machine.sh(&format!("{BUILD_DEB}{script}"));
    on_host(
        "for name in upgraded removed held unpacked g++x fresh local; do deb $name 1:1.0-1; done
        dpkg -i /srv/repo/*.deb; apt-mark hold held; publish",
    );
    let host = machine.host("h").sudo();
    let mut state = State::default();
    for name in ["upgraded", "removed", "held", "unpacked"] {
        state.add(&host, name, package(name, Some("1:1.0-1")));
    }
    state
        .add(&host, "arch", package("g++x:all", Some("1:1.0-1")))
        .add(&host, "absent", package("unwanted", None));
    state.add(&host, "latest", latest("fresh", "1:1.0-1"));
    state.add(
        &host,
        "source",
        from_source("local", "1:1.0-1", "/srv/repo/local.deb"),
    );
    lab.drift(&state, &[]).assert_clean(8);

    on_host(
        "cd /srv/repo; deb upgraded 1:2.0-1; deb unwanted 3; deb fresh 1:1.1-1; rm local.deb; publish
        dpkg -i upgraded.deb unwanted.deb; dpkg -r removed; dpkg --unpack unpacked.deb",
    );
    // dpkg has run since apt wrote its caches.
    let run = machine.assert_untouched_by(&[], || lab.drift(&state, &[]));
    run.assert_finds(&[
        r#"absent@h installed_version="3""#,
        r#"latest@h latest_version="1:1.1-1""#,
        "removed@h installed_version=null",
        "source@h source_version=null",
        "unpacked@h installed_version=null",
        r#"upgraded@h installed_version="1:2.0-1""#,
    ]);

    machine.sh("echo 'deb [trusted=yes] file:/srv/unfetched ./' >>/etc/apt/sources.list");
    lab.drift(
        &State::of([&host], "latest", &latest("fresh", "1:1.0-1")),
        &[],
    )
    .assert_finds(&["latest@h unread:read_failed"])
    .assert_says("_srv_unfetched_. has no index");

    for breakage in [
        "rm /var/lib/dpkg/status",
        "echo junk >/var/lib/dpkg/status",
        "rm /usr/bin/dpkg-query",
        "echo ID=arch >/etc/os-release",
    ] {
        machine.sh(breakage);
        assert_eq!(
            lab.drift(&state, &[]).report["counts"]["unread"],
            8,
            "{breakage}"
        );
    }
}

/// `refresh` updates the index of the family that `os_release` names.
fn rpm_family(
    machine: &Machine<'_>,
    drift: impl Fn(&State) -> muster_lab::Run,
    os_release: &str,
    refresh: &str,
) {
    let on_host = |script: &str| machine.sh(&format!("{BUILD_RPM}{script}"));
    // Every reader of rpm's database notes its lock in these.
    let locks = [
        "/var/lib/rpm/rpmdb.sqlite-shm",
        "/var/lib/rpm/rpmdb.sqlite-wal",
    ];
    let drift = |state: &State| machine.assert_untouched_by(&locks, || drift(state));
    machine.write("/etc/os-release", os_release);
    on_host(
        "package plain 0 1.0; package removed 0 1.0; package fresh 2 1.9
        rpm -i /srv/repo/noarch/*; cp /srv/repo/noarch/plain-* '/srv/a %b*.rpm'; createrepo_c -q /srv/repo",
    );
    let host = machine.host("h").sudo();
    let mut state = State::of([&host], "latest", &latest("fresh", "2:1.9-1"));
    drift(&state).assert_finds(&["latest@h unread:read_failed"]);

    machine.sh(refresh);
    state
        .add(&host, "removed", package("removed", Some("0:1.0-1")))
        .add(&host, "absent", package("unwanted", None));
    state.add(&host, "provided", package("plain-alias", Some("0:1.0-1")));
    state.add(
        &host,
        "source",
        from_source("plain", "0:1.0-1", "/srv/a %b*.rpm"),
    );
    drift(&state).assert_clean(5);

    on_host(
        "package fresh 2 1.10; package unwanted 0 5; rpm -i /srv/repo/noarch/unwanted*; rpm -e removed
        sleep 1; createrepo_c -q /srv/repo",
    );
    let mut findings = vec![
        r#"absent@h installed_version="0:5-1""#,
        "removed@h installed_version=null",
    ];
    // muster does not update the index, so it sees the new version only once the host does.
    drift(&state).assert_finds(&findings);
    machine.sh(refresh);
    findings.push(r#"latest@h latest_version="2:1.10-1""#);
    drift(&state).assert_finds(&findings);

    machine.sh("cd /var/lib/rpm; rm -f rpmdb.sqlite-*; yes junk | head -c 99999 >rpmdb.sqlite");
    assert_eq!(drift(&state).report["counts"]["unread"], 5);
}

const REPOSITORY: &str = "[lab]\nname=lab\nbaseurl=file:///srv/repo\ngpgcheck=0\nautorefresh=1\n";

#[test]
#[ignore = "needs the lab"]
fn dnf() {
    let lab = lab();
    let machine = lab.machine().start();
    machine.write("/etc/yum.repos.d/lab.repo", REPOSITORY);
    let os_release = "ID=\"ol\"\nID_LIKE='unheard fedora'";
    rpm_family(
        &machine,
        |state| lab.drift(state, &[]),
        os_release,
        "dnf -q makecache --refresh",
    );
}

#[test]
#[ignore = "needs the lab"]
fn dnf_may_skip_no_repository() {
    let lab = lab();
    let machine = lab
        .machine()
        .setup("echo ID=fedora >/etc/os-release")
        .start();
    let vendor = "[vendor]\nbaseurl=http://127.0.0.1:1/\nskip_if_unavailable=True\nenabled=0\n";
    machine.write(
        "/etc/yum.repos.d/lab.repo",
        &format!("{REPOSITORY}{vendor}"),
    );
    machine.sh(&format!(
        "{BUILD_RPM}package fresh 0 1; rpm -i /srv/repo/noarch/*; createrepo_c -q /srv/repo; dnf -q makecache"
    ));
    let host = machine.host("h").sudo();
    let step = latest("fresh", "0:1-1");
    let mut state = State::of([&host], "usual", &step);
    state.add(
        &host,
        "vendor",
        step.with("enable_repositories", vec!["vendor"]),
    );
    lab.drift(&state, &[])
        .assert_finds(&["vendor@h unread:read_failed"]);
}

#[test]
#[ignore = "needs the lab"]
fn zypper() {
    let lab = lab();
    let machine = lab.machine().start();
    machine.write("/etc/zypp/repos.d/lab.repo", REPOSITORY);
    rpm_family(
        &machine,
        |state| lab.drift(state, &[]),
        "ID=opensuse-leap\n",
        "zypper -q -n refresh --force",
    );
}

#[test]
#[ignore = "needs the lab"]
fn zypper_counts_an_installed_package_that_is_ahead_of_the_index() {
    let lab = lab();
    let machine = lab.machine().setup("echo ID=sles >/etc/os-release").start();
    machine.write("/etc/zypp/repos.d/lab.repo", REPOSITORY);
    let listed = machine.sh(&format!(
        "{BUILD_RPM}package ahead 0 1; createrepo_c -q /srv/repo; zypper -q -n refresh
        package ahead 0 2; rpm -i /srv/repo/noarch/ahead-2*; zypper -q -x --no-refresh search -s ahead"
    ));
    assert!(listed.contains(r#"edition="2-1""#), "{listed}");
    let state = State::of(
        [&machine.host("h").sudo()],
        "ahead",
        &latest("ahead", "0:2-1"),
    );
    lab.drift(&state, &[]).assert_clean(1);
}

/// Debian has no apk. The stand-in prints lines in the format of `apk list`.
#[test]
#[ignore = "needs the lab"]
fn apk_from_canned_output() {
    let lab = lab();
    let machine = lab
        .machine()
        .busybox()
        .setup("echo ID=alpine >/etc/os-release")
        .start();
    let stand_in = r#"#!/bin/sh
case " $* " in *" -I "*) ;; *) echo 'tree-2.3.0-r0 x86_64 {tree} (GPL-2.0-or-later) [upgradable from: tree-2.2.1-r0]' ;; esac
echo 'tree-2.2.1-r0 x86_64 {tree} (GPL-2.0-or-later) [installed]'
echo 'jq-doc-1.7.1-r0 x86_64 {jq} (MIT) [installed]'
"#;
    machine.write("/usr/bin/apk", stand_in);
    machine.sh("chmod +x /usr/bin/apk");
    let host = machine.host("h");
    let mut state = State::of([&host], "tree", &latest("tree", "2.2.1-r0"));
    state.add(&host, "jq", package("jq", Some("1.7.1-r0"))).add(
        &host,
        "doc",
        package("jq-doc", Some("1.7.1-r0")),
    );
    lab.drift(&state, &[]).assert_finds(&[
        "jq@h installed_version=null",
        r#"tree@h latest_version="2.3.0-r0""#,
    ]);
}
