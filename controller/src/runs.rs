//! Getting the jobs of a run done by agents.

pub(crate) mod dispatcher;
pub(crate) mod placement;
pub(crate) mod reach;
mod scheduler;
pub(crate) mod submission;
