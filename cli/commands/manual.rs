//! `muster manual`.

use std::path::PathBuf;

use anyhow::Context;
use clap::ValueHint;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster manual ~/.local/share/man/man1")]
pub(crate) struct Arguments {
    /// It is made if need be
    #[arg(value_hint = ValueHint::DirPath)]
    folder: PathBuf,
}

pub(crate) fn run(arguments: &Arguments, command: clap::Command) -> anyhow::Result<()> {
    let folder = &arguments.folder;
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .with_context(|| format!("the man pages cannot be written to {}", folder.display()))
}
