//! user, group, authorized_key and sudoers.

use muster_lab::State;
use muster_lab::state::Step;
use serde_json::json;

use super::{Cases, synced};
use crate::lab;

fn user(name: &str, uid: u32) -> Step {
    let attributes = json!({
        "name": name, "uid": uid, "group": "users", "groups": ["video", "audio"], "home": format!("/home/{name}"),
        "shell": "/bin/sh", "comment": "", "locked": null, "expires": null, "password_hmac": null,
    });
    Step::new("user", attributes)
}

#[test]
#[ignore = "needs the lab"]
fn users_and_groups() {
    let lab = lab();
    let machine = lab.machine().start();
    let mut cases = Cases::new(&lab, &machine);
    let names = [
        "moved",
        "joined",
        "appended",
        "left",
        "nameless",
        "removed",
        "aged",
        "unmanaged",
    ];
    machine.sh(&format!(
        "uid=2000; for name in {}; do useradd -u $uid -g users -G audio,video -p x -s /bin/sh $name; uid=$((uid + 1)); done
         sed -Ei '/^aged:/s/(:[0-9]*){{3}}:::$/:0:99999:7:::/' /etc/shadow
         groupadd -g 3000 renumbered; groupadd -g 3001 dissolved; groupadd -g 3002 grown",
        names.join(" ")
    ));
    let [
        moved,
        joined,
        appended,
        left,
        nameless,
        removed,
        aged,
        unmanaged,
    ] = std::array::from_fn(|index| user(names[index], 2000 + index as u32));
    let outcome =
        r#"comment="Zoë" group="audio" groups=["video"] home="/srv" shell="/bin/bash" uid=2100"#;
    cases.changes(
        "moved",
        moved,
        "usermod -u 2100 -g audio -d /srv -s /bin/bash -c Zoë moved",
        outcome,
        &[],
    );
    cases.changes(
        "joined",
        joined,
        "usermod -aG sudo joined",
        r#"groups=["audio","sudo","video"]"#,
        &[],
    );
    cases.survives(
        "appended",
        appended.with("append", true),
        "usermod -aG sudo appended",
    );
    cases.changes(
        "left",
        left.with("append", true),
        "usermod -G sudo left",
        "groups=[]",
        &[],
    );
    cases.changes(
        "nameless",
        nameless,
        "sed -i 's/:2004:100:/:2004:4321:/' /etc/passwd",
        r#"group="4321""#,
        &[],
    );
    let outcome = "comment=null group=null groups=null home=null shell=null uid=null";
    cases.changes("removed", removed, "userdel removed", outcome, &[]);
    let aged = aged
        .with("locked", false)
        .with("expires", "")
        .with("password_max_days", 99999);
    let aged = aged
        .with("password_min_days", 0)
        .with("password_warn_days", 7);
    let outcome = r#"expires="2031-02-03" locked=true password_max_days=-1 password_min_days=1 password_warn_days=3"#;
    cases.changes(
        "aged",
        aged.clone(),
        // Recent versions of chage cannot set the minimum.
        "usermod -L aged; chage -E 2031-02-03 -M -1 -W 3 aged
         sed -Ei '/^aged:/s/:0?::3:/:1::3:/' /etc/shadow",
        outcome,
        &[],
    );
    cases.survives(
        "unmanaged",
        unmanaged.clone(),
        "usermod -L -e 2031-02-03 unmanaged",
    );
    let group = |name: &str, gid: u32| Step::new("group", json!({"name": name, "gid": gid}));
    cases.changes(
        "renumbered",
        group("renumbered", 3000),
        "groupmod -g 3100 renumbered",
        "gid=3100",
        &[],
    );
    cases.changes(
        "dissolved",
        group("dissolved", 3001),
        "groupdel dissolved",
        "gid=null",
        &[],
    );
    cases.survives("grown", group("grown", 3002), "usermod -aG grown app");
    cases.check();

    let (host, with_password) = (
        machine.host("h"),
        unmanaged.with("password_hmac", "argon2id-hmac-sha256:0:secret"),
    );
    let mut state = State::of([&host], "shadow", &aged);
    state.add(&host, "password", with_password.clone());
    state.add(
        &host,
        "on_create",
        with_password.clone().with("password_on_create", true),
    );
    state.add(&host, "rest", with_password.with("shell", "/bin/zsh"));
    lab.drift(&state, &[])
        .assert_finds(&[
            "shadow@h unread:read_failed",
            "password@h unread:unsupported",
            r#"rest@h shell="/bin/sh""#,
        ])
        .assert_never_says("secret");
    cases.check_unread_without("getent");
}

#[test]
#[ignore = "needs the lab"]
fn authorized_keys() {
    let lab = lab();
    let machine = lab.machine().start();
    let names = "removed back restricted twice exclusive reordered deleted linked unfinished";
    machine.sh(&format!(
        r#"cd /srv; ssh-keygen -qN '' -t ed25519 -f a; ssh-keygen -qN '' -t ecdsa -f b; ssh-keygen -qN '' -t rsa -b 1024 -f c
           for name in {names}; do
             useradd -m $name; install -d -o $name /home/$name/.ssh; ln -s /home/$name/.ssh/authorized_keys $name
             {{ printf 'no-pty,command="a b" '; cat a.pub; }} >$name; chown $name $name
           done; cat b.pub >>exclusive; cat b.pub >>reordered; install -m 600 a.pub secret"#
    ));
    let [a, b] = ["a", "b"].map(|key| machine.sh(&format!("cut -d ' ' -f 1,2 /srv/{key}.pub")));
    let [print_a, print_b, print_c] = ["a", "b", "c"].map(|key| {
        machine
            .sh(&format!("echo $(cut -d ' ' -f 1 /srv/{key}.pub) $(ssh-keygen -lf /srv/{key}.pub | cut -d ' ' -f 2)"))
    });
    let key = |user: &str, key: &str| {
        synced(
            "authorized_key",
            json!({"user": user, "key": key, "unlisted": null}),
        )
    };
    let exclusive = |user| {
        key(user, &format!("{a}\n\n{b} note\n"))
            .with("exclusive", true)
            .with("unlisted", json!([]))
    };
    let restricted = format!(r#"command="a b",no-pty {a}"#);

    let mut cases = Cases::new(&lab, &machine);
    cases.drifts(
        "removed",
        key("removed", &a),
        "cd /srv; rm $(readlink removed)",
        &[&format!("key: {print_a} -> (none)")],
    );
    let back = key("back", &b).with("state", "absent");
    cases.drifts(
        "back",
        back,
        "cat b.pub >>back",
        &[&format!("key: (none) -> {print_b}")],
    );
    let options = format!(r#"options of {print_a}: command="a b",no-pty -> (none)"#);
    cases.drifts(
        "restricted",
        key("restricted", &restricted),
        "cat a.pub >restricted",
        &[&options],
    );
    cases.drifts(
        "twice",
        key("twice", &restricted),
        "cat a.pub >>twice",
        &[&format!("key, again: (none) -> {print_a}")],
    );
    let junk = machine
        .sh("echo unreadable SHA256:$(printf junk | openssl sha256 -binary | base64 | tr -d =)");
    cases.changes(
        "exclusive",
        exclusive("exclusive"),
        "cat c.pub >>exclusive; echo junk >>exclusive",
        &format!("in_sync=false unlisted={}", json!([print_c, junk])),
        &[
            &format!("extra key: (none) -> {print_c}"),
            &format!("extra key: (none) -> {junk}"),
        ],
    );
    cases.survives(
        "reordered",
        exclusive("reordered"),
        r"{ cat b.pub; printf '\n # note\n'; cat a.pub; } >reordered",
    );
    cases.drifts(
        "deleted",
        key("deleted", &a),
        "userdel deleted",
        &["user: deleted -> (none)"],
    );
    cases.fails(
        "linked",
        key("linked", &a),
        "ln -sf /srv/secret $(readlink linked)",
        "cannot be read as linked",
    );
    cases.drifts(
        "unfinished",
        key("unfinished", &a),
        "printf junk >>unfinished",
        &["end of the file: a newline -> (none)"],
    );
    cases.check();

    let own = key("deploy", &machine.sh("cat /etc/ssh/lab.pub"));
    lab.drift(&State::of([&machine.host("h")], "own", &own), &[])
        .assert_clean(1);
    cases.check_unread_without("getent");
}

#[test]
#[ignore = "needs the lab"]
fn sudoers() {
    let lab = lab();
    let machine = lab.machine().start();
    let heading = "# Written by Conn3x; changes here are put back on the next apply.\n";
    let narrow = format!("{heading}%app lab=(root) NOPASSWD: /bin/ls, /bin/echo a\\,b\\:c\\=d\n");
    let wide = format!("{heading}app ALL=(ALL) ALL\n");
    for (name, text) in [
        ("edited", &narrow),
        ("opened", &wide),
        ("removed", &wide),
        ("regrouped", &wide),
    ] {
        machine.write(&format!("/etc/sudoers.d/{name}"), text);
    }
    machine.sh("chmod 440 /etc/sudoers.d/*; visudo -c");
    let rule = |name: &str| {
        synced(
            "sudoers",
            json!({"name": name, "user": "app", "commands": ["ALL"]}),
        )
    };
    let edited = json!({"name": "edited", "group": "app", "host": "lab", "runas": "root", "nopassword": true,
                        "commands": ["/bin/ls", "/bin/echo a,b:c=d"]});

    let mut cases = Cases::new(&lab, &machine);
    let explanation = format!("/etc/sudoers.d/edited: {narrow} -> {wide}");
    cases.drifts(
        "edited",
        synced("sudoers", edited),
        "cd /etc/sudoers.d; cat opened >edited",
        &[&explanation],
    );
    cases.drifts(
        "opened",
        rule("opened"),
        "chmod 644 opened; chown app opened",
        &["mode: 0440 -> 0644", "owner: root -> app"],
    );
    cases.drifts(
        "removed",
        rule("removed"),
        "rm removed",
        &["/etc/sudoers.d/removed: a file -> (none)"],
    );
    cases.survives("regrouped", rule("regrouped"), "chgrp app regrouped");
    cases.check();
    cases.check_unread_without("stat");
}
