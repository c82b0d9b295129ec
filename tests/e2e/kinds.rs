//! The kinds beyond the core, each against a real host: untouched, drifted, and with its tools broken.

mod accounts;
mod containers;
mod edits;
mod firewalls;
mod on_demand;
mod reaching_out;
mod selinux;
mod system;

use muster_lab::state::Step;
use muster_lab::{Host, Lab, Machine, Run, State};
use serde_json::Value;

/// A step of a kind that has `in_sync`, as an apply leaves it.
fn synced(kind: &str, attributes: Value) -> Step {
    Step::new(kind, attributes).with("in_sync", true)
}

/// Makes each of `tools` add its name and its arguments to `/var/log/calls` when it runs.
fn log_calls(machine: &Machine<'_>, tools: &str) {
    machine.sh(&format!(
        r#"install -m 666 /dev/null /var/log/calls
           for name in {tools}; do
             printf '#!/bin/sh\necho "%s $*" >>/var/log/calls\nexec %s "$@"\n' $name $(command -v $name) | install /dev/stdin /usr/local/bin/$name
           done"#
    ));
}

/// Steps that are clean on a machine, each with a script that disturbs it and what must come of that.
struct Cases<'a> {
    lab: &'a Lab,
    machine: &'a Machine<'a>,
    host: Host,
    flags: &'a [&'a str],
    /// Where the machine's daemons and tools keep files of their own.
    volatile: &'a [&'a str],
    state: State,
    cases: Vec<Case>,
}

struct Case {
    label: String,
    script: String,
    /// As `Run::findings` has it; empty for no drift.
    outcome: String,
    explanations: Vec<String>,
    detail: &'static str,
}

impl<'a> Cases<'a> {
    fn new(lab: &'a Lab, machine: &'a Machine<'a>) -> Self {
        let host = machine.host("h").sudo();
        Self {
            lab,
            machine,
            host,
            flags: &[],
            volatile: &[],
            state: State::default(),
            cases: Vec::new(),
        }
    }

    /// `script` does what the step must not mind.
    fn survives(&mut self, name: &str, step: Step, script: &str) -> &mut Case {
        self.state.add(&self.host, name, step);
        let (label, script) = (format!("{name}@h"), script.to_owned());
        self.cases.push_mut(Case {
            label,
            script,
            outcome: String::new(),
            explanations: Vec::new(),
            detail: "",
        })
    }

    fn changes(
        &mut self,
        name: &str,
        step: Step,
        script: &str,
        outcome: &str,
        explanations: &[&str],
    ) {
        let case = self.survives(name, step, script);
        case.outcome = outcome.to_owned();
        case.explanations = explanations.iter().map(|it| it.to_string()).collect();
    }

    fn drifts(&mut self, name: &str, step: Step, script: &str, explanations: &[&str]) {
        self.changes(name, step, script, "in_sync=false", explanations);
    }

    fn fails(&mut self, name: &str, step: Step, script: &str, detail: &'static str) {
        let case = self.survives(name, step, script);
        (case.outcome, case.detail) = ("unread:read_failed".into(), detail);
    }

    #[track_caller]
    fn drift(&self) -> Run {
        self.machine
            .assert_untouched_by(self.volatile, || self.lab.drift(&self.state, self.flags))
    }

    /// Reads the steps, disturbs them all, and reads them again.
    #[track_caller]
    fn check(&self) -> Run {
        self.drift().assert_clean(self.cases.len());
        self.machine
            .sh(&Vec::from_iter(self.cases.iter().map(|case| case.script.as_str())).join("\n"));
        let run = self.drift();
        let affected = self.cases.iter().filter(|case| !case.outcome.is_empty());
        run.assert_finds(&Vec::from_iter(
            affected.map(|case| format!("{} {}", case.label, case.outcome)),
        ));
        for Case {
            label,
            explanations,
            detail,
            ..
        } in &self.cases
        {
            assert_eq!(run.explanations(label), *explanations, "{label}");
            assert!(
                run.detail(label).contains(detail),
                "{label}: {}",
                run.detail(label)
            );
        }
        run
    }

    /// Asserts that no step gets a verdict once `tools` fail.
    #[track_caller]
    fn check_unread_without(&self, tools: &str) {
        self.machine.sh(&format!(
            r#"for tool in $(for name in {tools}; do command -v $name; done); do
                 rm $tool; printf '#!/bin/sh\necho out of order >&2; exit 1\n' >$tool; chmod 755 $tool
               done"#
        ));
        let run = self.drift();
        assert_eq!(
            (run.code, &run.report["counts"]["unread"]),
            (1, &self.cases.len().into()),
            "{}",
            run.stdout
        );
    }
}
