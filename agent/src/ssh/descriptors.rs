//! File descriptors are counted out before a dial, so that a shortage means waiting, not failing.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

/// For keys, known_hosts, the SSH agent, the controller and the report.
const RESERVED: u64 = 12;

pub(super) type DescriptorPermit = Arc<OwnedSemaphorePermit>;

pub(super) struct Descriptors {
    free: Arc<Semaphore>,
    total: u32,
    queue: Mutex<()>,
}

impl Descriptors {
    /// What this process's limit leaves.
    pub(super) fn available() -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let in_use = std::fs::read_dir("/dev/fd").map_or(0, Iterator::count) as u64;
        let total = limit.saturating_sub(in_use + RESERVED).clamp(1, 1 << 20) as u32;
        Self {
            free: Arc::new(Semaphore::new(total as usize)),
            total,
            queue: Mutex::new(()),
        }
    }

    /// Waits for `count` descriptors, calling `make_room` while there are too few.
    pub(super) async fn take(&self, count: u32, make_room: impl Fn()) -> DescriptorPermit {
        // A tunnel needs none, and must not queue behind dials that wait for its jump host to close.
        let _first_in_line = if count > 0 {
            Some(self.queue.lock().await)
        } else {
            None
        };
        let count = count.min(self.total);
        loop {
            if self.free.available_permits() < count as usize {
                make_room();
            }
            let freed = self.free.clone().acquire_many_owned(count);
            if let Ok(Ok(permit)) = tokio::time::timeout(Duration::from_millis(100), freed).await {
                return Arc::new(permit);
            }
        }
    }
}

/// Descriptors, memory or ports have run out on this machine.
pub(super) fn is_local_shortage(error: &io::Error) -> bool {
    let shortages = [
        Errno::MFILE,
        Errno::NFILE,
        Errno::NOBUFS,
        Errno::NOMEM,
        Errno::AGAIN,
    ];
    Errno::from_io_error(error).is_some_and(|errno| shortages.contains(&errno))
}
