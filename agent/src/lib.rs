//! The agent: it takes hosts from a controller, reads their steps over SSH, and returns verdicts.

mod host;
mod preview;
mod probe;
mod reader;
mod secrets;
mod settings;
mod slot;
mod ssh;
mod steps;
mod worker;

pub use preview::{SessionPreview, check_step, has_hmac_key, permission_needed, preview_sessions};
pub use settings::{Permission, Policy, ProxyCommands, Settings};

pub use worker::work;

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
