//! From a host's Ansible variables to its `ssh` block.

use std::collections::{BTreeSet, HashMap};

use muster_files as files;
use muster_proto::{Attributes, Endpoint, Reason, Unread};
use serde_json::{Value, json};

use super::ansible::Variables;
use super::document::Node;
use super::ssh_arguments::{self, Proxy, SshArguments};
use super::variable_files::VAULTED_FILE;
use muster_state::route::{jump, parse_port};
use muster_state::ssh_config::SshConfig;

/// What the command line and the environment say of logins.
#[derive(Default)]
pub struct Defaults {
    /// For hosts that have none in the inventory or in ssh_config.
    pub user: Option<String>,
    pub fallback_key: Option<String>,
    /// The ssh_config that `ssh` would read.
    pub ssh_config: Option<String>,
    /// For hosts that do not set `ansible_become`.
    pub sudo: bool,
    pub sudo_password_file: Option<String>,
    /// These two replace what the inventory says.
    pub key: Option<String>,
    pub known_hosts: Option<String>,
}

pub(super) struct Connections<'a> {
    defaults: &'a Defaults,
    configs: HashMap<String, Result<SshConfig, String>>,
    pub warnings: BTreeSet<String>,
}

fn unsupported(detail: String, advice: &str) -> Unread {
    Unread::new(Reason::Unsupported, detail, advice)
}

fn unusable(problem: impl std::fmt::Display) -> Unread {
    Unread::new(
        Reason::Settings,
        format!("The inventory's settings cannot be used: {problem}."),
        "Correct the inventory.",
    )
}

const LEAVE_OUT: &str =
    "muster logs in over SSH with a key, and becomes root with sudo. --limit leaves hosts out.";

impl<'a> Connections<'a> {
    pub(super) fn new(defaults: &'a Defaults) -> Self {
        Self {
            defaults,
            configs: HashMap::new(),
            warnings: BTreeSet::new(),
        }
    }

    pub(super) fn ssh_block(
        &mut self,
        name: &str,
        variables: &Variables,
    ) -> Result<Attributes, Unread> {
        let host = Host(variables);
        let defaults = self.defaults;
        for miscased in variables
            .keys()
            .filter(|name| name.contains(char::is_uppercase))
        {
            self.warnings.insert(format!(
                "{miscased} has no effect: as in Ansible, connection variables are in lower case."
            ));
        }
        host.refuse_other_transports()?;
        let arguments = host.arguments()?;
        let login = host
            .get(&["ansible_ssh_host", "ansible_host"])?
            .or(arguments.get("hostname"))
            .unwrap_or(name);
        let (user, address) = login
            .rsplit_once('@')
            .map_or((None, login), |(user, address)| (Some(user), address));
        let user = host
            .get(&["ansible_ssh_user", "ansible_user"])?
            .or(arguments.get("user"))
            .or(user);
        if user
            .into_iter()
            .chain([address])
            .any(|word| word.is_empty() || word.contains(char::is_whitespace))
        {
            return Err(unusable(
                "the address or the user is not one word; in an INI file, a comment needs a line of its own",
            ));
        }
        let port = host
            .get(&["ansible_ssh_port", "ansible_port"])?
            .or(arguments.get("port"));
        let key = match &defaults.key {
            Some(key) => Some(key.as_str()),
            None => host
                .get(&["ansible_ssh_private_key_file", "ansible_private_key_file"])?
                .or(arguments.get("identityfile")),
        };
        if let (None, Some(name)) = (
            key,
            host.has(&[
                "ansible_ssh_password",
                "ansible_ssh_pass",
                "ansible_password",
            ]),
        ) {
            return Err(unsupported(
                format!("{name} asks for a login with a password."),
                "Name a key with --identity.",
            ));
        }
        // /dev/null goes with turning the check off, which muster never does.
        let known_hosts = arguments
            .get("userknownhostsfile")
            .and_then(|it| it.split(' ').next())
            .filter(|it| *it != "/dev/null");

        let no_config = SshConfig::default();
        let (config_path, config) = self
            .config(&arguments)?
            .map_or((None, &no_config), |(path, it)| (Some(path), it));
        let configured = config.settings(address);
        let user = user.or(defaults
            .user
            .as_deref()
            .filter(|_| !configured.contains_key("user")));
        let is_sudo = host.sudo(defaults)?;
        let mut block = json!({
            "host": address,
            "port": port.map(parse_port).transpose().map_err(unusable)?,
            "user": user,
            "private_key_file": key.or(defaults.fallback_key.as_deref().filter(|_| !configured.contains_key("identityfile"))),
            "known_hosts_file": defaults.known_hosts.as_deref().or(known_hosts),
            "become": is_sudo,
            "become_password_file": defaults.sudo_password_file.as_ref().filter(|_| is_sudo),
            "ssh_config_file": config_path.filter(|_| !configured.is_empty()),
        });
        if let Some((setting, value)) = route(&arguments, config).map_err(unusable)? {
            block[setting] = value;
        }
        Ok(block.as_object().cloned().unwrap_or_default())
    }

    /// The file that `-F` names, or else the user's own if muster can follow it.
    fn config(&mut self, arguments: &SshArguments) -> Result<Option<(String, &SshConfig)>, Unread> {
        let named = arguments.get("F");
        let own = self
            .defaults
            .ssh_config
            .as_deref()
            .filter(|path| files::expand_home(path).exists());
        let Some(path) = named.or(own).filter(|path| *path != "none") else {
            return Ok(None);
        };
        match self
            .configs
            .entry(path.to_owned())
            .or_insert_with(|| SshConfig::load(path))
        {
            Ok(config) => Ok(Some((path.to_owned(), config))),
            Err(problem) if named.is_some() => Err(unusable(problem)),
            Err(problem) => {
                self.warnings
                    .insert(format!("Your ssh_config is not used: {problem}."));
                Ok(None)
            }
        }
    }
}

/// `jump_hosts` or `proxy_command`. A state's jump hosts are not looked up in ssh_config, so that is done here.
fn route(
    arguments: &SshArguments,
    config: &SshConfig,
) -> Result<Option<(&'static str, Value)>, String> {
    let hops = match (arguments.get("proxyjump"), arguments.get("proxycommand")) {
        (None, None) => return Ok(None),
        (Some("none"), None | Some("none")) | (None, Some("none")) => {
            return Ok(Some(("jump_hosts", json!([]))));
        }
        (Some(hops), None | Some("none")) => hops.to_owned(),
        (None | Some("none"), Some(line)) => match ssh_arguments::proxy(line)? {
            Proxy::JumpHost(hop) => hop,
            Proxy::Command(words) => return Ok(Some(("proxy_command", words.into()))),
        },
        (Some(_), Some(_)) => {
            return Err("the SSH arguments have both ProxyJump and ProxyCommand".into());
        }
    };
    let spell = |hop: Endpoint| {
        if hop.user.is_empty() {
            hop.to_string()
        } else {
            format!("{}@{hop}", hop.user)
        }
    };
    Ok(Some((
        "jump_hosts",
        jump::configured(&hops, &Endpoint::default(), config)?
            .into_iter()
            .map(spell)
            .collect(),
    )))
}

struct Host<'a>(&'a Variables);

impl<'a> Host<'a> {
    /// The first of `names` that is set.
    fn has(&self, names: &[&'static str]) -> Option<&'static str> {
        names.iter().copied().find(|name| {
            self.0
                .get(*name)
                .is_some_and(|it| *it != Node::Null && it.as_text() != Some(""))
        })
    }

    /// Its value. Errors name the variable, and never quote it.
    fn get(&self, names: &[&'static str]) -> Result<Option<&'a str>, Unread> {
        let Some(name) = self.has(names) else {
            return Ok(None);
        };
        let problem = match &self.0[name] {
            Node::Text(text) if text.contains("{{") || text.contains("{%") => "is a template",
            Node::Text(text) => return Ok(Some(text)),
            Node::Vaulted => "is encrypted with Ansible Vault",
            _ => return Err(unusable(format!("{name} is a list or a map"))),
        };
        let advice =
            "muster fills in no templates and opens no vaults. Give these variables plain values.";
        Err(unsupported(format!("{name} {problem}."), advice))
    }

    fn refuse_other_transports(&self) -> Result<(), Unread> {
        if let Some(path) = self.0.get(VAULTED_FILE).and_then(Node::as_text) {
            let detail = format!(
                "{path} is encrypted with Ansible Vault, and may hold connection settings."
            );
            return Err(unsupported(detail, super::LIST_IT));
        }
        match self
            .get(&["ansible_connection"])?
            .map(|it| it.trim_start_matches("ansible.builtin."))
        {
            None | Some("ssh" | "smart" | "paramiko" | "paramiko_ssh") => Ok(()),
            Some(other) => Err(unsupported(
                format!("ansible_connection is {other}."),
                LEAVE_OUT,
            )),
        }
    }

    fn arguments(&self) -> Result<SshArguments, Unread> {
        let mut words = Vec::new();
        for name in [
            "ansible_ssh_args",
            "ansible_ssh_common_args",
            "ansible_ssh_extra_args",
        ] {
            let split = shlex::split(self.get(&[name])?.unwrap_or_default());
            words.extend(split.ok_or_else(|| unusable(format!("{name} has an open quote")))?);
        }
        Ok(SshArguments::parse(words))
    }

    fn sudo(&self, defaults: &Defaults) -> Result<bool, Unread> {
        let is_wanted = match self
            .get(&["ansible_become"])?
            .map(str::to_lowercase)
            .as_deref()
        {
            None => defaults.sudo,
            Some("true" | "yes" | "on" | "1" | "y" | "t") => true,
            Some("false" | "no" | "off" | "0" | "n" | "f") => false,
            Some(_) => return Err(unusable("ansible_become is neither true nor false")),
        };
        if !is_wanted {
            return Ok(false);
        }
        for (name, supported) in [
            ("ansible_become_method", "sudo"),
            ("ansible_become_user", "root"),
        ] {
            if let Some(other) = self
                .get(&[name])?
                .filter(|it| it.trim_start_matches("ansible.builtin.") != supported)
            {
                return Err(unsupported(format!("{name} is {other}."), LEAVE_OUT));
            }
        }
        match self.has(&[
            "ansible_become_password",
            "ansible_become_pass",
            "ansible_sudo_pass",
        ]) {
            Some(name) if defaults.sudo_password_file.is_none() => Err(unsupported(
                format!(
                    "{name} is set, plain, templated or vaulted, and a state holds no password."
                ),
                "Put the sudo password in a file, and name that with --become-password-file.",
            )),
            _ => Ok(true),
        }
    }
}
