//! The three ways to a server's port: TCP, a tunnel through a jump host, or a proxy command.

pub(super) mod proxy;
pub(super) mod tcp;
pub(super) mod tunnel;

use muster_proto::{Reason, Unread};

use super::Failure;

fn unknown_name(detail: String) -> Failure {
    Failure::Refused(Unread::new(
        Reason::Dns,
        detail,
        "Check the host's name, and the DNS that resolves it.",
    ))
}
