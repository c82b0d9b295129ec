//! `muster revoke`.

use muster_proto::RevokeRequest;
use muster_proto::cluster_client::ClusterClient;

use crate::args::Access;
use crate::client::{open, refusal};
use crate::render::terminal::say;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A name or a token's id, as `muster status` lists it
    name: String,

    #[command(flatten)]
    access: Access,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let link = open(&arguments.access.credentials)?;
    let request = RevokeRequest {
        name: arguments.name,
    };
    link.call(async |leader| ClusterClient::new(leader).revoke(request.clone()).await)
        .await
        .map_err(refusal)?;
    say(format!("Revoked {}.", request.name))
}
