//! What the agent's operator decides.

use std::collections::HashMap;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use muster_files as files;
use muster_proto::{Endpoint, Login, OpenSshOptions, Unread};

use crate::policy::{Permission, Policy, ProxyCommands};

const AGENT_VARIABLE: &str = "SSH_AUTH_SOCK";
const DEFAULT_KEYS: [&str; 5] = [
    "~/.ssh/id_rsa",
    "~/.ssh/id_ecdsa",
    "~/.ssh/id_ecdsa_sk",
    "~/.ssh/id_ed25519",
    "~/.ssh/id_ed25519_sk",
];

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

/// The files and the SSH agent that a login draws on.
pub struct KeySources {
    pub files: Vec<PathBuf>,
    pub need: Need,
    pub certificates: Vec<PathBuf>,
    /// Its socket.
    pub agent: Option<PathBuf>,
    /// Otherwise the agent only signs for the keys in `files`.
    pub offers_all_agent_keys: bool,
}

/// Where a server's key is looked up.
pub struct KnownHostsSources {
    pub files: Vec<PathBuf>,
    pub need: Need,
    pub revoked_keys: Option<PathBuf>,
}

/// How many of a list of files must be of use.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Each,
    /// ssh passes over the rest.
    Any,
    /// They are only where ssh looks by default.
    None,
}

impl Settings {
    pub fn keys(&self, endpoint: &Endpoint) -> KeySources {
        let files = match (&self.policy, &endpoint.openssh) {
            (Some(policy), _) => {
                let options = endpoint.openssh.iter();
                let named = options.flat_map(|it| &it.identity_files);
                let named = named.chain(&endpoint.identity_file);
                mapped(named, &policy.identity_files).unwrap_or(self.identities.clone())
            }
            _ if !self.identities.is_empty() => self.identities.clone(),
            (None, Some(options)) => return openssh_keys(options),
            (None, None) => expand_all(&endpoint.identity_file),
        };
        KeySources {
            offers_all_agent_keys: files.is_empty(),
            files,
            need: Need::Each,
            certificates: Vec::new(),
            agent: path_in(AGENT_VARIABLE),
        }
    }

    /// None when the user's own state pins the key.
    pub fn known_hosts(&self, endpoint: &Endpoint) -> Option<KnownHostsSources> {
        let options = endpoint.openssh.as_deref();
        let revoked_keys = options.and_then(|it| it.revoked_host_keys.as_ref());
        let named = match options {
            Some(options) => options.known_hosts_files.as_slice(),
            None => std::slice::from_ref(&endpoint.known_hosts_file),
        };
        if let Some(policy) = &self.policy {
            let own = self.known_hosts.clone();
            let own = own.unwrap_or_else(|| files::expand_home("~/.ssh/known_hosts"));
            let maps = &policy.known_hosts_files;
            return Some(KnownHostsSources {
                files: mapped(named, maps).unwrap_or(vec![own]),
                need: Need::Each,
                revoked_keys: revoked_keys.and_then(|path| maps.get(path).cloned()),
            });
        }
        if endpoint.pinned_host_key.is_some() {
            return None;
        }
        let (files, need) = match (&self.known_hosts, options) {
            (Some(path), _) => (vec![path.clone()], Need::Each),
            (None, Some(_)) => (expand_all(named), Need::None),
            (None, None) => (expand_all(named), Need::Each),
        };
        Some(KnownHostsSources {
            files,
            need,
            revoked_keys: revoked_keys.map(|path| files::expand_home(path)),
        })
    }

    pub(crate) fn password_file(&self, named: &str) -> Result<PathBuf, Unread> {
        match &self.policy {
            Some(policy) => policy.password_file(named),
            None => Ok(files::expand_home(named)),
        }
    }

    pub(crate) fn fetched_file(&self, named: &str) -> Result<PathBuf, Unread> {
        match &self.policy {
            Some(policy) => policy.fetched_file(named),
            None => Ok(named.into()),
        }
    }

    pub(crate) fn hashes_only(&self) -> bool {
        self.policy
            .as_ref()
            .is_some_and(|policy| policy.hashes_only)
    }

    /// Refuses a step that needs what this agent does not allow.
    pub fn permit(&self, needed: &[Permission]) -> Result<(), Unread> {
        match needed
            .iter()
            .find(|needed| !self.permissions.contains(needed))
        {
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

fn openssh_keys(options: &OpenSshOptions) -> KeySources {
    let (files, need) = match options.identity_files.as_slice() {
        [] => (expand_all(DEFAULT_KEYS), Need::None),
        named => {
            let named = named.iter().filter(|it| !it.eq_ignore_ascii_case("none"));
            (expand_all(named), Need::Any)
        }
    };
    let agent = match options.identity_agent.as_deref() {
        None => path_in(AGENT_VARIABLE),
        Some("none") => None,
        Some(socket) => match socket.strip_prefix('$') {
            Some(variable) => path_in(variable),
            None => Some(files::expand_home(socket)),
        },
    };
    KeySources {
        files,
        need,
        certificates: expand_all(&options.certificate_files),
        agent,
        offers_all_agent_keys: !options.identities_only,
    }
}

fn path_in(variable: &str) -> Option<PathBuf> {
    let value = std::env::var_os(variable);
    value.filter(|it| !it.is_empty()).map(PathBuf::from)
}

fn expand_all(paths: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<PathBuf> {
    let paths = paths.into_iter();
    paths.map(|it| files::expand_home(it.as_ref())).collect()
}

/// None if the agent maps none of them.
fn mapped<'a>(
    named: impl IntoIterator<Item = &'a String>,
    maps: &HashMap<String, PathBuf>,
) -> Option<Vec<PathBuf>> {
    let paths = Vec::from_iter(named.into_iter().filter_map(|it| maps.get(it).cloned()));
    Some(paths).filter(|paths| !paths.is_empty())
}
