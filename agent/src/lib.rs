//! The agent: it takes jobs from a controller, reads their steps over SSH, and returns verdicts.
//!
//! Imports go one way: `worker`, `job`, `session`, `reader` and `inquiry`, `kinds`, `probe`.
//! Beside the last four is `ssh`, which knows none of them.

mod excerpt;
mod inquiry;
mod job;
mod kinds;
mod policy;
mod preview;
mod probe;
mod reader;
mod secrets;
mod session;
mod settings;
mod slot;
mod ssh;
mod worker;

pub use job::ReadJobs;
pub use policy::{Permission, Policy, ProxyCommands};
pub use preview::{check_step, has_hmac_key, permissions_needed, preview_sessions};
pub use session::SessionPreview;
pub use settings::{Need, Settings};
pub use slot::Slot;
pub use worker::{work, work_with};

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
