//! All that is recorded of a file, with each set of tools that a host may have.

use muster_lab::{Lab, Machine};

use super::{accept, check, differences, list, record};
use crate::lab;

const WATCH: &str = r#"
files = ["/srv/tree/**", "/srv/plain", "/srv/plain-link", { path = "/srv/logs/*", metadata_only = true }]
directories = ["/", "/srv/shared"]
setuid = ["/srv/programs"]
exclude = ["/srv/tree/cache", "/srv/tree/*.tmp", "file:*.swp", "/srv/programs/ignored"]
"#;

const SETUP: &str = r#"cd /srv; umask 22; mkdir -p tree/cache tree/sub logs shared programs/ignored real
for name in plain real/conf logs/log tree/same-size tree/owned "$(printf 'tree/caf\351')" "$(printf 'tree/a\nb')" 'tree/a\x2d -> b'; do
  echo one >"$name"
done
chown 47001:47001 tree/owned; mkfifo tree/special; ln -s ../real/conf tree/link; ln -s real/conf plain-link; ln -s gone tree/dangling
install /bin/true programs/ping; setcap cap_net_raw+ep programs/ping; install /bin/true programs/tool; install -m 4755 /bin/true programs/su"#;

const QUIET: &str = "cd /srv; echo more >>logs/log; touch tree/cache/x tree/x.tmp tree/sub/.x.swp tree/owned programs/new
install -m 4755 /bin/true programs/ignored/x; cp -p plain plain.new; mv plain.new plain";

const CHANGES: &str = r#"cd /srv; umask 22; cp -p tree/same-size old; echo two >tree/same-size; touch -r old tree/same-size
chown 47002 tree/owned; rm tree/special; mknod tree/special b 7 0; chmod 666 real/conf; chmod 600 logs/log
chmod 600 "$(printf 'tree/caf\351')" 'tree/a\x2d -> b'; setfacl -m u:4242:r "$(printf 'tree/a\nb')" plain; setfacl -d -m g:4242:rwx shared
ln -sf elsewhere tree/dangling; mkdir tree/sub/x.tmp; chmod 775 /; chmod 755 programs/su
setcap cap_net_raw,cap_setuid+ep programs/ping; mv programs/tool "$(printf 'programs/a\nb')"; chmod g+s programs/a?b"#;

fn assert_sees_all(lab: &Lab, machine: &Machine<'_>, tools: &str) {
    machine.sh(&format!("rm -rf /srv/*; chmod 755 /; {SETUP}"));
    machine.sh(tools);
    list(lab, machine, WATCH);
    record(lab, "--become --force").assert_ok();
    machine.sh(QUIET);
    check(lab).assert_ok().assert_never_says("Warning");

    machine.sh(CHANGES);
    let run = check(lab);
    let acl = "user::rw-,user:4242:r--,group::r--,mask::r--,other::r--";
    let getfacl = machine
        .sh("getfacl -cnp /srv/plain")
        .trim()
        .replace('\n', ",");
    assert_eq!(getfacl, acl);
    let capabilities = "cap_setuid,cap_net_raw=ep";
    assert!(
        machine
            .sh("getcap /srv/programs/ping")
            .ends_with(capabilities)
    );
    let expected = [
        "file:/ mode=0775".to_owned(),
        "file:/srv/logs/log mode=0600".into(),
        format!("file:/srv/plain acl={acl}"),
        "file:/srv/plain-link target_mode=0666".into(),
        "file:/srv/programs/a\nb added group=root mode=2755 owner=root sha256 type=file".into(),
        format!("file:/srv/programs/ping capabilities={capabilities}"),
        "file:/srv/programs/su mode=0755".into(),
        "file:/srv/shared default_acl=user::rwx,group::r-x,group:4242:rwx,mask::rwx,other::r-x"
            .into(),
        format!("file:/srv/tree/a\nb acl={acl}"),
        r"file:/srv/tree/a\x2d -> b mode=0600".into(),
        r"file:/srv/tree/caf\xe9 mode=0600".into(),
        "file:/srv/tree/dangling target=elsewhere".into(),
        "file:/srv/tree/link target_mode=0666".into(),
        "file:/srv/tree/owned uid=47002".into(),
        "file:/srv/tree/same-size sha256".into(),
        "file:/srv/tree/special device=block 7:0".into(),
        "file:/srv/tree/sub/x.tmp added group=root mode=0755 owner=root type=directory".into(),
    ];
    assert_eq!(
        differences(&run),
        expected,
        "with `{tools}`:\n{}",
        run.stdout
    );
    assert_eq!(run.code, 2, "{}", run.stdout);
    accept(lab);
    check(lab).assert_ok();
}

#[test]
#[ignore = "needs the lab"]
fn every_change_to_a_file_shows_whatever_tools_the_host_has() {
    let lab = lab();
    let machine = lab.machine().start();
    for tools in [
        "true",
        "rm /usr/bin/perl /usr/bin/openssl; ln -sf bash /bin/sh; ln -sf gawk /usr/bin/awk",
        "rm /usr/bin/python3",
    ] {
        assert_sees_all(&lab, &machine, tools);
    }

    machine.sh("mv /usr/bin/getfattr /root");
    check(&lab).assert_fails("no perl, python3 or getfattr");
    record(&lab, "--become --force").assert_ok();
    let run = check(&lab);
    assert_eq!(
        run.assert_ok()
            .stderr
            .matches("Not recorded, and so not compared")
            .count(),
        1
    );
    machine.sh("mv /root/getfattr /usr/bin");
    lab.run("baseline update base -i hosts --watch watch.toml")
        .assert_ok()
        .assert_says("missing values recorded");
    check(&lab).assert_never_says("Warning");
}

#[test]
#[ignore = "needs the lab"]
fn every_change_to_a_file_shows_with_busybox() {
    let lab = lab();
    assert_sees_all(&lab, &lab.machine().busybox().start(), "true");
}

#[test]
#[ignore = "needs the lab"]
fn a_huge_file_or_a_dead_mount_costs_its_own_element_only() {
    let lab = lab();
    let machine = lab.machine().start();
    machine.sh("mkdir -p /srv/app/dead /srv/dead; cd /srv/app; echo one | tee settings lastlog >dead/inside; ln -s /srv/dead/x link");
    list(
        &lab,
        &machine,
        "files = ['/srv/app/**']\nsetuid = ['/']\npackages = ['dash']",
    );
    record(&lab, "--become").assert_ok();
    // No server ever answers on these descriptors.
    machine.sh("cd /srv/app; truncate -s 1T lastlog; echo two >settings; install -m 4755 /bin/true /srv/sh; [ -e /dev/fuse ] || mknod /dev/fuse c 10 229
        for point in /srv/app/dead /srv/dead; do
          exec 7<>/dev/fuse; mount -i -t fuse -o fd=7,rootmode=40000,user_id=0,group_id=0,allow_other dead $point
          setsid -f sleep 300 </dev/null >/dev/null 2>&1
        done");
    let run = lab.run("drift base --report report.json --read-timeout 2s");
    assert_eq!(
        differences(&run),
        [
            "file:/srv/app/settings sha256",
            "file:/srv/sh added group=root mode=4755 owner=root sha256 type=file"
        ],
        "{}",
        run.stdout
    );
    let unread = run.report["unread"].as_array().unwrap().iter();
    let unread = Vec::from_iter(unread.map(|it| it["subject"].as_str().unwrap()));
    assert_eq!(
        unread,
        [
            "file:/srv/app/dead",
            "file:/srv/app/lastlog",
            "file:/srv/app/link"
        ]
    );
    assert_eq!(run.report["counts"]["unchanged"], 1);
}

#[test]
#[ignore = "needs the lab"]
fn root_follows_a_users_link_with_that_users_rights() {
    let lab = lab();
    let machine = lab.machine().start();
    machine.sh("mkdir -p /home/app/real /root/private; echo key | tee /home/app/real/keys >/home/app/conf; chown -R app /home/app
        echo hunter2 >/root/private/keys; chmod 700 /root; ln -s /home/app/conf /srv/conf; su app -c 'ln -s real /home/app/.ssh'");
    list(
        &lab,
        &machine,
        "files = ['/home/*/.ssh/*', '/home/app/*', '/srv/*']",
    );
    record(&lab, "--become").assert_ok();
    machine.sh("echo other >/home/app/real/keys");
    assert_eq!(
        differences(&check(&lab)),
        ["file:/home/app/.ssh/keys sha256"]
    );

    machine
        .sh("su app -c 'cd /home/app; ln -sfn /root/private .ssh; ln -sf /root/private/keys conf'");
    let hash = machine.sh("sha256sum </root/private/keys | cut -c 1-12");
    check(&lab)
        .assert_fails("as app, who controls the way to it")
        .assert_never_says(&hash);
}

#[test]
#[ignore = "needs the lab"]
fn hashing_gives_way_to_the_hosts_own_work() {
    let lab = lab();
    let machine = lab.machine().start();
    machine.write(
        "/usr/local/bin/openssl",
        "#!/bin/sh\necho $(nice) $(ionice) >>/tmp/priority\nexec /usr/bin/openssl \"$@\"\n",
    );
    machine
        .sh("chmod +x /usr/local/bin/openssl; echo one >/srv/small; truncate -s 300M /srv/large");
    list(&lab, &machine, "files = ['/srv/*']");
    record(&lab, "").assert_ok();
    assert_eq!(
        machine.sh("cat /tmp/priority"),
        "10 best-effort: prio 7\n10 best-effort: prio 7"
    );
}
