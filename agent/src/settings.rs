//! What the agent's operator decides. A state file is code, so it does not get the last word.

use std::collections::HashMap;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use muster_files as files;
use muster_proto::{Endpoint, Login, Reason, Scope, Unread};

#[derive(Clone, Debug)]
pub struct Settings {
    /// How many hosts it works on at once.
    pub parallelism: NonZeroU16,
    /// These replace the key files that state names.
    pub identities: Vec<PathBuf>,
    /// This replaces the known_hosts files that state names.
    pub known_hosts: Option<PathBuf>,
    /// How long a connection is kept unused, and how long in all.
    pub max_idle: Duration,
    pub max_age: Duration,
    pub permissions: Vec<Permission>,
    pub proxy_commands: ProxyCommands,
    /// Set for a networked agent. Without it, the state is the user's own, and is followed.
    pub policy: Option<Policy>,
}

/// What a networked agent lets other people's states do. It opens no path that they name.
#[derive(Clone, Debug)]
pub struct Policy {
    pub scope: Scope,
    /// Jump hosts that this agent runs inside, and so skips.
    pub inside: Vec<String>,
    /// From paths as state has them to files here. Apart, so that no key can be sent as a password.
    pub identity_files: HashMap<String, PathBuf>,
    pub known_hosts_files: HashMap<String, PathBuf>,
    pub password_files: HashMap<String, PathBuf>,
    pub hashes_only: bool,
}

/// The proxy commands that the agent runs for a state.
#[derive(Clone, Debug)]
pub enum ProxyCommands {
    Any,
    /// With their tokens, as state has them.
    Listed(Vec<Vec<String>>),
}

/// What a step may ask of a host beyond reading it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Permission {
    Guards,
    Scripts,
    /// To contact an address that the state names.
    Network,
}

fn not_permitted<T>(detail: String, advice: &str) -> Result<T, Unread> {
    Err(Unread::new(Reason::NotPermitted, detail, advice))
}

fn out_of_scope<T>(endpoint: &Endpoint) -> Result<T, Unread> {
    not_permitted(
        format!("{} is outside the agent's scope.", endpoint.host),
        "Place these hosts in another zone, or enrol an agent whose token covers them.",
    )
}

impl Settings {
    /// The keys to log in to `endpoint` with. None means those of the SSH agent.
    pub fn identity_files(&self, endpoint: &Endpoint) -> Vec<PathBuf> {
        let named = endpoint.identity_file.as_ref();
        match &self.policy {
            Some(policy) => named
                .and_then(|path| policy.identity_files.get(path))
                .map_or(self.identities.clone(), |it| vec![it.clone()]),
            None if self.identities.is_empty() => named
                .map(|path| files::expand_home(path))
                .into_iter()
                .collect(),
            None => self.identities.clone(),
        }
    }

    /// Where the host key of `endpoint` is looked up. None when state pins it.
    pub fn known_hosts_file(&self, endpoint: &Endpoint) -> Option<PathBuf> {
        let (mapped, fallback) = match &self.policy {
            Some(policy) => (
                policy.known_hosts_files.get(&endpoint.known_hosts_file),
                "~/.ssh/known_hosts",
            ),
            None => (None, endpoint.known_hosts_file.as_str()),
        };
        let path = mapped
            .or(self.known_hosts.as_ref())
            .cloned()
            .unwrap_or_else(|| files::expand_home(fallback));
        endpoint.pinned_host_key.is_none().then_some(path)
    }

    pub(crate) fn password_file(&self, named: &str) -> Result<PathBuf, Unread> {
        let Some(policy) = &self.policy else {
            return Ok(files::expand_home(named));
        };
        let advice = "Give the agent --map-sudo-password PATH=FILE for it.";
        let unmapped = || {
            not_permitted(
                format!("The agent has no sudo password for {named}."),
                advice,
            )
        };
        policy
            .password_files
            .get(named)
            .cloned()
            .map_or_else(unmapped, Ok)
    }

    pub(crate) fn hashes_only(&self) -> bool {
        self.policy
            .as_ref()
            .is_some_and(|policy| policy.hashes_only)
    }

    /// Refuses a step that needs what this agent does not allow.
    pub fn permit(&self, needed: Option<Permission>) -> Result<(), Unread> {
        const SCRIPT: &str = "The step is a script, which is a program from the state.";
        let (detail, advice) = match needed.filter(|needed| !self.permissions.contains(needed)) {
            None => return Ok(()),
            Some(Permission::Scripts) if self.policy.is_none() => (
                SCRIPT,
                "Review the programs with muster explain --allow scripts --host NAME, then pass --allow scripts.",
            ),
            Some(Permission::Scripts) => (
                SCRIPT,
                "Start the agent with --allow scripts, if those who submit runs may run programs on its hosts.",
            ),
            Some(Permission::Guards) => (
                "The step has an `unless` guard, which is a command.",
                "Start the agent with --allow guards, if those who submit runs may run commands on its hosts.",
            ),
            Some(Permission::Network) => (
                "The step makes its host contact an address that the state names.",
                "Start the agent with --allow network, if those who submit runs may reach what its hosts can.",
            ),
        };
        not_permitted(detail.into(), advice)
    }

    /// The login as this agent will dial it, if it may.
    pub fn admit(&self, login: &Login) -> Result<Login, Unread> {
        let mut admitted = login.clone();
        if let Some(program) = login.proxy_command.first() {
            let is_allowed = match &self.proxy_commands {
                ProxyCommands::Any => true,
                ProxyCommands::Listed(commands) => commands.contains(&login.proxy_command),
            };
            let advice = match self.policy {
                Some(_) => "List the whole command with the agent's --proxy-command.",
                None => "Review the commands with muster explain, then pass --allow proxy-command.",
            };
            if !is_allowed || !login.jump_hosts.is_empty() {
                return not_permitted(
                    format!("State asks to run {program} as a proxy command."),
                    advice,
                );
            }
            admitted.proxy_command = login.expanded_proxy_command().map_err(Unread::malformed)?;
        }

        let (Some(policy), Some(first)) = (
            &self.policy,
            login.jump_hosts.first().or(login.target.as_ref()),
        ) else {
            return Ok(admitted);
        };
        let is_jump_host = !login.jump_hosts.is_empty();
        let is_covered = policy.scope.dials(&first.host).is_some()
            || (is_jump_host && policy.scope.fronts(first).is_some());
        // What a name resolves to is checked at the dial, but a proxy command resolves its own.
        let is_checked_later =
            first.host.parse::<IpAddr>().is_err() && login.proxy_command.is_empty();
        if !is_covered && !is_checked_later {
            return out_of_scope(first);
        }
        if is_jump_host && is_covered && policy.inside.iter().any(|entry| first.is_named_by(entry))
        {
            admitted.jump_hosts.remove(0);
        }
        Ok(admitted)
    }

    /// Those of a server's addresses that may be dialled, once `admit` has let its login through.
    pub(crate) fn permit_addresses(
        &self,
        endpoint: &Endpoint,
        mut addresses: Vec<IpAddr>,
    ) -> Result<Vec<IpAddr>, Unread> {
        // Inside a jump host, the agent dials whatever that jump host would.
        let Some(Policy { scope, .. }) = self
            .policy
            .as_ref()
            .filter(|policy| policy.inside.is_empty())
        else {
            return Ok(addresses);
        };
        if scope.fronts(endpoint).is_none() && scope.dials(&endpoint.host).is_none() {
            addresses.retain(|address| scope.dials(&address.to_string()).is_some());
        }
        if addresses.is_empty() {
            out_of_scope(endpoint)
        } else {
            Ok(addresses)
        }
    }
}
