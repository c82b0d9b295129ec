//! The published JSON Schemas. The lab checks every report, alert and answer that a test sees against them.

use std::process::Command;

use muster_lab::schema::{SCHEMAS, conforming, violations};
use muster_lab::{Dead, State};
use serde_json::json;

use crate::{MUSTER, lab, missing};

/// `UPDATE_EXPECT=1` writes them.
#[test]
fn the_published_schemas_are_those_of_the_program() {
    for name in [
        "alert",
        "api",
        "event",
        "find",
        "plan",
        "plan-line",
        "compare",
        "baseline-log",
        "project",
        "project-report",
        "report",
        "runs",
        "status",
    ] {
        let output = Command::new(MUSTER)
            .args(["schema", name])
            .output()
            .unwrap();
        let path = format!("{SCHEMAS}/{name}.schema.json");
        if std::env::var_os("UPDATE_EXPECT").is_some() {
            std::fs::write(&path, &output.stdout).unwrap();
        }
        let is_current = output.status.success() && std::fs::read(&path).unwrap() == output.stdout;
        assert!(
            is_current,
            "{path} is out of date. Run this test with UPDATE_EXPECT=1"
        );
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_plan_and_its_report_conform_and_a_damaged_one_does_not() {
    let lab = lab();
    let dead = lab
        .dead_hosts("down", 1, Dead::Refusing)
        .remove(0)
        .with("timeout", "100ms");
    let state = State::of([&lab.machine().start().host("h"), &dead], "f", &missing());
    lab.append("state", &state.to_json().to_string());
    let run = lab.run("plan state --out p --json --report report.json");
    let lines = run.assert_ok().stdout.lines();
    let types = lines.map(|line| conforming("plan-line", line.parse().unwrap())["type"].take());
    assert_eq!(
        types
            .filter(|it| it == "resource_drift" || it == "diagnostic")
            .count(),
        2
    );
    let plan = conforming("plan", lab.run("show p --json").stdout.parse().unwrap());
    assert_eq!(plan["unread"][0]["subject"], "file:/etc/missing");

    let mut report = run.report;
    report["differences"][0]["cause"] = json!(7);
    report["unread"][0]
        .as_object_mut()
        .unwrap()
        .remove("detail");
    assert_eq!(violations("report", &report).len(), 2);
}
