//! From a step's `ssh` block, and the ssh_config file that it names, to a login, as Conn3x has it.

mod jump;
mod ssh_config;

use std::collections::HashMap;
use std::time::Duration;

use go_duration::GoDuration;
use muster_proto::address::unbracket;
use muster_proto::{Attributes, Endpoint, Reason, Sudo, Unread};
use serde_json::Value;

use super::address::parse_port;
use super::itinerary::{DEFAULT, Hop, Itinerary};
use super::{PROJECT_CONFIG, SshConfigs, WINDOW, proxy};
use ssh_config::{Settings, SshConfig, words};

/// The origin of what the state says.
const BLOCK: &str = "the step's ssh block";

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

/// Reads each ssh_config file once.
#[derive(Default)]
pub(super) struct Resolver {
    configs: HashMap<String, Result<SshConfig, String>>,
    /// Stands in for every file.
    only_config: Option<Result<SshConfig, Unread>>,
}

impl Resolver {
    pub(super) fn new(configs: SshConfigs<'_>) -> Self {
        let in_project = |problem: String| {
            Unread::new(
                Reason::Settings,
                format!("{problem}."),
                "Give the project an `ssh_config` with no `Include`.",
            )
        };
        let only_config = match configs {
            SshConfigs::Local { .. } => None,
            SshConfigs::Only(Some(text)) => Some(SshConfig::parse(PROJECT_CONFIG, text)),
            SshConfigs::Only(None) => Some(Err(
                "The step names an ssh_config file, and the project has none".into(),
            )),
        };
        Self {
            only_config: only_config.map(|config| config.map_err(in_project)),
            ..Self::default()
        }
    }

    pub(super) fn resolve(&mut self, block: &Attributes) -> Result<Itinerary, Unread> {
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
        block.itinerary(config).map_err(bad_block)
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

    fn itinerary(&self, config: &SshConfig) -> Result<Itinerary, String> {
        let alias = self.text("host")?.ok_or("`host` is not set")?;
        let settings = config.settings(alias);
        let mut target = self.target(alias, &settings)?;
        let configured = |keyword| settings.get(keyword).filter(|it| !it.is_none());

        let mut hops = Vec::new();
        let mut proxy_command = Vec::new();
        match (self.list("proxy_command")?, self.list("jump_hosts")?) {
            (Some(_), Some(_)) => {
                return Err("`proxy_command` and `jump_hosts` are both set".into());
            }
            (Some(command), None) if command.is_empty() => {
                return Err("`proxy_command` is empty".into());
            }
            (Some(command), None) => {
                target.note("ProxyCommand", command.join(" "), BLOCK);
                proxy_command = command.into_iter().map(str::to_owned).collect();
            }
            (None, Some(list)) => {
                target.note("ProxyJump", list.join(","), BLOCK);
                hops = jump::literal(&list, &target.endpoint)?;
            }
            (None, None) => match (configured("ProxyCommand"), configured("ProxyJump")) {
                (Some(_), Some(_)) => {
                    return Err(format!("{alias} has both ProxyCommand and ProxyJump"));
                }
                (Some(line), None) => {
                    target.note("ProxyCommand", &line.text, &line.origin);
                    proxy_command = proxy::split(&line.text)?;
                }
                (None, Some(list)) => {
                    target.note("ProxyJump", list.value(), &list.origin);
                    hops = jump::configured(list, &target.endpoint, config)?;
                }
                (None, None) => {}
            },
        }
        hops.push(target);

        let password_file = self.text("become_password_file")?.map(str::to_owned);
        let itinerary = Itinerary {
            hops,
            proxy_command,
            window: window(self.text("timeout")?),
            sudo: self.flag("become")?.then_some(Sudo { password_file }),
        };
        itinerary.login().expanded_proxy_command()?;
        Ok(itinerary)
    }

    fn target(&self, alias: &str, settings: &Settings<'_>) -> Result<Hop, String> {
        let mut hop = Hop::default();
        let port = self.get("port").map(Value::to_string);
        hop.note("Host", alias, BLOCK);
        let host = choose(&mut hop, "HostName", None, BLOCK, settings);
        let port = choose(&mut hop, "Port", port.as_deref(), BLOCK, settings);
        let port = port.unwrap_or_else(|| hop.note("Port", "22", DEFAULT));
        let user = choose(&mut hop, "User", self.text("user")?, BLOCK, settings);
        let key = self.text("private_key_file")?;
        let key = choose(&mut hop, "IdentityFile", key, BLOCK, settings);
        if key.is_none() {
            hop.note("IdentityAgent", "SSH_AUTH_SOCK", DEFAULT);
        }
        hop.endpoint = Endpoint {
            host: unbracket(host.unwrap_or(alias)).to_owned(),
            port: parse_port(port)?,
            user: user.ok_or("no user is set")?.to_owned(),
            identity_file: key.map(str::to_owned),
            known_hosts_file: self.known_hosts_file(&mut hop, settings)?,
            pinned_host_key: self.text("host_key")?.map(str::to_owned),
            legacy_algorithms: self.flag("legacy_algorithms")?,
            openssh: None,
            approved_host_key: None,
        };
        for name in ["host_key", "legacy_algorithms", "timeout"] {
            match self.get(name) {
                Some(Value::String(text)) => _ = hop.note(name, text, BLOCK),
                Some(Value::Bool(true)) => _ = hop.note(name, true, BLOCK),
                _ => {}
            }
        }
        Ok(hop)
    }

    fn known_hosts_file(&self, hop: &mut Hop, settings: &Settings<'_>) -> Result<String, String> {
        const NAME: &str = "UserKnownHostsFile";
        let first_configured = settings
            .get(NAME)
            .and_then(|it| Some((words(&it.text).into_iter().next()?, &it.origin)));
        Ok(match (self.text("known_hosts_file")?, first_configured) {
            (Some(path), _) => hop.note(NAME, path.to_owned(), BLOCK),
            (None, Some((path, origin))) => hop.note(NAME, path, origin),
            (None, None) => hop.note(NAME, "~/.ssh/known_hosts".to_owned(), DEFAULT),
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

/// What is `given` at `origin` wins over ssh_config. The choice is noted in `hop`.
fn choose<'a>(
    hop: &mut Hop,
    keyword: &'static str,
    given: Option<&'a str>,
    origin: impl ToString,
    settings: &Settings<'a>,
) -> Option<&'a str> {
    match given {
        Some(value) => Some(hop.note(keyword, value, origin)),
        None => {
            let configured = *settings.get(keyword)?;
            Some(hop.note(keyword, configured.value(), &configured.origin))
        }
    }
}

/// As in Conn3x, a timeout that cannot be parsed is the default one, which is above the window.
fn window(timeout: Option<&str>) -> Duration {
    let timeout = timeout.and_then(|text| text.parse::<GoDuration>().ok());
    match timeout.and_then(|timeout| u64::try_from(timeout.nanoseconds()).ok()) {
        None | Some(0) => WINDOW,
        Some(nanoseconds) => Duration::from_nanos(nanoseconds).min(WINDOW),
    }
}

#[cfg(test)]
mod tests;
