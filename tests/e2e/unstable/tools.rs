//! Today's replacements for the tools that muster runs on a host.

use muster_lab::State;
use muster_lab::state::service;

use super::lab;
use crate::hostname;

#[test]
#[ignore = "needs Debian unstable"]
fn a_booted_host_is_read_through_sudo_rs() {
    let lab = lab();
    let machine = lab.machine().sudo_rs().systemd().start();
    assert!(machine.sh("sudo --version 2>&1").starts_with("sudo-rs"));
    let host = machine.host("h").sudo();
    let mut state = State::of([&host], "name", &hostname());
    state.add(&host, "ssh", service("ssh", true, true));
    lab.drift(&state, &[]).assert_clean(2);
}

#[test]
#[ignore = "needs Debian unstable"]
fn uutils_is_understood_on_a_host_in_another_language() {
    let lab = lab();
    let machine = lab
        .machine()
        .uutils()
        .sshd("SetEnv LANG=fr_FR.UTF-8")
        .start();
    let host = machine.host("h");
    let mut state = State::of([&host], "name", &hostname());
    state.add(&host, "missing", crate::missing());
    lab.drift(&state, &[]).assert_finds(&["missing@h gone"]);
}
