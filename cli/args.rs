//! Flags, their help, and the settings that they resolve to.

pub(crate) mod cluster;

use std::num::NonZeroU16;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use muster_proto::{Manifest, RunOptions};
use muster_state::{HostPattern, Rule, Selection, StateFile, Target};

use crate::terminal;
use crate::tolerance::{HostAllowance, Tolerance};

const DEFAULT_PARALLELISM: NonZeroU16 = NonZeroU16::new(64).unwrap();

/// Finds what changed on the hosts in a Conn3x state. It changes neither hosts nor state.
#[derive(Parser)]
#[command(name = "muster", version, max_term_width = 100)]
#[command(after_help = "Every long flag also works with one dash, as in OpenTofu: -parallelism=10.")]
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

    /// Show the hosts, routes, files and scripts that a run would use, without connecting
    #[command(after_help = EXPLAIN_HELP)]
    Explain(Explain),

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
    #[command(after_help = "Example:\n  muster completions bash > ~/.local/share/bash-completion/completions/muster")]
    Completions { shell: clap_complete::Shell },
}

const DRIFT_HELP: &str = "\
Exit codes:
  0  every step was read, and nothing drifted
  1  a step was not read, or the command failed; drift that was found is still listed
  2  every step was read, and something drifted

Examples:
  muster drift
  conn3x state pull | muster drift - --report drift.json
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

#[derive(Args)]
pub(crate) struct Input {
    /// The state file, or - for standard input
    #[arg(default_value = "terraform.tfstate", value_hint = ValueHint::FilePath)]
    pub state: PathBuf,

    /// Only this module, resource or instance, and what it depends on; repeatable
    #[arg(long, value_name = "ADDR", help_heading = "Selection", conflicts_with_all = ["exclude", "limit"])]
    target: Vec<Target>,

    /// Not this module, resource or instance, nor what depends on it; repeatable
    #[arg(long, value_name = "ADDR", help_heading = "Selection", conflicts_with = "limit")]
    exclude: Vec<Target>,

    /// Only hosts whose inventory names match: globs, =name or ~regex, with & to narrow and ! to remove
    #[arg(long, value_name = "PATTERN", help_heading = "Selection")]
    limit: Option<HostPattern>,
}

#[derive(Args)]
#[command(next_help_heading = "Reading hosts")]
pub(crate) struct Reading {
    /// How many hosts to work on at once
    #[arg(long, value_name = "N", default_value_t = DEFAULT_PARALLELISM)]
    parallelism: NonZeroU16,

    /// Log in with this key instead of those that the state names; repeatable
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    identity: Vec<PathBuf>,

    /// Check host keys against this file instead of those that the state names
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    known_hosts: Option<PathBuf>,

    /// Let the state run something; repeatable
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    allow: Vec<Permission>,

    /// How long one batch of reads may take on a host, such as 30, 45s or 2m
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_seconds)]
    read_timeout: u32,

    /// Stop the run after this long, and report what was read
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_seconds)]
    deadline: u32,

    /// Treat a step with an attribute that muster does not know as unsupported
    #[arg(long)]
    strict: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Through a cluster")]
pub(crate) struct Remote {
    /// Have this cluster's agents read the hosts, with their own keys and settings
    #[arg(long, value_name = "FILE", env = "MUSTER_CREDENTIALS", value_hint = ValueHint::FilePath)]
    pub credentials: Option<PathBuf>,

    /// Send steps to a zone: ZONE=host:PATTERN, ZONE=circuit:NAME or ZONE=module:ADDR; repeatable, the first match wins
    #[arg(long, value_name = "RULE", requires = "credentials")]
    pub place: Vec<Rule>,

    /// How long a zone may be without an agent before its hosts are given up
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_seconds)]
    agent_grace: u32,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct Output {
    /// Also write the report as JSON, on failure too
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub report: Option<PathBuf>,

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

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Permission {
    /// Proxy commands, on this machine
    ProxyCommand,
    /// `unless` guards, on hosts; they run without this too
    Guards,
    /// Script steps, which stay unsupported as long as muster has no reader for them
    Scripts,
}

impl Input {
    pub(crate) fn compile(&self, rules: &[Rule]) -> anyhow::Result<Manifest> {
        let selection = match &self.limit {
            Some(pattern) => Selection::Limit(pattern.clone()),
            None if !self.target.is_empty() => Selection::Targets(self.target.clone()),
            None if !self.exclude.is_empty() => Selection::Excludes(self.exclude.clone()),
            None => Selection::All,
        };
        let compiled = muster_state::compile(&StateFile::open(&self.state)?, &selection, rules)?;
        compiled.warnings.iter().for_each(|warning| terminal::warning(warning));
        Ok(compiled.manifest)
    }
}

impl Reading {
    pub(crate) fn agent_settings(&self) -> muster_agent::Settings {
        let mut settings = muster_agent::Settings::new(self.parallelism);
        settings.identities.clone_from(&self.identity);
        settings.known_hosts.clone_from(&self.known_hosts);
        settings.allow_proxy_command = self.allow.contains(&Permission::ProxyCommand);
        settings
    }

    /// Whether a flag is set that only the agent in this process would heed.
    pub(crate) fn sets_up_an_agent(&self) -> bool {
        !self.identity.is_empty()
            || self.known_hosts.is_some()
            || !self.allow.is_empty()
            || self.parallelism != DEFAULT_PARALLELISM
    }

    pub(crate) fn run_options(&self, remote: &Remote) -> RunOptions {
        RunOptions {
            read_timeout_seconds: self.read_timeout,
            strict: self.strict,
            deadline_seconds: self.deadline,
            agent_grace_seconds: remote.agent_grace,
        }
    }
}

impl Output {
    pub(crate) fn tolerance(&self) -> Tolerance {
        Tolerance { unreachable: self.allow_unreachable, unsupported: self.allow_unsupported }
    }
}

/// A bare number is seconds, and a day is 24 hours.
fn parse_seconds(text: &str) -> Result<u32, &'static str> {
    let span = || text.parse::<jiff::Span>()?.to_duration(jiff::SpanRelativeTo::days_are_24_hours());
    let seconds = text.parse().or_else(|_| span().map(|duration| duration.as_secs_f64().ceil() as i64));
    let seconds = seconds.ok().and_then(|seconds| u32::try_from(seconds).ok());
    seconds.filter(|&seconds| seconds > 0).ok_or("give a time of at least a second, such as 30, 45s, 2m, 1h or 7d")
}
