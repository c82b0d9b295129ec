//! How a drift report is written, and what fails it.

use std::path::PathBuf;

use clap::{Args, ValueEnum, ValueHint};

use muster_drift::{HostAllowance, Tolerance};
use muster_proto::Severity;

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct Output {
    /// Also write the report as JSON, on failure too
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub report: Option<PathBuf>,

    /// Also write it as Markdown, for a job's summary or a comment
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub markdown: Option<PathBuf>,

    /// Also write it as JUnit XML, with a test case for each step
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub junit: Option<PathBuf>,

    /// Do not exit 2 for the drift that this file accepts; it is still listed
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub waivers: Option<PathBuf>,

    /// Exit 2 only for drift of this severity or worse; the rest is still listed
    #[arg(
        long,
        value_name = "SEVERITY",
        value_enum,
        ignore_case = true,
        default_value = "low"
    )]
    fail_on: FailOn,
    /// List every host and whole diffs, instead of counts and a few examples
    #[arg(long, short)]
    pub verbose: bool,

    /// Do not exit 1 for up to this many unreachable hosts, or this share of all; they are still listed
    #[arg(long, value_name = "N|P%")]
    allow_unreachable: Option<HostAllowance>,

    /// Do not exit 1 for steps that muster cannot read; they are still listed
    #[arg(long)]
    allow_unsupported: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum FailOn {
    High,
    Medium,
    Low,
}

impl Output {
    pub(crate) fn tolerance(&self) -> Tolerance {
        Tolerance {
            unreachable: self.allow_unreachable,
            unsupported: self.allow_unsupported,
            milder_than: Some(match self.fail_on {
                FailOn::High => Severity::High,
                FailOn::Medium => Severity::Medium,
                FailOn::Low => Severity::Low,
            }),
        }
    }
}
