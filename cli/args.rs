//! The flags that several commands share, and the settings that they resolve to.

mod access;
pub(crate) mod input;
mod output;
mod reading;
pub(crate) mod service;
mod time;

use clap::Args;
use input::Input;

pub(crate) use access::Access;
pub(crate) use output::Output;
pub(crate) use reading::{DEFAULT_PARALLELISM, Reading, Remote};
pub(crate) use time::{parse_seconds, parse_seconds_or_zero};

const EXPLAIN_HELP: &str = "\
Examples:
  muster explain prod.tfstate
  muster explain prod.tfstate --host web1";

#[derive(Args)]
#[command(after_help = EXPLAIN_HELP)]
pub(crate) struct Explain {
    #[command(flatten)]
    pub input: Input,

    #[command(flatten)]
    pub reading: Reading,

    #[command(flatten)]
    pub remote: Remote,

    /// Print the command and the script that this host would be sent
    #[arg(long, value_name = "NAME", help_heading = "Output")]
    pub host: Option<String>,

    /// List every host and step
    #[arg(long, short, help_heading = "Output")]
    pub verbose: bool,
}
