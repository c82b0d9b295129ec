//! From a step's `ssh` block to a login: by OpenSSH's rules for a baseline, by Conn3x's for its steps.

mod address;
mod conn3x;
mod itinerary;
pub mod openssh;
mod patterns;
mod proxy;

use std::time::Duration;

use muster_proto::{Attributes, Login, Sudo, Unread};
use serde::{Deserialize, Serialize};

pub use itinerary::{Hop, Itinerary, Setting};
use openssh::Invocation;

const PROJECT_CONFIG: &str = "The project's ssh_config";
/// How long a host has to answer, unless its settings say otherwise.
const WINDOW: Duration = Duration::from_secs(10);
const MAX_CONNECT_TIMEOUT: Duration = Duration::from_secs(120);

/// Which ssh_config a state's hosts get.
#[derive(Clone, Copy)]
pub enum SshConfigs<'a> {
    /// The files on this machine.
    Local { may_run_commands: bool },
    /// This text, whatever the state names. Nothing on this machine is opened, run or looked at.
    Only(Option<&'a str>),
}

impl SshConfigs<'_> {
    /// The files on this machine, without their `Match exec`.
    pub const LOCAL: Self = Self::Local {
        may_run_commands: false,
    };
}

/// The `ssh` block that a baseline stores.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct BaselineBlock {
    pub openssh: Invocation,
    #[serde(rename = "become")]
    pub sudo: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub become_password_file: Option<String>,
}

#[derive(Clone)]
pub struct Route {
    pub login: Login,
    pub window: Duration,
    pub sudo: Option<Sudo>,
}

pub struct Routes {
    conn3x: conn3x::Resolver,
    openssh: openssh::Resolver,
}

impl Routes {
    pub fn new(configs: SshConfigs<'_>) -> Self {
        Self {
            conn3x: conn3x::Resolver::new(configs),
            openssh: openssh::Resolver::new(configs),
        }
    }

    pub fn resolve(&mut self, block: &Attributes) -> Result<Route, Unread> {
        let itinerary = self.itinerary(block)?;
        Ok(Route {
            login: itinerary.login(),
            window: itinerary.window,
            sudo: itinerary.sudo,
        })
    }

    pub fn itinerary(&mut self, block: &Attributes) -> Result<Itinerary, Unread> {
        if !block.contains_key("openssh") {
            return self.conn3x.resolve(block);
        }
        let block = BaselineBlock::deserialize(block)
            .map_err(|_| Unread::malformed("its `ssh` block is not as muster wrote it"))?;
        block.itinerary(&self.openssh)
    }
}

impl BaselineBlock {
    pub fn itinerary(&self, resolver: &openssh::Resolver) -> Result<Itinerary, Unread> {
        let resolved = resolver.resolve(&self.openssh)?;
        let timeout = resolved.connect_timeout.unwrap_or(WINDOW);
        Ok(Itinerary {
            hops: resolved.hops,
            proxy_command: resolved.proxy_command,
            window: timeout.min(MAX_CONNECT_TIMEOUT),
            sudo: self.sudo.then(|| Sudo {
                password_file: self.become_password_file.clone(),
            }),
        })
    }
}
