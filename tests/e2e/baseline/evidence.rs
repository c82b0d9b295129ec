//! Leads from real logs, and logs that are huge, binary or forged.

use muster_lab::{Lab, Machine, Run, eventually};

use super::{OPS, check, difference, differences, list, record};
use crate::lab;

const WATCH: &str = "format_version = 2\nfiles = ['/srv/**']\nusers = ['*']\nservices = ['cron']";

/// Such as `sudo ops sudo true`.
fn leads(run: &Run, subject: &str) -> Vec<String> {
    let all = difference(run, subject)["evidence"]
        .as_array()
        .unwrap()
        .iter();
    all.map(|lead| {
        ["source", "user", "text"]
            .map(|field| lead[field].as_str().unwrap_or("-"))
            .join(" ")
    })
    .collect()
}

fn watch_files(lab: &Lab, machine: &Machine<'_>) {
    list(lab, machine, "files = ['/srv/**']");
    record(lab, "--become --force").assert_ok();
}

#[test]
#[ignore = "needs the lab"]
fn the_journal_and_syslog_name_who_did_it() {
    let lab = lab();
    let setup =
        "useradd ops; echo 'ops ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ops; echo one >/srv/conf";
    let machine = lab.machine().setup(setup).systemd().start();
    list(&lab, &machine, WATCH);
    record(&lab, "--become").assert_ok();
    let change = |word: &str| {
        machine.sh(&format!(
            "cd /srv; runuser -u ops -- sudo sed -i 1a{word} conf; runuser -u deploy -- sudo true
            echo wrong | runuser -u careful -- sudo -S touch /srv/conf 2>/dev/null || true"
        ));
    };
    let assert_names = |word: &str| {
        let run = check(&lab);
        let found = leads(&run, "file:/srv/conf");
        assert_eq!(
            found[0],
            format!("sudo ops sudo sed -i 1a{word} conf"),
            "{found:?}"
        );
        // Neither a refused command nor muster's own sessions.
        assert!(
            !found.iter().any(|lead| lead.contains("careful")
                || lead.contains("exec")
                || lead.starts_with("login")),
            "{found:?}"
        );
        let changed_at = machine.sh("date -u -d @$(stat -c %Z /srv/conf) +%FT%TZ");
        assert_eq!(difference(&run, "file:/srv/conf")["changed_at"], changed_at);
        run
    };

    machine
        .sh("runuser -u ops -- sudo useradd intruder; runuser -u ops -- sudo systemctl stop cron");
    change("journal");
    machine.sh("journalctl --sync");
    let run = assert_names("journal");
    assert_eq!(
        leads(&run, "user:intruder")[0],
        "sudo ops sudo useradd intruder"
    );
    assert_eq!(
        leads(&run, "unit:cron.service"),
        ["sudo ops sudo systemctl stop cron"]
    );

    machine.sh("rm /usr/bin/journalctl; ln -sf /usr/share/zoneinfo/Asia/Kolkata /etc/localtime; date +%z | grep -q 0530");
    for format in ["FileFormat", "TraditionalFileFormat"] {
        let settings =
            format!("module(load=\"imuxsock\")\nauthpriv.* /var/log/auth.log;RSYSLOG_{format}\n");
        machine.write("/etc/rsyslog.conf", &settings);
        machine.sh("rm -f /var/log/auth.log*; systemctl enable rsyslog 2>/dev/null; systemctl restart rsyslog");
        change(format);
        eventually("rsyslog has written it", || {
            machine
                .sh("cat /var/log/auth.log 2>&1 || true")
                .contains("careful :")
        });
        machine.sh("mv /var/log/auth.log /var/log/auth.log.1");
        assert_names(format);
    }
}

#[test]
#[ignore = "needs the lab"]
fn logins_and_auditd_give_leads() {
    let lab = lab();
    let machine = lab
        .machine()
        .setup("mkdir /srv/audited; touch /srv/audited/app.conf /srv/other; rm /var/log/dpkg.log
        mkdir -p /dev/pts; mount -t devpts -o newinstance,ptmxmode=666,gid=5 devpts /dev/pts; ln -sf pts/ptmx /dev/ptmx")
        .start();
    watch_files(&lab, &machine);
    let login = format!(
        "ssh -F /dev/null -tt -i id -o UserKnownHostsFile=known_hosts -p {} deploy@127.0.0.1",
        machine.port
    );
    lab.sh(&format!(
        "{login} 'sudo chmod 600 /srv/other /srv/audited/app.conf' </dev/null 2>&1"
    ));
    // The kernel audits the whole machine or nothing, so these are lines that a real auditd wrote, at another time.
    machine.write("/tmp/recorded", include_str!("../../fixtures/audit.log"));
    for edit in ["", "s/\\x1d.*//"] {
        machine.sh(&format!(
            "mkdir -p /var/log/audit; sed 's/audit([0-9]*/audit('$(stat -c %Z /srv/other)'/; {edit}' /tmp/recorded >/var/log/audit/audit.log"
        ));
        let run = check(&lab);
        run.assert_says("; auditd saw nobody run `sed -i s/a/b c/ app.conf` at ");
        let found = leads(&run, "file:/srv/other");
        assert!(
            matches!(&found[..], [login] if login.starts_with("login deploy on pts/") && login.ends_with(" from 127.0.0.1")),
            "{found:?}"
        );
    }
}

#[test]
#[ignore = "needs the lab"]
fn logs_change_no_verdict_and_stay_text() {
    let lab = lab();
    for machine in [
        lab.machine(),
        lab.machine().busybox(),
        lab.machine()
            .setup("update-alternatives --quiet --set awk /usr/bin/gawk"),
    ] {
        let machine = machine
            .setup(OPS)
            .setup("echo one >/srv/conf; rm /var/log/dpkg.log")
            .start();
        watch_files(&lab, &machine);
        let long =
            "-e s/x/a-command-that-is-long-enough-for-sudo-to-wrap-it/ -e s/one/two/ /srv/conf";
        machine.sh(&format!("su -c 'sudo sed -i {long}' ops"));
        let honest = machine.assert_untouched_by(&[], || check(&lab));
        assert_eq!(
            leads(&honest, "file:/srv/conf"),
            [format!("sudo ops sudo sed -i {long}")]
        );
        let same_verdict = |script: &str| {
            machine.sh(&format!(
                "cd /var/log; stamp=$(date -d @$(stat -c %Z /srv/conf) '+%b %e %T'); {script}"
            ));
            let run = lab.run("drift base --report report.json --markdown report.md");
            let cause = |run: &Run| difference(run, "file:/srv/conf")["cause"].clone();
            assert_eq!(
                (run.code, differences(&run), cause(&run)),
                (2, differences(&honest), cause(&honest)),
                "{script}"
            );
            assert_eq!(run.stderr, "");
            run
        };

        // Whoever knocks chooses the name that sshd logs.
        let run = same_verdict(
            r#"rm sudo.log; truncate -s 20G auth.log; head -c 3000000 /dev/urandom >>auth.log
            head -c 3000000 /dev/zero | tr '\0' x >>auth.log; echo >>auth.log
            printf '%s lab sudo: eve\033[2J : PWD=/ ; USER=root ; COMMAND=/tmp/x \377\r$(touch /pwned) /srv/conf\n' "$stamp" >>auth.log
            echo "$stamp lab sshd[1]: Invalid user sudo: alice : PWD=/ ; USER=root ; COMMAND=/bin/vi /srv/conf" >>auth.log
            head -c 100000 /dev/urandom | tee wtmp >dpkg.log; mkdir audit; mkfifo audit/audit.log; ln -s /dev/zero secure"#,
        );
        run.assert_says("eve\\u{1b}[2J ran `sudo /tmp/x \u{fffd}\\r$(touch /pwned) /srv/conf`")
            .assert_never_says("\u{1b}");
        assert_eq!(leads(&run, "file:/srv/conf").len(), 1);
        machine.sh("test ! -e /pwned");

        let run = same_verdict(
            r#"seq 300000 | sed "s|.*|$stamp lab sudo: eve : PWD=/ ; USER=root ; COMMAND=/bin/vi & /srv/conf|" >auth.log"#,
        );
        assert_eq!(leads(&run, "file:/srv/conf").len(), 3);
        let run = same_verdict(
            "rm -rf /var/log/*.log /var/log/secure wtmp; echo 'Defaults !logfile' >/etc/sudoers.d/zz",
        );
        assert_eq!(leads(&run, "file:/srv/conf"), [""; 0]);
    }
}

#[test]
#[ignore = "needs the lab"]
fn only_a_drifted_host_is_asked_and_a_hung_answer_costs_no_verdict() {
    let lab = lab();
    let hang =
        r#"printf '#!/bin/sh\ntouch /asked; exec sleep 600\n' >/usr/bin/date; echo one >/srv/conf"#;
    let machine = lab.machine().setup(OPS).setup(hang).start();
    watch_files(&lab, &machine);
    check(&lab).assert_clean(1);
    machine.sh("test ! -e /asked; runuser -u ops -- sudo chmod 600 /srv/conf");

    let cluster = lab.cluster(1, "");
    let _agent = cluster.agent("a", None, "", "--hashes-only");
    let run = cluster.run("drift base");
    run.assert_says("changed at").assert_never_says("ops");
    machine.sh("test ! -e /asked");

    let run = lab.run("drift base --read-timeout 3s --report report.json");
    assert_eq!(
        (run.code, differences(&run)),
        (2, vec!["file:/srv/conf mode=0600".to_owned()])
    );
    machine.sh("test -e /asked");
}

#[test]
#[ignore = "needs the lab"]
fn fail_on_sets_what_fails_and_hides_nothing() {
    let lab = lab();
    let machine = lab.machine().setup("touch /srv/plain /srv/marked").start();
    list(
        &lab,
        &machine,
        "format_version = 2\nfiles = ['/srv/*']\nseverity.high = ['/srv/marked']",
    );
    record(&lab, "--become").assert_ok();
    let codes = || {
        ["", "--fail-on low", "--fail-on medium", "--fail-on HIGH"].map(|flag| {
            lab.run(&format!("drift base --junit drift.xml {flag}"))
                .code
        })
    };
    machine.sh("echo more >/srv/plain");
    assert_eq!(codes(), [2, 2, 2, 0]);
    assert!(!lab.sh("cat drift.xml").contains("<failure"));
    lab.run("drift base --fail-on high")
        .assert_says("none severe enough")
        .assert_says("/srv/plain");
    machine.sh("echo more >/srv/marked");
    assert_eq!(codes(), [2; 4]);
    machine.sh(": >/srv/marked; rm /etc/sudoers.d/lab");
    assert_eq!(codes(), [1; 4]);
}
