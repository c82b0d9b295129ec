//! Services, modules, connections and settings of the host itself.

mod alternatives;
mod hostname;
mod locale;
mod modprobe;
mod nm_connection;
mod service;
mod sysctl;
mod timezone;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[
    alternatives::KIND,
    hostname::KIND,
    locale::KIND,
    modprobe::KIND,
    nm_connection::KIND,
    service::KIND,
    sysctl::KIND,
    timezone::KIND,
];
