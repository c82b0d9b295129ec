//! The controller: it hands a run's hosts to agents, records their results, and assembles a plan.

mod access;
mod api;
mod controller;
mod found;
mod node;
mod plan;
mod projects;
mod runs;
mod store;
pub mod text;
pub mod view;
pub mod waiver;
mod web;

#[allow(clippy::large_enum_variant, unreachable_pub)]
mod wire {
    tonic::include_proto!("muster.ledger.v1");
}

use access::{authority, pass};
use api::{grpc as services, listener};
use runs::{dispatcher, placement, scheduler};
use store::{folder, ledger, raft, vault};

pub use node::{Settings, Start, in_process, serve};
pub use plan::{AttributeChange, Counts, Description, Line, Outcome, Plan, Shown, Tone};
pub use projects::{Flaw, check_project};
pub use web::{Protection, Site};
