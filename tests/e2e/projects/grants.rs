//! Roles that are held to some projects.

use muster_lab::State;

use super::central::Central;
use super::fleet::{CONFIG, Fleet, SETTINGS};
use crate::web::{HTTP, curl, site};
use crate::{hostname, lab};

#[test]
#[ignore = "needs the lab"]
fn what_a_member_may_not_see_does_not_exist_for_it() {
    let lab = lab();
    let fleet = Fleet::new(&lab, Central::new(&lab, 1, HTTP), 1, 1);
    let central = &fleet.central;
    central.write(
        "own.toml",
        &format!("[[project]]\nname = 'own'\n{SETTINGS}"),
    );
    fleet.run("project apply own.toml").assert_ok();
    fleet.check();
    fleet.web(1).write(CONFIG, "changed\n");
    fleet.check();
    let run = central.status()["last_check"]["runs"][0].take();
    let _unused = central.cluster.token("--role viewer --project prod");
    central.user("stranger", "--role viewer --project prod");
    let team = central.user("team", "--role admin --project own");
    let as_team = |command: &str| lab.run(&format!("{command} {team}"));

    as_team("project check own").assert_ok();
    let period = "--from 2020-01-01 --to 2999-01-01";
    for command in [
        "history",
        "check",
        "recheck",
        "test-alert",
        "export --out x",
        "accept --all --reason x",
        "check --limit web1",
        "check --retire 1",
        "expect",
        "expect --for 1h --reason x",
        "expect --close 1",
        "approve",
        "approve --host web1 --withdraw --reason x",
        &format!("report {period}"),
    ] {
        let [hidden, absent] =
            ["prod", "nope"].map(|name| as_team(&format!("project {command} {name}")));
        hidden.assert_fails("there is no project prod");
        assert_eq!(hidden.stderr.replace("prod", "nope"), absent.stderr);
    }
    fleet
        .run("project export own --out own.tfstate")
        .assert_ok();
    for command in [
        "find --project prod",
        "recorded --project prod --host web1 --subject /etc/motd",
        "project import prod own.tfstate",
        "project apply projects.toml",
        "project apply --dry-run projects.toml",
    ] {
        as_team(command).assert_fails("there is no project prod");
    }
    for flag in ["", "--cancel"] {
        as_team(&format!("runs {run} {flag}")).assert_fails(&format!("there is no run {run}"));
    }
    for command in [
        "project list",
        "runs",
        "status",
        "status --json",
        "audit",
        "audit --json",
        "events",
        "find",
        "find --since 1d",
    ] {
        as_team(command)
            .assert_ok()
            .assert_never_says("prod")
            .assert_never_says("stranger");
    }
    // Each of these could reach any host, or tell of other projects.
    central.set_state(
        &State::of([&fleet.web(1).host("h")], "name", &hostname()),
        1,
    );
    for command in [
        "drift prod.tfstate",
        "project apply own.toml",
        "project remove own",
        "project import own own.tfstate",
        "token --role admin",
        "backup --out b",
        "revoke stranger",
    ] {
        as_team(command).assert_fails("of the whole cluster");
    }
    fleet.run("revoke admin").assert_fails("is the last admin");
    fleet
        .run("token --role agent --project own")
        .assert_fails("only a user's role");

    let pass = as_team("sign-in").stdout.trim().to_owned();
    let ask = |path: &str, more: &[&str]| {
        curl(
            &lab,
            &[
                &[
                    "-k",
                    "--oauth2-bearer",
                    &pass,
                    &format!("{}{path}", site(central, 0)),
                ],
                more,
            ]
            .concat(),
        )
    };
    let cause = format!("/causes/{}", fleet.cause("file:/etc/app/app.conf"));
    for root in ["", "/api/v1"] {
        for rest in [
            "",
            "/causes",
            &cause,
            "/hosts",
            "/host?name=web1",
            "/checks",
            "/outliers",
            "/windows",
            "/report?from=2020-01-01&to=2999-01-01&format=csv",
        ] {
            let [hidden, absent] =
                ["prod", "nope"].map(|name| ask(&format!("{root}/projects/{name}{rest}"), &[]));
            assert_eq!((hidden.0, &hidden), (404, &absent), "{root}{rest}");
        }
        assert_eq!(ask(&format!("{root}/find?project=prod&q=app"), &[]).0, 404);
    }
    for action in ["accept", "recheck"] {
        assert_eq!(
            ask(
                &format!("/api/v1/projects/prod/{action}"),
                &["--json", r#"{"all": true, "reason": "x"}"#]
            )
            .0,
            404
        );
    }
    for path in [
        "/",
        "/pulse",
        "/cluster",
        "/audit",
        "/find?q=app",
        "/metrics",
        "/api/v1/projects",
        "/api/v1/cluster",
        "/api/v1/audit",
        "/api/v1/find?since=1d",
    ] {
        let (status, body) = ask(path, &[]);
        assert!(status == 200 && !body.contains("prod"), "{path}: {body}");
    }
    assert_eq!(fleet.open().len(), 1);
}

#[test]
#[ignore = "needs the lab"]
fn a_thousand_projects_fit_and_one_more_is_refused() {
    let lab = lab();
    let central = Central::new(&lab, 1, "");
    let project = |number: usize| {
        format!("[[project]]\nname = 'p{number}'\nstate = '/none'\nschedule = 'manual'\n")
    };
    central.write("many.toml", &String::from_iter((0..1000).map(project)));
    central.write("more.toml", &project(1000));
    central.cluster.run("project apply many.toml").assert_ok();
    central
        .cluster
        .run("project apply more.toml")
        .assert_fails("at most 1000 projects");
    assert_eq!(
        central.cluster.json("project list")["projects"]
            .as_array()
            .unwrap()
            .len(),
        1000
    );
    let siem = central.user("siem", "--role events --project p7");
    assert_eq!(central.events(&siem).len(), 1);
}
