//! A connection that has logged in, and opening channels on it.

use std::sync::Weak;
use std::time::Duration;

use russh::client::{Handle, Msg};
use russh::keys::ssh_key::public::KeyData;
use russh::{Channel, ChannelOpenFailure, Disconnect};
use tokio::sync::{Mutex, MutexGuard, mpsc};
use tokio::time::{Instant, timeout};

use super::destination::Destination;
use super::host_key::Shown;
use super::link::AbortGuard;
use super::login::{Events, Server};

/// How long a word with the other side of a live connection may take.
pub(super) const BRIEF: Duration = Duration::from_secs(2);

pub(crate) struct Connection {
    /// Present until the connection is dropped.
    live: Option<(Handle<Events>, AbortGuard)>,
    refusals: Mutex<mpsc::Receiver<String>>,
    session: Mutex<()>,
    /// The session that `answers` opened, until someone needs one.
    spare: Mutex<Option<Channel<Msg>>>,
    pub(super) origin: Origin,
}

/// What a connection was made with, so that a later run can see whether it would make it again.
pub(super) struct Origin {
    pub route: Route,
    pub host_key: Option<Shown>,
    pub identity: KeyData,
}

/// When and how the server was reached.
pub(super) struct Route {
    pub dialled: Instant,
    pub destination: Destination,
    /// The jump host's connection, which the tunnel keeps alive.
    pub jump: Weak<Connection>,
}

impl Origin {
    pub(super) fn still_fits(&self, server: &Server) -> bool {
        self.host_key
            .as_ref()
            .is_some_and(|shown| server.trust.check(shown).is_ok())
            && server
                .identities
                .iter()
                .any(|identity| identity.public_key == self.identity)
    }
}

pub(crate) enum OpenError {
    Lost,
    /// With the server's own words.
    Refused(Refusal, String),
}

pub(crate) enum Refusal {
    ConnectFailed,
    ResourceShortage,
    Other,
}

impl Connection {
    pub(super) fn new(
        handle: Handle<Events>,
        abort_guard: AbortGuard,
        refusals: mpsc::Receiver<String>,
        origin: Origin,
    ) -> Self {
        Self {
            live: Some((handle, abort_guard)),
            refusals: Mutex::new(refusals),
            session: Mutex::new(()),
            spare: Mutex::default(),
            origin,
        }
    }

    fn handle(&self) -> &Handle<Events> {
        &self.live.as_ref().expect("only drop takes it").0
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.handle().is_closed()
    }

    /// Whether the server still answers.
    pub(crate) async fn answers(&self) -> bool {
        matches!(timeout(BRIEF, self.handle().send_ping()).await, Ok(Ok(()))) && !self.is_closed()
    }

    /// The same, for a host that is about to be read. Opening its session is the question, which saves a round trip.
    pub(super) async fn answers_with_a_session(&self) -> bool {
        let (Ok(_turn), Ok(mut spare)) = (self.session.try_lock(), self.spare.try_lock()) else {
            return self.answers().await;
        };
        // The server may have given up on one that was never used.
        if let Some(unused) = spare.take() {
            _ = timeout(BRIEF, unused.close()).await;
        }
        match timeout(BRIEF, self.open_new_session()).await {
            Ok(Ok(channel)) => {
                *spare = Some(channel);
                true
            }
            Ok(Err(OpenError::Refused(..))) => true,
            Ok(Err(OpenError::Lost)) | Err(_) => false,
        }
    }

    /// One session at a time, which any MaxSessions allows.
    pub(crate) async fn session_turn(&self) -> MutexGuard<'_, ()> {
        self.session.lock().await
    }

    pub(super) async fn open_session(&self) -> Result<Channel<Msg>, OpenError> {
        if let Some(spare) = self.spare.lock().await.take() {
            return Ok(spare);
        }
        self.open_new_session().await
    }

    async fn open_new_session(&self) -> Result<Channel<Msg>, OpenError> {
        self.opened(self.handle().channel_open_session().await)
            .await
    }

    pub(super) async fn open_tunnel(
        &self,
        host: String,
        port: u32,
    ) -> Result<Channel<Msg>, OpenError> {
        let opening = self
            .handle()
            .channel_open_direct_tcpip(host, port, "127.0.0.1", 0);
        self.opened(opening.await).await
    }

    async fn opened(
        &self,
        outcome: Result<Channel<Msg>, russh::Error>,
    ) -> Result<Channel<Msg>, OpenError> {
        match outcome {
            Ok(channel) => Ok(channel),
            Err(russh::Error::ChannelOpenFailure(reason)) => {
                let words = timeout(BRIEF, async { self.refusals.lock().await.recv().await }).await;
                let words = words.ok().flatten().unwrap_or_default();
                let refusal = match reason {
                    ChannelOpenFailure::ConnectFailed => Refusal::ConnectFailed,
                    ChannelOpenFailure::ResourceShortage => Refusal::ResourceShortage,
                    _ => Refusal::Other,
                };
                Err(OpenError::Refused(refusal, words))
            }
            Err(_) => Err(OpenError::Lost),
        }
    }
}

impl Drop for Connection {
    /// Says goodbye, so that the server logs no error.
    fn drop(&mut self) {
        if let (Some((handle, abort_guard)), Ok(runtime)) =
            (self.live.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(timeout(BRIEF, async move {
                _ = handle.disconnect(Disconnect::ByApplication, "", "").await;
                _ = handle.await;
                drop(abort_guard);
            }));
        }
    }
}
