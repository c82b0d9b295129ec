//! The tables in `agent/tables`: for each kind, stored attributes, what is done to a host, and the verdict.
//!
//! A table runs on a machine of the lab, which records the host's answers. Without root, it runs
//! against that recording. `docs/testing.md` has the format.

mod check;
mod live;
mod recording;

use muster_lab::tables::Table;
use muster_proto::Verdict;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::json;

use crate::probe::Tool;
use check::{check, describe, read_all};
use recording::Recording;

/// Those that `MUSTER_KINDS` names, or else all. A kind without a table fails here.
fn tables() -> Vec<Table> {
    let chosen = std::env::var("MUSTER_KINDS").unwrap_or_default();
    let is_chosen = |name: &&str| chosen.is_empty() || chosen.split(' ').any(|it| it == *name);
    let tables = Vec::from_iter(crate::kinds::names().filter(is_chosen).map(Table::load));
    assert!(!tables.is_empty(), "MUSTER_KINDS names no kind");
    tables
}

fn is_heavy(table: &Table) -> bool {
    table.needs_servers || table.needs_systemd
}

#[test]
fn there_is_a_reader_for_each_linux_type() {
    assert_eq!(crate::kinds::names().count(), 85);
}

#[test]
fn recorded_answers_give_each_verdict() {
    let problems = Vec::from_iter(
        tables()
            .iter()
            .flat_map(|table| check(table, &mut Recording::load(&table.kind))),
    );
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

/// All the tools that the first, clean case asks are broken, in each of three ways.
#[test]
fn a_tool_that_fails_gives_no_verdict() {
    let failures: [&[u8]; 3] = [
        b"\x02sh: 1: Cannot fork",
        b"\x7fsh: 1: tool: not found",
        b"\x89",
    ];
    let mut problems = Vec::new();
    for mut table in tables() {
        table.cases.truncate(1);
        for failure in failures {
            let mut recording = Recording::load(&table.kind);
            let was_asked = std::rc::Rc::new(std::cell::Cell::new(false));
            let asked = was_asked.clone();
            recording.tamper = Some(Box::new(move |probe, record| match probe.tool {
                // These start no process, and every walk of a path asks one.
                _ if probe.operand.starts_with(b"echo ")
                    || probe.operand.starts_with(b"command -v ") =>
                {
                    record.unwrap()
                }
                Tool::Stat { .. } | Tool::Hash(_) | Tool::Content { .. } | Tool::Modes => {
                    record.unwrap_or(Err("not recorded".into()))
                }
                Tool::Command | Tool::LongCommand => {
                    asked.set(true);
                    Ok(failure.to_vec())
                }
                _ => {
                    asked.set(true);
                    Err("out of order".into())
                }
            }));
            let (result, _) = read_all(&table, &mut recording).remove(0);
            // Conn3x takes a host without `selinuxenabled` for one without SELinux.
            let is_excused = table.kind == "selinux_port" && failure[0] == 127;
            if was_asked.get() && result.verdict() != Verdict::Unread && !is_excused {
                problems.push(format!("{}: {}", table.kind, describe(&result)));
            }
        }
    }
    assert!(problems.is_empty(), "{problems:#?}");
}

#[test]
fn no_answer_and_no_attribute_makes_a_kind_panic() {
    let odd_values = [
        json!(""),
        json!("-"),
        json!("/"),
        json!("é\n[@'"),
        json!("99999999999999999999G"),
        json!(-1),
        json!(i64::MAX),
        json!([]),
        json!(["", "/", "="]),
        json!({"": [""]}),
        json!(null),
    ];
    let edits = prop::collection::vec(
        (
            any::<prop::sample::Index>(),
            prop::sample::select(&b"\n\0\t :|/=9\xff"[..]),
            any::<bool>(),
        ),
        1..4,
    );
    for mut table in tables() {
        let names = Vec::from_iter(table.step.keys().cloned());
        for name in names {
            for value in &odd_values {
                let before = table.step.insert(name.clone(), value.clone()).unwrap();
                let mut recording = Recording::load(&table.kind);
                recording.tamper = Some(Box::new(|_, record| record.unwrap_or(Ok(vec![0]))));
                assert_eq!(read_all(&table, &mut recording).len(), table.cases.len());
                table.step.insert(name.clone(), before);
            }
        }
        let outcome = TestRunner::new(crate::seeded(20)).run(&edits, |edits| {
            let mut recording = Recording::load(&table.kind);
            recording.tamper = Some(Box::new(move |probe, record| {
                let mut bytes = record.unwrap_or(Ok(vec![0]))?;
                if matches!(probe.tool, Tool::Stat { .. }) || probe.operand.starts_with(b"echo ") {
                    return Ok(bytes);
                }
                for (index, byte, is_cut) in &edits {
                    let at = index.index(bytes.len() + 1);
                    if *is_cut {
                        bytes.truncate(at)
                    } else {
                        bytes.insert(at, *byte)
                    }
                }
                Ok(bytes)
            }));
            prop_assert_eq!(read_all(&table, &mut recording).len(), table.cases.len());
            Ok(())
        });
        assert!(outcome.is_ok(), "{}: {outcome:?}", table.kind);
    }
}

#[test]
#[ignore = "needs the lab"]
fn real_tools_give_each_verdict() {
    live::check_all(tables().iter().filter(|table| !is_heavy(table)));
}

mod on_demand {
    use super::*;

    #[test]
    #[ignore = "needs the lab"]
    fn real_servers_give_each_verdict() {
        live::check_all(tables().iter().filter(|table| is_heavy(table)));
    }
}
