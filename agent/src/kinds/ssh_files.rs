//! SSH's own files on a host.

mod known_hosts;
mod ssh_keypair;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[known_hosts::KIND, ssh_keypair::KIND];
