//! The SELinux kinds. A lab has no SELinux of its own in the kernel, so selinuxfs is a folder of
//! files in its format, and `selinuxenabled` is told to say yes. semanage and its store are real.

use muster_lab::State;
use serde_json::json;

use super::{Cases, synced};
use crate::lab;

const PREPARE: &str = include_str!("../../../agent/tables/setup/selinux.sh");

#[test]
#[ignore = "needs the lab"]
fn booleans_contexts_and_ports() {
    let lab = lab();
    let machine = lab.machine().start();
    let boolean =
        |name: &str, value: bool| synced("selinux_boolean", json!({"name": name, "value": value}));
    let context = |target: &str| {
        synced(
            "selinux_fcontext",
            json!({"target": target, "setype": "web_t"}),
        )
    };
    let port = |port: &str| synced("selinux_port", json!({"port": port, "setype": "web_t"}));
    let mut cases = Cases::new(&lab, &machine);
    let mut state = State::of([&cases.host], "port", &port("81"));
    state.add(&cases.host, "boolean", boolean("a", true)).add(
        &cases.host,
        "context",
        context("/srv"),
    );
    lab.drift(&state, &[]).assert_finds(&[
        "boolean@h unread:read_failed",
        "context@h unread:read_failed",
    ]);

    machine.sh(&format!("cd /srv\n{PREPARE}"));
    machine.sh("printf '%s\n' 'port -a -t web_t -p tcp 81' 'port -a -t web_t -p tcp 82' 'port -a -t web_t -p udp 90-99' \
          'fcontext -a -t web_t /srv/a(/.*)?' 'fcontext -a -t web_t /srv/b' 'fcontext -a -t web_t /srv/c' | semanage import -N
        cd /sys/fs/selinux/booleans; printf '1 1' >flipped; printf '0 0' | tee pending >dropped");
    // semanage takes a lock in its store even to list.
    cases.volatile = &[
        "/var/lib/selinux/default/semanage.read.LOCK",
        "/var/lib/selinux/default/semanage.trans.LOCK",
    ];
    let script = "cd /sys/fs/selinux/booleans; printf '0 1' >flipped";
    cases.drifts(
        "flipped",
        boolean("flipped", true),
        script,
        &["live value: on -> off"],
    );
    cases.survives(
        "pending",
        boolean("pending", false),
        "printf '0 1' >pending",
    );
    cases.fails(
        "dropped",
        boolean("dropped", false),
        "rm dropped",
        "has no boolean",
    );
    let script = "semanage fcontext -N -m -t data_t '/srv/a(/.*)?'";
    cases.drifts(
        "relabelled",
        context("/srv/a(/.*)?"),
        script,
        &["type: web_t -> data_t"],
    );
    cases.drifts(
        "unlabelled",
        context("/srv/b"),
        "semanage fcontext -N -d /srv/b",
        &["type: web_t -> (none)"],
    );
    cases.survives("labelled", context("/srv/c"), "");
    cases.drifts(
        "retyped",
        port("81"),
        "semanage port -N -m -t data_t -p tcp 81",
        &["type: web_t -> data_t"],
    );
    cases.drifts(
        "closed",
        port("82"),
        "semanage port -N -d -p tcp 82",
        &["type: web_t -> (none)"],
    );
    cases.survives("range", port("90-99").with("protocol", "udp"), "");
    cases.check();
    cases.check_unread_without("semanage head");
}
