//! `plan`, `show` and `apply`.

pub(crate) mod backend;
mod crashes;
mod desired;
mod flow;
mod opentofu;
mod outputs;
mod refusals;

use std::fs;

use muster_lab::state::file;
use muster_lab::{Lab, Machine, Process, Run, State};
use serde_json::Value;

use crate::{hostname, missing};

const STATE: &str = "terraform.tfstate";

fn read(lab: &Lab, name: &str) -> String {
    fs::read_to_string(lab.path(name)).unwrap()
}

fn write(lab: &Lab, name: &str, content: impl ToString) {
    fs::write(lab.path(name), content.to_string()).unwrap();
}

fn json(lab: &Lab, name: &str) -> Value {
    read(lab, name).parse().unwrap()
}

/// Starts a line for the shell, in which `muster` is the binary under test.
fn start(lab: &Lab, line: &str) -> Process {
    let script = format!("PATH=${{0%/*}}:$PATH\n{line}");
    Process::start(&mut lab.muster(&["sh", "-c", &script]))
}

fn finish(lab: &Lab, process: Process) -> Run {
    Run::new(process.wait(), &lab.path("report.json"))
}

pub(crate) fn shell(lab: &Lab, line: &str) -> Run {
    finish(lab, start(lab, line))
}

fn shown(lab: &Lab, flags: &str) -> Value {
    lab.run(&format!("show --json {flags}"))
        .assert_ok()
        .stdout
        .parse()
        .unwrap()
}

/// A step that is clean, one that has changed and one that is gone.
fn drifted(machine: &Machine<'_>) -> State {
    let (host, mut state) = (machine.hosts("web", 1).remove(0), State::default());
    machine.write("/etc/motd", "edited\n");
    state
        .add(&host, "clean", hostname())
        .add(&host, "gone", missing())
        .add(&host, "motd", file("/etc/motd", "managed\n"));
    state
}
