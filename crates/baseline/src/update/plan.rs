//! Decides what an update does to each host, and which have to be read for it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::bail;
use muster_drift::HostPattern;
use muster_drift::words::some_of;
use muster_proto::{HostGroup, HostGroups};
use serde_json::Value;

use super::{Summary, Task, Turnover, Update};
use crate::entry::Entry;
use crate::inventory::Inventory;
use crate::log::Changes;
use crate::model::{Baseline, Host, Record, among};
use crate::watch::Watch;

impl Update {
    /// With `retires`, a host that the inventory lacks is dropped.
    pub fn new(
        baseline: Baseline,
        inventory: &Inventory,
        watch: &Watch,
        limit: Option<&HostPattern>,
        retires: bool,
    ) -> anyhow::Result<Self> {
        Self::of(baseline, inventory).planned(inventory, watch, limit, retires)
    }

    pub(super) fn of(baseline: Baseline, inventory: &Inventory) -> Self {
        Self {
            baseline,
            pending: Vec::new(),
            reading: Vec::new(),
            batch_size: None,
            retries_values: true,
            added: Vec::new(),
            turnover: Turnover::default(),
            changes: Changes::default(),
            summary: Summary::default(),
            warnings: inventory.warnings.clone(),
        }
    }

    pub(super) fn planned(
        mut self,
        inventory: &Inventory,
        watch: &Watch,
        limit: Option<&HostPattern>,
        retires: bool,
    ) -> anyhow::Result<Self> {
        let table = &inventory.table;
        // A dynamic inventory leaves out a group while that has no hosts.
        let earlier = self.baseline.groups.iter().flatten().filter(|_| retires);
        let all_groups = table.groups.iter().chain(earlier);
        let is_known = |name: &str| all_groups.clone().any(|group| group.name == name);
        if let Some((unknown, line)) = watch.groups().find(|(name, _)| !is_known(name)) {
            bail!(
                "line {line} of the watch file has lists for the group `{unknown}`, and the inventory has no such group"
            );
        }
        let listed = HashSet::<&str>::from_iter(table.hosts.iter().map(String::as_str));
        let limit = limit
            .map(|it| {
                among(
                    it,
                    &with_unlisted(table, &self.baseline, &listed),
                    "the inventory",
                )
            })
            .transpose()?;
        let is_chosen = |name: &str| limit.as_ref().is_none_or(|it| it.matches(name));
        if !self
            .baseline
            .hosts
            .iter()
            .map(|it| &it.name)
            .chain(&table.hosts)
            .any(|name| is_chosen(name))
        {
            bail!("--limit leaves no host of the inventory");
        }
        self.handle_unlisted(|name| is_chosen(name) && !listed.contains(name), retires);
        let known = self.baseline.positions();
        self.plan(inventory, watch, &known, is_chosen)?;
        let groups = self.baseline.groups.clone();
        self.baseline
            .regroup(table, |name| is_chosen(name) && listed.contains(name));
        for (_, host) in members(&groups).symmetric_difference(&members(&self.baseline.groups)) {
            if known.contains_key(*host) && listed.contains(host.as_str()) {
                self.changes.add(host, "groups changed");
            }
        }
        Ok(self)
    }

    fn handle_unlisted(&mut self, is_unlisted: impl Fn(&str) -> bool, retires: bool) {
        let hosts = &mut self.baseline.hosts;
        let unlisted = Vec::from_iter(
            hosts
                .iter()
                .map(|host| host.name.clone())
                .filter(|name| is_unlisted(name)),
        );
        if retires {
            hosts.retain(|host| !is_unlisted(&host.name));
            for name in &unlisted {
                self.changes.add(name, "retired");
            }
        } else if !unlisted.is_empty() {
            let names = some_of(&unlisted, 5);
            self.warnings.push(format!(
                "Not in the inventory, and still watched: {names}. --retire drops such hosts."
            ));
        }
    }

    fn plan(
        &mut self,
        inventory: &Inventory,
        watch: &Watch,
        positions: &HashMap<String, usize>,
        is_chosen: impl Fn(&str) -> bool,
    ) -> anyhow::Result<()> {
        let mut by_groups: HashMap<BTreeSet<&String>, Arc<[Arc<Entry>]>> = HashMap::new();
        let mut unwatched = Vec::new();
        let mut is_any_watched = false;
        for (listed_at, name) in inventory
            .table
            .hosts
            .iter()
            .enumerate()
            .filter(|(_, name)| is_chosen(name))
        {
            let own = inventory.groups_of(listed_at);
            let groups = watch
                .groups()
                .map(|(group, _)| group)
                .filter(|group| own.contains(*group));
            let wanted = by_groups
                .entry(groups.collect())
                .or_insert_with_key(|groups| watch.entries(groups).into())
                .clone();
            is_any_watched |= !wanted.is_empty();
            if wanted.is_empty() {
                unwatched.push(name);
            }
            let hosts = &mut self.baseline.hosts;
            let position = positions.get(name).copied().unwrap_or_else(|| {
                hosts.push(Host {
                    name: name.clone(),
                    ..Host::default()
                });
                hosts.len() - 1
            });
            let host = &mut hosts[position];
            let is_new = !positions.contains_key(name);
            let block = inventory.ssh_block(listed_at);
            if let Ok(block) = &block {
                let ssh = serde_json::to_value(block)?;
                let text = ssh.to_string();
                if !is_new
                    && host.ssh != text
                    && without_origins(host.ssh.parse().unwrap_or_default()) != without_origins(ssh)
                {
                    self.changes.add(name, "route changed");
                }
                host.ssh = text;
                host.ssh.shrink_to_fit();
            }
            let is_whole = |record: &Record| {
                record.unread.is_empty()
                    && (!self.retries_values || record.elements.unrecorded().is_empty())
            };
            let whole = HashSet::<&Entry>::from_iter(
                host.records
                    .iter()
                    .filter(|it| is_whole(it))
                    .map(|it| &*it.entry),
            );
            let task = Task {
                position,
                is_new,
                lacking: wanted
                    .iter()
                    .filter(|entry| !whole.contains(&***entry))
                    .cloned()
                    .collect(),
                wanted,
                refusal: block.err(),
            };
            if task.lacking.is_empty() {
                self.conclude(&task, Vec::new());
            } else {
                self.pending.push(task);
            }
        }
        self.pending.reverse();
        if !unwatched.is_empty() && !is_any_watched {
            bail!("the watch file lists nothing for any of the hosts");
        }
        if !unwatched.is_empty() {
            self.warnings.push(format!(
                "The watch file lists nothing for {}.",
                some_of(&unwatched, 5)
            ));
        }
        Ok(())
    }
}

/// Where a setting is from moves with every line that is added to an inventory.
fn without_origins(mut ssh: Value) -> Value {
    if let Some(Value::Object(invocation)) = ssh.get_mut("openssh") {
        invocation.remove("destination_origin");
        let arguments = invocation
            .get_mut("arguments")
            .and_then(Value::as_array_mut);
        for argument in arguments
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
        {
            argument.remove("origin");
        }
    }
    ssh
}

/// Each group with each of its hosts.
fn members(groups: &Option<Vec<HostGroup>>) -> BTreeSet<(&String, &String)> {
    let groups = groups.iter().flatten();
    groups
        .flat_map(|group| group.hosts.iter().map(|host| (&group.name, host)))
        .collect()
}

/// The inventory with the hosts that only the baseline has, so that `--limit` can choose which to retire.
fn with_unlisted(
    inventory: &HostGroups,
    baseline: &Baseline,
    listed: &HashSet<&str>,
) -> HostGroups {
    let mut table = inventory.clone();
    let recorded = baseline.table();
    let is_unlisted = |name: &String| !listed.contains(name.as_str());
    table
        .hosts
        .extend(recorded.hosts.into_iter().filter(is_unlisted));
    for mut group in recorded.groups {
        group.hosts.retain(is_unlisted);
        match table.groups.iter_mut().find(|it| it.name == group.name) {
            Some(known) => known.hosts.extend(group.hosts),
            None => table.groups.push(group),
        }
    }
    table
}
