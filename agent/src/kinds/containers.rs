//! Containers.

mod container;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[container::KIND];
