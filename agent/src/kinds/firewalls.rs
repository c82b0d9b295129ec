//! Firewall rules and settings.

mod firewalld;
mod iptables_rule;
mod nftables;
mod ufw_rule;
mod ufw_settings;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[
    firewalld::KIND,
    iptables_rule::KIND,
    nftables::KIND,
    ufw_rule::KIND,
    ufw_settings::KIND,
];
