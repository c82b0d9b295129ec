//! Ansible's model of hosts and groups, which every format is read into.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::ensure;
use indexmap::{IndexMap, IndexSet};
use muster_proto::{HostGroup, HostGroups};

use super::document::{Entries, Node};
use super::pattern;
use super::variable_files::VariableFiles;
use super::variables::{Host, Layer, Source};

const MAX_GROUP_DEPTH: usize = 100;
/// How often hosts may be named in all, in any groups.
const MAX_MENTIONS: usize = 20 * pattern::MAX_HOSTS;
const ALL: &str = "all";
const UNGROUPED: &str = "ungrouped";

/// Hosts and groups keep the order in which they are first named.
pub(super) struct Ansible {
    hosts: IndexMap<String, NamedHost>,
    groups: IndexMap<String, Group>,
    mentions: usize,
    /// The file that is being read.
    pub source: Source,
    pub warnings: Vec<String>,
}

struct NamedHost {
    /// Those that name it, each once.
    groups: Vec<String>,
    variables: Layer,
    source: Source,
    line: Option<usize>,
    is_alias: bool,
}

#[derive(Default)]
struct Group {
    parents: BTreeSet<String>,
    children: IndexSet<String>,
    hosts: IndexSet<String>,
    variables: Layer,
}

/// Where a host is named, and what is said of it there.
#[derive(Clone, Copy)]
pub(super) struct Mention<'a> {
    pub group: Option<&'a str>,
    pub line: Option<usize>,
    pub variables: &'a Entries,
}

/// A group's place in the order of precedence, and its variables.
struct RankedGroup<'a> {
    rank: (usize, i64, &'a str),
    in_inventory: Arc<Layer>,
    /// One for each folder.
    in_files: Vec<Arc<Layer>>,
}

impl Ansible {
    pub(super) fn new() -> Self {
        let mut ansible = Self {
            hosts: IndexMap::new(),
            groups: IndexMap::from([(ALL.to_owned(), Group::default())]),
            mentions: 0,
            source: Source::default(),
            warnings: Vec::new(),
        };
        ansible.add_group(Some(ALL), UNGROUPED);
        ansible
    }

    pub(super) fn has_group(&self, name: &str) -> bool {
        self.groups.contains_key(name)
    }

    pub(super) fn add_group(&mut self, parent: Option<&str>, name: &str) {
        let parents = &mut self.group(name).parents;
        if let Some(parent) = parent {
            parents.insert(parent.to_owned());
            self.group(parent).children.insert(name.to_owned());
        }
    }

    pub(super) fn add_group_variables(&mut self, name: &str, variables: &Entries) {
        let source = self.source.clone();
        self.group(name).variables.extend(variables, &source);
    }

    fn group(&mut self, name: &str) -> &mut Group {
        self.groups.entry(name.to_owned()).or_default()
    }

    /// Adds the hosts of a pattern such as `web[01:20]:2222`.
    pub(super) fn add_hosts(&mut self, pattern: &str, mention: Mention<'_>) -> anyhow::Result<()> {
        let (names, port) = pattern::expand(pattern)?;
        names
            .iter()
            .try_for_each(|name| self.add_host(name, port, mention))
    }

    pub(super) fn add_host(
        &mut self,
        name: &str,
        port: Option<&str>,
        mention: Mention<'_>,
    ) -> anyhow::Result<()> {
        ensure!(!name.is_empty(), "a host has no name");
        let is_new = !self.hosts.contains_key(name);
        let host = self.hosts.entry(name.to_owned()).or_insert(NamedHost {
            groups: Vec::new(),
            variables: Layer::default(),
            source: self.source.clone(),
            line: mention.line,
            is_alias: false,
        });
        let earlier_port = host.variables.get("ansible_port").map(|it| &it.value);
        match port.map(|port| port.parse().map_or(Node::text(port), Node::Integer)) {
            Some(port) if is_new => {
                let variables = &mut host.variables;
                variables.set("ansible_port", port, &self.source, mention.line);
            }
            Some(port) if earlier_port != Some(&port) => {
                self.warnings.push(format!("The inventory names {name} again with another port. As in Ansible, it is one host, and the first port counts."));
            }
            _ => {}
        }
        host.variables.extend(mention.variables, &self.source);
        if let Some(group) = mention.group {
            let members = &mut self.groups.entry(group.to_owned()).or_default().hosts;
            if members.insert(name.to_owned()) {
                host.groups.push(group.to_owned());
            }
        }
        self.mentions += 1;
        ensure!(
            self.hosts.len() <= pattern::MAX_HOSTS && self.mentions <= MAX_MENTIONS,
            pattern::too_many()
        );
        Ok(())
    }

    pub(super) fn mark_as_alias(&mut self, name: &str) {
        if let Some(host) = self.hosts.get_mut(name) {
            host.is_alias = true;
        }
    }

    /// Once all is read: puts groups without a parent under `all`, and hosts without a group in `ungrouped`.
    pub(super) fn adopt_orphans(&mut self) {
        let groups = self.groups.iter();
        let orphans = groups.filter(|(name, group)| *name != ALL && group.parents.is_empty());
        for name in Vec::from_iter(orphans.map(|(name, _)| name.clone())) {
            self.add_group(Some(ALL), &name);
        }
        let ungrouped = &mut self.groups[UNGROUPED].hosts;
        for (name, host) in &mut self.hosts {
            host.groups.retain(|it| it != ALL && it != UNGROUPED);
            if host.groups.is_empty() {
                host.groups.push(UNGROUPED.into());
                ungrouped.insert(name.clone());
            }
        }
        ungrouped.retain(|name| self.hosts[name].groups == [UNGROUPED]);
    }

    /// Each group has its own hosts first, and then those of its descendants, level by level.
    pub(super) fn table(&self) -> HostGroups {
        let with_members = |name: &String| {
            let mut family = IndexSet::from([name]);
            let mut hosts = IndexSet::new();
            let mut next = 0;
            while let Some(group) = family.get_index(next).map(|it| &self.groups[*it]) {
                hosts.extend(&group.hosts);
                family.extend(&group.children);
                next += 1;
            }
            HostGroup {
                name: name.clone(),
                hosts: hosts.into_iter().cloned().collect(),
            }
        };
        HostGroups {
            hosts: self.hosts.keys().cloned().collect(),
            groups: self.groups.keys().map(with_members).collect(),
        }
    }

    /// Each host with all its groups and the variables that hold for it.
    ///
    /// The inventory's group variables give way to `group_vars`, those to its host variables, and
    /// those to `host_vars`. Among groups, the deepest wins, then the highest priority, then the last name.
    pub(super) fn resolve(
        self,
        files: &mut VariableFiles<'_>,
    ) -> anyhow::Result<IndexMap<String, Host>> {
        let mut depths = HashMap::new();
        let mut ranked = HashMap::new();
        for (name, group) in &self.groups {
            let depth = depth(&self.groups, name, &mut depths, 0)?;
            let group = RankedGroup {
                rank: (depth, group.priority(), name),
                in_inventory: Arc::new(group.variables.clone()),
                in_files: files.layers("group_vars", name),
            };
            ranked.insert(name, group);
        }

        let inherit = |own: &Vec<String>, folders: usize| {
            let mut memberships = BTreeSet::new();
            let mut unvisited = Vec::from_iter(own);
            while let Some(group) = unvisited.pop() {
                if memberships.insert(group.clone()) {
                    unvisited.extend(&self.groups[group].parents);
                }
            }
            let mut groups = Vec::from_iter(memberships.iter().map(|group| &ranked[group]));
            groups.sort_by_key(|group| group.rank);
            let mut layers = Vec::from_iter(groups.iter().map(|it| it.in_inventory.clone()));
            // The files for `all` in every folder come before those for any other group.
            for some in groups.chunk_by(|earlier, _| earlier.rank.2 != ALL) {
                for folder in 0..folders {
                    layers.extend(some.iter().map(|it| it.in_files[folder].clone()));
                }
            }
            layers.retain(|layer| !layer.is_empty());
            (Arc::new(memberships), layers)
        };
        let mut by_own_groups = HashMap::new();
        let mut hosts = IndexMap::with_capacity(self.hosts.len());
        for (name, host) in self.hosts {
            let inherited = by_own_groups
                .entry(host.groups)
                .or_insert_with_key(|own| inherit(own, files.folders.len()));
            let (memberships, mut layers) = inherited.clone();
            layers.push(Arc::new(host.variables));
            layers.extend(files.layers("host_vars", &name));
            layers.retain(|layer| !layer.is_empty());
            let host = Host {
                groups: memberships,
                layers,
                source: host.source,
                line: host.line,
                is_alias: host.is_alias,
            };
            hosts.insert(name, host);
        }
        Ok(hosts)
    }

    pub(super) fn miscased_variables(&self) -> impl Iterator<Item = &String> {
        let of_hosts = self.hosts.values().map(|it| &it.variables);
        let of_groups = self.groups.values().map(|it| &it.variables);
        of_hosts.chain(of_groups).flat_map(Layer::miscased)
    }
}

impl Group {
    fn priority(&self) -> i64 {
        let variable = self.variables.get("ansible_group_priority");
        match variable.map(|it| &it.value) {
            Some(Node::Integer(priority)) => *priority,
            Some(Node::Text(text)) => text.parse().unwrap_or(1),
            _ => 1,
        }
    }
}

/// The longest way up to `all`.
fn depth<'a>(
    groups: &'a IndexMap<String, Group>,
    name: &'a str,
    known: &mut HashMap<&'a str, usize>,
    climbed: usize,
) -> anyhow::Result<usize> {
    let too_deep = || {
        format!("the group `{name}` is its own child, or more than {MAX_GROUP_DEPTH} levels deep")
    };
    ensure!(climbed <= MAX_GROUP_DEPTH, too_deep());
    if let Some(&depth) = known.get(name) {
        return Ok(depth);
    }
    let mut deepest = 0;
    for parent in &groups[name].parents {
        deepest = deepest.max(depth(groups, parent, known, climbed + 1)? + 1);
    }
    ensure!(deepest <= MAX_GROUP_DEPTH, too_deep());
    known.insert(name, deepest);
    Ok(deepest)
}
