//! How hosts are read, in this process or through a cluster.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, ValueHint};
use muster_agent::{Permission, ProxyCommands, Settings};
use muster_proto::RunOptions;
use muster_state::{Rule, SshConfigs};

use super::parse_seconds;

pub(crate) const DEFAULT_PARALLELISM: NonZeroU16 = NonZeroU16::new(64).unwrap();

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
    allow: Vec<Allowance>,

    /// How long one batch of reads may take on a host, such as 30, 45s or 2m
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_seconds)]
    read_timeout: u32,

    /// Stop the run after this long, and report what was read
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_seconds)]
    deadline: u32,

    /// Call a step with an attribute that muster does not know unsupported even if the rest has drifted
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

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Allowance {
    /// Proxy commands and ssh_config's `Match exec`, on this machine
    ProxyCommand,
    /// `unless` guards, on hosts; they run without this too
    Guards,
    /// Script steps, whose programs run on hosts
    Scripts,
    /// Reads that make a host contact a git remote or a URL; they run without this too
    Network,
}

impl Reading {
    pub(crate) fn agent_settings(&self) -> Settings {
        let mut permissions = vec![
            Permission::Guards,
            Permission::Programs,
            Permission::Network,
        ];
        if self.allow.contains(&Allowance::Scripts) {
            permissions.push(Permission::Scripts);
        }
        let proxy_commands = if self.allow.contains(&Allowance::ProxyCommand) {
            ProxyCommands::Any
        } else {
            ProxyCommands::Listed(Vec::new())
        };
        Settings {
            parallelism: self.parallelism,
            identities: self.identity.clone(),
            known_hosts: self.known_hosts.clone(),
            max_idle: Duration::ZERO,
            max_age: Duration::MAX,
            permissions,
            proxy_commands,
            policy: None,
        }
    }

    pub(crate) fn ssh_configs(&self) -> SshConfigs<'static> {
        SshConfigs::Local {
            may_run_commands: self.allow.contains(&Allowance::ProxyCommand),
        }
    }

    /// The files that these flags name, which no output may replace.
    pub(crate) fn files(&self, remote: &Remote) -> Vec<PathBuf> {
        let mut files = self.identity.clone();
        files.extend(self.known_hosts.clone());
        files.extend(remote.credentials.clone());
        files
    }

    /// Whether a flag is set that only the agent in this process would heed.
    pub(crate) fn sets_up_an_agent(&self) -> bool {
        !self.identity.is_empty()
            || self.known_hosts.is_some()
            || self.allow.iter().any(|it| *it != Allowance::ProxyCommand)
            || self.parallelism != DEFAULT_PARALLELISM
    }

    pub(crate) fn run_options(&self, remote: &Remote) -> RunOptions {
        RunOptions {
            read_timeout_seconds: self.read_timeout,
            strict: self.strict,
            deadline_seconds: self.deadline,
            agent_grace_seconds: remote.agent_grace,
            ..RunOptions::default()
        }
    }
}
