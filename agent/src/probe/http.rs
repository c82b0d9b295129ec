//! An HTTP GET from the host's place in the network. It goes through the SSH connection, not a shell.

use url::Url;

use super::{Facts, Read, Stop};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    pub url: Url,
    pub verifies_tls: bool,
    pub wants_body: bool,
}

pub(crate) enum Response {
    /// With the first MiB of the body, if that was wanted.
    Answer { status: u16, body: Vec<u8> },
    /// The host tried, and this is why there is no answer.
    Failure(String),
}

pub(crate) fn ask<'a>(facts: &'a Facts, request: &Request) -> Read<&'a Response> {
    let response = facts
        .responses
        .get(request)
        .ok_or_else(|| Stop::failed("the request was not made"))?;
    response
        .as_ref()
        .map_err(|unread| Stop::Unread(unread.clone()))
}
