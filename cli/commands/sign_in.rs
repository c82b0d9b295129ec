//! `muster sign-in`.

use muster_link::client;
use muster_proto::PassRequest;

use crate::args::{Access, parse_seconds};
use crate::client::{open, refusal};
use crate::render::terminal::say;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// How long it lasts; at most as long as a certificate [default: 12h, or that]
    #[arg(long, value_name = "TIME", value_parser = parse_seconds)]
    ttl: Option<u32>,

    #[command(flatten)]
    access: Access,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let link = open(&arguments.access.credentials)?;
    let request = PassRequest {
        lifetime_seconds: arguments.ttl.unwrap_or(0),
    };
    let call = async |leader| client::cluster(leader).create_pass(request).await;
    say(link.call(call).await.map_err(refusal)?.text)
}
