//! `muster project export` and `muster project import`.

use std::path::PathBuf;

use anyhow::ensure;
use clap::ValueHint;
use muster_baseline::Baseline;
use muster_files as files;
use muster_link::client;
use muster_proto::{BaselinePart, ProjectName};

use super::Named;
use crate::args::input::{Origin, Passphrase};
use crate::client::{open, receive, refusal};
use crate::render::terminal::{count, say};

const PART_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct Export {
    #[command(flatten)]
    named: Named,
    /// The file to write, which must not exist
    #[arg(long, value_name = "STATE", value_hint = ValueHint::FilePath)]
    out: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct Import {
    #[command(flatten)]
    named: Named,
    /// A baseline: a file, or the address of a backend
    #[arg(value_hint = ValueHint::FilePath)]
    state: PathBuf,
    #[command(flatten)]
    passphrase: Passphrase,
}

pub(super) async fn export(Export { named, out }: &Export) -> anyhow::Result<()> {
    ensure!(
        out.symlink_metadata().is_err(),
        "{} exists. Name a new file",
        out.display()
    );
    files::ensure_writable(out)?;
    let link = open(&named.access.credentials)?;
    let request = ProjectName {
        name: named.project.clone(),
    };
    let call = async |leader| {
        client::projects(leader)
            .export_baseline(request.clone())
            .await
    };
    let text = receive(link.call(call).await.map_err(refusal)?).await?;
    files::create_private(out, &text)?;
    say(format!(
        "Wrote the baseline of {} to {}.",
        named.project,
        out.display()
    ))
}

pub(super) async fn import(
    Import {
        named,
        state,
        passphrase,
    }: &Import,
) -> anyhow::Result<()> {
    let link = open(&named.access.credentials)?;
    let origin = Origin::at(state, passphrase)?;
    let file = tokio::task::spawn_blocking(move || origin.fetch()).await??;
    let hosts = count(Baseline::open(&file)?.host_count(), "host");
    let project = &named.project;
    let part = |data: &[u8]| BaselinePart {
        project: project.clone(),
        data: data.to_vec(),
    };
    let call = async |leader| {
        let parts = Vec::from_iter(file.text().as_bytes().chunks(PART_BYTES).map(part));
        client::projects(leader)
            .import_baseline(tokio_stream::iter(parts))
            .await
    };
    link.change("muster audit", call).await.map_err(refusal)?;
    say(format!(
        "Imported {hosts} as the baseline of {project}, and queued a check against it."
    ))
}
