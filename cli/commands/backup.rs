//! `muster backup`.

use std::path::PathBuf;

use clap::ValueHint;
use muster_files as files;
use muster_proto::BackupRequest;
use muster_proto::cluster_client::ClusterClient;

use crate::args::Access;
use crate::client::{open, refusal};
use crate::destination::{self, Content};
use crate::render::terminal::say;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The file to write; it replaces only an earlier backup
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    out: PathBuf,

    #[command(flatten)]
    access: Access,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let link = open(&arguments.access.credentials)?;
    let path = &arguments.out;
    let inputs = std::slice::from_ref(&arguments.access.credentials);
    destination::check("--out", path, Content::ClusterBackup, inputs)?;
    files::ensure_writable(path)?;
    let call = async |leader| ClusterClient::new(leader).backup(BackupRequest {}).await;
    let mut parts = link.call(call).await.map_err(refusal)?;
    let mut backup = Vec::new();
    while let Some(part) = parts.message().await.map_err(refusal)? {
        backup.extend(part.data);
    }
    files::write_private(path, &backup)?;
    say(format!(
        "Wrote {}. Restoring it needs the cluster key: keep a copy of that somewhere else.",
        path.display()
    ))
}
