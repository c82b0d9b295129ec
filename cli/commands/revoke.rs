//! `muster revoke`.

use std::time::{Duration, Instant};

use anyhow::ensure;
use muster_link::{Link, client};
use muster_proto::{RevokeRequest, Role};

use super::status;
use crate::args::Access;
use crate::client::{open, refusal};
use crate::render::terminal::say;

/// Enough for an election, and for running members to renew.
const LOCK_OUT_TIMEOUT: Duration = Duration::from_secs(30);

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
    let members = status::of_leader(&link).await?.members;
    let is_controller = members
        .iter()
        .any(|it| it.name == request.name && it.role() == Role::Controller);
    link.change("muster status", async |leader| {
        client::cluster(leader).revoke(request.clone()).await
    })
    .await
    .map_err(refusal)?;
    say(format!("Revoked {}.", request.name))?;
    if is_controller {
        await_lock_out(&link).await?;
    }
    Ok(())
}

async fn await_lock_out(link: &Link) -> anyhow::Result<()> {
    let deadline = Instant::now() + LOCK_OUT_TIMEOUT;
    let cluster = loop {
        let cluster = status::of_leader(link).await?;
        let is_renewing = cluster
            .members
            .iter()
            .any(|it| it.connected && it.on_old_authority);
        if !(cluster.is_key_exposed || is_renewing) || Instant::now() > deadline {
            break cluster;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    };
    ensure!(
        !cluster.is_key_exposed,
        "it still knows the cluster key, which is replaced once it has left the group. `muster status` shows when"
    );
    // Our own turn to renew.
    link.leader().await.map_err(refusal)?;
    say("The authority is replaced, and all tokens and passes are void.".into())?;
    let members = status::of_leader(link).await?.members;
    let behind = Vec::from_iter(
        members
            .iter()
            .filter(|it| it.on_old_authority)
            .map(|it| it.name.as_str()),
    );
    if !behind.is_empty() {
        say(format!(
            "These trust the old authority until they next connect: {}.",
            behind.join(", ")
        ))?;
    }
    say(status::SAVE_KEY.into())
}
