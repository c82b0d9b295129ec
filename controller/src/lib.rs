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

#[allow(clippy::large_enum_variant, unreachable_pub)]
mod wire {
    tonic::include_proto!("muster.ledger.v1");
}

pub use api::web::{Protection, Site};
pub use node::{Settings, Start, in_process, serve};
pub use plan::{AttributeChange, Counts, Description, Line, Outcome, Plan, Shown, Tone};
pub use projects::{InvalidSetting, check_project};
