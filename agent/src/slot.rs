//! `--parallelism`: a job holds a slot while it is worked on, but not while its host keeps us waiting.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How long a job may keep its slot while its host says nothing.
const PATIENCE: Duration = Duration::from_millis(300);
/// After this much more, another agent should try it too.
const DOUBT: Duration = Duration::from_secs(1);

/// How a job is getting on, as far as the controller cares. Each is told once, in this order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Stage {
    Waiting,
    Doubtful,
}

/// One job's claim on the agent's slots. It starts out holding none.
pub struct Slot {
    slots: Arc<Semaphore>,
    permit: Option<OwnedSemaphorePermit>,
    stage: Option<Stage>,
    observer: Box<dyn Fn(Stage) + Send + Sync>,
}

impl Slot {
    pub(crate) fn of(
        slots: &Arc<Semaphore>,
        observer: impl Fn(Stage) + Send + Sync + 'static,
    ) -> Self {
        Self {
            slots: slots.clone(),
            permit: None,
            stage: None,
            observer: Box::new(observer),
        }
    }

    /// For a login to a jump host, which jobs that hold slots may be waiting for.
    pub(crate) fn outside_the_limit() -> Self {
        Self::of(&Arc::new(Semaphore::new(1)), drop)
    }

    pub(crate) async fn hold(&mut self) {
        if self.permit.is_none() {
            self.permit = self.slots.clone().acquire_owned().await.ok();
        }
    }

    /// Gives the slot back, since the host has not answered.
    pub(crate) fn doubt(&mut self) {
        self.give_back(Stage::Waiting);
        self.give_back(Stage::Doubtful);
    }

    fn give_back(&mut self, stage: Stage) {
        self.permit = None;
        if self.stage.is_none_or(|told| told < stage) {
            self.stage = Some(stage);
            (self.observer)(stage);
        }
    }

    /// Awaits `wait`, giving the slot back if that takes long.
    pub async fn patiently<T>(&mut self, wait: impl Future<Output = T>) -> T {
        let mut wait = pin!(wait);
        for (limit, stage) in [(PATIENCE, Stage::Waiting), (DOUBT, Stage::Doubtful)] {
            match tokio::time::timeout(limit, &mut wait).await {
                Ok(outcome) => return outcome,
                Err(_) => self.give_back(stage),
            }
        }
        wait.await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_long_wait_gives_the_slot_back() {
        let slots = Arc::new(Semaphore::new(1));
        let mut slot = Slot::of(&slots, drop);
        slot.hold().await;
        slot.patiently(tokio::time::sleep(PATIENCE / 2)).await;
        assert_eq!(slots.available_permits(), 0);
        slot.patiently(tokio::time::sleep(PATIENCE * 2)).await;
        assert_eq!(slots.available_permits(), 1);
    }
}
