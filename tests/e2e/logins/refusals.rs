//! A host that answers and then says no, or asks a question, is quoted. It is never `unreachable`.

use muster_lab::State;

use super::read;
use crate::{hostname, lab};

#[test]
#[ignore = "needs the lab"]
fn a_refused_login_is_explained_in_the_hosts_words() {
    let lab = lab();
    for (sshd, setup, finding, words) in [
        (
            "UsePAM yes",
            "chage -E 2020-01-01 deploy",
            "login",
            "account has expired",
        ),
        (
            "AuthenticationMethods publickey,password",
            "true",
            "login",
            "asks for more: password",
        ),
        (
            "PubkeyAuthentication no",
            "true",
            "login",
            "takes only password",
        ),
        (
            "Banner /banner",
            r"printf 'f\374r Befugte\n' >/banner",
            "login",
            "is not UTF-8",
        ),
        (
            "ForceCommand printf Ticket?; read ticket",
            "true",
            "timed_out",
            "the host said: Ticket?",
        ),
    ] {
        let machine = lab.machine().sshd(sshd).setup(setup).start();
        let flags = ["--allow-unreachable=1", "--read-timeout=1"];
        read(&lab, &[machine.host("h")], &flags)
            .assert_finds(&[format!("f@h unread:{finding}")])
            .assert_fails(words);
    }
}

#[test]
#[ignore = "needs the lab"]
fn become_means_root() {
    let lab = lab();
    let sudoers =
        "echo 'Defaults:deploy runas_default=plain' >/etc/sudoers.d/default; mkdir -m 700 /private";
    let machine = lab.machine().setup(sudoers).start();
    machine.write("/private/f", "x");
    let host = machine.host("h").sudo();
    let state = State::of([&host], "f", &muster_lab::state::file("/private/f", "x"));
    lab.drift(&state, &[]).assert_clean(1);

    machine.write("/usr/local/bin/sudo", "#!/bin/sh\nshift 3\nexec \"$@\"\n");
    machine.sh("chmod +x /usr/local/bin/sudo");
    lab.drift(&State::of([&host], "f", &hostname()), &[])
        .assert_finds(&["f@h unread:sudo"])
        .assert_says("`id -u` did not print 0");
}

#[test]
#[ignore = "needs the lab"]
fn sudo_is_quoted_when_it_asks_or_forbids() {
    let lab = lab();
    lab.append("word", "lab-word\n");
    for (setup, words) in [
        (
            "echo 'plain ALL=(ALL) NOPASSWD:NOEXEC: ALL' >/etc/sudoers.d/plain",
            "Permission denied",
        ),
        (
            "echo 'plain ALL=(ALL) ALL' >/etc/sudoers.d/plain
             echo plain:lab-word | chpasswd; chage -d 2020-01-01 -M 90 plain",
            "expired",
        ),
    ] {
        let machine = lab.machine().setup(setup).start();
        let host = machine.host("h").sudo().with("user", "plain");
        read(&lab, &[host.with("become_password_file", "word")], &[])
            .assert_finds(&["f@h unread:sudo"])
            .assert_says(words)
            .assert_never_says("lab-word");
    }
}
