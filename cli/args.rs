//! Flags, their help, and the settings that they resolve to.

pub(crate) mod cluster;
pub(crate) mod input;
mod output;
pub(crate) mod plans;
mod reading;

use clap::{Args, Parser, Subcommand};

use input::Input;
pub(crate) use output::Output;
use reading::DEFAULT_PARALLELISM;
pub(crate) use reading::{Reading, Remote};

/// Finds what changed on the hosts in a Conn3x state. It never changes a host.
#[derive(Parser)]
#[command(name = "muster", version, max_term_width = 100)]
#[command(
    after_help = "Every long flag also works with one dash, as in OpenTofu: -parallelism=10."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// Print no colours (NO_COLOR does the same)
    #[arg(long, global = true, display_order = 900)]
    pub no_color: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Read every host and report what no longer matches the state
    #[command(after_help = DRIFT_HELP)]
    Drift(Drift),

    /// Read every host and make a plan that records what was found in the state
    #[command(after_help = plans::PLAN_HELP)]
    Plan(plans::Plan),

    /// Print a saved plan
    Show(plans::Show),

    /// Record a saved plan in the state, contacting no host
    #[command(after_help = plans::APPLY_HELP)]
    Apply(plans::Apply),

    /// Show the hosts, routes, files and scripts that a run would use, without connecting
    #[command(after_help = EXPLAIN_HELP)]
    Explain(Explain),

    /// Read hosts that no state describes, and record what is found as one
    Baseline(crate::commands::baseline::Arguments),

    #[command(flatten)]
    Central(crate::commands::central::Command),

    /// List a cluster's runs, or show the report of one, waiting for it if it is under way
    Runs(cluster::Runs),

    /// Run a controller: found a cluster, join one, or start again
    #[command(after_help = cluster::CONTROLLER_HELP)]
    Controller(cluster::Controller),

    /// Run an agent, which reads the hosts of its zone for a cluster
    #[command(after_help = cluster::AGENT_HELP)]
    Agent(cluster::Agent),

    /// Print a token that lets an agent, a controller or a user join a cluster
    #[command(after_help = cluster::TOKEN_HELP)]
    Token(cluster::Token),

    /// Trade a user's token for a credentials file
    Login(cluster::Login),

    /// Show a cluster's controllers, agents, users and tokens; exit 1 if it has no leader
    Status(cluster::Status),

    /// Cut off an agent, a user or a controller at once, or withdraw a token
    Revoke(cluster::Revoke),

    /// Save a cluster's data; its secrets stay sealed with the cluster key
    Backup(cluster::Backup),

    /// Replace a cluster's certificate authority, in two steps
    RotateCa(cluster::RotateCa),

    /// Print a completion script for a shell
    #[command(
        after_help = "Example:\n  muster completions bash > ~/.local/share/bash-completion/completions/muster"
    )]
    Completions { shell: clap_complete::Shell },
}

const DRIFT_HELP: &str = "\
Exit codes:
  0  every step was read, and nothing drifted
  1  a step was not read, or the command failed; drift that was found is still listed
  2  every step was read, and something drifted

Examples:
  muster drift
  muster drift --state-command 'conn3x state pull' --report drift.json
  muster drift prod.tfstate --limit 'web*,!web3' --allow-unreachable 2%";

const EXPLAIN_HELP: &str = "\
Examples:
  muster explain prod.tfstate
  muster explain prod.tfstate --host web1";

#[derive(Args)]
pub(crate) struct Drift {
    #[command(flatten)]
    pub input: Input,

    #[command(flatten)]
    pub reading: Reading,

    #[command(flatten)]
    pub remote: Remote,

    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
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

/// A bare number is seconds, and a day is 24 hours.
pub(crate) fn parse_seconds_or_zero(text: &str) -> Result<u32, &'static str> {
    let span = || {
        text.parse::<jiff::Span>()?
            .to_duration(jiff::SpanRelativeTo::days_are_24_hours())
    };
    let seconds = text
        .parse()
        .or_else(|_| span().map(|duration| duration.as_secs_f64().ceil() as i64));
    seconds
        .ok()
        .and_then(|seconds| u32::try_from(seconds).ok())
        .ok_or("give a time such as 30, 45s, 2m, 1h or 7d")
}

pub(crate) fn parse_seconds(text: &str) -> Result<u32, &'static str> {
    let seconds = parse_seconds_or_zero(text)
        .ok()
        .filter(|&seconds| seconds > 0);
    seconds.ok_or("give a time of at least a second, such as 30, 45s, 2m, 1h or 7d")
}
