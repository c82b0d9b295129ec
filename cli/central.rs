//! Commands for the projects that a cluster checks by itself.

use crate::Exit;

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

pub(crate) fn run(command: Command) -> anyhow::Result<Exit> {
    match command {}
}
