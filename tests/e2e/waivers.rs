//! Waivers, in one process and in a cluster, and the reports for CI.

use muster_lab::state::{file, sha256};
use muster_lab::{Dead, Lab, Run, State, eventually};
use serde_json::json;

use crate::projects::central::{Central, summaries};
use crate::{hostname, lab, missing};

fn waiver(step: &str, hosts: &str, accept: &str, expires: &str) -> String {
    let note = "owner = 'platform'\nreason = 'a trial'";
    format!(
        "[[waiver]]\nstep = '{step}'\nhosts = {hosts}\naccept = {accept}\nexpires = {expires}\n{note}\n"
    )
}

fn statuses(run: &Run) -> Vec<&str> {
    run.report["drift"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["waiver"]["status"].as_str().unwrap_or("none"))
        .collect()
}

#[test]
#[ignore = "needs the lab"]
fn a_waiver_accepts_one_value_on_some_hosts_for_a_time() {
    let lab = lab();
    let machine = lab.machine().start();
    machine.write("/etc/motd", "hello\nedited\n");
    let state = State::of(
        &machine.hosts("web", 2),
        "motd",
        &file("/etc/motd", "hello\nwelcome\n"),
    );
    let drift = |state: &State, waivers: &str| {
        std::fs::write(lab.path("waivers.toml"), waivers).unwrap();
        lab.drift(state, &["--waivers", "waivers.toml"])
    };
    let on_all = |accept: &str| waiver("conn3x_file.site__motd[*]", "'all'", accept, "2999-01-01");
    let by_diff = "{ diff = '''\r\n    -welcome\r\n    +edited\r\n''' }";
    let by_hash = format!(
        "{{ sha256 = '{}' }}",
        sha256("hello\nedited\n").to_uppercase()
    );
    for accept in [by_diff, &by_hash, r#"{ content = "hello\nedited\n" }"#] {
        let run = drift(&state, &on_all(accept));
        run.assert_ok()
            .assert_says("Drift found in 2 resources, all waived.")
            .assert_never_says("conn3x apply");
        run.assert_says("Waived by platform until 2999-01-02T00:00:00Z: a trial")
            .assert_says("+edited");
        assert_eq!(
            (&run.report["waived"], &run.report["counts"]["changed"]),
            (&json!(2), &json!(2))
        );
    }

    let some = drift(
        &state,
        &waiver("*__motd", "['web1', 'db*']", by_diff, "2999-01-01"),
    );
    some.assert_says("1 of them waived")
        .assert_says("conn3x apply -limit='=web2'");
    assert_eq!((some.code, statuses(&some)), (2, vec!["active", "none"]));
    let expired = drift(&state, &waiver("*", "'web*'", by_diff, "2001-01-01"));
    assert_eq!(
        (
            expired.assert_says("expired at 2001-01-02").code,
            statuses(&expired)
        ),
        (2, vec!["expired"; 2])
    );

    for further in [
        "chmod 664 /etc/motd",
        "chmod 644 /etc/motd; echo more >>/etc/motd",
        "rm /etc/motd",
    ] {
        machine.sh(further);
        let run = drift(&state, &on_all(by_diff));
        assert_eq!(
            (run.code, statuses(&run)),
            (2, vec!["exceeded"; 2]),
            "{further}"
        );
    }
    drift(&state, &on_all("'gone'")).assert_ok();

    machine.write("/etc/motd", "hunter2");
    let secret = State::of(
        [&machine.host("db")],
        "motd",
        &file("/etc/motd", "hunter1").sensitive("content"),
    );
    let run = drift(&secret, &on_all("{ content = '(sensitive)' }"));
    assert_eq!(
        (run.assert_never_says("hunter").code, statuses(&run)),
        (2, vec!["unverifiable"])
    );
    let unread = State::of(
        &lab.dead_hosts("web", 1, Dead::Refusing)
            .into_iter()
            .map(|it| it.with("timeout", "1s"))
            .collect::<Vec<_>>(),
        "motd",
        &missing(),
    );
    drift(&unread, &on_all("'gone'")).assert_finds(&["motd@web1 unread:unreachable"]);
}

#[test]
#[ignore = "needs the lab"]
fn waived_drift_is_quiet_until_a_further_change_or_the_expiry() {
    let lab = lab();
    let (central, machine) = (Central::new(&lab, 1, ""), lab.machine().start());
    let _agent = central.cluster.agent("a", None, "", "");
    central.set_state(&State::of(&machine.hosts("web", 3), "f", &hostname()), 1);
    let apply = |mode: &str, expires: &str| {
        central.write(
            "waivers.toml",
            &waiver(
                "conn3x_file.site__f",
                "'web*'",
                &format!("{{ mode = '{mode}' }}"),
                expires,
            ),
        );
        central.apply("manual", "waivers = 'waivers.toml'")
    };
    apply("0640", "2999-01-01").assert_ok();
    machine.sh("chmod 640 /etc/hostname; chgrp deploy /etc/hostname");
    central
        .check(0, &[])
        .assert_says("waived  /etc/hostname changed on 3 hosts");
    apply("0640", "'soon'").assert_fails("waivers.toml cannot be used: line 5: `expires` must be");
    central
        .check(0, &[])
        .assert_says("Clean, with waivers on 3 of 3 hosts");

    machine.sh("chmod 666 /etc/hostname");
    central
        .check(2, &["New drift: /etc/hostname changed on 3 hosts"])
        .assert_says("accepts another value");

    // Nobody asks for the check at the expiry. On a slow machine, the waiver is given longer.
    for seconds in (2..).map(|power| 1 << power) {
        let expiry =
            jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + seconds).unwrap();
        apply("0666", &expiry.to_string()).assert_ok();
        if central.cluster.run("project check prod").code == 0 {
            break;
        }
        assert!(seconds < 60);
        central.alerts();
    }
    eventually("the waiver expires", || {
        central.status()["last_check"]["trigger"] == "waiver_expiry"
    });
    assert_eq!(
        summaries(&central.alerts()),
        [
            "Waived: /etc/hostname changed on 3 hosts",
            "No longer waived: /etc/hostname changed on 3 hosts"
        ]
    );
    central.check(2, &[]);
}

const HOSTILE: &str =
    "``` ]]></testsuite><img src=x> @octocat [a](http://localhost) \u{1b}[2J \u{ffff} & \"";

fn xpath(lab: &Lab, query: &str) -> String {
    lab.sh(&format!("xmllint --xpath '{query}' junit.xml"))
}

#[test]
#[ignore = "needs the lab"]
fn markdown_and_junit_keep_text_as_text() {
    let lab = lab();
    let machine = lab.machine().start();
    machine.write("/etc/motd", &format!("```\n````\n{HOSTILE}\n"));
    let hosts = [
        machine.host(&format!("`web\n# {}", HOSTILE.replace('/', ""))),
        machine.host("db"),
    ];
    let mut state = State::of(&hosts, "motd", &file("/etc/motd", "```\n"));
    state
        .add(&hosts[1], "clean", hostname())
        .add(&hosts[1], "gone", missing());
    state.add(
        &hosts[1],
        "odd",
        muster_lab::state::Step::new("<b>odd</b>", json!({})),
    );
    lab.append(
        "waivers.toml",
        &waiver("*gone", "'db'", "'gone'", "2999-01-01").replace("a trial", "<i>*so*</i>"),
    );
    let flags = [
        "--markdown",
        "report.md",
        "--junit",
        "junit.xml",
        "--waivers",
        "waivers.toml",
    ];
    assert_eq!(lab.drift(&state, &flags).code, 1);

    let html = lab.sh("cmark-gfm --unsafe -e autolink -e table report.md");
    let tags = html.split('<').skip(1).map(|tag| {
        tag.trim_start_matches('/')
            .split([' ', '>'])
            .next()
            .unwrap()
    });
    let tags = Vec::from_iter(std::collections::BTreeSet::from_iter(tags));
    assert_eq!(tags, ["code", "h2", "h3", "p", "pre"], "{html}");
    let prose = String::from_iter(
        html.split("<code")
            .map(|part| part.rsplit("</code>").next().unwrap()),
    );
    assert!(
        !prose.contains("octocat") && html.contains("+``` ]]&gt;&lt;/testsuite&gt;"),
        "{html}"
    );
    assert!(
        html.starts_with("<h2>Drift found in 3 resources, 1 of them waived</h2>"),
        "{html}"
    );

    let counts = r#"concat(count(//testcase), count(//failure), count(//error), count(//skipped), " ", /*/@tests, /*/@failures)"#;
    assert_eq!(xpath(&lab, counts), "5211 52");
    assert!(xpath(&lab, "string(//failure)").contains("+``` ]]></testsuite><img src=x>"));
    assert!(xpath(&lab, "string(//skipped/@message)").ends_with("<i>*so*</i>"));

    lab.run("drift missing.tfstate --markdown report.md --junit junit.xml")
        .assert_fails("no such file");
    assert!(
        lab.sh("cat report.md")
            .starts_with("## The drift check failed")
    );
    assert_eq!(xpath(&lab, counts), "1010 10");
    lab.run("drift --markdown junit.xml --junit ./junit.xml")
        .assert_fails("name the same file");
    lab.run("drift --junit waivers.toml --waivers waivers.toml")
        .assert_fails("is the file that this command reads");
}

#[test]
#[ignore = "needs the lab"]
fn the_example_jobs_give_their_reports_and_exit_codes() {
    let lab = lab();
    let cluster = lab.cluster(1, "");
    let _agent = cluster.agent("a", None, "", "");
    lab.run(&format!("login {}", cluster.token("--role runner")))
        .assert_ok();
    lab.append(
        "state",
        &State::of([&lab.machine().start().host("h")], "f", &missing())
            .to_json()
            .to_string(),
    );
    // A stand-in for Conn3x, whose exit code on failure could be mistaken for drift.
    lab.append(
        "conn3x",
        "#!/bin/sh\n[ \"$1\" = init ] || cat \"$STATE\" || exit 2\n",
    );
    lab.sh(&format!(
        "chmod +x conn3x; ln -s {} muster; touch waivers.toml",
        crate::MUSTER
    ));

    let github = r#"CREDENTIALS="$(cat credentials.json)" RUNNER_TEMP=. GITHUB_STEP_SUMMARY=drift.md bash -e"#;
    for (job, shell) in [
        (include_str!("../../deploy/ci/github-actions.yml"), github),
        (
            include_str!("../../deploy/ci/gitlab-ci.yml"),
            "MUSTER_CREDENTIALS=credentials.json bash -eo pipefail",
        ),
    ] {
        let (_, block) = job.split_once(" |\n").unwrap();
        let indent = &block[..block.len() - block.trim_start().len()];
        let script =
            Vec::from_iter(block.lines().take_while(|line| line.starts_with(indent))).join("\n");
        std::fs::write(lab.path("job"), script).unwrap();
        let run = |state: &str| {
            let job =
                format!("PATH=$PWD:$PATH STATE={state} {shell} job >/dev/null 2>&1 || echo $?");
            lab.sh(&format!(
                "{job}; head -n 1 drift.md; xmllint --xpath 'count(//failure)' drift.xml"
            ))
        };
        assert_eq!(run("state"), "2\n## Drift found in 1 resource\n1");
        assert_eq!(run("missing"), "1\n## The drift check failed\n0");
    }
}
