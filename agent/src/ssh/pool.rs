//! The agent's open connections, by login.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use muster_proto::Login;

use super::Connection;
use super::descriptors::{Allowance, Descriptors};

/// The connections of one login. Whoever holds the lock may dial, so a login is dialled once
/// however many wait, and logins to a jump host go one by one.
pub(super) type Shelf = tokio::sync::Mutex<Vec<Arc<Connection>>>;

pub(crate) struct Pool {
    shelves: Mutex<HashMap<Login, Arc<Shelf>>>,
    descriptors: Descriptors,
}

/// How many hosts and tunnels use a pooled connection.
pub(super) fn users(connection: &Arc<Connection>) -> usize {
    Arc::strong_count(connection) - 1
}

impl Pool {
    pub(crate) fn new() -> Self {
        Self { shelves: Mutex::default(), descriptors: Descriptors::available() }
    }

    fn shelves(&self) -> MutexGuard<'_, HashMap<Login, Arc<Shelf>>> {
        self.shelves.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn shelf(&self, login: &Login) -> Arc<Shelf> {
        self.shelves().entry(login.clone()).or_default().clone()
    }

    pub(super) async fn descriptors(&self, count: u32) -> Allowance {
        self.descriptors.take(count, || self.close_idle()).await
    }

    /// Closes the connections of `login` that nobody uses or waits for.
    pub(super) fn release(&self, login: &Login) {
        let mut shelves = self.shelves();
        if shelves.get_mut(login).is_some_and(close_unused) {
            shelves.remove(login);
        }
    }

    pub(crate) fn close_idle(&self) {
        self.shelves().retain(|_, shelf| !close_unused(shelf));
    }
}

/// True if that leaves the shelf empty.
fn close_unused(shelf: &mut Arc<Shelf>) -> bool {
    Arc::get_mut(shelf).is_some_and(|shelf| {
        shelf.get_mut().retain(|connection| users(connection) > 0);
        shelf.get_mut().is_empty()
    })
}
