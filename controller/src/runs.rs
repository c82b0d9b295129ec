//! Getting the hosts of a run read by agents.

pub(crate) mod dispatcher;
pub(crate) mod placement;
pub(crate) mod scheduler;
