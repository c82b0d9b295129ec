//! `muster rotate-ca`.

use muster_link::client;
use muster_proto::RotateRequest;

use crate::args::Access;
use crate::client::{open, refusal};
use crate::render::terminal::say;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The second step: stop trusting the old authority, once every member has renewed
    #[arg(long)]
    finish: bool,

    /// Finish even if that cuts off agents or users who have not renewed
    #[arg(long, requires = "finish")]
    force: bool,

    #[command(flatten)]
    access: Access,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let link = open(&arguments.access.credentials)?;
    let request = RotateRequest {
        finish: arguments.finish,
        force: arguments.force,
    };
    link.change("muster status", async |leader| {
        client::cluster(leader).rotate_authority(request).await
    })
    .await
    .map_err(refusal)?;
    // Our own turn to renew.
    link.leader().await.map_err(refusal)?;
    say(match request.finish {
        true => "The old authority is no longer trusted.".into(),
        false => "Both authorities are trusted. When `muster status` shows nobody on the old one, run `muster rotate-ca --finish`.".into(),
    })
}
