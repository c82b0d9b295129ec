//! `--parallelism`: a host holds a slot while it is worked on, but not while it keeps us waiting.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How long a host may keep a slot without having said anything.
const PATIENCE: Duration = Duration::from_millis(300);

/// One host's claim on the agent's slots. It starts out holding none.
pub(crate) struct Slot {
    slots: Arc<Semaphore>,
    permit: Option<OwnedSemaphorePermit>,
}

impl Slot {
    pub(crate) fn of(slots: &Arc<Semaphore>) -> Self {
        Self { slots: slots.clone(), permit: None }
    }

    /// For a login to a jump host, which hosts that hold slots may be waiting for.
    pub(crate) fn outside_the_limit() -> Self {
        Self::of(&Arc::new(Semaphore::new(1)))
    }

    pub(crate) async fn hold(&mut self) {
        if self.permit.is_none() {
            self.permit = self.slots.clone().acquire_owned().await.ok();
        }
    }

    pub(crate) fn give_back(&mut self) {
        self.permit = None;
    }

    /// Awaits `wait`, giving the slot back if that takes long.
    pub(crate) async fn patiently<T>(&mut self, wait: impl Future<Output = T>) -> T {
        let mut wait = pin!(wait);
        match tokio::time::timeout(PATIENCE, &mut wait).await {
            Ok(outcome) => outcome,
            Err(_) => {
                self.give_back();
                wait.await
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_long_wait_gives_the_slot_back() {
        let slots = Arc::new(Semaphore::new(1));
        let mut slot = Slot::of(&slots);
        slot.hold().await;
        slot.patiently(tokio::time::sleep(PATIENCE / 2)).await;
        assert_eq!(slots.available_permits(), 0);
        slot.patiently(tokio::time::sleep(PATIENCE * 2)).await;
        assert_eq!(slots.available_permits(), 1);
    }
}
