//! How users, agents and controllers reach a cluster: tokens, credentials, mutual TLS and the leader.

mod backoff;
mod certificate;
pub mod client;
pub mod connection;
mod credentials;
mod enrol;
mod link;
mod queue;
pub mod simulator;
mod stream;
pub mod tls;
mod token;

pub use backoff::Backoff;
pub use certificate::{Certificate, sha256};
pub use credentials::Credentials;
pub use enrol::{Application, enrol};
pub use link::{Link, is_disowned, is_transient};
pub use queue::Batches;
pub use token::{Token, token_id};

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut bytes)
        .expect("the system gives random numbers");
    bytes
}
