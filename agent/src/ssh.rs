//! Bytes over a connection: routes, retries, host keys, logins and channels. Only this module
//! knows russh, and it knows nothing of what runs on a host.

mod algorithms;
mod channel;
mod connection;
mod descriptors;
mod destination;
mod dial;
pub(crate) mod exec;
mod host_key;
mod identities;
mod key_file;
mod keyring;
mod known_hosts;
mod link;
mod login;
mod pace;
mod pool;
mod retry;
mod ssh_agent;
mod transport;

use muster_proto::Unread;

pub(crate) use connection::{Connection, OpenError, Refusal};
pub(crate) use dial::Dialler;
pub(crate) use link::Stream;
pub(crate) use pool::Pool;
pub(crate) use transport::tunnel::forward;

/// Why one attempt at a connection failed.
#[derive(Debug)]
enum Failure {
    /// Nothing answered. Another attempt may fare better.
    NoAnswer(String),
    /// The server spoke, but the login came to no end. A busy one does that too, so it is retried.
    BrokenOff(String),
    /// The jump host could not forward for now. It is retried, and says nothing about the target.
    JumpHostFailed(String),
    /// This machine ran out of something, which says nothing about the host.
    Local(String),
    /// The answer was no. It is never retried.
    Refused(Unread),
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        let text = error.to_string();
        let reason = text
            .split(" (os error")
            .next()
            .unwrap_or_default()
            .to_lowercase();
        if descriptors::is_local_shortage(&error) {
            Self::Local(reason)
        } else {
            Self::NoAnswer(reason)
        }
    }
}

impl From<russh::Error> for Failure {
    fn from(error: russh::Error) -> Self {
        use russh::Error::{Disconnect, HUP, IO, RecvError, SendError};
        match error {
            IO(error) if error.kind() != std::io::ErrorKind::UnexpectedEof => error.into(),
            IO(_) | Disconnect | HUP | RecvError | SendError => {
                Self::NoAnswer("connection closed".into())
            }
            other => Self::NoAnswer(other.to_string()),
        }
    }
}
