//! What users stored with earlier releases opens whole. `tests/fixtures/README.md` describes the files.

mod before_projects;
mod cluster;
mod files;

use muster_lab::{Lab, Machine};
use serde_json::Value;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// A lab that holds the files of 8bcbccc, an hour after they were written.
fn lab_with_fixtures() -> Lab {
    let lab = crate::lab().starting_at("2026-06-01T13:00:00Z");
    // Plans and projects name their state by an absolute path.
    lab.sh(&format!(
        "cp -r '{FIXTURES}/8bcbccc/.' .; mkdir /run/states; mv *.tfstate /run/states"
    ));
    lab
}

/// The machine behind every host of the fixtures, as their states describe it.
fn unchanged_machine(lab: &Lab) -> Machine<'_> {
    lab.machine()
        .port(2222)
        .setup(include_str!("../fixtures/8bcbccc/set-up.sh"))
        .start()
}

/// The same, as the plans and the projects' last checks found it.
fn drifted_machine(lab: &Lab) -> Machine<'_> {
    let machine = unchanged_machine(lab);
    machine.sh(include_str!("../fixtures/8bcbccc/drift.sh"));
    machine
}

fn read_json(lab: &Lab, name: &str) -> Value {
    std::fs::read_to_string(lab.path(name))
        .unwrap()
        .parse()
        .unwrap()
}

#[track_caller]
fn items(list: &Value) -> &[Value] {
    list.as_array()
        .unwrap_or_else(|| panic!("{list} is no list"))
}

/// The first item of `list` whose `field` is `value`.
#[track_caller]
fn item<'a>(list: &'a Value, field: &str, value: &str) -> &'a Value {
    let found = items(list).iter().find(|item| item[field] == value);
    found.unwrap_or_else(|| panic!("no {field} is {value} in {list:#}"))
}

/// Asserts that `actual` has every field of `expected`, at any depth. A later release may add more.
#[track_caller]
fn assert_has(actual: &Value, expected: &Value) {
    assert!(
        has(actual, expected),
        "expected {expected:#}\nin {actual:#}"
    );
}

fn has(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => expected
            .iter()
            .all(|(name, expected)| actual.get(name).is_some_and(|actual| has(actual, expected))),
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len()
                && actual
                    .iter()
                    .zip(expected)
                    .all(|(actual, expected)| has(actual, expected))
        }
        _ => actual == expected,
    }
}
