//! Which cluster a command talks to, and as whom.

use std::path::PathBuf;

use clap::{Args, ValueHint};

#[derive(Args)]
pub(crate) struct Access {
    /// The file that `muster login` or the first controller wrote
    #[arg(long, value_name = "FILE", env = "MUSTER_CREDENTIALS", value_hint = ValueHint::FilePath)]
    pub credentials: PathBuf,
}
