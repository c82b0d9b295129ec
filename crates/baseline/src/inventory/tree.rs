//! Inventories that are one document: Ansible's YAML, and the JSON of `ansible-inventory --list`.
//!
//! They differ in that the first has maps of hosts and children, and the second lists of names.

use std::sync::Arc;

use anyhow::Context;

use super::ansible::{Ansible, Mention};
use super::document::{Entries, Entry, Node};

pub(super) fn read(ansible: &mut Ansible, document: &Node) -> anyhow::Result<()> {
    let groups = document.entries().ok();
    let groups = groups.context("it is not a map of groups, such as `all:`")?;
    for (name, group) in groups.iter().filter(|(name, _)| *name != "_meta") {
        read_group(ansible, None, name, group)?;
    }
    if let Some(hosts) = document.get("_meta").and_then(|meta| meta.get("hostvars")) {
        for (name, host) in hosts.entries().context("hostvars")?.iter() {
            let mention = Mention {
                group: None,
                line: host.line,
                variables: &*host.value.entries().with_context(|| name.clone())?,
            };
            ansible.add_host(name, None, mention)?;
        }
    }
    Ok(())
}

fn read_group(
    ansible: &mut Ansible,
    parent: Option<&str>,
    name: &str,
    group: &Entry,
) -> anyhow::Result<()> {
    let sections = match group.value.entries() {
        Ok(sections) => sections,
        Err(_) if matches!(group.value, Node::List(_)) && group.line.is_none() => {
            Arc::new(Entries::from([("hosts".into(), group.clone())]))
        }
        Err(_) => {
            skip(
                ansible,
                group,
                format!("`{name}` is not a map, as a group is"),
            );
            return Ok(());
        }
    };
    ansible.add_group(parent, name);
    for (key, section) in sections.iter() {
        let place = || format!("`{key}` of the group `{name}`");
        match key.as_str() {
            "hosts" => read_hosts(ansible, name, &section.value).with_context(place)?,
            "vars" => {
                ansible.add_group_variables(name, &*members(&section.value).with_context(place)?);
            }
            "children" => {
                for (child, group) in members(&section.value).with_context(place)?.iter() {
                    read_group(ansible, Some(name), child, group)?;
                }
            }
            _ => {
                let problem = format!("{} is none of hosts, children and vars", place());
                skip(ansible, section, problem);
            }
        }
    }
    Ok(())
}

fn skip(ansible: &mut Ansible, entry: &Entry, problem: String) {
    let place = ansible.source.place(entry.line);
    ansible.warnings.push(format!(
        "{place}: {problem}. As in Ansible, it is skipped; check its indentation."
    ));
}

fn read_hosts(ansible: &mut Ansible, group: &str, hosts: &Node) -> anyhow::Result<()> {
    for (pattern, host) in members(hosts)?.iter() {
        let variables = host.value.entries();
        let mention = Mention {
            group: Some(group),
            line: host.line,
            variables: &*variables.with_context(|| format!("what follows `{pattern}:`"))?,
        };
        ansible.add_hosts(pattern, mention)?;
    }
    Ok(())
}

/// Names, each with what is said of it.
fn members(node: &Node) -> anyhow::Result<Arc<Entries>> {
    let alone = |name: &Node| {
        let entry = Entry {
            value: Node::Null,
            line: None,
        };
        Some((name.as_text()?.to_owned(), entry))
    };
    let members = match node {
        Node::Text(_) => alone(node).map(|member| Entries::from([member])),
        Node::List(names) => names.iter().map(alone).collect(),
        _ => return node.entries(),
    };
    Ok(Arc::new(
        members.context("it is a list of other things than names")?,
    ))
}
