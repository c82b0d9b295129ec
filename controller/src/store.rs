//! What controllers agree on and keep.

pub(crate) mod folder;
pub(crate) mod ledger;
pub(crate) mod raft;
pub(crate) mod vault;
