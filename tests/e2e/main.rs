//! The built `muster`, run as a user runs it. Tests that need the lab are ignored: use `tests/run`.

mod agents;
mod bad_days;
mod baseline;
mod chaos;
mod deploy;
mod differences;
mod enrolment;
mod failover;
mod faults;
mod gated;
mod kinds;
mod layout;
mod limits;
mod logins;
mod offline;
mod packages;
mod plans;
mod policy;
mod projects;
mod reader;
mod released;
mod report;
mod revocation;
mod routes;
mod runbook;
mod schemas;
mod sealing;
mod secrets;
mod selection;
mod steps;
mod unstable;
mod waivers;
mod web;
mod workspaces;

use muster_lab::state::{Step, file};
use muster_lab::{Lab, MachineBuilder};

const MUSTER: &str = env!("CARGO_BIN_EXE_muster");

fn lab() -> Lab {
    Lab::new(MUSTER)
}

/// A step that is clean on every lab machine.
fn hostname() -> Step {
    file("/etc/hostname", "lab\n")
}

/// A step that has drifted on every lab machine, with the finding `gone`.
fn missing() -> Step {
    file("/etc/missing", "")
}

/// Gives the account `deploy` another login shell.
fn login_shell<'a>(machine: MachineBuilder<'a>, shell: &str) -> MachineBuilder<'a> {
    machine.setup(&format!(
        "usermod --shell {shell} deploy; echo {shell} >>/etc/shells"
    ))
}
