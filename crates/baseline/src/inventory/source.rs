//! The files of an inventory, and which format each is in.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, bail, ensure};
use indexmap::IndexMap;
use muster_files as files;
use muster_state::openssh;
use regex::Regex;

use super::ansible::{Ansible, Mention};
use super::document::{Entries, Entry, Node};
use super::variables::Source;
use super::vault::{self, Vault};
use super::{ini, pattern, tree, variable_files};

const LIST_IT: &str = "Pipe in what Ansible makes of it: ansible-inventory -i SOURCE --list | muster baseline --inventory - ...";

pub enum InventorySource {
    /// A file, a folder of them, or `-` for standard input.
    Path(PathBuf),
    /// What a server or a command gave.
    Fetched { name: String, bytes: Vec<u8> },
}

impl InventorySource {
    pub const MAX_BYTES: u64 = 256 << 20;

    pub(super) fn name(&self) -> Cow<'_, str> {
        match self {
            Self::Path(path) => path.to_string_lossy(),
            Self::Fetched { name, .. } => name.into(),
        }
    }
}

#[derive(Debug, PartialEq)]
enum Format {
    /// YAML or JSON.
    Document,
    SshConfig,
    Ini,
    List,
}

/// Returns the folder whose `group_vars` and `host_vars` are still to be applied.
pub(super) fn read(
    ansible: &mut Ansible,
    source: &InventorySource,
    vault: &Vault,
) -> anyhow::Result<Option<PathBuf>> {
    let path = match source {
        InventorySource::Path(path) => path,
        InventorySource::Fetched { name, bytes } => {
            return add_text(ansible, name, None, bytes, vault).map(|_| None);
        }
    };
    if !path.is_dir() {
        let has_variable_files = add_source(ansible, path, vault)? && path != Path::new("-");
        return Ok(path
            .parent()
            .filter(|_| has_variable_files)
            .map(Path::to_owned));
    }
    let mut has_variable_files = true;
    for file in sources(path)? {
        let added = add_source(ansible, &file, vault);
        has_variable_files &= added.with_context(|| file.display().to_string())?;
    }
    Ok(has_variable_files.then(|| path.to_owned()))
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
    variable_files::below(path, &is_source)
}

/// Says whether `group_vars` and `host_vars` beside it are still to be applied.
fn add_source(ansible: &mut Ansible, path: &Path, vault: &Vault) -> anyhow::Result<bool> {
    if path == Path::new("-") {
        let bytes = files::read_at_most(std::io::stdin().lock(), InventorySource::MAX_BYTES)?;
        return add_text(ansible, "standard input", None, &bytes, vault);
    }
    let bytes = files::read(path, InventorySource::MAX_BYTES)?;
    add_text(ansible, &path.to_string_lossy(), Some(path), &bytes, vault)
}

fn add_text(
    ansible: &mut Ansible,
    name: &str,
    path: Option<&Path>,
    bytes: &[u8],
    vault: &Vault,
) -> anyhow::Result<bool> {
    let mut text = files::decode(bytes).0;
    ansible.source = Source {
        name: name.into(),
        was_encrypted: text.starts_with(vault::HEADER),
    };
    if ansible.source.was_encrypted {
        text = vault.open(&text).map_err(|why| {
            let advice = vault::PASSWORD_ADVICE.trim_end_matches('.');
            anyhow::anyhow!("it is encrypted with Ansible Vault, and {why}. {advice}")
        })?;
    }
    ensure!(
        !text.starts_with("#!"),
        "it is a program, and muster runs none. {LIST_IT}"
    );
    match detect(path.unwrap_or(Path::new("")), &text) {
        Format::Document => {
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
                .and_then(Path::to_str)
                .context("an ssh_config must be a file, since the state names it")?;
            let arguments = Node::Unsafe(format!("-F {}", shlex::try_quote(path)?).into());
            let mention = Mention {
                group: None,
                line: None,
                variables: &Entries::from([variable("ansible_ssh_args", arguments, None)]),
            };
            for alias in openssh::aliases(path.as_ref()).map_err(anyhow::Error::msg)? {
                ansible.add_host(&alias, None, mention)?;
                ansible.mark_as_alias(&alias);
            }
            return Ok(false);
        }
    }
    Ok(true)
}

/// The lines that are neither blank nor comments, trimmed, with their numbers.
pub(super) fn significant_lines(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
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
    if first.starts_with('{')
        || YAML.is_match(first)
        || path
            .extension()
            .is_some_and(|it| it == "yml" || it == "yaml")
    {
        Format::Document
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
    let mut entries = IndexMap::new();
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
                .map(|login| ((login, port.map(str::to_owned)), number)),
        );
        ensure!(entries.len() <= pattern::MAX_HOSTS, pattern::too_many());
    }
    let address = |login: &str| login.rsplit('@').next().unwrap_or_default().to_owned();
    let mut uses: HashMap<String, usize> = HashMap::new();
    for (login, _) in entries.keys() {
        *uses.entry(address(login)).or_default() += 1;
    }
    for ((login, port), number) in &entries {
        let name = match port {
            _ if uses[&address(login)] == 1 => address(login),
            Some(port) => format!("{login}:{port}"),
            None => login.clone(),
        };
        let line = Some(*number);
        let host = Node::text(&address(login));
        let mut variables = Entries::from([variable("ansible_host", host, line)]);
        if let Some((user, _)) = login.rsplit_once('@') {
            variables.extend([variable("ansible_user", Node::text(user), line)]);
        }
        let mention = Mention {
            group: None,
            line,
            variables: &variables,
        };
        ansible.add_host(&name, port.as_deref(), mention)?;
    }
    Ok(())
}

fn variable(name: &str, value: Node, line: Option<usize>) -> (String, Entry) {
    (name.to_owned(), Entry { value, line })
}
