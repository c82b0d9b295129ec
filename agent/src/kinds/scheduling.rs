//! Jobs that run on a schedule, and programs that are kept running.

mod cron;
mod crontab;
mod supervisor_program;
mod timer;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[
    cron::KIND,
    crontab::KIND,
    supervisor_program::KIND,
    timer::KIND,
];
