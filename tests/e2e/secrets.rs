//! What one step marks sensitive, no other step shows.

mod markers;

use muster_lab::State;
use muster_lab::state::{Step, file, guarded, write_only};
use serde_json::json;

use crate::lab;

const SECRET: &str = "it's-a-hunter2";

fn password_line(line: &str) -> Step {
    Step::new(
        "line",
        json!({"path": "/srv//conf", "line": line, "regexp": "^password=", "state": "present", "in_sync": true}),
    )
}

/// Steps that each make [`SECRET`] sensitive without reading its file.
fn holders() -> [Step; 3] {
    [
        guarded("creates", "/")
            .with("environment", json!({"P": SECRET}))
            .sensitive("environment"),
        Step::new("container", json!({"name": "app", "env": {"P": SECRET}})),
        Step::new(
            "script",
            json!({"args": json!({"login": [SECRET]}).to_string()}),
        )
        .sensitive("args"),
    ]
}

#[test]
#[ignore = "needs the lab"]
fn a_step_that_is_not_selected_still_keeps_its_secret() {
    let lab = lab();
    let machine = lab.machine().start();
    let host = machine.hosts("web", 1).remove(0);
    machine.write("/srv/conf", &format!("user=app\npassword={SECRET}\n"));
    let check = |keeper: Step| {
        let mut state = State::of([&host.clone().sudo()], "keeper", &keeper);
        state.add(&host, "line", password_line("password=x"));
        state.add(&host, "whole", file("/srv/conf", "user=app\n"));
        let run = lab.drift(
            &state,
            &[
                "--target",
                "conn3x_line.site__line",
                "--target",
                "conn3x_file.site__whole",
            ],
        );
        assert_eq!(run.findings().len(), 2, "{}", run.stdout);
        assert_eq!(run.code, 2);
        run
    };
    check(guarded("creates", "/")).assert_says(SECRET);
    // These do not hold the value that is on the host.
    let of_the_file = [
        file("/srv/conf", "older\n").sensitive("content"),
        write_only("/srv/conf", "older\n"),
        password_line("password=older").sensitive("line"),
    ];
    for keeper in holders().into_iter().chain(of_the_file) {
        check(keeper).assert_never_says("hunter2");
    }
}

#[test]
#[ignore = "needs the lab"]
fn explain_shows_no_secret() {
    let lab = lab();
    let host = muster_lab::Host::new("web1", "127.0.0.1", 22)
        .with("proxy_command", json!(["connect", SECRET]))
        .with("private_key_file", format!("./{SECRET}"));
    let explain = |holder: Step, flags: &str| {
        let mut state = State::of([&host], "holder", &holder);
        state.add(
            &host,
            "guard",
            guarded("unless", &format!("login {SECRET}")),
        );
        state.add(&host, "path", file(&format!("/srv/{SECRET}"), ""));
        std::fs::write(lab.path("terraform.tfstate"), state.to_json().to_string()).unwrap();
        lab.run(&format!("explain {flags}"))
    };
    for flags in ["--verbose", "--host web1"] {
        explain(guarded("creates", "/"), flags).assert_says("hunter2");
        for holder in holders() {
            explain(holder, flags)
                .assert_ok()
                .assert_never_says("hunter2");
        }
    }
}
