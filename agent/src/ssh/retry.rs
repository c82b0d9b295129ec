//! The window in which a host must answer, and the pauses between attempts.

use std::time::Duration;

use tokio::time::Instant;

/// Even the attempt at the window's very end gets this long to be greeted...
const LAST_GREETING: Duration = Duration::from_secs(1);
/// ...and a server that has answered gets this long to let us in.
const LAST_LOGIN: Duration = Duration::from_secs(5);

pub(super) struct Window {
    length: Duration,
    end: Instant,
    next_pause: Duration,
}

impl Window {
    /// Starts the clock: call it at the first dial.
    pub(super) fn open(length: Duration) -> Self {
        Self {
            length,
            end: Instant::now() + length,
            next_pause: Duration::from_secs(1),
        }
    }

    pub(super) fn greeting_deadline(&self) -> Instant {
        self.end
            .max(Instant::now() + LAST_GREETING.min(self.length))
    }

    pub(super) fn login_deadline(&self) -> Instant {
        self.end.max(Instant::now() + LAST_LOGIN.min(self.length))
    }

    /// Awaits something that is not the host's fault, with the clock stopped.
    pub(super) async fn excusing<T>(&mut self, wait: impl Future<Output = T>) -> T {
        let start = Instant::now();
        let outcome = wait.await;
        self.end += start.elapsed();
        outcome
    }

    /// Waits for the next attempt. False when the window has closed.
    pub(super) async fn pause(&mut self) -> bool {
        let now = Instant::now();
        if now >= self.end {
            return false;
        }
        tokio::time::sleep_until(self.end.min(now + self.next_pause)).await;
        self.next_pause *= 2;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn attempts(mut window: Window) -> Vec<u64> {
        let start = Instant::now();
        let mut seconds = vec![0];
        while window.pause().await {
            seconds.push(start.elapsed().as_secs());
        }
        seconds
    }

    #[tokio::test(start_paused = true)]
    async fn an_instant_refusal_is_tried_five_times() {
        assert_eq!(
            attempts(Window::open(Duration::from_secs(10))).await,
            [0, 1, 3, 7, 10]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn time_in_a_queue_does_not_count() {
        let mut window = Window::open(Duration::from_secs(2));
        window
            .excusing(tokio::time::sleep(Duration::from_secs(60)))
            .await;
        assert_eq!(attempts(window).await, [0, 1, 2]);
    }
}
