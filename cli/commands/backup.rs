//! `muster backup`.

use std::path::PathBuf;

use anyhow::ensure;
use clap::ValueHint;
use muster_files as files;
use muster_link::client;
use muster_proto::{BackupRequest, KeyRequest};

use super::status;
use crate::args::Access;
use crate::client::{open, refusal};
use crate::destination::{self, Content};
use crate::render::terminal::{say, warning};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The file to write; it replaces only an earlier backup
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    out: PathBuf,

    /// Also write the cluster key, which opens this backup and all earlier ones, to this new file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    key_out: Option<PathBuf>,

    #[command(flatten)]
    access: Access,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let link = open(&arguments.access.credentials)?;
    let path = &arguments.out;
    let inputs = std::slice::from_ref(&arguments.access.credentials);
    destination::check("--out", path, Content::ClusterBackup, inputs)?;
    files::ensure_writable(path)?;
    if let Some(key_path) = &arguments.key_out {
        ensure!(
            !key_path.exists() && key_path != path,
            "--key-out {} would replace a file. Name a new one",
            key_path.display()
        );
        files::ensure_writable(key_path)?;
    }
    let call = async |leader| client::cluster(leader).backup(BackupRequest {}).await;
    let mut parts = link.call(call).await.map_err(refusal)?;
    let mut backup = Vec::new();
    while let Some(part) = parts.message().await.map_err(refusal)? {
        backup.extend(part.data);
    }
    files::write_private(path, &backup)?;
    if let Some(key_path) = &arguments.key_out {
        let call = async |leader| client::cluster(leader).export_key(KeyRequest {}).await;
        let key = link.call(call).await.map_err(refusal)?;
        files::create_private(key_path, key.text.as_bytes())?;
        return say(format!(
            "Wrote {} and {}. Keep them in different places.",
            path.display(),
            key_path.display()
        ));
    }
    if status::of_leader(&link).await?.is_key_unsaved {
        warning(status::SAVE_KEY);
    }
    say(format!(
        "Wrote {}. Restoring it needs the cluster key: keep a copy of that somewhere else.",
        path.display()
    ))
}
