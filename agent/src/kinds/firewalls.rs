//! Firewall rules.

mod firewalld;
mod ufw_rule;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[firewalld::KIND, ufw_rule::KIND];
