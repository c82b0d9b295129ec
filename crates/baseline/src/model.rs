//! A baseline in memory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::bail;
use jiff::Timestamp;
use muster_drift::{Groups, HostPattern};
use muster_proto::{HostGroup, HostGroups};
use serde::{Deserialize, Serialize};

use crate::entry::{Entry, Key};
use crate::log::LogEntry;
use crate::objects::{Elements, Store};

pub struct Baseline {
    pub(crate) lineage: String,
    /// That of the state that it was read from; 0 if there is none yet.
    pub(crate) serial: u64,
    /// In the order of the inventory.
    pub(crate) hosts: Vec<Host>,
    /// Those that have left a cluster's inventory lately, each with the time. One that returns is no new host.
    pub(crate) retired: Vec<(Timestamp, Host)>,
    /// None if it was recorded without them.
    pub(crate) groups: Option<Vec<HostGroup>>,
    pub login: LoginFlags,
    pub log: Vec<LogEntry>,
    pub(crate) store: Store<Key>,
}

/// The flags that hosts were last recorded with. An update takes them where it is given none.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct LoginFlags {
    pub user: Option<String>,
    #[serde(rename = "become")]
    pub sudo: bool,
    pub become_password_file: Option<String>,
    pub identity: Option<String>,
    pub known_hosts: Option<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Host {
    pub name: String,
    /// The JSON of its `ssh` block; empty if it has none.
    pub ssh: String,
    /// Something that it is watched for could not be recorded.
    pub has_gap: bool,
    pub records: Vec<Record>,
}

/// What a host had of one entry.
#[derive(Clone)]
pub(crate) struct Record {
    pub entry: Arc<Entry>,
    pub elements: Elements,
    /// The paths at and below which the recording may lack elements.
    pub unread: Vec<String>,
    /// A plain path that did not exist when it was first recorded has a glob's address.
    pub was_absent: bool,
}

impl Baseline {
    /// One with no hosts, and a lineage of its own.
    pub fn empty() -> Self {
        Self {
            lineage: muster_state::random_uuid(),
            serial: 0,
            hosts: Vec::new(),
            retired: Vec::new(),
            groups: None,
            login: LoginFlags::default(),
            log: Vec::new(),
            store: Store::default(),
        }
    }

    pub fn host_count(&self) -> usize {
        self.hosts.len()
    }

    /// How many of its hosts are not among these.
    pub fn count_missing_from(&self, inventory: &HostGroups) -> usize {
        let listed = HashSet::<&String>::from_iter(&inventory.hosts);
        self.hosts
            .iter()
            .filter(|host| !listed.contains(&host.name))
            .count()
    }

    pub fn has_retired_hosts(&self) -> bool {
        !self.retired.is_empty()
    }

    /// Makes the next serial higher than `serial` too.
    pub fn follow(&mut self, serial: u64) {
        self.serial = self.serial.max(serial);
    }

    pub(crate) fn table(&self) -> HostGroups {
        HostGroups {
            hosts: self.hosts.iter().map(|host| host.name.clone()).collect(),
            groups: self.groups.clone().unwrap_or_default(),
        }
    }

    pub(crate) fn positions(&self) -> HashMap<String, usize> {
        self.hosts
            .iter()
            .map(|host| host.name.clone())
            .zip(0..)
            .collect()
    }

    /// `limit`, knowing the groups.
    pub fn limit(&self, limit: &HostPattern) -> anyhow::Result<HostPattern> {
        among(limit, &self.table(), "the baseline")
    }

    /// Adds the hosts of an inventory that it lacks, each as a gap and with its groups.
    pub(crate) fn expect(&mut self, inventory: &HostGroups) {
        let positions = self.positions();
        for name in &inventory.hosts {
            match positions.get(name) {
                Some(&position) => {
                    self.hosts[position].has_gap |= self.hosts[position].records.is_empty()
                }
                None => self.hosts.push(Host {
                    name: name.clone(),
                    has_gap: true,
                    ..Host::default()
                }),
            }
        }
        let is_without_groups = self.groups.is_none();
        self.regroup(inventory, |name| {
            is_without_groups || !positions.contains_key(name)
        });
    }

    /// Gives the hosts that `is_chosen` the groups that they have in `inventory`, if any.
    pub(crate) fn regroup(&mut self, inventory: &HostGroups, is_chosen: impl Fn(&str) -> bool) {
        let positions = self.positions();
        let groups = self.groups.get_or_insert_default();
        for group in groups.iter_mut() {
            group
                .hosts
                .retain(|name| positions.contains_key(name) && !is_chosen(name));
        }
        let mut known =
            HashMap::<String, usize>::from_iter(groups.iter().map(|it| it.name.clone()).zip(0..));
        for HostGroup { name, hosts } in &inventory.groups {
            let position = *known.entry(name.clone()).or_insert_with(|| {
                groups.push(HostGroup {
                    name: name.clone(),
                    hosts: Vec::new(),
                });
                groups.len() - 1
            });
            let members = hosts
                .iter()
                .filter(|name| positions.contains_key(*name) && is_chosen(name));
            groups[position].hosts.extend(members.cloned());
        }
    }
}

impl LoginFlags {
    /// These, and those of `earlier` where these have none.
    pub fn or(self, earlier: Self) -> Self {
        Self {
            user: self.user.or(earlier.user),
            sudo: self.sudo || earlier.sudo,
            become_password_file: self.become_password_file.or(earlier.become_password_file),
            identity: self.identity.or(earlier.identity),
            known_hosts: self.known_hosts.or(earlier.known_hosts),
        }
    }
}

impl Record {
    pub(crate) fn is_of_absent_path(&self) -> bool {
        self.entry.list.class() == "file"
            && self.entry.single().is_some()
            && self.elements.to_map().is_empty()
    }
}

impl Host {
    pub(crate) fn position_of(&self, (list, name): &Key) -> Option<usize> {
        self.records
            .iter()
            .position(|it| it.entry.list == *list && it.entry.name == *name)
    }

    pub(crate) fn record(&self, key: &Key) -> Option<&Record> {
        self.position_of(key)
            .map(|position| &self.records[position])
    }
}

/// `limit` with the groups of `table`, which an error calls `whose`.
pub(crate) fn among(
    limit: &HostPattern,
    table: &HostGroups,
    whose: &str,
) -> anyhow::Result<HostPattern> {
    let groups = Groups::new(table);
    if let Some(term) = limit.idle_term_among(&groups) {
        bail!("--limit term {term} matches no host of {whose}, by its name or by a group");
    }
    Ok(limit.among(&groups))
}
