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

pub(crate) async fn receive(
    mut parts: tonic::Streaming<muster_proto::FilePart>,
) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(part) = parts.message().await.map_err(refusal)? {
        bytes.extend(part.data);
    }
    Ok(bytes)
}
