//! The controller: it hands a run's hosts to agents, and assembles their results into a plan.

mod plan;
mod scheduler;
mod service;

pub use plan::{AttributeChange, Counts, Outcome, Plan, Shown};
pub use service::routes;
