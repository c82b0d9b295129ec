//! What the agent's operator decides.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use muster_files as files;
use muster_proto::{Endpoint, Login, Unread};

use crate::policy::{Permission, Policy, ProxyCommands};

#[derive(Clone, Debug)]
pub struct Settings {
    /// How many jobs it works on at once.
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

    /// Where the host key of `endpoint` is looked up. None when the user's own state pins it.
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
        (endpoint.pinned_host_key.is_none() || self.policy.is_some()).then_some(path)
    }

    pub(crate) fn password_file(&self, named: &str) -> Result<PathBuf, Unread> {
        match &self.policy {
            Some(policy) => policy.password_file(named),
            None => Ok(files::expand_home(named)),
        }
    }

    pub(crate) fn hashes_only(&self) -> bool {
        self.policy
            .as_ref()
            .is_some_and(|policy| policy.hashes_only)
    }

    /// Refuses a step that needs what this agent does not allow.
    pub fn permit(&self, needed: Option<Permission>) -> Result<(), Unread> {
        match needed.filter(|needed| !self.permissions.contains(needed)) {
            Some(lacking) => Err(lacking.refusal(self.policy.is_some())),
            None => Ok(()),
        }
    }

    /// The login as this agent will dial it, if it may.
    pub fn admit(&self, login: &Login) -> Result<Login, Unread> {
        let mut admitted = login.clone();
        if !login.proxy_command.is_empty() {
            self.proxy_commands.permit(login, self.policy.is_some())?;
            admitted.proxy_command = login.expanded_proxy_command().map_err(Unread::malformed)?;
        }
        if let Some(policy) = &self.policy {
            policy.admit(&mut admitted)?;
        }
        Ok(admitted)
    }
}
