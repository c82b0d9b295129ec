//! Users, groups, and what they may do.

mod authorized_key;
mod group;
mod sudoers;
mod user;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[authorized_key::KIND, group::KIND, sudoers::KIND, user::KIND];
