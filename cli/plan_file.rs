//! The saved refresh-only plan: what was read, what recording it does to a state, and what a
//! configuration would then change. Nothing here contacts a host.

mod change;
mod container;
mod desired;
mod graph;
pub(crate) mod recorded;
mod refresh;
mod saved;
mod snapshot;

#[allow(unreachable_pub)]
mod wire {
    include!(concat!(env!("OUT_DIR"), "/muster.plan.v1.rs"));
}

pub(crate) use change::{Action, Change, NOT_FETCHED, UNKNOWN, alike};
pub(crate) use desired::Desired;
pub(crate) use refresh::Refresh;
pub(crate) use saved::SavedPlan;
pub(crate) use snapshot::Snapshot;
