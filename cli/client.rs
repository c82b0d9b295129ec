//! Calling a cluster.

use std::path::Path;

use muster_link::{Credentials, Link};

pub(crate) fn open(credentials: &Path) -> anyhow::Result<Link> {
    Ok(Link::new(Credentials::load(credentials)?, credentials, &[]))
}

/// A refusal in its own words, without gRPC's trimmings.
pub(crate) fn refusal(status: tonic::Status) -> anyhow::Error {
    anyhow::anyhow!("{}", status.message())
}
