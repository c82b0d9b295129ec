//! Which cluster a command talks to, and as whom.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, ValueHint};

#[derive(Args)]
pub(crate) struct Access {
    /// The file that `muster login` or the first controller wrote
    #[arg(long, value_name = "FILE", env = "MUSTER_CREDENTIALS", value_hint = ValueHint::FilePath)]
    pub credentials: PathBuf,
}

/// For a command that takes a state, or else asks a cluster.
#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Holder {
    /// Ask this project, in place of a state
    #[arg(long, value_name = "NAME")]
    pub project: Option<String>,

    /// The file that `muster login` or the first controller wrote
    #[arg(long, value_name = "FILE", env = "MUSTER_CREDENTIALS", value_hint = ValueHint::FilePath)]
    credentials: Option<PathBuf>,
}

impl Holder {
    pub(crate) fn credentials(&self) -> anyhow::Result<&Path> {
        let credentials = self.credentials.as_deref();
        credentials.context("name a state, or give --credentials to ask a cluster")
    }
}
