//! From a host's variables to the `ssh` command that Ansible would run for it.

use std::path::PathBuf;
use std::sync::Arc;

use muster_proto::{Reason, Unread};
use muster_state::BaselineBlock;
use muster_state::openssh::{Arguments, Invocation};

use super::config::{self, AnsibleConfig, AnsibleOption, Setting};
use super::document::Node;
use super::template::{self, Fleet, Problem};
use super::variables::Host;
use super::vault;

const LEAVE_OUT: &str =
    "muster logs in over SSH with a key, and becomes root with sudo. --limit leaves hosts out.";

/// What the command line and Ansible's configuration say of logins.
#[derive(Default)]
pub struct Defaults {
    /// For hosts that have none in the inventory or in ssh_config.
    pub user: Option<String>,
    /// For hosts that do not set `ansible_become`.
    pub sudo: bool,
    pub sudo_password_file: Option<String>,
    /// These two replace what the inventory says.
    pub key: Option<String>,
    pub known_hosts: Option<String>,
    pub vault_password_files: Vec<PathBuf>,
    /// Whether a variable file that no password opens is taken to be empty.
    pub skips_vaulted: bool,
    pub ansible: AnsibleConfig,
    pub detached: Option<Detached>,
}

/// What stands in for this machine's own settings where those must have no say, as on a controller.
#[derive(Default)]
pub struct Detached {
    pub ssh_config: Option<String>,
    /// For templates that look up a variable.
    pub environment: std::collections::BTreeMap<String, String>,
    pub vault_password: Option<String>,
}

pub(super) struct Connection<'a> {
    pub fleet: &'a Arc<Fleet>,
    /// The host's, among the fleet's.
    pub position: usize,
    pub defaults: &'a Defaults,
}

pub(super) struct Login {
    pub block: BaselineBlock,
    /// The variable that has a proxy command with text from a vault, if one does.
    pub vaulted_command: Option<&'static str>,
}

fn unsupported(setting: &Setting) -> Unread {
    let detail = format!("{} is {}.", setting.name, setting.value);
    Unread::new(Reason::Unsupported, detail, LEAVE_OUT)
}

fn unusable(origin: &str, problem: &str) -> Unread {
    let detail = format!("{origin} {problem}.");
    Unread::new(Reason::Settings, detail, "Correct the inventory.")
}

impl Connection<'_> {
    pub(super) fn login(&self, own_name: Option<&String>) -> Result<Login, Unread> {
        let (name, host) = self.host();
        if let Some(problem) = host.problem() {
            return Err(problem.clone());
        }
        let named_at = host.source.place(host.line);
        // A slash ends the host's part of an instance key.
        if name.len() > 255 || name.contains(|c: char| c.is_control() || "/\u{fffd}".contains(c)) {
            return Err(unusable(
                &named_at,
                "has a host name with a slash, a control character, a wrong encoding or over 255 bytes",
            ));
        }
        let (destination, destination_origin) = match self.word(&config::HOST)? {
            Some(address) => (address.value, address.origin),
            None => (name.clone(), named_at),
        };
        let mut vaulted_command = None;
        let openssh = Invocation {
            destination,
            destination_origin,
            arguments: self.arguments(&mut vaulted_command)?,
            default_user: self.defaults.user.as_ref().or(own_name).cloned(),
            identity_file: self.defaults.key.clone(),
            known_hosts_file: self.defaults.known_hosts.clone(),
            required_config: None,
        };
        self.require_a_key_file(&openssh)?;
        let sudo = self.sudo()?;
        let block = BaselineBlock {
            openssh,
            sudo,
            become_password_file: self.defaults.sudo_password_file.clone().filter(|_| sudo),
        };
        Ok(Login {
            block,
            vaulted_command,
        })
    }

    /// In Ansible's order. For ssh, the first value of an option counts.
    fn arguments(
        &self,
        vaulted_command: &mut Option<&'static str>,
    ) -> Result<Vec<Arguments>, Unread> {
        let mut split = |setting: Setting| {
            if setting.is_from_vault && setting.value.to_lowercase().contains("proxycommand") {
                *vaulted_command = Some(setting.name);
            }
            match shlex::split(&setting.value) {
                Some(words) => Ok(Arguments {
                    words,
                    origin: setting.origin,
                }),
                None => Err(unusable(&setting.origin, "has an open quote")),
            }
        };
        let option = |keyword: &str, setting: Option<Setting>| {
            setting.map(|Setting { value, origin, .. }| Arguments {
                words: vec!["-o".into(), format!("{keyword}=\"{value}\"")],
                origin,
            })
        };
        let mut arguments = Vec::from_iter(self.transport_arguments()?);
        arguments.extend(self.get(&config::SSH_ARGS)?.map(&mut split).transpose()?);
        arguments.extend(option("Port", self.word(&config::PORT)?));
        arguments.extend(option("IdentityFile", self.key_file()?));
        arguments.extend(option("User", self.user()?));
        arguments.extend(option("ConnectTimeout", self.word(&config::TIMEOUT)?));
        for later in [&config::COMMON_ARGS, &config::EXTRA_ARGS] {
            arguments.extend(self.get(later)?.map(&mut split).transpose()?);
        }
        Ok(arguments)
    }

    fn transport_arguments(&self) -> Result<Option<Arguments>, Unread> {
        self.require(&config::SSH_PROGRAM, "ssh")?;
        let Some(connection) = self.get(&config::CONNECTION)? else {
            return Ok(None);
        };
        match short_name(&connection.value) {
            "ssh" | "smart" => Ok(None),
            // It reads no ssh_config.
            "paramiko" | "paramiko_ssh" => Ok(Some(Arguments {
                words: vec!["-F".into(), "none".into()],
                origin: connection.origin,
            })),
            _ => Err(unsupported(&connection)),
        }
    }

    /// As Ansible's own flag does, `--user` replaces the one in its configuration.
    fn user(&self) -> Result<Option<Setting>, Unread> {
        if self.defaults.user.is_some() && self.variable(&config::USER)?.is_none() {
            return Ok(None);
        }
        self.word(&config::USER)
    }

    fn key_file(&self) -> Result<Option<Setting>, Unread> {
        if self.defaults.key.is_some() {
            return Ok(None);
        }
        let variable = self.variable(&config::KEY_FILE)?;
        let setting = variable.or_else(|| self.config()?.path(&config::KEY_FILE));
        Ok(setting.filter(|it| !it.value.is_empty()))
    }

    fn require_a_key_file(&self, invocation: &Invocation) -> Result<(), Unread> {
        let detail = match (self.has(&config::PASSWORD), self.has(&config::KEY)) {
            (Some(name), _) => format!("{name} asks for a login with a password."),
            (_, Some(name)) => format!("{name} holds a key, and a state holds none."),
            (None, None) => return Ok(()),
        };
        if invocation.names_a_key() {
            return Ok(());
        }
        let advice = "Name a key with --identity.";
        Err(Unread::new(Reason::Unsupported, detail, advice))
    }

    fn sudo(&self) -> Result<bool, Unread> {
        let setting = if self.defaults.sudo {
            self.variable(&config::BECOME)?
        } else {
            self.get(&config::BECOME)?
        };
        let is_wanted = match setting.filter(|it| !it.value.is_empty()) {
            None => self.defaults.sudo,
            Some(setting) => template::as_bool(&setting.value)
                .ok_or_else(|| unusable(&setting.origin, "is neither true nor false"))?,
        };
        if !is_wanted {
            return Ok(false);
        }
        self.require(&config::BECOME_METHOD, "sudo")?;
        self.require(&config::BECOME_PROGRAM, "sudo")?;
        self.require(&config::BECOME_USER, "root")?;
        match self.has(&config::BECOME_PASSWORD) {
            Some(name) if self.defaults.sudo_password_file.is_none() => Err(Unread::new(
                Reason::Unsupported,
                format!("{name} is set, and a state holds no password."),
                "Put the sudo password in a file, and name that with --become-password-file.",
            )),
            _ => Ok(true),
        }
    }

    fn require(&self, option: &AnsibleOption, supported: &str) -> Result<(), Unread> {
        match self.get(option)? {
            Some(other) if short_name(&other.value) != supported => Err(unsupported(&other)),
            _ => Ok(()),
        }
    }

    fn host(&self) -> (&String, &Host) {
        let host = self.fleet.hosts.get_index(self.position);
        host.expect("the position is one of the fleet's")
    }

    fn config(&self) -> Option<&AnsibleConfig> {
        Some(&self.defaults.ansible).filter(|_| !self.host().1.is_alias)
    }

    /// The variable that sets an option, which is not evaluated.
    fn has(&self, option: &AnsibleOption) -> Option<&'static str> {
        let is_set = |value: &Node| *value != Node::Null && value.as_text() != Some("");
        let mut names = option.variables.iter().copied();
        names.find(|name| {
            self.host()
                .1
                .all(name)
                .next()
                .is_some_and(|it| is_set(&it.value))
        })
    }

    fn word(&self, option: &AnsibleOption) -> Result<Option<Setting>, Unread> {
        match self.get(option)? {
            Some(setting) if setting.value.contains(char::is_whitespace) => Err(unusable(
                &setting.origin,
                "is not one word; in an INI file, a comment needs a line of its own",
            )),
            setting => Ok(setting),
        }
    }

    /// A variable that is empty still hides the configuration.
    fn get(&self, option: &AnsibleOption) -> Result<Option<Setting>, Unread> {
        let variable = self.variable(option)?;
        let mut setting = variable.or_else(|| self.config()?.get(option));
        if let Some(setting) = &mut setting {
            setting.value = setting.value.trim().to_owned();
        }
        Ok(setting.filter(|it| !it.value.is_empty()))
    }

    /// Errors name the variable, and never quote it.
    fn variable(&self, option: &AnsibleOption) -> Result<Option<Setting>, Unread> {
        for name in option.variables {
            let Some(variable) = self.host().1.all(name).next() else {
                continue;
            };
            let origin = variable.origin(name);
            let evaluated = self.fleet.evaluate(self.position, name).map_err(|problem| {
                let (problem, advice) = match problem {
                    Problem::Vaulted(problem) => (problem, vault::PASSWORD_ADVICE),
                    Problem::Template(problem) => (
                        problem,
                        "muster knows the inventory's variables, but no facts and none of a playbook. Give it a value that needs only those.",
                    ),
                };
                Unread::new(Reason::Unsupported, format!("{origin} {problem}."), advice)
            })?;
            if let Some(value) = evaluated.value {
                let text = template::as_text(&value);
                return Ok(Some(Setting {
                    value: text.map_err(|_| unusable(&origin, "is a list or a map"))?,
                    name,
                    origin,
                    is_from_vault: evaluated.is_from_vault,
                }));
            }
        }
        Ok(None)
    }
}

/// A plugin without its collection, or a program without its folder.
fn short_name(name: &str) -> &str {
    let prefixes = ["ansible.builtin.", "ansible.legacy.", "/usr/bin/", "/bin/"];
    let mut stripped = prefixes.iter().filter_map(|it| name.strip_prefix(it));
    stripped.next().unwrap_or(name)
}
