//! What `ssh` makes of a command line and its configuration files. A baseline's hosts are reached so.
//!
//! Whatever would change where or as whom ssh logs in is followed, or else refuses the hosts that it
//! applies to.

mod canonical;
mod command_line;
mod condition;
mod config;
mod directive;
mod endpoint;
mod evaluation;
mod keyword;
mod library;
mod local;
mod options;
mod proxy;
#[cfg(test)]
mod tests;
mod tokens;

use std::path::Path;
use std::time::Duration;

use muster_proto::{Reason, Unread};
use serde::{Deserialize, Serialize};

use super::SshConfigs;
use super::itinerary::{Hop, Origin};
use command_line::CommandLine;
use library::Library;
pub use local::own_name;
use options::{Options, Role};
use proxy::Proxy;

const MAX_JUMP_HOSTS: usize = 16;

/// How ssh would be started for a host. A baseline stores it, and each check resolves it anew.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Invocation {
    /// `[user@]host`
    pub destination: String,
    pub destination_origin: String,
    /// What comes before the destination, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<Arguments>,
    /// In place of the local user's name, where nothing names a user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_user: Option<String>,
    /// In place of all other keys, at jump hosts too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity_file: Option<String>,
    /// In place of all other known_hosts files, at jump hosts too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known_hosts_file: Option<String>,
    /// The ssh_config that had a say in the route at recording. Without it, the name may lead elsewhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required_config: Option<String>,
}

/// Words of the command line that come from one place.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    pub words: Vec<String>,
    /// For people, such as `hosts.ini line 3 (ansible_port)`.
    pub origin: String,
}

/// Reads each file once, and runs each `Match exec` command once.
pub struct Resolver {
    library: Library,
}

#[derive(Default)]
pub(super) struct Resolved {
    pub hops: Vec<Hop>,
    pub proxy_command: Vec<String>,
    /// The longest of any hop.
    pub connect_timeout: Option<Duration>,
    /// The first ssh_config that had a say in where, or as whom, any hop is reached.
    deciding_config: Option<String>,
}

impl Invocation {
    /// Whether a key is named without the help of an ssh_config.
    pub fn names_a_key(&self) -> bool {
        let has_key = |it: CommandLine| it.sets(keyword::Keyword::IdentityFile);
        self.identity_file.is_some() || CommandLine::of(self).is_ok_and(has_key)
    }
}

impl Resolver {
    pub fn new(configs: SshConfigs<'_>) -> Self {
        Self {
            library: Library::new(configs),
        }
    }

    pub(super) fn resolve(&self, invocation: &Invocation) -> Result<Resolved, Unread> {
        if let Some(path) = &invocation.required_config {
            self.library.require(path)?;
        }
        let mut resolved = Resolved::default();
        let mut command_line = CommandLine::of(invocation)?;
        let mut role = Role::Target;
        loop {
            let default_user = invocation.default_user.as_deref();
            let mut options = Options::new(
                &command_line,
                role,
                default_user,
                self.library.local.as_ref(),
            );
            evaluation::fill(&mut options, &self.library)?;
            let tokens = options.final_tokens()?;
            let mut hop = endpoint::hop(&options, &tokens, invocation)?;
            let proxy = proxy::of(&options, &tokens, &mut hop)?;
            let timeout = endpoint::connect_timeout(&options)?;
            resolved.connect_timeout = resolved.connect_timeout.max(timeout);
            resolved.deciding_config = resolved.deciding_config.or(options.deciding_config);
            resolved.hops.insert(0, hop);
            match proxy {
                Proxy::None => return Ok(resolved),
                Proxy::Command(words) => {
                    resolved.proxy_command = words;
                    return Ok(resolved);
                }
                Proxy::JumpHost(next) if resolved.hops.len() > MAX_JUMP_HOSTS => {
                    return Err(unusable(
                        &next.destination_origin,
                        format!(
                            "there are more than {MAX_JUMP_HOSTS} jump hosts; does {} jump through itself?",
                            next.destination
                        ),
                    ));
                }
                Proxy::JumpHost(next) => command_line = next,
            }
            role = Role::JumpHost;
        }
    }

    /// What to store as the invocation's `required_config`.
    pub fn required_config(&self, invocation: &Invocation) -> Option<String> {
        match self.resolve(invocation) {
            Ok(resolved) => resolved.deciding_config,
            // It may yet resolve, where it may run `Match exec`.
            Err(_) => self
                .library
                .first_config(&CommandLine::of(invocation).ok()?),
        }
    }
}

/// The names in a file's `Host` lines that are no patterns, as they are spelt.
pub fn aliases(path: &Path) -> Result<Vec<String>, String> {
    Ok(config::Config::load(path, config::Owner::User)?.aliases)
}

fn unusable(origin: &Origin, problem: impl std::fmt::Display) -> Unread {
    Unread::new(
        Reason::Settings,
        format!("{origin}: {problem}."),
        "Correct that setting. `muster explain HOST` shows how a host is reached.",
    )
}

/// For what ssh can do and muster cannot.
fn unfollowed(origin: &Origin, problem: impl std::fmt::Display) -> Unread {
    Unread::new(
        Reason::Settings,
        format!("{origin}: {problem}."),
        "Give these hosts another value in an earlier line or in the inventory, or leave them out with --limit.",
    )
}
