//! The log functions under this machine's own shell and awk.
#![cfg(target_os = "linux")]

use std::process::Command;

use proptest::prelude::*;

use super::*;

/// Has `date` spell one time as each log does, and reads those a day later.
const SPELL_AND_STAMP: &str = r#"
eval "$(date -d "@$(($1 + 86400))" '+now=%s year=%Y zone=%z since=1 until=%s')"
{
  date -d "@$1" '+%s.123456%n%FT%T.123456%:z%n%FT%T%z%n%F %T%n%b %e %T'
  date -ud "@$1" +%FT%TZ
} | sed 's/$/ some text/' | stamp ."#;

fn parts(name: &'static str, text: &str) -> Parts<'static> {
    Parts([(name.as_bytes(), text.to_owned().into())].into())
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn every_spelling_of_a_time_gives_that_time(
        seconds in prop_oneof![1_500_000_000_i64..4_000_000_000, 1_798_675_200_i64..1_798_848_000],
        quarters in -48..56,
    ) {
        let minutes = i32::abs(quarters) * 15;
        let zone = format!("LAB{}{}:{:02}", if quarters < 0 { '+' } else { '-' }, minutes / 60, minutes % 60);
        let script = [include_str!("logs.sh"), SPELL_AND_STAMP].concat();
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &script, "-", &seconds.to_string()]).env("TZ", zone).env("LC_ALL", "C");
        let printed = String::from_utf8(shell.output().unwrap().stdout).unwrap();
        prop_assert_eq!(printed, format!("{seconds}\tsome text\n").repeat(6));
    }

    #[test]
    fn no_answer_makes_a_lead_long(text in "(1\t[0-9]{1,12}\t|\n|h sudo: a : PWD=/ ; COMMAND=|cmd=|name=|\"|2026-01-01T00:00:00Z| - |[ |\t]|\\PC{0,700}){0,30}") {
        for name in ["auth", "audit", "package", "wtmp", "times", "listed", "files", "dependencies"] {
            let parts = parts(name, &text);
            Database::read(&parts, BTreeSet::new());
            prop_assert!(logs::entries(&parts).iter().all(|entry| entry.lead.text.chars().count() < 600));
        }
    }
}

#[test]
fn lines_of_other_systems_give_leads() {
    for (name, line, expected) in [
        (
            "auth",
            "h authpriv.notice sudo:  ops : TTY=pts/0 ; PWD=/ ; USER=app ; ENV=A=secret ; COMMAND=/bin/ls",
            "ops sudo -u app ls",
        ),
        (
            "auth",
            "h sshd-session[7]: Accepted publickey for ops from ::1 port 5 ssh2: ED25519",
            "ops over SSH from ::1",
        ),
        (
            "auth",
            "h sudo: eve : user NOT in sudoers ; TTY=pts/0 ; PWD=/ ; USER=root ; COMMAND=/bin/ls",
            "",
        ),
        (
            "audit",
            r#"auid=1000 AUID="ops" cwd="/" cmd=7669202F61 exe="/usr/bin/sudo" res=success"#,
            "ops sudo vi /a",
        ),
        (
            "audit",
            r#"auid=1000 cwd="/" cmd=7669202F61 res=failed"#,
            "",
        ),
        (
            "package",
            "SUBDEBUG Upgrade: openssl-1:3.0.7-25.el9.x86_64",
            " Upgrade: openssl-1:3.0.7-25.el9.x86_64",
        ),
        (
            "package",
            "|install|openssl|3.1-1|x86_64|root@h|updates|0123|",
            " install openssl 3.1-1",
        ),
    ] {
        let entries = logs::entries(&parts(name, &format!("1\t1000\t{line}")));
        let found = String::from_iter(
            entries
                .iter()
                .map(|it| format!("{} {}", it.lead.user, it.lead.text)),
        );
        assert_eq!(found, expected);
    }
}
