//! An update that nobody watches, as a cluster makes at each check. It must not let drift into the baseline: a host
//! that returns has its old record, and a new one is recorded like its peers wherever it stands out.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::{SignedDuration, Timestamp};
use muster_drift::{Groups, HostPattern};

use super::{Summary, Update};
use crate::inventory::Inventory;
use crate::log::Author;
use crate::model::Baseline;
use crate::peers::Vetting;
use crate::watch::Watch;

/// How long the record of a retired host waits for its return.
const RETIRED_MEMORY: SignedDuration = SignedDuration::from_hours(30 * 24);

/// The hosts that came and went.
#[derive(Default)]
pub struct Turnover {
    pub added: Vec<String>,
    pub returned: Vec<String>,
    pub retired: Vec<String>,
    /// For each host, the subjects that were recorded as its peers have them, and not as it does.
    pub standing_out: BTreeMap<String, BTreeSet<String>>,
    /// Hosts that joined a baseline, and had no peers to be compared with.
    pub not_compared: BTreeSet<String>,
}

impl Update {
    /// A host outside `limit` counts as not listed. Without `retries_values`,
    /// a host is not read again for values that it had no tool for.
    pub fn unattended(
        baseline: Baseline,
        inventory: &Inventory,
        watch: &Watch,
        limit: Option<&HostPattern>,
        now: Timestamp,
        retries_values: bool,
    ) -> anyhow::Result<Self> {
        let mut update = Self {
            retries_values,
            ..Self::of(baseline, inventory)
        };
        let chosen = limit.map(|it| it.among(&Groups::new(&inventory.table)));
        let is_chosen = |name: &&str| chosen.as_ref().is_none_or(|it| it.matches(name));
        let listed = HashSet::<&str>::from_iter(
            inventory
                .table
                .hosts
                .iter()
                .map(String::as_str)
                .filter(is_chosen),
        );
        let Baseline { hosts, retired, .. } = &mut update.baseline;
        retired.retain(|(time, _)| now.duration_since(*time) < RETIRED_MEMORY);
        for (_, host) in retired.extract_if(.., |(_, host)| listed.contains(host.name.as_str())) {
            update.changes.add(&host.name, "returned");
            update.turnover.returned.push(host.name.clone());
            hosts.push(host);
        }
        for host in hosts.extract_if(.., |host| !listed.contains(host.name.as_str())) {
            update.changes.add(&host.name, "retired");
            update.turnover.retired.push(host.name.clone());
            retired.push((now, host));
        }
        let known = hosts.len();
        if inventory.table.hosts.is_empty() {
            update.baseline.regroup(&inventory.table, |_| true);
            return Ok(update);
        }
        let mut update = update.planned(inventory, watch, limit, true)?;
        update.turnover.added = update.baseline.hosts[known..]
            .iter()
            .map(|host| host.name.clone())
            .collect();
        Ok(update)
    }

    /// The baseline has changed unless the summary has no changes.
    pub fn finish_unattended(mut self, author: Author) -> (Baseline, Summary, Turnover) {
        let mut turnover = std::mem::take(&mut self.turnover);
        let added = std::mem::take(&mut self.added);
        let mut vetting = Vetting::new(&self.baseline, &added);
        let mut compared = HashSet::new();
        for (position, entry) in &added {
            let Some(subjects) = vetting.conform(&mut self.baseline, *position, &entry.key())
            else {
                continue;
            };
            compared.insert(*position);
            let name = &self.baseline.hosts[*position].name;
            for subject in subjects {
                self.changes
                    .add(name, format!("{subject} recorded as its peers have it"));
                turnover
                    .standing_out
                    .entry(name.clone())
                    .or_default()
                    .insert(subject);
            }
        }
        for position in vetting.newcomers().filter(|it| !compared.contains(it)) {
            let name = &self.baseline.hosts[position].name;
            self.changes.add(name, "had no peers to be compared with");
            turnover.not_compared.insert(name.clone());
        }
        let (baseline, summary) = self.into_baseline(author);
        (baseline, summary, turnover)
    }
}
