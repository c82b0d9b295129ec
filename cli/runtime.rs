//! Running the parts of a command that wait on the network.

use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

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
