//! Ansible's model of hosts, groups and variables, which every format is read into.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, ensure};

use super::document::Node;
use super::{pattern, variable_files};

const MAX_GROUP_DEPTH: usize = 100;
/// How often hosts may be named in all, in any groups.
const MAX_MENTIONS: usize = 20 * pattern::MAX_HOSTS;

/// Only those that start with `ansible_`, in any case, are kept.
pub(super) type Variables = BTreeMap<String, Node>;

#[derive(Default)]
pub(super) struct Ansible {
    hosts: BTreeMap<String, Member>,
    groups: BTreeMap<String, Member>,
    mentions: usize,
    pub warnings: Vec<String>,
}

/// A host or a group.
#[derive(Default)]
struct Member {
    parents: BTreeSet<String>,
    variables: Variables,
}

pub(super) fn extend(variables: &mut Variables, more: &[(String, Node)]) {
    variables.extend(
        more.iter()
            .filter(|(name, _)| name.to_lowercase().starts_with("ansible_"))
            .cloned(),
    );
}

impl Ansible {
    pub(super) fn add_group(
        &mut self,
        parent: Option<&str>,
        name: &str,
        variables: &[(String, Node)],
    ) {
        let group = self.groups.entry(name.to_owned()).or_default();
        group.parents.extend(parent.map(str::to_owned));
        extend(&mut group.variables, variables);
    }

    /// Adds the hosts of a pattern such as `web[01:20]:2222`.
    pub(super) fn add_hosts(
        &mut self,
        group: Option<&str>,
        pattern: &str,
        variables: &[(String, Node)],
    ) -> anyhow::Result<()> {
        let (names, port) = pattern::expand(pattern)?;
        names
            .iter()
            .try_for_each(|name| self.add_host(group, name, port, variables))
    }

    pub(super) fn add_host(
        &mut self,
        group: Option<&str>,
        name: &str,
        port: Option<&str>,
        variables: &[(String, Node)],
    ) -> anyhow::Result<()> {
        // A slash ends the host's part of an instance key.
        let is_odd = |c: char| c.is_whitespace() || c.is_control() || "/=,\"\u{fffd}".contains(c);
        ensure!(
            !name.is_empty() && name.len() <= 255 && !name.contains(is_odd),
            "`{name}` is not a host name"
        );
        let is_new = !self.hosts.contains_key(name);
        let host = self.hosts.entry(name.to_owned()).or_default();
        match port.map(Node::text) {
            Some(port) if is_new => _ = host.variables.insert("ansible_port".into(), port),
            Some(port) if host.variables.get("ansible_port") != Some(&port) => {
                self.warnings.push(format!("The inventory names {name} again with another port. As in Ansible, it is one host, and the first port counts."));
            }
            _ => {}
        }
        host.parents.extend(group.map(str::to_owned));
        extend(&mut host.variables, variables);
        self.mentions += 1;
        ensure!(
            self.hosts.len() <= pattern::MAX_HOSTS && self.mentions <= MAX_MENTIONS,
            pattern::too_many()
        );
        Ok(())
    }

    pub(super) fn group_names(&self) -> BTreeSet<String> {
        self.groups.keys().cloned().collect()
    }

    /// Each host with all its groups and the variables that hold for it.
    ///
    /// The inventory's group variables give way to `group_vars`, those to its host variables, and
    /// those to `host_vars`. Among groups, the deepest wins, then the highest priority, then the last name.
    pub(super) fn resolve(
        &mut self,
        folder: Option<&Path>,
    ) -> anyhow::Result<Vec<(String, BTreeSet<String>, Variables)>> {
        self.add_group(None, "all", &[]);
        self.add_group(None, "ungrouped", &[]);
        let Self {
            hosts,
            groups,
            warnings,
            ..
        } = self;
        let mut from_files = |kind: &str, name: &str| match folder {
            Some(folder) => variable_files::read(&folder.join(kind), name, warnings),
            None => Ok(Variables::new()),
        };
        let mut depths = HashMap::new();
        let mut layers = HashMap::new();
        for (name, group) in &*groups {
            let priority = group
                .variables
                .get("ansible_group_priority")
                .and_then(|it| it.as_text()?.parse().ok());
            let rank = (
                depth(groups, name, &mut depths, 0)?,
                priority.unwrap_or(1i64),
                name,
            );
            layers.insert(
                name.as_str(),
                (rank, &group.variables, from_files("group_vars", name)?),
            );
        }

        let mut resolved = Vec::new();
        for (name, host) in &*hosts {
            let direct = host
                .parents
                .iter()
                .map(String::as_str)
                .filter(|it| !matches!(*it, "all" | "ungrouped"));
            let mut unvisited = Vec::from_iter(direct);
            unvisited.extend(
                unvisited
                    .is_empty()
                    .then_some("ungrouped")
                    .into_iter()
                    .chain(["all"]),
            );
            let mut memberships = BTreeSet::new();
            while let Some(group) = unvisited.pop() {
                if memberships.insert(group.to_owned()) {
                    unvisited.extend(groups[group].parents.iter().map(String::as_str));
                }
            }
            let mut ranked =
                Vec::from_iter(memberships.iter().map(|group| &layers[group.as_str()]));
            ranked.sort_by_key(|(rank, ..)| *rank);
            let own_files = from_files("host_vars", name)?;
            let in_order = ranked
                .iter()
                .map(|it| it.1)
                .chain(ranked.iter().map(|it| &it.2))
                .chain([&host.variables, &own_files]);
            let variables = in_order
                .flatten()
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect();
            resolved.push((name.clone(), memberships, variables));
        }
        Ok(resolved)
    }
}

/// The longest way up to `all`.
fn depth<'a>(
    groups: &'a BTreeMap<String, Member>,
    name: &'a str,
    known: &mut HashMap<&'a str, usize>,
    climbed: usize,
) -> anyhow::Result<usize> {
    ensure!(
        climbed <= MAX_GROUP_DEPTH,
        "the group `{name}` is its own child, or more than {MAX_GROUP_DEPTH} levels deep"
    );
    if let Some(&depth) = known.get(name) {
        return Ok(depth);
    }
    let mut deepest = usize::from(name != "all");
    for parent in &groups
        .get(name)
        .with_context(|| format!("there is no group `{name}`"))?
        .parents
    {
        deepest = deepest.max(depth(groups, parent, known, climbed + 1)? + 1);
    }
    known.insert(name, deepest);
    Ok(deepest)
}
