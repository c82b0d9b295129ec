//! The seam at which a simulation of a whole cluster takes over a member's network, threads and disk.

use std::io;
use std::pin::Pin;
use std::sync::OnceLock;
use std::time::Duration;

use crate::stream::Stream;

pub type Connecting = Pin<Box<dyn Future<Output = io::Result<Box<dyn Stream>>> + Send>>;

pub trait Simulator: Sync {
    fn connect(&self, address: &str) -> Connecting;

    /// Runs `work` to its end, with all else standing still.
    fn run_blocking(&self, work: &mut (dyn FnMut() + Send));

    /// How long the calling member's disk takes for a write.
    fn write_time(&self) -> Duration;
}

/// Only a simulation sets it.
pub static SIMULATOR: OnceLock<&'static dyn Simulator> = OnceLock::new();
