//! What Ansible's environment variables and `ansible.cfg` say of logins.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use ini::{Ini, ParseOption};
use muster_files as files;

/// One of Ansible's options, and all that can set it. In each list, the first that is set counts.
pub(super) struct AnsibleOption {
    pub variables: &'static [&'static str],
    pub environment: &'static [&'static str],
    /// `SECTION.KEY`
    pub keys: &'static [&'static str],
}

const fn option(
    variables: &'static [&'static str],
    environment: &'static [&'static str],
    keys: &'static [&'static str],
) -> AnsibleOption {
    AnsibleOption {
        variables,
        environment,
        keys,
    }
}

pub(super) const CONNECTION: AnsibleOption = option(
    &["ansible_connection"],
    &["ANSIBLE_TRANSPORT"],
    &["defaults.transport"],
);
pub(super) const HOST: AnsibleOption = option(&["ansible_ssh_host", "ansible_host"], &[], &[]);
pub(super) const PORT: AnsibleOption = option(
    &["ansible_ssh_port", "ansible_port"],
    &["ANSIBLE_REMOTE_PORT"],
    &["defaults.remote_port"],
);
pub(super) const USER: AnsibleOption = option(
    &["ansible_ssh_user", "ansible_user"],
    &["ANSIBLE_REMOTE_USER"],
    &["defaults.remote_user"],
);
pub(super) const KEY_FILE: AnsibleOption = option(
    &["ansible_ssh_private_key_file", "ansible_private_key_file"],
    &["ANSIBLE_PRIVATE_KEY_FILE"],
    &["defaults.private_key_file"],
);
pub(super) const KEY: AnsibleOption = option(
    &["ansible_ssh_private_key", "ansible_private_key"],
    &[],
    &[],
);
pub(super) const PASSWORD: AnsibleOption = option(
    &[
        "ansible_ssh_password",
        "ansible_ssh_pass",
        "ansible_password",
    ],
    &[],
    &[],
);
pub(super) const TIMEOUT: AnsibleOption = option(
    &["ansible_ssh_timeout", "ansible_timeout"],
    &["ANSIBLE_SSH_TIMEOUT", "ANSIBLE_TIMEOUT"],
    &["ssh_connection.timeout", "defaults.timeout"],
);
pub(super) const SSH_PROGRAM: AnsibleOption = option(
    &["ansible_ssh_executable"],
    &["ANSIBLE_SSH_EXECUTABLE"],
    &["ssh_connection.ssh_executable"],
);
pub(super) const SSH_ARGS: AnsibleOption = option(
    &["ansible_ssh_args"],
    &["ANSIBLE_SSH_ARGS"],
    &["ssh_connection.ssh_args"],
);
pub(super) const COMMON_ARGS: AnsibleOption = option(
    &["ansible_ssh_common_args"],
    &["ANSIBLE_SSH_COMMON_ARGS"],
    &["ssh_connection.ssh_common_args"],
);
pub(super) const EXTRA_ARGS: AnsibleOption = option(
    &["ansible_ssh_extra_args"],
    &["ANSIBLE_SSH_EXTRA_ARGS"],
    &["ssh_connection.ssh_extra_args"],
);
pub(super) const BECOME: AnsibleOption = option(
    &["ansible_become"],
    &["ANSIBLE_BECOME"],
    &["privilege_escalation.become"],
);
pub(super) const BECOME_METHOD: AnsibleOption = option(
    &["ansible_become_method"],
    &["ANSIBLE_BECOME_METHOD"],
    &["privilege_escalation.become_method"],
);
pub(super) const BECOME_USER: AnsibleOption = option(
    &["ansible_sudo_user", "ansible_become_user"],
    &["ANSIBLE_SUDO_USER", "ANSIBLE_BECOME_USER"],
    &[
        "sudo_become_plugin.user",
        "privilege_escalation.become_user",
    ],
);
pub(super) const BECOME_PROGRAM: AnsibleOption = option(
    &["ansible_sudo_exe", "ansible_become_exe"],
    &["ANSIBLE_SUDO_EXE", "ANSIBLE_BECOME_EXE"],
    &[
        "sudo_become_plugin.executable",
        "privilege_escalation.become_exe",
    ],
);
pub(super) const BECOME_PASSWORD: AnsibleOption = option(
    &[
        "ansible_sudo_pass",
        "ansible_become_pass",
        "ansible_become_password",
    ],
    &[],
    &[],
);
const HASH_BEHAVIOUR: AnsibleOption = option(
    &[],
    &["ANSIBLE_HASH_BEHAVIOUR"],
    &["defaults.hash_behaviour"],
);
const VAULT_PASSWORD_FILE: AnsibleOption = option(
    &[],
    &["ANSIBLE_VAULT_PASSWORD_FILE"],
    &["defaults.vault_password_file"],
);
const VAULT_IDENTITIES: AnsibleOption = option(
    &[],
    &["ANSIBLE_VAULT_IDENTITY_LIST"],
    &["defaults.vault_identity_list"],
);

/// The default is that of a machine without Ansible.
#[derive(Default)]
pub struct AnsibleConfig {
    path: PathBuf,
    text: String,
    ini: Ini,
    has_environment: bool,
}

/// An option's value, as text.
pub(super) struct Setting {
    pub value: String,
    /// The variable or key that set it.
    pub name: &'static str,
    /// For people, such as `hosts.ini line 3 (ansible_port)`.
    pub origin: String,
    pub is_from_vault: bool,
}

impl AnsibleConfig {
    /// The one that Ansible would use here.
    pub fn discover() -> anyhow::Result<Self> {
        let named = std::env::var("ANSIBLE_CONFIG").map(|path| files::expand_home(&path));
        let named = named.map(|it| {
            if it.is_dir() {
                it.join("ansible.cfg")
            } else {
                it
            }
        });
        // Ansible trusts no file that any user could have put here.
        let is_guarded = |it: std::fs::Metadata| it.permissions().mode() & 0o002 == 0;
        let here = Path::new(".").metadata().is_ok_and(is_guarded);
        let here = here.then(|| PathBuf::from("ansible.cfg"));
        let usual = ["~/.ansible.cfg", "/etc/ansible/ansible.cfg"].map(files::expand_home);
        let mut paths = named.into_iter().chain(here).chain(usual);
        let config = match paths.find(|path| path.is_file()) {
            Some(path) => Self::open(&path)?,
            None => Self::default(),
        };
        Ok(Self {
            has_environment: true,
            ..config
        })
    }

    /// Without the environment.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let unusable = || format!("Ansible's configuration {} cannot be used", path.display());
        let text = files::read_settings(path).with_context(unusable)?;
        let as_python_reads_it = ParseOption {
            enabled_quote: false,
            enabled_escape: false,
            enabled_indented_mutiline_value: true,
            ..ParseOption::default()
        };
        let ini = Ini::load_from_str_opt(&without_comments(&text), as_python_reads_it);
        Ok(Self {
            path: path.to_owned(),
            ini: ini.with_context(unusable)?,
            text,
            has_environment: false,
        })
    }

    pub(super) fn get(&self, option: &AnsibleOption) -> Option<Setting> {
        let mut keys = option.keys.iter();
        self.in_environment(option)
            .or_else(|| keys.find_map(|key| self.in_file(key)))
    }

    /// A path in the file is relative to the file's folder.
    pub(super) fn path(&self, option: &AnsibleOption) -> Option<Setting> {
        let mut setting = self.get(option)?;
        if self.in_environment(option).is_none() && !setting.value.starts_with('~') {
            let path = self.path.with_file_name(&setting.value);
            setting.value = path.to_string_lossy().into_owned();
        }
        Some(setting)
    }

    pub(super) fn merges_maps(&self) -> bool {
        self.get(&HASH_BEHAVIOUR)
            .is_some_and(|it| it.value == "merge")
    }

    pub(super) fn vault_password_files(&self) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(self.path(&VAULT_PASSWORD_FILE).map(|it| it.value));
        if let Some(identities) = self.get(&VAULT_IDENTITIES) {
            for identity in identities.value.split(',') {
                let path = identity.split_once('@').map_or(identity, |(_, path)| path);
                paths.push(path.trim().to_owned());
            }
        }
        paths.iter().map(|path| files::expand_home(path)).collect()
    }

    fn in_environment(&self, option: &AnsibleOption) -> Option<Setting> {
        let mut names = option.environment.iter().filter(|_| self.has_environment);
        names.find_map(|name| {
            Some(Setting {
                value: std::env::var(name).ok()?,
                name,
                origin: format!("the environment ({name})"),
                is_from_vault: false,
            })
        })
    }

    fn in_file(&self, key: &'static str) -> Option<Setting> {
        let (section, name) = key.split_once('.')?;
        let mut entries = self.ini.section(Some(section))?.iter();
        let (_, value) = entries.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        let unquoted = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
        let line = self.line_of(section, name);
        Some(Setting {
            value: unquoted('"').or(unquoted('\'')).unwrap_or(value).into(),
            name,
            origin: format!("{} line {line} ({name})", self.path.display()),
            is_from_vault: false,
        })
    }

    fn line_of(&self, section: &str, name: &str) -> usize {
        let heading = format!("[{section}]");
        let lines = (1..).zip(self.text.lines().map(str::trim));
        let mut lines = lines.skip_while(|(_, line)| !line.starts_with(&heading));
        let is_key = |key: &str| key.trim().eq_ignore_ascii_case(name);
        let found = lines.find(|(_, line)| line.split(['=', ':']).next().is_some_and(is_key));
        found.map_or(0, |(number, _)| number)
    }
}

/// Ansible allows a comment to be indented, and one with `;` to follow a value.
fn without_comments(text: &str) -> String {
    let mut kept = String::new();
    for line in text.lines() {
        if !line.trim_start().starts_with(['#', ';']) {
            let end = [" ;", "\t;"]
                .iter()
                .filter_map(|mark| line.find(mark))
                .min();
            kept += &line[..end.unwrap_or(line.len())];
        }
        kept.push('\n');
    }
    kept
}
