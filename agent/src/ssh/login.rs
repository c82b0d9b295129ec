//! The handshake with a server, the login, and what to say when either fails.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use muster_proto::{Endpoint, Reason, Unread};
use russh::client::{self, AuthResult, DisconnectReason, Handle};
use russh::keys::PublicKeyOrCertificate;
use russh::keys::ssh_encoding;
use russh::{AlgorithmKind, ChannelId, ChannelOpenFailure, MethodKind, MethodSet};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::Failure;
use super::algorithms::{Algorithms, Offer};
use super::connection::{BRIEF, Connection, Origin, Route};
use super::descriptors::DescriptorPermit;
use super::host_key::{Shown, Trust};
use super::identities::{Identity, LoginError};
use super::link::{AbortGuard, Link, Stream};
use crate::excerpt::excerpt;

/// A server to log in to, with all that the login needs.
pub(super) struct Server {
    pub endpoint: Endpoint,
    /// How messages refer to it.
    pub name: String,
    pub algorithms: Algorithms,
    pub trust: Trust,
    pub identities: Vec<Identity>,
    /// Keys that cannot be offered, each with why.
    pub left_out: Vec<String>,
}

type Handshake =
    std::pin::Pin<Box<dyn Future<Output = Result<Handle<Events>, russh::Error>> + Send>>;

/// A server that has sent its first bytes, and waits for us to go on.
pub(super) struct Greeted {
    handshake: Handshake,
    abort_guard: AbortGuard,
    refusals: mpsc::Receiver<String>,
    pub heard: Transcript,
}

/// What russh tells its handler and leaves out of its errors.
#[derive(Clone, Default)]
pub(super) struct Transcript(Arc<Mutex<Heard>>);

#[derive(Default)]
struct Heard {
    greeting: String,
    host_key: Option<Shown>,
    host_key_problem: Option<String>,
    /// The last one. PAM explains a refusal in one.
    banner: Option<String>,
    goodbye: Option<String>,
    offers_no_method: bool,
    sent_other_than_utf8: bool,
}

/// How the keys fared, if none got in.
#[derive(Default)]
struct Rejection {
    /// What the server would go on with, once it has turned a key down.
    methods: Option<MethodSet>,
    is_partial: bool,
    agent_refused: bool,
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
        let heard = Transcript::default();
        let events = Events {
            trust: server.trust.clone(),
            refused,
            heard: heard.clone(),
        };
        let config = Arc::new(server.algorithms.config(offer));
        let mut handshake: Handshake = Box::pin(client::connect_stream(config, link, events));
        tokio::select! {
            biased;
            Ok(greeting) = greeting => {
                heard.lock().greeting = greeting;
                Ok(Self { handshake, abort_guard, refusals, heard })
            }
            ended = &mut handshake => Err(ended.err().unwrap_or(russh::Error::Disconnect).into()),
        }
    }

    pub(super) async fn log_in(self, server: &Server, route: Route) -> Result<Connection, Failure> {
        let mut handle = match self.handshake.await {
            Ok(handle) => handle,
            Err(error) => return Err(self.heard.explain_handshake(error, server)),
        };
        let user = &server.endpoint.user;
        let allowed = &server.algorithms.user_keys;
        let mut rejection = Rejection::default();
        for identity in &server.identities {
            match identity.log_in(&mut handle, user, allowed).await {
                Ok(AuthResult::Success) => {
                    let origin = Origin {
                        route,
                        host_key: self.heard.lock().host_key.take(),
                        identity: identity.public_key.clone(),
                    };
                    let (abort_guard, refusals) = (self.abort_guard, self.refusals);
                    return Ok(Connection::new(handle, abort_guard, refusals, origin));
                }
                // russh reports a lost connection as a refusal that leaves no methods.
                Ok(AuthResult::Failure {
                    remaining_methods,
                    partial_success,
                }) if !remaining_methods.is_empty() => {
                    let takes_keys = remaining_methods.contains(&MethodKind::PublicKey);
                    rejection.methods = Some(remaining_methods);
                    rejection.is_partial |= partial_success;
                    if !takes_keys {
                        break;
                    }
                }
                Err(LoginError::AgentRefused) => rejection.agent_refused = true,
                Ok(AuthResult::Failure { .. }) | Err(LoginError::ConnectionLost) => {
                    // russh tells why a connection ended only after it has failed the request.
                    _ = timeout(BRIEF, handle).await;
                    break;
                }
            }
        }
        Err(self.heard.explain_login(&rejection, server))
    }
}

impl Transcript {
    fn lock(&self) -> MutexGuard<'_, Heard> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn greeting(&self) -> String {
        self.lock().greeting.clone()
    }

    /// `what_happened`, and the server's words if it had any.
    pub(super) fn quoted_after(&self, what_happened: &str) -> String {
        let heard = self.lock();
        // sshd sends such a line in place of its version when it shuts an address out.
        let notice = Some(&heard.greeting).filter(|it| !it.starts_with("SSH-"));
        let words = notice.into_iter().chain(&heard.banner);
        let words = Vec::from_iter(words.chain(&heard.goodbye).map(String::as_str));
        match excerpt(words.join(" ").as_bytes()) {
            words if words.is_empty() => what_happened.to_owned(),
            words => format!("{what_happened}; it said: {words}"),
        }
    }

    fn explain_handshake(&self, error: russh::Error, server: &Server) -> Failure {
        let name = &server.name;
        let untrusted = |problem: &str| {
            let detail = format!("The host key of {name} {problem}.");
            Unread::new(Reason::HostKey, detail, server.trust.advice())
        };
        let host_key = |problem: &str| Failure::Refused(untrusted(problem));
        if let Heard {
            host_key: Some(shown),
            host_key_problem: Some(problem),
            ..
        } = &*self.lock()
        {
            return Failure::Refused(Unread {
                host_key: server.trust.approvable(shown),
                ..untrusted(problem)
            });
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
                match server.endpoint.openssh {
                    Some(_) => {
                        "An old server may need KexAlgorithms, HostKeyAlgorithms or Ciphers in ssh_config."
                    }
                    None => "An old server may need `legacy_algorithms = true` in its `ssh` block.",
                },
            ),
            russh::Error::Version => no_login(
                format!("What answers at {name} does not speak SSH."),
                "Check the port.",
            ),
            other => match other.into() {
                Failure::NoAnswer(reason) => Failure::BrokenOff(self.quoted_after(&reason)),
                failure => failure,
            },
        }
    }

    fn explain_login(&self, rejection: &Rejection, server: &Server) -> Failure {
        let Server { name, endpoint, .. } = server;
        let user = &endpoint.user;
        let mut refused = self.quoted_after(&format!("The login as {user} at {name} was refused"));
        if !server.left_out.is_empty() {
            refused += &format!(". Not offered: {}", server.left_out.join("; "));
        }
        let heard = self.lock();
        let has_spoken = heard.banner.is_some() || heard.goodbye.is_some();
        match &rejection.methods {
            _ if heard.sent_other_than_utf8 => no_login(
                format!("The banner of {name} is not UTF-8, and muster cannot log in past it."),
                "Convert the file that Banner names in the server's sshd_config to UTF-8.",
            ),
            _ if heard.offers_no_method => no_login(
                format!("The server at {name} offers {user} no way to log in."),
                "Turn on PubkeyAuthentication for this user in the server's sshd_config.",
            ),
            Some(methods) if rejection.is_partial => no_login(
                format!(
                    "The server at {name} took a key of {user}, and asks for more: {}.",
                    names(methods)
                ),
                "muster logs in with keys alone. Change AuthenticationMethods for this user in the server's sshd_config.",
            ),
            Some(methods) if !methods.contains(&MethodKind::PublicKey) => no_login(
                format!("{refused}. The server takes only {}.", names(methods)),
                "Turn on PubkeyAuthentication for this user in the server's sshd_config.",
            ),
            _ if rejection.agent_refused => Failure::Refused(Unread::new(
                Reason::Settings,
                format!("The SSH agent would not sign with the key that {name} accepts."),
                "Load the key without a confirmation (-c) or a limit to destinations (-h).",
            )),
            Some(_) => no_login(
                format!("{refused}."),
                "Check that the user exists there, and that its authorized_keys has this key.",
            ),
            None if has_spoken => no_login(
                format!("{refused}."),
                "Check the account on the host, and look in the server's log.",
            ),
            None => Failure::BrokenOff("connection closed".into()),
        }
    }
}

fn no_login(detail: String, advice: &str) -> Failure {
    Failure::Refused(Unread::new(Reason::Login, detail, advice))
}

fn names(methods: &MethodSet) -> String {
    Vec::from_iter(methods.iter().map(String::from)).join(", ")
}

pub(super) struct Events {
    trust: Trust,
    refused: mpsc::Sender<String>,
    heard: Transcript,
}

impl client::Handler for Events {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        shown: &PublicKeyOrCertificate,
    ) -> Result<bool, russh::Error> {
        let shown = Shown::from(shown);
        let problem = self.trust.check(&shown).err();
        let mut heard = self.heard.lock();
        heard.host_key = Some(shown);
        heard.host_key_problem = problem;
        Ok(heard.host_key_problem.is_none())
    }

    async fn auth_banner(
        &mut self,
        banner: &str,
        _: &mut client::Session,
    ) -> Result<(), russh::Error> {
        self.heard.lock().banner = Some(excerpt(banner.as_bytes()));
        Ok(())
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
        let mut heard = self.heard.lock();
        match reason {
            DisconnectReason::ReceivedDisconnect(goodbye) => {
                heard.goodbye = Some(excerpt(goodbye.message.as_bytes()));
                Ok(())
            }
            DisconnectReason::Error(error) => {
                heard.offers_no_method = matches!(error, russh::Error::NoAuthMethod);
                heard.sent_other_than_utf8 = matches!(
                    error,
                    russh::Error::SshEncoding(ssh_encoding::Error::CharacterEncoding)
                );
                Err(error)
            }
        }
    }
}
