//! One SSH connection: its handshake, its login, and opening channels on it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use muster_proto::{Endpoint, Reason, Unread};
use russh::client::{self, AuthResult, DisconnectReason, Handle, Msg};
use russh::keys::PublicKeyOrCertificate;
use russh::keys::ssh_key::public::KeyData;
use russh::{AlgorithmKind, Channel, ChannelId, ChannelOpenFailure, Disconnect};
use tokio::sync::{Mutex, MutexGuard, mpsc};
use tokio::time::{Instant, timeout};

use super::Failure;
use super::algorithms::{self, Offer};
use super::descriptors::DescriptorPermit;
use super::destination::Destination;
use super::host_key::{Shown, Trust};
use super::identities::Identity;
use super::link::{AbortGuard, Link, Stream};
use crate::excerpt::excerpt;

/// How long a word with the other side of a live connection may take.
const BRIEF: Duration = Duration::from_secs(2);

/// A server to log in to, with all that the login needs.
pub(super) struct Server {
    pub endpoint: Endpoint,
    /// How messages refer to it.
    pub name: String,
    pub trust: Trust,
    pub identities: Vec<Identity>,
}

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
    host_key: Option<Shown>,
    identity: KeyData,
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
                .any(|identity| identity.public_key() == self.identity)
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

type Handshake =
    std::pin::Pin<Box<dyn Future<Output = Result<Handle<Events>, russh::Error>> + Send>>;

/// A server that has sent its first bytes, and waits for us to go on.
pub(super) struct Greeted {
    handshake: Handshake,
    abort_guard: AbortGuard,
    refusals: mpsc::Receiver<String>,
    diagnostics: Arc<Diagnostics>,
}

impl Greeted {
    pub(super) async fn wait_for(
        server: &Server,
        offer: &Offer,
        stream: Box<dyn Stream>,
        descriptors: DescriptorPermit,
    ) -> Result<Self, Failure> {
        let (link, abort_guard, greeting) = Link::new(stream, descriptors);
        let (refused, refusals) = mpsc::channel(1);
        let diagnostics = Arc::new(Diagnostics::default());
        let events = Events {
            trust: server.trust.clone(),
            refused,
            diagnostics: diagnostics.clone(),
        };
        let config = Arc::new(algorithms::config(offer, server.endpoint.legacy_algorithms));
        let mut handshake: Handshake = Box::pin(client::connect_stream(config, link, events));
        tokio::select! {
            biased;
            Ok(()) = greeting => Ok(Self { handshake, abort_guard, refusals, diagnostics }),
            ended = &mut handshake => Err(ended.err().unwrap_or(russh::Error::Disconnect).into()),
        }
    }

    pub(super) async fn log_in(self, server: &Server, route: Route) -> Result<Connection, Failure> {
        let mut handle = self
            .handshake
            .await
            .map_err(|error| self.diagnostics.explain(error, server))?;
        let user = &server.endpoint.user;
        let legacy_algorithms = server.endpoint.legacy_algorithms;
        let mut was_refused = false;
        for identity in &server.identities {
            match identity.log_in(&mut handle, user, legacy_algorithms).await {
                Ok(AuthResult::Success) => {
                    let host_key = self.diagnostics.host_key.get().cloned();
                    return Ok(Connection {
                        origin: Origin {
                            route,
                            host_key,
                            identity: identity.public_key(),
                        },
                        live: Some((handle, self.abort_guard)),
                        refusals: Mutex::new(self.refusals),
                        session: Mutex::new(()),
                        spare: Mutex::default(),
                    });
                }
                // russh reports a lost connection as a refusal that leaves no methods.
                Ok(AuthResult::Failure {
                    remaining_methods, ..
                }) if !remaining_methods.is_empty() => was_refused = true,
                Ok(AuthResult::Failure { .. }) | Err(Failure::NoAnswer(_)) => break,
                Err(failure) => return Err(failure),
            }
        }
        // russh tells why a connection ended only after it has failed the request.
        if !was_refused {
            _ = timeout(BRIEF, handle).await;
            if self.diagnostics.offers_no_method.load(Ordering::Relaxed) {
                return Err(Failure::Refused(Unread::new(
                    Reason::Login,
                    format!(
                        "The server at {} offers {user} no way to log in.",
                        server.name
                    ),
                    "Turn on PubkeyAuthentication for this user in the server's sshd_config.",
                )));
            }
        }
        let goodbye = self.diagnostics.goodbye.get();
        if !was_refused && goodbye.is_none() {
            return Err(Failure::BrokenOff("connection closed".into()));
        }
        let words = goodbye
            .map(|words| format!(": {words}"))
            .unwrap_or_default();
        Err(Failure::Refused(Unread::new(
            Reason::Login,
            format!("The login as {user} at {} was refused{words}.", server.name),
            "Check that the user exists there, and that its authorized_keys has this key.",
        )))
    }
}

impl Connection {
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

/// What russh tells its handler and leaves out of its errors.
#[derive(Default)]
struct Diagnostics {
    host_key: OnceLock<Shown>,
    host_key_problem: OnceLock<String>,
    goodbye: OnceLock<String>,
    offers_no_method: AtomicBool,
}

impl Diagnostics {
    fn explain(&self, error: russh::Error, server: &Server) -> Failure {
        let name = &server.name;
        let host_key = |problem: &str| {
            Failure::Refused(Unread::new(
                Reason::HostKey,
                format!("The host key of {name} {problem}."),
                server.trust.advice(),
            ))
        };
        let no_login =
            |detail, advice| Failure::Refused(Unread::new(Reason::Login, detail, advice));
        if let Some(problem) = self.host_key_problem.get() {
            return host_key(problem);
        }
        match error {
            russh::Error::WrongServerSig => host_key("did not sign the key exchange"),
            russh::Error::NoCommonAlgo {
                kind: AlgorithmKind::Key,
                theirs,
                ..
            } if server.trust.pin().is_some() && theirs != ["ssh-rsa"] => {
                host_key("is not of the type that `host_key` pins")
            }
            russh::Error::NoCommonAlgo { theirs, .. } => no_login(
                format!(
                    "No algorithm in common with {name}, which offers {}.",
                    excerpt(theirs.join(", ").as_bytes())
                ),
                "An old server may need `legacy_algorithms = true` in its `ssh` block.",
            ),
            russh::Error::Version => no_login(
                format!("What answers at {name} does not speak SSH."),
                "Check the port.",
            ),
            other => match self.goodbye.get() {
                Some(words) => Failure::BrokenOff(format!("it said: {words}")),
                None => other.into(),
            },
        }
    }
}

struct Events {
    trust: Trust,
    refused: mpsc::Sender<String>,
    diagnostics: Arc<Diagnostics>,
}

impl client::Handler for Events {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        shown: &PublicKeyOrCertificate,
    ) -> Result<bool, russh::Error> {
        let shown = Shown::from(shown);
        let outcome = self.trust.check(&shown);
        _ = self.diagnostics.host_key.set(shown);
        let Err(problem) = outcome else {
            return Ok(true);
        };
        _ = self.diagnostics.host_key_problem.set(problem);
        Ok(false)
    }

    /// The caller has just been told of the refusal, but not why. Holding up the connection until
    /// it has taken the words keeps them from going to the caller of another refused open.
    async fn channel_open_failure(
        &mut self,
        _: ChannelId,
        _: ChannelOpenFailure,
        words: &str,
        _: &str,
        _: &mut client::Session,
    ) -> Result<(), russh::Error> {
        _ = self.refused.try_send(words.to_owned());
        _ = timeout(BRIEF, self.refused.reserve()).await;
        Ok(())
    }

    async fn disconnected(
        &mut self,
        reason: DisconnectReason<russh::Error>,
    ) -> Result<(), russh::Error> {
        match reason {
            DisconnectReason::ReceivedDisconnect(goodbye) => {
                _ = self
                    .diagnostics
                    .goodbye
                    .set(excerpt(goodbye.message.as_bytes()));
                Ok(())
            }
            DisconnectReason::Error(error) => {
                self.diagnostics.offers_no_method.store(
                    matches!(error, russh::Error::NoAuthMethod),
                    Ordering::Relaxed,
                );
                Err(error)
            }
        }
    }
}
