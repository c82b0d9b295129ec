//! From a step's `ssh` block, and the ssh_config file that it names, to a login.

pub mod jump;
pub mod proxy;

use std::collections::HashMap;
use std::time::Duration;

use muster_proto::address::unbracket;
use muster_proto::{Attributes, Endpoint, Login, Reason, Sudo, Unread};
use serde_json::Value;

use crate::ssh_config::{Settings, SshConfig, unquote, words};

/// Which ssh_config a step gets whose `ssh` block names one.
#[derive(Clone, Copy)]
pub enum SshConfigs<'a> {
    /// The file that it names.
    AsNamed,
    /// This text, whatever it names. No path from the state is opened.
    Only(Option<&'a str>),
}

/// The longest that a refresh waits for a host to answer.
const WINDOW: Duration = Duration::from_secs(10);

const KNOWN_SETTINGS: [&str; 20] = [
    "agent",
    "become",
    "become_password_file",
    "confirm_after",
    "container",
    "container_engine",
    "controller",
    "host",
    "host_key",
    "jump_hosts",
    "known_hosts_file",
    "kube_context",
    "kube_namespace",
    "legacy_algorithms",
    "port",
    "private_key_file",
    "proxy_command",
    "ssh_config_file",
    "timeout",
    "user",
];

#[derive(Clone)]
pub(crate) struct Route {
    pub login: Login,
    pub window: Duration,
    pub sudo: Option<Sudo>,
}

/// Reads each ssh_config file once.
#[derive(Default)]
pub(crate) struct Routes {
    configs: HashMap<String, Result<SshConfig, String>>,
    /// Stands in for every file.
    only_config: Option<Result<SshConfig, Unread>>,
}

impl Routes {
    pub(crate) fn new(configs: SshConfigs<'_>) -> Self {
        let in_project = |problem: String| {
            Unread::new(
                Reason::Settings,
                format!("{problem}."),
                "Give the project an `ssh_config` with no `Include`.",
            )
        };
        let only_config = match configs {
            SshConfigs::AsNamed => None,
            SshConfigs::Only(Some(text)) => {
                Some(SshConfig::parse("The project's ssh_config", text))
            }
            SshConfigs::Only(None) => Some(Err(
                "The step names an ssh_config file, and the project has none".into(),
            )),
        };
        Self {
            only_config: only_config.map(|config| config.map_err(in_project)),
            ..Self::default()
        }
    }

    pub(crate) fn resolve(&mut self, block: &Attributes) -> Result<Route, Unread> {
        let block = Block(block);
        block.refuse_unsupported()?;
        let no_config = SshConfig::default();
        let config = match (
            block.text("ssh_config_file").map_err(bad_block)?,
            &self.only_config,
        ) {
            (None, _) => &no_config,
            (Some(_), Some(only)) => only.as_ref().map_err(Clone::clone)?,
            (Some(path), None) => {
                let entry = self.configs.entry(path.to_owned());
                entry
                    .or_insert_with(|| SshConfig::load(path))
                    .as_ref()
                    .map_err(bad_config)?
            }
        };
        block.route(config).map_err(bad_block)
    }
}

fn bad_block(problem: String) -> Unread {
    Unread::new(
        Reason::Settings,
        format!("The SSH settings cannot be used: {problem}."),
        "Correct the host's `ssh` block or its ssh_config entry.",
    )
}

fn bad_config(problem: &String) -> Unread {
    Unread::new(
        Reason::Settings,
        format!("ssh_config {problem}."),
        "Correct the file, or run muster where Conn3x runs: relative paths start in the current folder.",
    )
}

struct Block<'a>(&'a Attributes);

impl<'a> Block<'a> {
    fn refuse_unsupported(&self) -> Result<(), Unread> {
        let is_unknown = |(name, value): &(&String, &Value)| {
            !value.is_null() && !KNOWN_SETTINGS.contains(&name.as_str())
        };
        let detail = if let Some((name, _)) = self.0.iter().find(is_unknown) {
            format!("The `ssh` block sets `{name}`, which muster does not know.")
        } else if self.flag("controller").map_err(bad_block)? {
            "The `controller` transport runs steps on the machine running Conn3x.".into()
        } else if self.text("container").map_err(bad_block)?.is_some() {
            "The `container` transport runs steps through a container engine.".into()
        } else {
            return Ok(());
        };
        Err(Unread::unsupported(detail))
    }

    fn route(&self, config: &SshConfig) -> Result<Route, String> {
        let alias = self.text("host")?.ok_or("`host` is not set")?;
        let settings = config.settings(alias);
        let target = self.target(alias, &settings)?;
        let configured = |keyword| {
            let value = settings.get(keyword).copied();
            value.filter(|value| !unquote(value).eq_ignore_ascii_case("none"))
        };

        let mut login = Login::default();
        match (self.list("proxy_command")?, self.list("jump_hosts")?) {
            (Some(_), Some(_)) => {
                return Err("`proxy_command` and `jump_hosts` are both set".into());
            }
            (Some(command), None) if command.is_empty() => {
                return Err("`proxy_command` is empty".into());
            }
            (Some(command), None) => {
                login.proxy_command = command.into_iter().map(str::to_owned).collect()
            }
            (None, Some(hops)) => login.jump_hosts = jump::literal(&hops, &target)?,
            (None, None) => match (configured("proxycommand"), configured("proxyjump")) {
                (Some(_), Some(_)) => {
                    return Err(format!("{alias} has both ProxyCommand and ProxyJump"));
                }
                (Some(line), None) => login.proxy_command = proxy::split(line)?,
                (None, Some(hops)) => login.jump_hosts = jump::configured(hops, &target, config)?,
                (None, None) => {}
            },
        }
        login.target = Some(target);
        login.expanded_proxy_command()?;

        let password_file = self.text("become_password_file")?.map(str::to_owned);
        Ok(Route {
            login,
            window: window(self.text("timeout")?),
            sudo: self.flag("become")?.then_some(Sudo { password_file }),
        })
    }

    fn target(&self, alias: &str, settings: &Settings<'_>) -> Result<Endpoint, String> {
        let configured = |keyword| settings.get(keyword).map(|value| unquote(value));
        let port = match (self.get("port"), configured("port")) {
            (Some(port), _) => parse_port(&port.to_string())?,
            (None, Some(port)) => parse_port(port)?,
            (None, None) => 22,
        };
        let user = self.text("user")?.or(configured("user"));
        let identity_file = self
            .text("private_key_file")?
            .or(configured("identityfile"));
        let known_hosts_file = self
            .text("known_hosts_file")?
            .map(str::to_owned)
            .or_else(|| {
                words(settings.get("userknownhostsfile")?)
                    .into_iter()
                    .next()
            });
        Ok(Endpoint {
            host: unbracket(configured("hostname").unwrap_or(alias)).to_owned(),
            port,
            user: user.ok_or("no user is set")?.to_owned(),
            identity_file: identity_file.map(str::to_owned),
            known_hosts_file: known_hosts_file.unwrap_or_else(|| "~/.ssh/known_hosts".into()),
            pinned_host_key: self.text("host_key")?.map(str::to_owned),
            legacy_algorithms: self.flag("legacy_algorithms")?,
            openssh: None,
        })
    }

    fn get(&self, name: &str) -> Option<&'a Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    fn typed<T>(
        &self,
        name: &str,
        kind: &str,
        convert: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let converted = |value| convert(value).ok_or_else(|| format!("`{name}` is not {kind}"));
        self.get(name).map(converted).transpose()
    }

    fn text(&self, name: &str) -> Result<Option<&'a str>, String> {
        Ok(self
            .typed(name, "a string", Value::as_str)?
            .filter(|text| !text.is_empty()))
    }

    fn flag(&self, name: &str) -> Result<bool, String> {
        Ok(self
            .typed(name, "true or false", Value::as_bool)?
            .unwrap_or(false))
    }

    fn list(&self, name: &str) -> Result<Option<Vec<&'a str>>, String> {
        self.typed(name, "a list of strings", |value| {
            value.as_array()?.iter().map(Value::as_str).collect()
        })
    }
}

pub fn parse_port(text: &str) -> Result<u32, String> {
    match text.parse() {
        Ok(port @ 1..=65535) => Ok(port),
        _ => Err(format!("port {text} is not a whole number from 1 to 65535")),
    }
}

/// As in Conn3x, a timeout that cannot be parsed is the default one, which is above the window.
fn window(timeout: Option<&str>) -> Duration {
    let nanoseconds = timeout.and_then(|text| go_parse_duration::parse_duration(text).ok());
    match nanoseconds.and_then(|nanoseconds| u64::try_from(nanoseconds).ok()) {
        None | Some(0) => WINDOW,
        Some(nanoseconds) => Duration::from_nanos(nanoseconds).min(WINDOW),
    }
}

#[cfg(test)]
mod tests;
