//! Each kind of step against a real host, but for packages.

use muster_lab::State;
use muster_lab::state::{
    Step, copy, directory, file, guarded, handler, link, service, sha256, write_only,
};
use serde_json::json;

use crate::lab;

#[test]
#[ignore = "needs the lab"]
fn files_of_every_variant() {
    let lab = lab();
    let machine = lab.machine().start();
    let host = machine.host("h").sudo();
    let mut state = State::default();
    for name in [
        "edited", "chmod", "chown", "removed", "binary", "huge", "linked", "replaced", "dangling",
    ] {
        machine.write(&format!("/srv/{name}"), "one\n");
        state.add(
            &host,
            name,
            file(&format!("/srv/{name}"), "one\n").with("owner", "root"),
        );
    }
    machine.sh("cd /srv; for name in secret source copy; do cp edited $name; done");
    state.add(&host, "secret", write_only("/srv/secret", "one\n"));
    state.add(&host, "copy", copy("/srv/copy", "/srv/source", "one\n"));
    state.add(&host, "absent", file("/srv/absent", "").absent());
    lab.drift(&state, &[]).assert_clean(12);

    machine.sh(
        r"cd /srv; echo two >edited; chmod 4600 chmod; chown 4321:app chown; printf '\377\0' >binary
        rm removed replaced; mkfifo replaced; ln -sf chown linked; ln -sf nowhere dangling
        truncate -s 300M huge; echo hunter2 >secret; echo two >source; touch absent",
    );
    let run = lab.drift(&state, &[]);
    run.assert_finds(&[
        "absent@h in_sync=false",
        "binary@h content=\"\u{fffd}\\u0000\"",
        r#"chmod@h mode="4600""#,
        r#"chown@h owner="UNKNOWN""#,
        &format!("copy@h source_sha256=\"{}\"", sha256("two\n")),
        "dangling@h unread:read_failed",
        r#"edited@h content="two\n""#,
        r#"huge@h content="(not fetched)""#,
        r#"linked@h mode="0777""#,
        "removed@h gone",
        "replaced@h unread:read_failed",
        r#"secret@h content_hmac="(sensitive)""#,
    ]);
    run.assert_says("-one\n        +two")
        .assert_never_says("hunter2")
        .assert_never_says("hmac-sha256");
}

#[test]
#[ignore = "needs the lab"]
fn a_write_only_file_is_not_judged_without_its_key() {
    let lab = lab();
    let machine = lab
        .machine()
        .setup("head -c 70000 /dev/zero | tr '\\0' a >/srv/large")
        .start();
    let host = machine.host("h");
    let mut state = State::of(
        [&host],
        "large",
        &write_only("/srv/large", &"a".repeat(70_000)),
    );
    state.add(&host, "missing", write_only("/srv/missing", ""));
    lab.drift(&state, &[]).assert_finds(&["missing@h gone"]);

    let unjudged = ["large@h unread:settings", "missing@h gone"];
    let other_key = format!("CONN3X_HMAC_KEY={}", "x".repeat(32));
    lab.drift_through(&["env", &other_key], &state, &[])
        .assert_finds(&unjudged)
        .assert_says("HMAC key of id");
    let no_variable = ["env", "-u", "CONN3X_HMAC_KEY"];
    lab.drift_through(&no_variable, &state, &[])
        .assert_finds(&unjudged);

    lab.sh("mkdir -p .config/conn3x");
    lab.append(
        ".config/conn3x/hmac.key",
        &format!("{}\r\n", muster_lab::state::HMAC_KEY),
    );
    lab.drift_through(&no_variable, &state, &[])
        .assert_finds(&["missing@h gone"])
        .assert_says("mode 600");
}

#[test]
#[ignore = "needs the lab"]
fn what_cannot_be_seen_is_never_gone() {
    let lab = lab();
    let machine = lab
        .machine()
        .setup("mkdir -m 700 /srv/closed; install -m 600 /etc/hostname /srv/private")
        .start();
    let host = machine.host("h");
    let mut state = State::of([&host], "file", &file("/srv/closed/a", ""));
    state.add(&host, "absent", file("/srv/closed/a", "").absent());
    state.add(&host, "guard", guarded("removes", "/srv/closed/a"));
    state.add(&host, "private", file("/srv/private", "lab\n"));
    state.add(&host, "secret", write_only("/srv/private", "lab\n"));
    state.add(&host, "readable", write_only("/etc/hostname", "lab\n"));
    let unread = ["absent", "file", "guard", "private", "secret"]
        .map(|step| format!("{step}@h unread:read_failed"));
    lab.drift(&state, &[])
        .assert_finds(&unread)
        .assert_says("/srv/private cannot be read as deploy: Permission denied");

    machine.sh("rm /usr/bin/stat");
    assert_eq!(
        lab.drift(&state, &[])
            .assert_says("stat is not installed")
            .report["counts"]["unread"],
        6
    );
}

#[test]
#[ignore = "needs the lab"]
fn directories_and_links() {
    let lab = lab();
    let setup = "cd /srv; mkdir plain removed swapped; ln -s a/../b link; ln -s x unlinked
        mkdir -p 'tree/a mount*' tree/sub elsewhere; touch tree/sub/1 tree/sub/2 tree/3 elsewhere/4 foreign
        ln -s 3 tree/link; chown -hR app tree; ln foreign tree/hard; mount --bind elsewhere 'tree/a mount*'";
    for machine in [lab.machine(), lab.machine().busybox()] {
        let machine = machine.setup(setup).start();
        let host = machine.host("h").sudo();
        let mut state = State::default();
        for name in ["plain", "removed", "swapped"] {
            state.add(&host, name, directory(&format!("/srv/{name}")));
        }
        let recursive = directory("/srv/tree")
            .with("recurse", true)
            .with("changes_under", 0);
        state.add(
            &host,
            "tree",
            recursive.with("mode", "u=rwX,go=rX").with("owner", "app"),
        );
        state.add(&host, "link", link("/srv/link", "a/../b")).add(
            &host,
            "unlinked",
            link("/srv/unlinked", "x"),
        );
        state
            .add(&host, "no_dir", directory("/srv/no_dir").absent())
            .add(&host, "no_link", link("/srv/no_link", "").absent());
        lab.drift(&state, &[]).assert_clean(8);

        machine.sh("cd /srv; chmod 2775 plain; rmdir removed swapped; ln -s plain swapped; ln -sf 'c d' link
            rm unlinked; mkdir no_dir; ln -s x no_link; chown root tree/sub/1; chmod 666 tree/3");
        lab.drift(&state, &[]).assert_finds(&[
            r#"link@h target="c d""#,
            "no_dir@h in_sync=false",
            "no_link@h in_sync=false",
            r#"plain@h mode="2775""#,
            "removed@h gone",
            "swapped@h unread:read_failed",
            "tree@h changes_under=2",
            "unlinked@h gone",
        ]);
    }
}

#[test]
#[ignore = "needs the lab"]
fn guards_run_in_order_and_apart() {
    let lab = lab();
    let machine = lab.machine().setup("ln -s nowhere /srv/dangling").start();
    let host = machine.host("h").sudo();
    let unless = |text| guarded("unless", text);
    let mut state = State::of([&host], "creates", &guarded("creates", "/etc/hostname"));
    state.add(&host, "removes", guarded("removes", "/srv/dangling"));
    state.add(
        &host,
        "rude",
        unless("cat; exec >&-; cd /; set -e; uid=1; echo noise >&2; exit 0 # done"),
    );
    let environment = json!({"WORDS": "it's $(a)\n", "EMPTY": null});
    let test = r#"[ "$WORDS${EMPTY-unset}$(id -u)" = "it's \$(a)
0" ] && [ -z "${token-}" ]"#;
    state.add(
        &host,
        "environment",
        unless(test).with("environment", environment),
    );
    state.add(
        &host,
        "unguarded",
        guarded("unless", "").with("command", "touch /srv/ran"),
    );
    state.add(&host, "handler", handler()).add(
        &host,
        "reboot",
        Step::new("reboot", json!({"boot_id": "x"})),
    );
    state
        .add(&host, "syntax", unless("if '"))
        .add(&host, "suicide", unless("kill -9 $$"));
    state.add(
        &host,
        "second",
        unless("touch /srv/ran").with("creates", "/srv/dangling"),
    );
    state.add(&host, "daemon", unless("sleep 600 & false"));
    lab.drift(&state, &[]).assert_finds(&[
        "daemon@h satisfied=false",
        "second@h satisfied=false",
        "suicide@h unread:read_failed",
        "syntax@h satisfied=false",
    ]);
    machine.sh("test ! -e /srv/ran");
}

const RESTARTING: &str = r#"#!/bin/sh
if mkdir /tmp/first; then printf 'LoadState=loaded\nActiveState=active\n'; else mkdir /tmp/second || exec /bin/systemctl "$@"; fi 2>/dev/null
echo 'Failed to connect to bus' >&2
exit 1
"#;

#[test]
#[ignore = "needs the lab"]
fn services_under_a_real_systemd() {
    let lab = lab();
    let machine = lab.machine().systemd().start();
    let unit = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n";
    for name in ["stops", "disabled", "masked", "removed", "each@"] {
        machine.write(&format!("/lib/systemd/system/{name}.service"), unit);
    }
    machine.sh("systemctl enable --now stops disabled masked removed each@1");
    let host = machine.host("h").sudo();
    let mut state = State::default();
    for name in ["stops", "disabled", "masked", "removed"] {
        state.add(&host, name, service(name, true, true));
    }
    state
        .add(&host, "instance", service("each@1", true, true))
        .add(&host, "static", service("dbus.socket", true, false));
    let older = json!({"name": "ssh", "state": "started", "running": true, "is_enabled": true});
    state.add(&host, "older", Step::new("service", older));
    lab.drift(&state, &[]).assert_clean(7);

    machine.sh(
        "systemctl stop stops; systemctl disable disabled; systemctl mask masked
        rm /lib/systemd/system/removed.service; systemctl daemon-reload",
    );
    // systemctl gives up on its whole list at a bare template.
    state.add(&host, "template", service("each@", false, false));
    lab.drift(&state, &[]).assert_finds(&[
        "disabled@h is_enabled=false",
        "masked@h is_enabled=false is_masked=true",
        "removed@h is_enabled=null is_masked=null running=null",
        "stops@h running=false",
        "template@h unread:read_failed",
    ]);

    // Behind systemd's back, which knows nothing of it until a reload.
    machine.sh("rm /etc/systemd/system/multi-user.target.wants/stops.service /etc/systemd/system/masked.service
        ln -s /dev/null /etc/systemd/system/disabled.service");
    let mut unloaded = State::of([&host], "stops", &service("stops", false, true));
    unloaded.add(&host, "masked", service("masked", true, true));
    unloaded.add(&host, "disabled", service("disabled", true, false));
    unloaded.add(&host, "alias", service("sshd", true, true));
    lab.drift(&unloaded, &[])
        .assert_finds(&["disabled@h is_masked=true", "stops@h is_enabled=false"]);
    machine.sh("systemctl enable stops");

    // systemd goes away in the middle of the first answer, and stays away for the second.
    machine.write("/usr/sbin/systemctl", RESTARTING);
    machine.sh("chmod +x /usr/sbin/systemctl");
    lab.drift(
        &State::of([&host], "stops", &service("stops", false, true)),
        &[],
    )
    .assert_clean(1);
    machine.sh("test -d /tmp/second");

    let unbooted = lab.machine().start().host("h");
    lab.drift(
        &State::of([&unbooted], "ssh", &service("ssh", false, false)),
        &[],
    )
    .assert_finds(&["ssh@h unread:read_failed"]);
}
