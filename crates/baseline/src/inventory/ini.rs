//! Ansible's INI inventories.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, bail};
use regex::Regex;

use super::ansible::{Ansible, Mention};
use super::document::{Entries, Entry, Node};
use super::source::significant_lines;

static HEADING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\[([^\[\]]*)\]\s*([#;].*)?$").unwrap());

pub(super) fn is_heading(line: &str) -> bool {
    HEADING.is_match(line)
}

struct Reader<'a> {
    ansible: &'a mut Ansible,
    group: Option<String>,
    section: Section,
    /// Groups that must yet be defined, with the line that first needs each.
    needed: BTreeMap<String, usize>,
}

#[derive(Clone, Copy)]
enum Section {
    Hosts,
    Children,
    Variables,
}

pub(super) fn read(ansible: &mut Ansible, text: &str) -> anyhow::Result<()> {
    let mut reader = Reader {
        ansible,
        group: None,
        section: Section::Hosts,
        needed: BTreeMap::new(),
    };
    for (number, line) in significant_lines(text) {
        reader
            .line(number, line)
            .with_context(|| format!("line {number}"))?;
    }
    match reader.needed.first_key_value() {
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
                let assignments = assignments.iter().map(|word| assignment(word, number));
                let variables: Option<Entries> = assignments.collect();
                let mention = Mention {
                    group,
                    line: Some(number),
                    variables: &variables.context("only NAME=VALUE may follow a host")?,
                };
                self.ansible.add_hosts(pattern, mention)?;
            }
            Section::Variables => {
                let variable = assignment(line, number).context("it is not NAME=VALUE")?;
                self.ansible
                    .add_group_variables(group.unwrap_or_default(), &Entries::from([variable]));
            }
            Section::Children => {
                let child = group_name(line.split('#').next().unwrap_or_default().trim())?;
                if !self.ansible.has_group(child) {
                    self.needed.insert(child.to_owned(), number);
                }
                self.ansible.add_group(group, child);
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
        match self.section {
            Section::Variables if self.ansible.has_group(&name) => {}
            Section::Variables => _ = self.needed.insert(name.clone(), number),
            Section::Hosts | Section::Children => _ = self.needed.remove(&name),
        }
        self.ansible.add_group(None, &name);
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

fn assignment(text: &str, line: usize) -> Option<(String, Entry)> {
    let (name, value) = text.split_once('=')?;
    let entry = Entry {
        value: python_literal(value.trim()).unwrap_or_else(|| Node::text(value.trim())),
        line: Some(line),
    };
    Some((name.trim().to_owned(), entry))
}

/// Ansible takes a value for a Python literal if it is one, and otherwise as it stands.
fn python_literal(text: &str) -> Option<Node> {
    static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
        let string = r#"'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)""#;
        Regex::new(&format!(r"^(?:{string}|([^#]*?))\s*(?:#.*)?$")).unwrap()
    });
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"\\([\\'"])"#).unwrap());
    let literal = LITERAL.captures(text)?;
    if let Some(string) = literal.get(1).or(literal.get(2)) {
        return Some(Node::text(&ESCAPE.replace_all(string.as_str(), "$1")));
    }
    match &literal[3] {
        "True" => Some(Node::Bool(true)),
        "False" => Some(Node::Bool(false)),
        "None" => Some(Node::Null),
        "true" | "false" | "null" => None,
        // Numbers, and lists and maps of them and of strings.
        other => {
            let json: serde_json::Value = other.replace('\'', "\"").parse().ok()?;
            (!json.is_string()).then(|| json.into())
        }
    }
}
