//! `muster agent`.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::{ValueEnum, ValueHint};
use muster_agent::{Permission, Policy, ProxyCommands};
use muster_link::{Application, Credentials, Link};
use muster_proto::{Role, Scope};

use crate::args::service::{Service, machine_name, start_logging};
use crate::args::{DEFAULT_PARALLELISM, parse_seconds};
use crate::client::refusal;
use crate::signals::Interruption;

/// It drains for up to a minute.
const GRACE: Duration = Duration::from_secs(70);

const HELP: &str = "\
It needs --join only the first time. On SIGTERM it finishes its hosts and then exits.
Each flag can also be an environment variable, such as MUSTER_JOIN, or a key in --config.

Example:
  muster agent --data-dir /var/lib/muster-agent --join TOKEN --identity id --known-hosts known_hosts";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    #[command(flatten)]
    service: Service,

    /// Also look for a controller here; repeatable
    #[arg(long, value_name = "HOST:PORT")]
    controller: Vec<String>,

    /// How many hosts to work on at once
    #[arg(long, value_name = "N", default_value_t = DEFAULT_PARALLELISM)]
    parallelism: NonZeroU16,

    /// Log in with this key; repeatable [default: the SSH agent's keys]
    #[arg(long, value_name = "FILE", help_heading = "SSH", value_hint = ValueHint::FilePath)]
    identity: Vec<PathBuf>,

    /// Check host keys against this file [default: ~/.ssh/known_hosts]
    #[arg(long, value_name = "FILE", help_heading = "SSH", value_hint = ValueHint::FilePath)]
    known_hosts: Option<PathBuf>,

    /// Use FILE where state names the key PATH; repeatable
    #[arg(long, value_name = "PATH=FILE", help_heading = "SSH", value_parser = parse_mapping)]
    map_identity: Vec<(String, PathBuf)>,

    /// Use FILE where state names the known_hosts file PATH; repeatable
    #[arg(long, value_name = "PATH=FILE", help_heading = "SSH", value_parser = parse_mapping)]
    map_known_hosts: Vec<(String, PathBuf)>,

    /// Use FILE where state names the sudo password file PATH; repeatable
    #[arg(long, value_name = "PATH=FILE", help_heading = "SSH", value_parser = parse_mapping)]
    map_sudo_password: Vec<(String, PathBuf)>,

    /// This agent runs inside this jump host of its scope, and skips that hop; repeatable
    #[arg(long, value_name = "HOST", help_heading = "SSH")]
    inside: Vec<String>,

    /// Close a connection that is unused for this long
    #[arg(long, value_name = "TIME", help_heading = "SSH", default_value = "15m", value_parser = parse_seconds)]
    max_idle: u32,

    /// Log in afresh after this long
    #[arg(long, value_name = "TIME", help_heading = "SSH", default_value = "1h", value_parser = parse_seconds)]
    max_age: u32,

    /// Let states do more than read known hosts; repeatable
    #[arg(
        long,
        value_name = "WHAT",
        help_heading = "Policy",
        value_delimiter = ','
    )]
    allow: Vec<AgentPermission>,

    /// Let states use exactly this proxy command, such as 'nc -X 5 -x gate %h %p'; repeatable
    #[arg(long, value_name = "COMMAND", help_heading = "Policy")]
    proxy_command: Vec<String>,

    /// Let fetch steps be compared with their copies below this folder
    #[arg(long, value_name = "FOLDER", help_heading = "Policy", value_hint = ValueHint::DirPath)]
    fetched_files: Option<PathBuf>,

    /// Report a changed file by its hash, and send no content
    #[arg(long, help_heading = "Policy")]
    hashes_only: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum AgentPermission {
    /// `unless` guards, which are commands
    Guards,
    /// Script steps, which are programs
    Scripts,
    /// Reads that run a program or obey a configuration that the state points at: pip, npm, Compose, supervisor
    Programs,
    /// Reads that make a host contact a package index, or a git remote or a URL that the state names
    Network,
    /// A `host_key` that known_hosts lacks. Whoever submits runs can then send mapped sudo passwords to their own server
    PinnedKeys,
    /// A host key that known_hosts lacks, once an operator of the project has approved it. They can then send the project's sudo passwords to their own server
    ApprovedKeys,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    start_logging(&arguments.service);
    let mut interruption = Interruption::listen_with_grace(GRACE);
    let mut settings = agent_settings(&arguments)?;
    let Service {
        data_dir,
        join,
        name,
        ..
    } = &arguments.service;
    let _lock = muster_files::lock_folder(data_dir)?;
    let path = data_dir.join("agent.json");
    if !path.exists() {
        let Some(token) = join else {
            bail!(
                "{} holds no enrolled agent. Give --join a token from `muster token --role agent`",
                data_dir.display()
            );
        };
        let application = Application {
            roles: &[Role::Agent],
            name: name.as_deref(),
            default_name: &machine_name(),
            address: "",
            more_addresses: &arguments.controller,
        };
        // A token works once, so find out first whether its result can be kept.
        muster_files::ensure_writable(&path)?;
        let token = token.parse()?;
        tokio::select! {
            enrolled = muster_link::enrol(&token, application) => enrolled?.0.save(&path)?,
            () = interruption.wait() => return Ok(()),
        }
    }

    let credentials = Credentials::load(&path)?;
    tracing::info!(
        name = credentials.name,
        zone = credentials.scope.zone,
        "enrolled"
    );
    if let Some(policy) = &mut settings.policy {
        policy.scope = credentials.scope.clone();
        let outside = policy
            .inside
            .iter()
            .find(|entry| !policy.scope.includes_jump_host(entry));
        ensure!(
            outside.is_none(),
            "--inside {} is not a jump host of this agent's scope",
            outside.map_or("", |it| it)
        );
    }
    let link = Link::new(credentials, &path, &arguments.controller);
    tokio::select! {
        outcome = muster_agent::work(&link, settings, interruption.wait()) => outcome.map_err(refusal),
        disowned = link.keep_fresh() => Err(refusal(disowned)),
    }
}

fn agent_settings(arguments: &Arguments) -> anyhow::Result<muster_agent::Settings> {
    let mapped = [
        &arguments.map_identity,
        &arguments.map_known_hosts,
        &arguments.map_sudo_password,
    ];
    let files = mapped
        .into_iter()
        .flatten()
        .map(|(_, file)| file)
        .chain(&arguments.identity)
        .chain(&arguments.known_hosts);
    // Each run reads them afresh, so one may yet appear.
    for missing in files.filter(|file| !file.exists()) {
        tracing::warn!(
            "{} does not exist; hosts that need it will not be read",
            missing.display()
        );
    }

    let split = |command: &String| {
        shlex::split(command)
            .with_context(|| format!("--proxy-command {command} has an open quote"))
    };
    let permission = |allowed: &AgentPermission| match allowed {
        AgentPermission::Guards => Some(Permission::Guards),
        AgentPermission::Scripts => Some(Permission::Scripts),
        AgentPermission::Programs => Some(Permission::Programs),
        AgentPermission::Network => Some(Permission::Network),
        AgentPermission::PinnedKeys | AgentPermission::ApprovedKeys => None,
    };
    Ok(muster_agent::Settings {
        parallelism: arguments.parallelism,
        identities: arguments.identity.clone(),
        known_hosts: arguments.known_hosts.clone(),
        max_idle: Duration::from_secs(arguments.max_idle.into()),
        max_age: Duration::from_secs(arguments.max_age.into()),
        permissions: arguments.allow.iter().filter_map(permission).collect(),
        proxy_commands: ProxyCommands::Listed(
            arguments
                .proxy_command
                .iter()
                .map(split)
                .collect::<Result<_, _>>()?,
        ),
        policy: Some(Policy {
            // Known once the agent has enrolled.
            scope: Scope::default(),
            inside: arguments.inside.clone(),
            identity_files: arguments.map_identity.iter().cloned().collect(),
            known_hosts_files: arguments.map_known_hosts.iter().cloned().collect(),
            password_files: arguments.map_sudo_password.iter().cloned().collect(),
            fetched_files: arguments.fetched_files.clone(),
            hashes_only: arguments.hashes_only,
            trusts_pins: arguments.allow.contains(&AgentPermission::PinnedKeys),
            trusts_approvals: arguments.allow.contains(&AgentPermission::ApprovedKeys),
        }),
    })
}

fn parse_mapping(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (path, file) = text
        .split_once('=')
        .ok_or("write it as PATH=FILE, with PATH as the state has it")?;
    Ok((path.to_owned(), file.into()))
}
