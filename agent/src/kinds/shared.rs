//! What kinds are written with. Nothing here knows any one kind.

pub(super) mod edit;
mod findings;
pub(super) mod fstab;
pub(super) mod generated;
pub(super) mod go_regexp;
mod kind;
mod observed;
pub(super) mod public_key;
mod stored;
pub(super) mod symbolic_mode;
mod trace;

pub(super) use findings::{Findings, NONE, listed};
pub(super) use kind::{Kind, Tested};
pub(super) use observed::{Observed, Refreshed};
pub(super) use stored::{Stored, as_stored, sha256};
