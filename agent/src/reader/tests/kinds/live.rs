//! Runs tables on machines of the lab, and checks that no read writes a file.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use muster_lab::Lab;
use muster_lab::tables::{Case, Prepared, Table};

use super::super::*;
use super::check::{Host, check};
use super::recording::Recording;

struct Live<'a> {
    host: Prepared<'a>,
    table: &'a Table,
    recording: Recording,
}

pub(super) fn check_all<'a>(tables: impl Iterator<Item = &'a Table> + Send) {
    let tables = Mutex::new(tables);
    let next = || tables.lock().unwrap().next();
    let problems = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while let Some(table) = next() {
                    let found = catch_unwind(AssertUnwindSafe(|| check_one(table)));
                    let found = found.unwrap_or_else(|_| vec![format!("{} broke off", table.kind)]);
                    problems.lock().unwrap().extend(found);
                }
            });
        }
    });
    let problems = problems.into_inner().unwrap();
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

fn check_one(table: &Table) -> Vec<String> {
    let lab = Lab::without_muster();
    let mut live = Live {
        host: Prepared::new(&lab, &[table]),
        table,
        recording: Recording::default(),
    };
    let problems = check(table, &mut live);
    if problems.is_empty() && std::env::var_os("UPDATE_EXPECT").is_some() {
        live.recording.save(&table.kind);
    }
    problems
}

impl Host for Live<'_> {
    fn begin(&mut self, case: &Case) {
        self.recording.begin(case);
        if !case.run.is_empty() {
            self.host.run(&case.run);
        }
    }

    fn value(&mut self, command: &str) -> String {
        let value = self.host.run(command);
        self.recording.note_value(command, &value);
        value
    }

    fn read(
        &mut self,
        case: &Case,
        step: &[Readable<'_>; 1],
        facts: Facts<'_>,
    ) -> (StepResult, usize) {
        let mut shell = self.host.machine.command();
        if let Some(user) = &case.login {
            shell.args(["setpriv", "--reuid", user, "--regid", user, "--init-groups"]);
        }
        let mut reader = Reader::new(step, facts, 60);
        let volatile = Vec::from_iter(self.table.volatile.iter().map(String::as_str));
        self.host.machine.assert_untouched_by(&volatile, || {
            converse(
                shell.arg("/bin/sh"),
                &mut reader,
                |reader, round, output| {
                    reader.absorb(round, &output);
                    for (probe, record) in reader.facts.records() {
                        self.recording.note_record(probe, record);
                    }
                },
            );
        });
        let rounds = reader.rounds;
        (reader.finish(None).remove(0), rounds)
    }
}
