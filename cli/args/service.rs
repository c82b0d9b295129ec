//! What controllers and agents have in common.

use std::path::PathBuf;

use clap::{Args, ValueEnum, ValueHint};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Args)]
pub(crate) struct Service {
    /// Where it keeps its key and its data
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub data_dir: PathBuf,

    /// Enrol with this token; ignored once enrolled
    #[arg(long, value_name = "TOKEN")]
    pub join: Option<String>,

    /// What status and reports call it; fixed when it enrols
    #[arg(long)]
    pub name: Option<String>,

    /// Read settings from this TOML file; flags and the environment win over it
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,

    /// How log lines on standard error look
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,

    /// The least important lines to log: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// Only muster's own lines: those of its libraries could quote what they carry.
pub(crate) fn start_logging(service: &Service) {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false);
    let lines = match service.log_format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("muster", service.log_level))
        .init();
}

pub(crate) fn machine_name() -> String {
    let name = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    name.chars()
        .filter(|c| c.is_ascii_alphanumeric() || "._-".contains(*c))
        .take(60)
        .collect()
}
