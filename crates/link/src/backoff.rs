//! Pauses that grow, and that differ between callers so that a fleet does not return all at once.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

pub struct Backoff(ExponentialBackoff);

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        // Jitter makes a pause up to twice as long.
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(25))
            .with_max_delay(longest / 2);
        Self(pauses.with_jitter().without_max_times().build())
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.0.next().unwrap_or_default()).await;
    }
}
