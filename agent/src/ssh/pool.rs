//! The agent's open connections, by login.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use muster_proto::Login;
use tokio::time::Instant;

use super::Connection;
use super::descriptors::{Allowance, Descriptors};

/// A ping before every tunnel would queue them all, so a jump host's answer counts for this long.
const RECENT: Duration = Duration::from_secs(5);

/// The connections of one login. Whoever holds the lock may dial, so a login is dialled once
/// however many wait, and logins to a jump host go one by one.
pub(super) type Connections = tokio::sync::Mutex<Vec<Pooled>>;

pub(super) struct Pooled {
    pub connection: Arc<Connection>,
    last_used: Instant,
    last_answer: Instant,
}

pub(crate) struct Pool {
    by_login: Mutex<HashMap<Login, Arc<Connections>>>,
    descriptors: Descriptors,
    max_idle: Duration,
    max_age: Duration,
}

impl Pooled {
    pub(super) fn new(connection: Arc<Connection>) -> Self {
        Self {
            connection,
            last_used: Instant::now(),
            last_answer: Instant::now(),
        }
    }

    /// How many hosts and tunnels use it.
    pub(super) fn users(&self) -> usize {
        Arc::strong_count(&self.connection) - 1
    }

    /// The check before it is used again.
    pub(super) async fn is_alive(&mut self, is_to_be_read: bool) -> bool {
        self.last_used = Instant::now();
        if is_to_be_read {
            return self.connection.answers_with_a_session().await;
        }
        if self.last_answer.elapsed() > RECENT {
            self.last_answer = Instant::now();
            return self.connection.answers().await;
        }
        !self.connection.is_closed()
    }
}

impl Pool {
    pub(crate) fn new(max_idle: Duration, max_age: Duration) -> Self {
        Self {
            by_login: Mutex::default(),
            descriptors: Descriptors::available(),
            max_idle,
            max_age,
        }
    }

    fn by_login(&self) -> MutexGuard<'_, HashMap<Login, Arc<Connections>>> {
        self.by_login.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn connections(&self, login: &Login) -> Arc<Connections> {
        self.by_login().entry(login.clone()).or_default().clone()
    }

    pub(super) fn is_young(&self, connection: &Connection) -> bool {
        connection.origin.opened.elapsed() < self.max_age
    }

    /// Idle connections give way to those that are needed.
    pub(super) async fn descriptors(&self, count: u32) -> Allowance {
        self.descriptors
            .take(count, || {
                self.by_login()
                    .retain(|_, connections| !self.tidy(connections, Duration::ZERO))
            })
            .await
    }

    /// A host is done with its connection. Without an idle time, that closes it.
    pub(super) fn release(&self, login: &Login) {
        let mut by_login = self.by_login();
        if by_login
            .get_mut(login)
            .is_some_and(|connections| self.tidy(connections, self.max_idle))
        {
            by_login.remove(login);
        }
    }

    /// Closes what has been idle or open for too long.
    pub(crate) fn sweep(&self) {
        // Even with no idle time, a jump host stays for the next host behind it.
        self.by_login()
            .retain(|_, connections| !self.tidy(connections, self.max_idle.max(RECENT)));
    }

    /// True if that leaves none, and nobody waits for one.
    fn tidy(&self, connections: &mut Arc<Connections>, max_idle: Duration) -> bool {
        let Some(connections) = Arc::get_mut(connections).map(Connections::get_mut) else {
            return false;
        };
        connections.retain_mut(|pooled| {
            if pooled.users() > 0 {
                pooled.last_used = Instant::now();
                return true;
            }
            pooled.last_used.elapsed() < max_idle
                && self.is_young(&pooled.connection)
                && !pooled.connection.is_closed()
        });
        connections.is_empty()
    }
}
