//! The flags of `plan`, `show` and `apply`.

use std::path::PathBuf;

use clap::{ArgAction, Args, ValueHint};

use super::input::Passphrase;
use super::{Input, Reading, Remote, parse_seconds, parse_seconds_or_zero};

pub(super) const PLAN_HELP: &str = "\
A host that does not answer is a warning, and keeps its stored state. Any other failure ends the plan.

Exit codes:
  0  the plan was made
  1  it failed; with --keep-going it is saved all the same, marked incomplete
  2  with --detailed-exitcode: it was made, and holds drift or changes

Examples:
  muster plan --out fleet.plan && muster show fleet.plan && muster apply fleet.plan
  muster plan s3://states/prod.tfstate --out fleet.plan
  conn3x plan -refresh=false -out=p && conn3x show -json p >desired.json && muster plan --desired desired.json";

pub(super) const APPLY_HELP: &str = "\
Examples:
  muster apply fleet.plan --max-age 1h --lock-timeout 2m
  muster apply fleet.plan --state-out - | conn3x state push -";

#[derive(Args)]
pub(crate) struct Plan {
    #[command(flatten)]
    pub input: Input,

    #[command(flatten)]
    pub reading: Reading,

    #[command(flatten)]
    pub remote: Remote,

    /// Save the plan, for `show` and `apply`; it holds the whole state, secrets included
    #[arg(long, value_name = "FILE", help_heading = "Planning", value_hint = ValueHint::FilePath)]
    pub out: Option<PathBuf>,

    /// Keep this configuration's files in the plan, so that `apply` refuses if they have changed
    #[arg(long, value_name = "DIR", help_heading = "Planning", value_hint = ValueHint::DirPath)]
    pub config_dir: Option<PathBuf>,

    /// Also show what Conn3x would change, given the JSON of its -refresh=false plan
    #[arg(long, value_name = "FILE", help_heading = "Planning", value_hint = ValueHint::FilePath)]
    pub desired: Option<PathBuf>,

    /// With --refresh=false, read no host; needs --desired
    #[arg(
        long,
        value_name = "BOOL",
        help_heading = "Planning",
        default_value = "true"
    )]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub refresh: bool,

    /// Read on after a failure, and save a plan that is marked incomplete
    #[arg(long, help_heading = "Planning")]
    pub keep_going: bool,

    /// Take steps that muster cannot read for a warning, like a silent host
    #[arg(long, help_heading = "Planning")]
    pub allow_unsupported: bool,

    /// Accepted as in OpenTofu; muster applies nothing but the refresh anyway
    #[arg(long, help_heading = "Planning")]
    refresh_only: bool,

    /// Exit 2 if the plan holds drift or changes
    #[arg(long, help_heading = "Output")]
    pub detailed_exitcode: bool,

    /// Print OpenTofu's JSON lines as the run goes on
    #[arg(long, help_heading = "Output")]
    pub json: bool,

    /// Also write the drift report as JSON, on failure too
    #[arg(long, value_name = "FILE", help_heading = "Output", value_hint = ValueHint::FilePath)]
    pub report: Option<PathBuf>,

    /// List every unread host and whole diffs
    #[arg(long, short, help_heading = "Output")]
    pub verbose: bool,

    /// These three are in scripts written for OpenTofu. muster never prompts, and a plan takes no lock.
    #[arg(long = "input", value_name = "BOOL", hide = true)]
    prompts: Option<bool>,
    #[arg(long, hide = true)]
    lock: Option<bool>,
    #[arg(long, hide = true)]
    lock_timeout: Option<String>,
}

#[derive(Args)]
pub(crate) struct Show {
    /// A file from `muster plan --out`
    #[arg(value_hint = ValueHint::FilePath)]
    pub plan: PathBuf,

    /// Print OpenTofu's JSON plan format, with `unread`, `counts` and `complete` added
    #[arg(long)]
    pub json: bool,

    /// Print sensitive values too
    #[arg(long)]
    pub show_sensitive: bool,

    /// List every unread host and whole diffs
    #[arg(long, short)]
    pub verbose: bool,

    #[command(flatten)]
    pub passphrase: Passphrase,
}

#[derive(Args)]
pub(crate) struct Apply {
    /// A file from `muster plan --out`
    #[arg(value_hint = ValueHint::FilePath)]
    pub plan: PathBuf,

    /// Refuse a plan whose reads began longer ago than this, such as 30m or 2h
    #[arg(long, value_name = "TIME", value_parser = parse_seconds)]
    pub max_age: Option<u32>,

    /// Where the configuration is now, if not where it was for `plan`
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub config_dir: Option<PathBuf>,

    /// Where the state is now, if not where it was for `plan`
    #[arg(long, value_name = "STATE", help_heading = "State", value_hint = ValueHint::FilePath)]
    pub state: Option<PathBuf>,

    /// Check the plan against this command's output; a command that `plan` used is not run again unasked
    #[arg(
        long,
        value_name = "COMMAND",
        help_heading = "State",
        conflicts_with = "state"
    )]
    pub state_command: Option<String>,

    /// Leave the state alone, and write the new one here, unencrypted, for `conn3x state push`; - prints it
    #[arg(long, value_name = "FILE", help_heading = "State", value_hint = ValueHint::FilePath)]
    pub state_out: Option<PathBuf>,

    /// Where the old state is kept [default: STATE.backup, or PLAN.backup for an HTTP backend]
    #[arg(
        long,
        value_name = "FILE",
        help_heading = "State",
        conflicts_with = "state_out"
    )]
    pub backup: Option<PathBuf>,

    /// With --lock=false, go without the state's lock
    #[arg(
        long,
        value_name = "BOOL",
        help_heading = "State",
        default_value = "true"
    )]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub lock: bool,

    /// How long to wait for the state's lock
    #[arg(long, value_name = "TIME", help_heading = "State", default_value = "0s", value_parser = parse_seconds_or_zero)]
    pub lock_timeout: u32,

    #[command(flatten)]
    pub passphrase: Passphrase,

    /// These two are in scripts written for OpenTofu. muster never prompts.
    #[arg(long = "input", value_name = "BOOL", hide = true)]
    prompts: Option<bool>,
    #[arg(long, hide = true)]
    auto_approve: bool,
}
