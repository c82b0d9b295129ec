//! `muster baseline`.

use crate::Exit;

#[derive(clap::Args)]
pub(crate) struct Arguments {}

pub(crate) fn run(_: &Arguments) -> anyhow::Result<Exit> {
    anyhow::bail!("this release has no baseline")
}
