//! The controller: it hands a run's hosts to agents, records their results, and assembles a plan.

mod authority;
mod controller;
mod dispatcher;
mod folder;
mod found;
mod ledger;
mod listener;
mod node;
mod pass;
mod placement;
mod plan;
mod projects;
mod raft;
mod scheduler;
mod services;
pub mod text;
mod vault;
pub mod view;
pub mod waiver;
mod web;

#[allow(clippy::large_enum_variant, unreachable_pub)]
mod wire {
    tonic::include_proto!("muster.ledger.v1");
}

pub use node::{Settings, Start, in_process, serve};
pub use plan::{AttributeChange, Counts, Description, Line, Outcome, Plan, Shown, Tone};
pub use projects::{Flaw, check_project};
pub use web::{Protection, Site};
