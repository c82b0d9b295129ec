//! Only so many runs are under way at once. The others wait for a place.

use std::sync::{MutexGuard, PoisonError};
use std::time::Duration;

use super::Store;
use super::ledger::MAX_LIVE_RUNS;

/// A place that is given up does not change the ledger.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

/// Hold it until the run is committed.
pub(super) struct Place<'a>(&'a Store);

impl Store {
    fn starting(&self) -> MutexGuard<'_, usize> {
        self.starting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// First come, first served.
    pub(super) async fn place_for_a_run(&self) -> Place<'_> {
        let _turn = self.queue_of_runs.lock().await;
        let mut ledger = self.ledger.watch();
        loop {
            let live = ledger.borrow_and_update().live_runs();
            {
                let mut starting = self.starting();
                if live + *starting < MAX_LIVE_RUNS {
                    *starting += 1;
                    return Place(self);
                }
            }
            _ = tokio::time::timeout(LOOK_AGAIN, ledger.changed()).await;
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        *self.0.starting() -= 1;
    }
}
