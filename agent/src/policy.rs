//! What an agent lets a state do. A state file is code, so it does not get the last word.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::path::{Component, Path, PathBuf};

use muster_proto::{Endpoint, Login, Reason, Scope, Unread};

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
    /// Stands for the folder that Conn3x ran in, as far as `fetch` steps are concerned.
    pub fetched_files: Option<PathBuf>,
    pub hashes_only: bool,
    /// Whether a state's `host_key` may vouch for a server that known_hosts does not.
    pub trusts_pins: bool,
    /// The same for a key that a member of a project has approved.
    pub trusts_approvals: bool,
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
    /// To run a program of the host, or a tool with a configuration, that the state points at.
    Programs,
    /// To contact an address that the state names, or a package index.
    Network,
}

impl Permission {
    /// For a step that needs it and does not have it.
    pub(crate) fn refusal(self, is_networked: bool) -> Unread {
        const SCRIPT: &str = "The step is a script, which is a program from the state.";
        let (detail, advice) = match self {
            Self::Scripts if !is_networked => (
                SCRIPT,
                "Review the programs with muster explain --allow scripts --host NAME, then pass --allow scripts.",
            ),
            Self::Scripts => (
                SCRIPT,
                "Start the agent with --allow scripts, if those who submit runs may run programs on its hosts.",
            ),
            Self::Guards => (
                "The step has an `unless` guard, which is a command.",
                "Start the agent with --allow guards, if those who submit runs may run commands on its hosts.",
            ),
            Self::Programs => (
                "The step is read with a program or a configuration on its host that the state points at.",
                "Start the agent with --allow programs, if those who submit runs may run what is on its hosts.",
            ),
            Self::Network => (
                "The step makes its host contact an address that the state names, or a package index.",
                "Start the agent with --allow network, if those who submit runs may reach what its hosts can.",
            ),
        };
        Unread::new(Reason::NotPermitted, detail, advice)
    }
}

impl ProxyCommands {
    pub(crate) fn permit(&self, login: &Login, is_networked: bool) -> Result<(), Unread> {
        let is_listed = match self {
            Self::Any => true,
            Self::Listed(commands) => commands.contains(&login.proxy_command),
        };
        if is_listed {
            return Ok(());
        }
        let advice = if is_networked {
            "List the whole command with the agent's --proxy-command."
        } else {
            "Review the commands with muster explain, then pass --allow proxy-command."
        };
        let program = login.proxy_command.first().map_or("", String::as_str);
        let detail = format!("State asks to run {program} as a proxy command.");
        Err(Unread::new(Reason::NotPermitted, detail, advice))
    }
}

impl Policy {
    pub(crate) fn password_file(&self, named: &str) -> Result<PathBuf, Unread> {
        self.password_files.get(named).cloned().ok_or_else(|| {
            Unread::new(
                Reason::NotPermitted,
                format!("The agent has no sudo password for {named}."),
                "Give the agent --map-sudo-password PATH=FILE for it.",
            )
        })
    }

    pub(crate) fn fetched_file(&self, named: &str) -> Result<PathBuf, Unread> {
        let leads_up = Path::new(named)
            .components()
            .any(|it| it == Component::ParentDir);
        let below = self.fetched_files.as_ref().and_then(|folder| {
            Some(folder.join(named)).filter(|path| path.starts_with(folder) && !leads_up)
        });
        below.ok_or_else(|| {
            Unread::new(
                Reason::NotPermitted,
                format!("The step compares a file with its fetched copy {named}, which the agent may not open."),
                "Give the agent --fetched-files FOLDER, with the copies below it.",
            )
        })
    }

    /// Refuses a login whose first hop is out of scope, and drops a jump host that it runs inside.
    pub(crate) fn admit(&self, login: &mut Login) -> Result<(), Unread> {
        let Some(first) = login.jump_hosts.first().or(login.target.as_ref()) else {
            return Ok(());
        };
        let is_jump_host = !login.jump_hosts.is_empty();
        let is_covered = self.scope.dials(&first.host).is_some()
            || (is_jump_host && self.scope.fronts(first).is_some());
        // What a name resolves to is checked at the dial, but a proxy command resolves its own.
        let is_checked_later =
            first.host.parse::<IpAddr>().is_err() && login.proxy_command.is_empty();
        if !is_covered && !is_checked_later {
            return Err(out_of_scope(first));
        }
        if is_jump_host && is_covered && self.inside.iter().any(|entry| first.is_named_by(entry)) {
            login.jump_hosts.remove(0);
            login.proxy_command.clear();
        }
        Ok(())
    }

    /// Those of a server's addresses that may be dialled, once `admit` has let its login through.
    pub(crate) fn permit_addresses(
        &self,
        endpoint: &Endpoint,
        mut addresses: Vec<SocketAddr>,
    ) -> Result<Vec<SocketAddr>, Unread> {
        // Inside a jump host, the agent dials whatever that jump host would.
        if !self.inside.is_empty() {
            return Ok(addresses);
        }
        if self.scope.fronts(endpoint).is_none() && self.scope.dials(&endpoint.host).is_none() {
            addresses.retain(|address| self.scope.dials(&address.ip().to_string()).is_some());
        }
        if addresses.is_empty() {
            return Err(out_of_scope(endpoint));
        }
        Ok(addresses)
    }
}

fn out_of_scope(endpoint: &Endpoint) -> Unread {
    Unread::new(
        Reason::NotPermitted,
        format!("{} is outside the agent's scope.", endpoint.host),
        "Place these hosts in another zone, or enrol an agent whose token covers them.",
    )
}
