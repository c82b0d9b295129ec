//! Getting the jobs of a run done by agents.

pub(crate) mod dispatcher;
pub(crate) mod placement;
mod scheduler;
pub(crate) mod submission;
