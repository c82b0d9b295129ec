//! The agent's open connections, by login.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use muster_proto::{Login, Unread};
use tokio::time::Instant;

use super::Connection;
use super::descriptors::{DescriptorPermit, Descriptors};
use super::destination::Destination;

/// A ping before every tunnel would queue them all, so a jump host's answer counts for this long.
const RECENT: Duration = Duration::from_secs(5);

/// The connections of one login. Whoever holds the lock may dial, so a login is dialled once
/// however many wait, and logins to a jump host go one by one.
pub(super) type LoginConnections = tokio::sync::Mutex<OfLogin>;

#[derive(Default)]
pub(super) struct OfLogin {
    pub connections: Vec<PooledConnection>,
    /// The last dial that took its whole window and failed. It counts for those who waited behind it.
    pub last_silence: Option<Silence>,
}

pub(super) struct Silence {
    pub ended: Instant,
    pub window: Duration,
    pub unread: Unread,
}

pub(super) struct PooledConnection {
    pub connection: Arc<Connection>,
    last_used: Instant,
    last_answer: Instant,
}

pub(crate) struct Pool {
    by_login: Mutex<HashMap<Login, Arc<LoginConnections>>>,
    descriptors: Descriptors,
    max_idle: Duration,
    max_age: Duration,
}

impl PooledConnection {
    pub(super) fn new(connection: Arc<Connection>) -> Self {
        Self {
            connection,
            last_used: Instant::now(),
            last_answer: Instant::now(),
        }
    }

    /// How many jobs and tunnels use it.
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

    fn by_login(&self) -> MutexGuard<'_, HashMap<Login, Arc<LoginConnections>>> {
        self.by_login.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn connections(&self, login: &Login) -> Arc<LoginConnections> {
        self.by_login().entry(login.clone()).or_default().clone()
    }

    pub(super) fn is_young(&self, connection: &Connection) -> bool {
        connection.origin.route.dialled.elapsed() < self.max_age
    }

    /// Idle connections give way to those that are needed.
    pub(super) async fn descriptors(&self, count: u32) -> DescriptorPermit {
        let make_room = || self.evict_all(Duration::ZERO);
        self.descriptors.take(count, make_room).await
    }

    /// A job is done with its connection. Without an idle time, that closes it.
    pub(super) fn release(&self, login: &Login) {
        let mut by_login = self.by_login();
        if let Some(of_login) = by_login.get_mut(login)
            && self.evict(of_login, self.max_idle)
        {
            by_login.remove(login);
        }
    }

    /// Closes what has been idle or open for too long.
    pub(crate) fn sweep(&self) {
        // Even with no idle time, a jump host stays for the next host behind it.
        self.evict_all(self.max_idle.max(RECENT));
    }

    fn evict_all(&self, max_idle: Duration) {
        self.by_login()
            .retain(|_, of_login| !self.evict(of_login, max_idle));
    }

    /// Closes a login's idle connections. True if that leaves none, and nobody waits for one.
    fn evict(&self, of_login: &mut Arc<LoginConnections>, max_idle: Duration) -> bool {
        // Any other holder of the `Arc` is dialling, or waits for one who is.
        let Some(OfLogin { connections, .. }) =
            Arc::get_mut(of_login).map(LoginConnections::get_mut)
        else {
            return false;
        };
        connections.retain_mut(|pooled| {
            if pooled.users() > 0 {
                pooled.last_used = Instant::now();
                return true;
            }
            // No later run can use it, but this one may have more hosts behind it.
            let max_idle = match pooled.connection.origin.route.destination {
                Destination::Hidden => max_idle.min(RECENT),
                _ => max_idle,
            };
            pooled.last_used.elapsed() < max_idle
                && self.is_young(&pooled.connection)
                && !pooled.connection.is_closed()
        });
        connections.is_empty()
    }
}
