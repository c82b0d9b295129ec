//! Which hosts there are, their groups, and how to log in to each.

mod ansible;
mod connection;
mod document;
mod ini;
mod pattern;
mod ssh_arguments;
mod tree;
mod variable_files;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, bail, ensure};
use muster_files as files;
use muster_proto::{Attributes, Unread};
use regex::Regex;

use ansible::{Ansible, Variables};
use connection::Connections;
pub use connection::Defaults;
use document::Node;
use muster_state::ssh_config::SshConfig;

const MAX_BYTES: u64 = 256 << 20;
const LIST_IT: &str = "Pipe in what Ansible makes of it: ansible-inventory -i SOURCE --list | muster baseline --inventory - ...";

pub struct Inventory {
    pub(super) hosts: Vec<Host>,
    pub(super) groups: BTreeSet<String>,
    pub(super) warnings: Vec<String>,
}

pub(super) struct Host {
    pub name: String,
    /// With their parents.
    pub groups: BTreeSet<String>,
    /// The host's `ssh` block, or why it can have none.
    pub ssh: Result<Attributes, Unread>,
}

#[derive(Debug, PartialEq)]
enum Format {
    Json,
    Yaml,
    SshConfig,
    Ini,
    List,
}

impl Inventory {
    /// Reads a file, a folder of them, or standard input for `-`.
    pub fn open(path: &Path, defaults: &Defaults) -> anyhow::Result<Self> {
        let read = || {
            let mut ansible = Ansible::default();
            let mut has_variable_files = path != Path::new("-");
            for file in sources(path)? {
                let added = add_source(&mut ansible, &file);
                has_variable_files &= if file == path {
                    added
                } else {
                    added.with_context(|| file.display().to_string())
                }?;
            }
            let folder = if path.is_dir() {
                Some(path)
            } else {
                path.parent()
            };
            let members = ansible.resolve(folder.filter(|_| has_variable_files))?;
            ensure!(!members.is_empty(), "it names no hosts");

            let mut connections = Connections::new(defaults);
            let host = |(name, groups, variables): (String, _, Variables)| Host {
                ssh: connections.ssh_block(&name, &variables),
                name,
                groups,
            };
            let hosts = members.into_iter().map(host).collect();
            ansible.warnings.extend(connections.warnings);
            Ok(Self {
                hosts,
                groups: ansible.group_names(),
                warnings: ansible.warnings,
            })
        };
        read().with_context(|| format!("the inventory {} cannot be used", path.display()))
    }
}

/// As in Ansible, a folder stands for the files in it and below, but for notes and backups.
fn sources(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    const IGNORED: [&str; 11] = [
        ".bak", ".cfg", ".md", ".orig", ".pyc", ".pyo", ".retry", ".rpm", ".rst", ".swp", ".txt",
    ];
    let is_source = |name: &str, _| {
        !matches!(name, "group_vars" | "host_vars" | "vars_plugins")
            && !IGNORED.iter().any(|it| name.ends_with(it))
    };
    if path.is_dir() {
        variable_files::below(path, &is_source)
    } else {
        Ok(vec![path.to_owned()])
    }
}

/// Says whether `group_vars` and `host_vars` beside it are still to be applied.
fn add_source(ansible: &mut Ansible, path: &Path) -> anyhow::Result<bool> {
    let bytes = match path.to_str() {
        Some("-") => files::read_at_most(std::io::stdin().lock(), MAX_BYTES),
        _ => files::read(path, MAX_BYTES),
    };
    let text = files::decode(&bytes?).0;
    ensure!(
        !text.starts_with(document::VAULT_HEADER),
        "it is encrypted with Ansible Vault. {LIST_IT}"
    );
    ensure!(
        !text.starts_with("#!"),
        "it is a program, and muster runs none. {LIST_IT}"
    );
    match detect(path, &text) {
        Format::Json | Format::Yaml => {
            let document = Node::parse(&text, &mut ansible.warnings)?;
            ensure!(
                !matches!(document.get("plugin"), Some(Node::Text(_))),
                "it configures a plugin. {LIST_IT}"
            );
            tree::read(ansible, &document)?;
            return Ok(document.get("_meta").is_none());
        }
        Format::Ini => ini::read(ansible, &text)?,
        Format::List => add_list(ansible, &text)?,
        Format::SshConfig => {
            let path = path
                .to_str()
                .filter(|path| *path != "-")
                .context("an ssh_config must be a file, since the state names it")?;
            let arguments = [(
                "ansible_ssh_args".to_owned(),
                Node::text(&format!("-F {}", shlex::try_quote(path)?)),
            )];
            for alias in SshConfig::load(path).map_err(anyhow::Error::msg)?.aliases() {
                ansible.add_host(None, alias, None, &arguments)?;
            }
            return Ok(false);
        }
    }
    Ok(true)
}

/// The lines that are neither blank nor comments, trimmed, with their numbers.
fn significant_lines(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    let lines = text
        .lines()
        .flat_map(|line| line.split('\r'))
        .map(str::trim);
    (1..)
        .zip(lines)
        .filter(|(_, line)| !line.is_empty() && !line.starts_with(['#', ';']))
}

fn detect(path: &Path, text: &str) -> Format {
    static YAML: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(---|%YAML|-\s|[^\s=]*[^\s=:]\s*:(\s|$))").unwrap());
    static SSH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^(host|include)(\s*=\s*|\s+)[^=#\s][^=#]*(#.*)?$").unwrap()
    });
    let mut lines = significant_lines(text).map(|(_, line)| line);
    let first = lines.clone().next().unwrap_or_default();
    if first.starts_with('{') {
        Format::Json
    } else if YAML.is_match(first)
        || path
            .extension()
            .is_some_and(|it| it == "yml" || it == "yaml")
    {
        Format::Yaml
    } else if lines.clone().any(ini::is_heading) {
        Format::Ini
    } else if lines.clone().any(|line| SSH.is_match(line)) {
        Format::SshConfig
    } else if lines.any(|line| {
        line.split('#')
            .next()
            .is_some_and(|entry| entry.contains('='))
    }) {
        Format::Ini
    } else {
        Format::List
    }
}

/// One `[user@]host[:port]` a line. A host is named by its address, unless two entries share that.
fn add_list(ansible: &mut Ansible, text: &str) -> anyhow::Result<()> {
    let mut entries = BTreeSet::new();
    for (number, line) in significant_lines(text) {
        let entry = line.split('#').next().unwrap_or_default().trim();
        if entry.contains([' ', '\t', ',', ';']) {
            bail!(
                "line {number}: a list has one [user@]host[:port] on each line, and this is no other known format"
            );
        }
        let (logins, port) = pattern::expand(entry.trim_start_matches("ssh://"))
            .with_context(|| format!("line {number}"))?;
        entries.extend(
            logins
                .into_iter()
                .map(|login| (login, port.map(str::to_owned))),
        );
        ensure!(entries.len() <= pattern::MAX_HOSTS, pattern::too_many());
    }
    let address = |login: &str| login.rsplit('@').next().unwrap_or_default().to_owned();
    let mut uses: HashMap<String, usize> = HashMap::new();
    entries
        .iter()
        .for_each(|(login, _)| *uses.entry(address(login)).or_default() += 1);
    for (login, port) in &entries {
        let name = match port {
            _ if uses[&address(login)] == 1 => address(login),
            Some(port) => format!("{login}:{port}"),
            None => login.clone(),
        };
        ansible.add_host(
            None,
            &name,
            port.as_deref(),
            &[("ansible_host".to_owned(), Node::text(login))],
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
