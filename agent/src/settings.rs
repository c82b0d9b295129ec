//! What the agent's operator decides. A state file is code, so it does not get the last word.

use std::num::NonZeroU16;
use std::path::PathBuf;

use muster_proto::{Cause, Endpoint, Unread, files};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// What reports call this agent.
    pub name: String,
    /// How many hosts it works on at once.
    pub parallelism: NonZeroU16,
    /// These replace the key files that state names.
    pub identities: Vec<PathBuf>,
    /// This replaces the known_hosts files that state names.
    pub known_hosts: Option<PathBuf>,
    pub allow_proxy_command: bool,
}

impl Settings {
    pub fn new(name: impl Into<String>, parallelism: NonZeroU16) -> Self {
        Self { name: name.into(), parallelism, identities: Vec::new(), known_hosts: None, allow_proxy_command: false }
    }

    /// The keys to log in to `endpoint` with. None means those of the SSH agent.
    pub fn identity_files(&self, endpoint: &Endpoint) -> Vec<PathBuf> {
        if self.identities.is_empty() {
            endpoint.identity_file.iter().map(|path| files::expand_home(path)).collect()
        } else {
            self.identities.clone()
        }
    }

    /// Where the host key of `endpoint` is looked up. None when state pins it.
    pub fn known_hosts_file(&self, endpoint: &Endpoint) -> Option<PathBuf> {
        let from_state = || files::expand_home(&endpoint.known_hosts_file);
        endpoint.pinned_host_key.is_none().then(|| self.known_hosts.clone().unwrap_or_else(from_state))
    }

    pub fn permit_proxy_command(&self, command: &[String]) -> Result<(), Unread> {
        match command.first() {
            Some(program) if !self.allow_proxy_command => Err(Unread::new(
                Cause::NotPermitted,
                format!("State asks to run {program} on this machine, as a proxy command."),
                "Review the commands with muster explain, then pass --allow proxy-command.",
            )),
            _ => Ok(()),
        }
    }
}
