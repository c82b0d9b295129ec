//! Steps that run or wait for something.

mod command;
mod script;
mod wait_for;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[command::KIND, script::KIND, wait_for::KIND];
