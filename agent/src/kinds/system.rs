//! Services, schedules, mounts and settings of the host itself.

mod cron;
mod hostname;
mod locale;
mod mount;
mod service;
mod sysctl;
mod timer;
mod timezone;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[
    cron::KIND,
    hostname::KIND,
    locale::KIND,
    mount::KIND,
    service::KIND,
    sysctl::KIND,
    timer::KIND,
    timezone::KIND,
];
