//! The commands.

pub(crate) mod apply;
pub(crate) mod baseline;
pub(crate) mod central;
pub(crate) mod cluster;
pub(crate) mod drift;
pub(crate) mod explain;
pub(crate) mod plan;
pub(crate) mod runs;
pub(crate) mod serve;
pub(crate) mod show;
pub(crate) mod status;
