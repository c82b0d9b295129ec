//! What an output may replace, what it holds meanwhile, and when it is encrypted.

use muster_lab::{State, eventually};

use super::{STATE, drifted, finish, json, read, shell, start, write};
use crate::{hostname, lab};

const REPORTS: &str = "--report report.json --markdown report.md --junit report.xml";

#[test]
#[ignore = "needs the lab"]
fn an_output_replaces_only_an_earlier_one_of_its_kind() {
    let lab = lab();
    let machine = lab.machine().start();
    let cluster = lab.cluster(1, "");
    let mut state = drifted(&machine).to_json();
    write(&lab, STATE, &state);
    state["serial"] = 8.into();
    write(&lab, "newer", &state);
    state["serial"] = 1.into();
    state["lineage"] = "another".into();
    write(&lab, "prod.tfstate", &state);
    write(&lab, "hosts", format!("localhost:{}\n", machine.port));
    write(&lab, "watch.toml", "files = ['/etc/hostname']");
    write(&lab, "README.md", "## Drift\n");
    lab.sh("ln -s id link; ln known_hosts hard-link");
    lab.run("plan --out p").assert_ok();

    let admin = &cluster.admin;
    let backup = format!("backup --credentials {admin} --out");
    let writers = [
        ("drift --report", "out.json"),
        ("drift --markdown", "out.md"),
        ("drift --junit", "out.xml"),
        ("plan --out", "out.plan"),
        ("apply p --state-out", "out.tfstate"),
        (&backup, "out.backup"),
        (
            "baseline -i hosts --watch watch.toml --user deploy --identity id --known-hosts known_hosts --force --out",
            "out.baseline",
        ),
    ];
    for (command, own) in writers {
        for _ in 0..2 {
            let run = lab.run(&format!("{command} {own}"));
            assert_ne!(run.code, 1, "{command}: {}", run.stderr);
        }
    }
    let mut kept = vec![
        STATE,
        "prod.tfstate",
        "newer",
        "hosts",
        "watch.toml",
        "README.md",
        "link",
        "hard-link",
        admin,
    ];
    kept.extend(writers.map(|(_, own)| own));
    let digests = || lab.sh(&format!("sha256sum {}", kept.join(" ")));
    let before = digests();
    let others = [("plan --report", "out.json"), ("apply p --backup", "")];
    for (command, own) in writers.into_iter().chain(others) {
        for path in kept.iter().filter(|path| **path != own) {
            lab.run(&format!("{command} {path}"))
                .assert_fails("Name another");
        }
    }
    assert_eq!(digests(), before);

    write(&lab, "empty", "");
    for flag in [
        "--waivers",
        "--known-hosts",
        "--identity",
        "--passphrase-file",
    ] {
        lab.run(&format!("drift {flag} empty --junit ./empty"))
            .assert_fails("is the file that this command reads");
    }
    lab.run(&format!("{backup} /dev/null"))
        .assert_fails("not a regular file");
    lab.run("drift --report out.json --markdown id")
        .assert_fails("Name another");
    assert_eq!(json(&lab, "out.json")["success"], false);
}

#[test]
#[ignore = "needs the lab"]
fn a_report_can_go_to_a_pipe_a_log_a_link_and_a_mounted_file() {
    let lab = lab();
    write(&lab, STATE, drifted(&lab.machine().start()).to_json());
    for line in [
        "muster drift --markdown /dev/stdout --report /dev/null --junit /dev/null | cat",
        "{ echo earlier; muster drift --markdown /dev/stdout; } >log; grep -q earlier log && cat log",
        "ln -s real link; muster drift --markdown link; cat real",
        "touch outer inner; unshare -m sh -c 'mount --bind outer inner; muster drift --markdown inner'; cat outer",
    ] {
        shell(&lab, line)
            .assert_says("## Drift found in 2 resources")
            .assert_never_says("has not finished");
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_command_that_is_killed_leaves_no_earlier_result() {
    let lab = lab();
    let state = State::of([&lab.machine().start().host("web1")], "name", &hostname());
    write(&lab, STATE, state.to_json());
    lab.sh("mkfifo stalled");
    let kill = |command: &str, flags: &str| {
        lab.run(&format!("{command} {flags}")).assert_clean(1);
        let process = start(&lab, &format!("exec muster {command} stalled {flags}"));
        // This open returns once muster has begun to read the state.
        lab.sh("rm -f reading; (exec 3>stalled; touch reading; sleep 60) >/dev/null 2>&1 &");
        eventually("the state is being read", || lab.path("reading").exists());
        process.signal("KILL");
        let report = finish(&lab, process).report;
        assert_eq!(report["success"], false);
        assert_eq!(report["partial"], true);
    };
    kill("drift", REPORTS);
    for name in ["report.json", "report.md", "report.xml"] {
        assert!(read(&lab, name).contains("has not finished"), "{name}");
    }
    assert!(read(&lab, "report.xml").contains(r#"errors="1""#));
    lab.run(&format!("drift {REPORTS}")).assert_clean(1);

    lab.sh("rm stalled; mkfifo stalled");
    kill("plan", "--report report.json --out p");
    assert!(!lab.path("p").exists());
}

#[test]
#[ignore = "needs the lab"]
fn a_passphrase_encrypts_the_plan_however_the_state_came() {
    let lab = lab();
    write(&lab, STATE, drifted(&lab.machine().start()).to_json());
    write(&lab, "passphrase", "long enough\n");
    let command = "--state-command 'cat terraform.tfstate'";
    for (line, is_piped) in [
        ("muster plan --passphrase-file passphrase --out p", false),
        (
            "MUSTER_STATE_PASSPHRASE='long enough' muster plan - --out p <terraform.tfstate",
            true,
        ),
        (
            &format!("TF_ENCRYPTION='passphrase = \"long enough\"' muster plan {command} --out p"),
            true,
        ),
    ] {
        shell(&lab, line).assert_ok();
        lab.run("show p")
            .assert_fails("is encrypted with a passphrase");
        let apply = "apply p --passphrase-file passphrase --state-out";
        let run = lab.run(&format!("{apply} next"));
        if is_piped {
            run.assert_fails("--state-out - | conn3x state push -");
            assert!(!lab.path("next").exists());
            lab.run(&format!("{apply} next --plain-text")).assert_ok();
        }
        let piped = lab.run(&format!("{apply} -"));
        assert_eq!(piped.stdout, read(&lab, "next"));
        assert!(piped.stderr.contains("site__gone"), "{}", piped.stderr);
        lab.sh("rm next");
    }
    let misplaced = "TF_ENCRYPTION='state { passphrase = \"long enough\" }'";
    shell(
        &lab,
        &format!("{misplaced} muster plan {command} --out other"),
    )
    .assert_fails("no `key_provider` of TF_ENCRYPTION has a passphrase");
    assert!(!lab.path("other").exists());
    write(&lab, "passphrase", "\n");
    lab.run("plan --passphrase-file passphrase --out p")
        .assert_fails("is empty");
}
