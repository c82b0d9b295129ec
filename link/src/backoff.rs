//! Pauses that grow, and that differ between callers so that a fleet does not return all at once.

use std::time::Duration;

pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        Self { next: Duration::from_millis(50), longest }
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        self.next = self.longest.min(self.next * 2);
    }
}
