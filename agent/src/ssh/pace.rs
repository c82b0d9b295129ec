//! How fast logins to one jump host may come.
//!
//! From 9.8 on, sshd charges an address 5 s for each refused login, and shuts it out once it owes more
//! than 15 s. So a refused login keeps its turn until its charge has run out.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

/// Also below where servers start to drop logins in progress: 10 for sshd, 5 for dropbear.
const TURNS: usize = 3;
/// With some room for sshd's clock, which counts whole seconds.
const CHARGE: Duration = Duration::from_millis(5500);

pub(super) struct Pace {
    turns: Arc<Semaphore>,
    owes_until: Mutex<Instant>,
}

pub(super) struct Turn {
    pace: Arc<Pace>,
    _permit: OwnedSemaphorePermit,
}

impl Pace {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            turns: Arc::new(Semaphore::new(TURNS)),
            owes_until: Mutex::new(Instant::now()),
        })
    }

    pub(super) async fn turn(self: Arc<Self>) -> Turn {
        let permit = self.turns.clone().acquire_owned().await;
        Turn {
            _permit: permit.expect("it is never closed"),
            pace: self,
        }
    }
}

impl Turn {
    /// `greeting` is the first that the server sent.
    pub(super) fn end_in_refusal(self, greeting: &str) {
        if !has_penalties(greeting) {
            return;
        }
        let paid = {
            let owes_until = self.pace.owes_until.lock();
            let mut owes_until = owes_until.unwrap_or_else(PoisonError::into_inner);
            *owes_until = Instant::now().max(*owes_until) + CHARGE;
            *owes_until
        };
        tokio::spawn(async move {
            tokio::time::sleep_until(paid).await;
            drop(self);
        });
    }
}

fn has_penalties(greeting: &str) -> bool {
    let Some((_, version)) = greeting.split_once("-OpenSSH_") else {
        return false;
    };
    let numbers = version.split(|c: char| !c.is_ascii_digit()).take(2);
    let numbers: Vec<u32> = numbers.filter_map(|it| it.parse().ok()).collect();
    numbers >= vec![9, 8]
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn seconds_of_refusals(greeting: &str) -> Vec<u64> {
        let pace = Pace::new();
        let start = Instant::now();
        let mut seconds = Vec::new();
        for _ in 0..6 {
            pace.clone().turn().await.end_in_refusal(greeting);
            seconds.push(start.elapsed().as_secs());
        }
        seconds
    }

    #[tokio::test(start_paused = true)]
    async fn refusals_slow_down_only_where_they_are_charged() {
        for charging in ["SSH-2.0-OpenSSH_9.8", "SSH-2.0-OpenSSH_10.0p2 Debian-7"] {
            assert_eq!(seconds_of_refusals(charging).await, [0, 0, 0, 5, 11, 16]);
        }
        for free in ["SSH-2.0-OpenSSH_9.2p1 Debian-2", "SSH-2.0-dropbear_2022.83"] {
            assert_eq!(seconds_of_refusals(free).await, [0; 6]);
        }
    }
}
