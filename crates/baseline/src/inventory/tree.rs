//! Inventories that are one document: Ansible's YAML, and the JSON of `ansible-inventory --list`.
//!
//! They differ in that the first has maps of hosts and children, and the second lists of names.

use anyhow::{Context, bail};

use super::ansible::Ansible;
use super::document::Node;

pub(super) fn read(ansible: &mut Ansible, document: &Node) -> anyhow::Result<()> {
    let groups = document
        .entries()
        .context("it is not a map of groups, such as `all:`")?;
    for (name, group) in groups.iter().filter(|(name, _)| name != "_meta") {
        read_group(ansible, None, name, group)?;
    }
    let host_variables = document
        .get("_meta")
        .and_then(|meta| meta.get("hostvars")?.entries());
    for (name, variables) in host_variables.unwrap_or_default() {
        ansible.add_host(None, name, None, variables.entries().unwrap_or_default())?;
    }
    Ok(())
}

fn read_group(
    ansible: &mut Ansible,
    parent: Option<&str>,
    name: &str,
    group: &Node,
) -> anyhow::Result<()> {
    ansible.add_group(parent, name, &[]);
    if let Node::List(_) = group {
        return read_hosts(ansible, name, group);
    }
    for (key, value) in group
        .entries()
        .with_context(|| format!("the group `{name}` is not a map"))?
    {
        let place = || format!("`{key}` of the group `{name}`");
        match key.as_str() {
            "hosts" => read_hosts(ansible, name, value).with_context(place)?,
            "vars" => ansible.add_group(
                None,
                name,
                value
                    .entries()
                    .context("it is not a map")
                    .with_context(place)?,
            ),
            "children" => {
                for (child, group) in members(value).with_context(place)? {
                    read_group(ansible, Some(name), child, group)?;
                }
            }
            // Ansible only warns, and so loses the hosts of a misplaced line.
            _ => bail!(
                "the group `{name}` has `{key}`, which is none of hosts, children and vars; check its indentation"
            ),
        }
    }
    Ok(())
}

fn read_hosts(ansible: &mut Ansible, group: &str, hosts: &Node) -> anyhow::Result<()> {
    for (pattern, variables) in members(hosts)? {
        let variables = variables
            .entries()
            .with_context(|| format!("what follows `{pattern}:` is not a map"))?;
        ansible.add_hosts(Some(group), pattern, variables)?;
    }
    Ok(())
}

/// Names, each with what is said of it.
fn members(node: &Node) -> anyhow::Result<Vec<(&str, &Node)>> {
    let members = match node {
        Node::Text(name) => Some(vec![(&**name, &Node::Null)]),
        Node::List(names) => names
            .iter()
            .map(|name| Some((name.as_text()?, &Node::Null)))
            .collect(),
        _ => node.entries().map(|entries| {
            entries
                .iter()
                .map(|(name, node)| (name.as_str(), node))
                .collect()
        }),
    };
    members.context("it is neither a map nor a list of names")
}
