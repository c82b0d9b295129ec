//! Running the parts of a command that wait on the network or on signals.

use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Runs the part of a command that uses the network.
pub(crate) fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // The usual soft limit of 1024 would make hosts wait in turn. Failing to raise it is no error.
    let maximum = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );

    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(work);
    // A DNS look-up that hangs cannot be stopped, and must not hold up the exit.
    runtime.shutdown_timeout(Duration::from_millis(200));
    outcome
}

/// Ctrl-C and SIGTERM.
pub(crate) struct Signals([Signal; 2]);

impl Signals {
    pub(crate) fn listen() -> std::io::Result<Self> {
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]))
    }

    pub(crate) async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
