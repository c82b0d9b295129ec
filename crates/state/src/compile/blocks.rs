//! The `ssh` blocks of a state. A fleet has about one for each host, so each is resolved once.

use std::rc::Rc;

use hashbrown::HashMap;
use muster_proto::address::unbracket;
use muster_proto::{Login, Unread};
use serde_json::Value;

use super::SshConfigs;
use crate::Instance;
use crate::route::{Route, Routes};

/// The settings besides the address and the port that decide which machine a block reaches.
const DETOURS: [&str; 6] = [
    "jump_hosts",
    "proxy_command",
    "container",
    "controller",
    "kube_context",
    "kube_namespace",
];

pub(super) struct SshBlocks {
    routes: Routes,
    /// The outline keeps equal texts once, so where one is says which it is.
    by_text: HashMap<*const u8, Rc<SshBlock>>,
}

pub(super) struct SshBlock {
    /// Counted from 0, in the order of first use.
    pub number: usize,
    /// Its `host` as it is written, which may be an alias from an ssh_config.
    pub alias: String,
    /// None if it is no object.
    pub route: Option<Result<Route, Unread>>,
    /// None if it names no host.
    pub destination: Option<Destination>,
}

/// The part of a route that tells one machine from another. Who logs in, and how, does not.
#[derive(Clone, Eq, Hash, PartialEq)]
pub(super) struct Destination {
    pub address: String,
    pub port: String,
    pub detours: Vec<String>,
}

impl SshBlocks {
    pub(super) fn new(ssh_configs: SshConfigs<'_>) -> Self {
        Self {
            routes: Routes::new(ssh_configs),
            by_text: HashMap::new(),
        }
    }

    pub(super) fn of(&mut self, instance: &Instance<'_>) -> Rc<SshBlock> {
        let number = self.by_text.len();
        let resolve = || {
            let block: Value = instance.ssh().parse().unwrap_or_default();
            let route = block.as_object().map(|block| self.routes.resolve(block));
            Rc::new(SshBlock {
                number,
                alias: block["host"].as_str().unwrap_or_default().to_owned(),
                destination: match &route {
                    Some(Ok(route)) => Destination::of_login(&route.login),
                    _ => Destination::as_written(&block),
                },
                route,
            })
        };
        Rc::clone(
            self.by_text
                .entry(instance.ssh().as_ptr())
                .or_insert_with(resolve),
        )
    }
}

impl Destination {
    fn of_login(login: &Login) -> Option<Self> {
        let target = login.target.as_ref()?;
        let hops = login
            .jump_hosts
            .iter()
            .map(|hop| hop.to_string().to_lowercase());
        Some(Self {
            address: target.host.to_lowercase(),
            port: target.port.to_string(),
            detours: hops.chain(login.proxy_command.iter().cloned()).collect(),
        })
    }

    /// For a block that cannot be used.
    fn as_written(block: &Value) -> Option<Self> {
        let host = block["host"].as_str().filter(|host| !host.is_empty())?;
        let is_set = |name: &&str| !block[name].is_null() && block[name] != false;
        let detours = DETOURS.into_iter().filter(is_set);
        Some(Self {
            address: unbracket(host).to_lowercase(),
            port: match &block["port"] {
                Value::Null => "22".into(),
                port => port.to_string(),
            },
            detours: detours
                .map(|name| format!("{name}={}", block[name]))
                .collect(),
        })
    }
}
