//! Packages and their repositories.

mod package;
mod repository;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[package::KIND, repository::KIND];
