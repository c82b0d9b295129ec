//! The time of day, for a controller whose clock may jump.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// A smaller step is taken as it comes.
pub(crate) const JUMP_MS: i64 = 60_000;
/// A jump is believed once it has lasted for this long.
const PROBATION: Duration = Duration::from_secs(3600);

/// The machine's own time, for what others judge by theirs.
pub(crate) fn wall_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// Follows a jump ahead only once that has lasted. A time that is too late does lasting harm, since things
/// expire by it and a history cannot go back. One that is too early does none.
pub(crate) struct Clock(Mutex<Reading>);

/// The last time at which the machine's clock was believed.
struct Reading {
    at: Instant,
    wall_ms: i64,
    doubted_since: Option<Instant>,
}

impl Default for Clock {
    fn default() -> Self {
        Self(Mutex::new(Reading::of(wall_ms())))
    }
}

impl Clock {
    pub(crate) fn now_ms(&self) -> i64 {
        let mut reading = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        reading.follow(wall_ms())
    }

    /// The time for a change to a history. Drift is told apart by its times, so it is later than the one before.
    pub(crate) fn after(&self, earlier_ms: i64) -> i64 {
        let now_ms = self.now_ms();
        // Then this process began with a clock that was behind, and the jump has put that right.
        let is_behind = now_ms + JUMP_MS < earlier_ms;
        let now_ms = if is_behind { wall_ms() } else { now_ms };
        now_ms.max(earlier_ms + 1)
    }
}

impl Reading {
    fn of(wall_ms: i64) -> Self {
        Self {
            at: Instant::now(),
            wall_ms,
            doubted_since: None,
        }
    }

    fn follow(&mut self, wall_ms: i64) -> i64 {
        let expected_ms = self.wall_ms + self.at.elapsed().as_millis() as i64;
        let jump_ms = wall_ms - expected_ms;
        if jump_ms.abs() < JUMP_MS
            || self
                .doubted_since
                .is_some_and(|at| at.elapsed() >= PROBATION)
        {
            *self = Self::of(wall_ms);
            return wall_ms;
        }
        if self.doubted_since.is_none() {
            tracing::warn!("this machine's clock has jumped by {} s", jump_ms / 1000);
            self.doubted_since = Some(Instant::now());
        }
        expected_ms.min(wall_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_jump_ahead_is_followed_only_once_it_has_lasted() {
        const DAY_MS: i64 = 24 * 3600 * 1000;
        let mut reading = Reading::of(9 * DAY_MS);
        for (wall_ms, expected_ms) in [
            (10 * DAY_MS, 9 * DAY_MS),
            (DAY_MS, DAY_MS),
            (9 * DAY_MS + 5, 9 * DAY_MS + 5),
        ] {
            assert_eq!(reading.follow(wall_ms), expected_ms);
        }
        assert_eq!(reading.follow(10 * DAY_MS), 9 * DAY_MS + 5);
        tokio::time::advance(PROBATION).await;
        assert_eq!(reading.follow(11 * DAY_MS), 11 * DAY_MS);
    }
}
