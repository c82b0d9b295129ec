//! Ansible's INI inventories.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use anyhow::{Context, bail};
use regex::Regex;

use super::ansible::Ansible;
use super::document::Node;
use super::significant_lines;

static HEADING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\[([^\[\]]*)\]\s*([#;].*)?$").unwrap());

pub(super) fn is_heading(line: &str) -> bool {
    HEADING.is_match(line)
}

struct Reader<'a> {
    ansible: &'a mut Ansible,
    group: Option<String>,
    section: Section,
    defined: HashSet<String>,
    /// Groups that must be defined somewhere, with the line that first needs each.
    needed: BTreeMap<String, usize>,
}

#[derive(Clone, Copy)]
enum Section {
    Hosts,
    Children,
    Variables,
}

pub(super) fn read(ansible: &mut Ansible, text: &str) -> anyhow::Result<()> {
    let defined = ansible
        .group_names()
        .into_iter()
        .chain(["all".into(), "ungrouped".into()])
        .collect();
    let mut reader = Reader {
        ansible,
        group: None,
        section: Section::Hosts,
        defined,
        needed: BTreeMap::new(),
    };
    for (number, line) in significant_lines(text) {
        reader
            .line(number, line)
            .with_context(|| format!("line {number}"))?;
    }
    match reader
        .needed
        .iter()
        .find(|(group, _)| !reader.defined.contains(*group))
    {
        Some((group, number)) => {
            bail!("line {number}: the group `{group}` has no [{group}] or [{group}:children]")
        }
        None => Ok(()),
    }
}

impl Reader<'_> {
    /// Errors quote no values, which may be passwords.
    fn line(&mut self, number: usize, line: &str) -> anyhow::Result<()> {
        if let Some(heading) = HEADING.captures(line) {
            return self.heading(number, &heading[1]);
        }
        let group = self.group.as_deref();
        match self.section {
            Section::Hosts => {
                let words = shlex::split(line).context("a quote is not closed")?;
                let (pattern, assignments) = words.split_first().context("it names no host")?;
                let variables: Option<Vec<_>> =
                    assignments.iter().map(|word| assignment(word)).collect();
                self.ansible.add_hosts(
                    group,
                    pattern,
                    &variables.context("only NAME=VALUE may follow a host")?,
                )?;
            }
            Section::Variables => {
                let variable = assignment(line).context("it is not NAME=VALUE")?;
                self.ansible
                    .add_group(None, group.unwrap_or_default(), &[variable]);
            }
            Section::Children => {
                let child = group_name(line.split('#').next().unwrap_or_default().trim())?;
                self.ansible.add_group(group, child, &[]);
                self.needed.entry(child.to_owned()).or_insert(number);
            }
        }
        Ok(())
    }

    fn heading(&mut self, number: usize, heading: &str) -> anyhow::Result<()> {
        let name;
        (name, self.section) = match heading.split_once(':').unwrap_or((heading, "hosts")) {
            (name, "hosts") => (name, Section::Hosts),
            (name, "children") => (name, Section::Children),
            (name, "vars") => (name, Section::Variables),
            _ => bail!("[{heading}] is none of [GROUP], [GROUP:children] and [GROUP:vars]"),
        };
        let name = group_name(name)?.to_owned();
        self.ansible.add_group(None, &name, &[]);
        match self.section {
            Section::Variables => _ = self.needed.entry(name.clone()).or_insert(number),
            Section::Hosts | Section::Children => _ = self.defined.insert(name.clone()),
        }
        self.group = Some(name);
        Ok(())
    }
}

fn group_name(text: &str) -> anyhow::Result<&str> {
    let is_name = !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c == ':');
    is_name
        .then_some(text)
        .context("a group's name is one word, with no spaces or colons")
}

/// Ansible takes a value for a Python literal if it is one, and otherwise as it stands.
fn assignment(text: &str) -> Option<(String, Node)> {
    static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"^(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([0-9]+|True|False)|None)\s*(?:#.*)?$"#,
        )
        .unwrap()
    });
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"\\([\\'"])"#).unwrap());
    let (name, value) = text.split_once('=')?;
    let value = match LITERAL.captures(value.trim()) {
        Some(literal) => {
            let inside = literal.iter().skip(1).flatten().next();
            inside.map_or(Node::Null, |inside| {
                Node::text(&ESCAPE.replace_all(inside.as_str(), "$1"))
            })
        }
        None => Node::text(value.trim()),
    };
    Some((name.trim().to_owned(), value))
}
