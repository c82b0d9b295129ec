//! `muster controller` and `muster agent`.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use muster_agent::{Permission, Policy, ProxyCommands};
use muster_controller::{Protection, Site, Start};
use muster_link::{Application, Credentials, Link};
use muster_proto::{Role, Scope};
use tokio::net::TcpListener;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::args::cluster::{Agent, AgentPermission, Controller, LogFormat, Service, Web};
use crate::commands::cluster::refusal;
use crate::run::Signals;

pub(crate) async fn controller(arguments: Controller) -> anyhow::Result<()> {
    start_logging(&arguments.service);
    let mut signals = Signals::listen()?;
    let socket = TcpListener::bind(&arguments.listen)
        .await
        .with_context(|| format!("cannot listen on {}", arguments.listen))?;
    let bound = socket.local_addr()?;
    let address = arguments
        .advertise
        .unwrap_or_else(|| match arguments.listen.rsplit_once(':') {
            Some((host, _)) if !bound.ip().is_unspecified() => format!("{host}:{}", bound.port()),
            _ => format!("{}:{}", machine_name(), bound.port()),
        });
    let has_port = address
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    ensure!(
        has_port,
        "--advertise {address} has no port. Write it as HOST:PORT"
    );

    let start = match (arguments.restore, arguments.service.join) {
        _ if arguments.recover => Start::Recover,
        (Some(backup), _) => Start::Restore(backup),
        (None, Some(token)) => Start::Join(token.parse()?),
        (None, None) => Start::Plain,
    };
    let settings = muster_controller::Settings {
        data_dir: arguments.service.data_dir,
        cluster_key: arguments.cluster_key,
        name: arguments.service.name,
        start,
        certificate_lifetime_seconds: arguments.certificate_lifetime,
        keep_runs: arguments.keep_runs,
        allows_state_command: arguments.allow_state_command,
        page_url: arguments.web.http_url.clone(),
        site: site(arguments.web).await?,
    };
    muster_controller::serve(settings, socket, &address, signals.next()).await
}

/// Not left to clap, which does not see what a settings file sets.
async fn site(web: Web) -> anyhow::Result<Option<Site>> {
    let protection = match (web.http_cert, web.http_key, web.http_behind_proxy) {
        (None, None, false) => Protection::Default,
        (None, None, true) => Protection::BehindProxy,
        (Some(chain), Some(key), false) => Protection::Certificate { chain, key },
        (Some(_), Some(_), true) => {
            bail!("--http-behind-proxy serves plain HTTP. Remove it, or --http-cert")
        }
        _ => bail!("--http-cert and --http-key go together"),
    };
    let Some(address) = web.http else {
        ensure!(
            matches!(protection, Protection::Default),
            "--http-cert and --http-behind-proxy need --http"
        );
        return Ok(None);
    };
    let socket = TcpListener::bind(&address)
        .await
        .with_context(|| format!("cannot listen on --http {address}"))?;
    Site::new(socket, protection).map(Some)
}

pub(crate) async fn agent(arguments: Agent) -> anyhow::Result<()> {
    start_logging(&arguments.service);
    let mut signals = Signals::listen()?;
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
        muster_link::enrol(&token.parse()?, application)
            .await?
            .0
            .save(&path)?;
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
        outcome = muster_agent::work(&link, settings, signals.next()) => outcome.map_err(refusal),
        disowned = link.keep_fresh() => Err(refusal(disowned)),
    }
}

fn agent_settings(arguments: &Agent) -> anyhow::Result<muster_agent::Settings> {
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
        AgentPermission::Guards => Permission::Guards,
        AgentPermission::Scripts => Permission::Scripts,
        AgentPermission::Network => Permission::Network,
    };
    Ok(muster_agent::Settings {
        parallelism: arguments.parallelism,
        identities: arguments.identity.clone(),
        known_hosts: arguments.known_hosts.clone(),
        max_idle: Duration::from_secs(arguments.max_idle.into()),
        max_age: Duration::from_secs(arguments.max_age.into()),
        permissions: arguments.allow.iter().map(permission).collect(),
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
            hashes_only: arguments.hashes_only,
        }),
    })
}

fn machine_name() -> String {
    let name = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    name.chars()
        .filter(|c| c.is_ascii_alphanumeric() || "._-".contains(*c))
        .take(60)
        .collect()
}

/// Only muster's own lines: those of its libraries could quote what they carry.
fn start_logging(service: &Service) {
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
