//! Hosts that should be alike, since they are in the same groups; and what stands out among them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use muster_drift::kinds::FILE_DETAILS;
use muster_drift::words::some_of;
use muster_proto::{Attributes, OutlierRecord};
use serde_json::Value;

use crate::compare::{self, Deviation, EXISTS, MIN_PEERS, Outlier, Peer};
use crate::entry::{Entry, Key};
use crate::model::Baseline;

/// A new host is compared with this many of its peers at most, taken evenly from all.
const MAX_WITNESSES: usize = 25;
/// More hosts than this are compared in parts, so that memory does not grow with the fleet.
const MAX_COMPARED: usize = 500;
const MAX_NAMED_HOSTS: usize = 20;
const MAX_DEVIATIONS: usize = 5;

/// The groups that are large enough to have a majority, apart from `all`, by the positions of hosts.
struct Membership {
    /// The smallest first.
    groups: Vec<(String, Vec<usize>)>,
    /// For each host, its positions among those groups.
    of_host: Vec<Vec<usize>>,
    /// The hosts that have the same of those.
    classes: BTreeMap<Vec<usize>, Vec<usize>>,
}

impl Membership {
    fn of(baseline: &Baseline) -> Self {
        let positions = baseline.positions();
        let mut groups = Vec::new();
        for group in baseline.groups.iter().flatten() {
            let members = Vec::from_iter(
                group
                    .hosts
                    .iter()
                    .filter_map(|name| positions.get(name).copied()),
            );
            if members.len() >= MIN_PEERS && group.name != "all" {
                groups.push((group.name.clone(), members));
            }
        }
        groups.sort_by_key(|(_, members)| members.len());
        let mut of_host = vec![Vec::new(); baseline.hosts.len()];
        for (number, (_, members)) in groups.iter().enumerate() {
            for &member in members {
                of_host[member].push(number);
            }
        }
        let mut classes: BTreeMap<Vec<usize>, Vec<usize>> = BTreeMap::new();
        for (position, own) in of_host
            .iter()
            .enumerate()
            .filter(|(_, own)| !own.is_empty())
        {
            classes.entry(own.clone()).or_default().push(position);
        }
        Self {
            groups,
            of_host,
            classes,
        }
    }

    /// The closest first: those in just the same groups, and then those of each of its groups.
    fn circles(&self, position: usize) -> impl Iterator<Item = &Vec<usize>> {
        let own = &self.of_host[position];
        self.classes
            .get(own)
            .into_iter()
            .chain(own.iter().map(|&group| &self.groups[group].1))
    }
}

/// Compares the records that an update has added with those that were there before it.
pub(crate) struct Vetting {
    /// None if there was nothing before.
    membership: Option<Membership>,
    added: HashSet<(usize, Arc<Entry>)>,
    /// The hosts that had no record before.
    newcomers: Vec<usize>,
    witnesses: HashMap<(Vec<usize>, Key), Vec<usize>>,
}

impl Vetting {
    pub(crate) fn new(baseline: &Baseline, added: &[(usize, Arc<Entry>)]) -> Self {
        let mut counts: BTreeMap<usize, usize> = BTreeMap::new();
        for (position, _) in added {
            *counts.entry(*position).or_default() += 1;
        }
        let records: usize = baseline.hosts.iter().map(|host| host.records.len()).sum();
        let is_needed = !added.is_empty() && records > added.len();
        counts.retain(|&position, count| {
            is_needed && baseline.hosts[position].records.len() == *count
        });
        Self {
            membership: is_needed.then(|| Membership::of(baseline)),
            added: added.iter().filter(|_| is_needed).cloned().collect(),
            newcomers: counts.into_keys().collect(),
            witnesses: HashMap::new(),
        }
    }

    pub(crate) fn newcomers(&self) -> impl Iterator<Item = usize> {
        self.newcomers.iter().copied()
    }

    fn witnesses(&mut self, baseline: &Baseline, position: usize, key: &Key) -> Option<&[usize]> {
        let membership = self.membership.as_ref()?;
        let had_record = |peer: &usize| {
            let record = baseline.hosts[*peer].record(key);
            record.is_some_and(|it| {
                !compare::is_unrecorded(it) && !self.added.contains(&(*peer, it.entry.clone()))
            })
        };
        let choose = || {
            let mut circles = membership
                .circles(position)
                .map(|circle| Vec::from_iter(circle.iter().copied().filter(had_record)));
            let peers = circles
                .find(|peers| peers.len() + 1 >= MIN_PEERS)
                .unwrap_or_default();
            let stride = peers.len().div_ceil(MAX_WITNESSES).max(1);
            peers.into_iter().step_by(stride).collect()
        };
        let class = (membership.of_host[position].clone(), key.clone());
        let witnesses = self.witnesses.entry(class).or_insert_with(choose);
        (!witnesses.is_empty()).then_some(witnesses)
    }

    /// Gives a new record the usual value wherever it stands out, so that a check finds drift there. Returns those
    /// subjects, or none if it has too few peers.
    pub(crate) fn conform(
        &mut self,
        baseline: &mut Baseline,
        position: usize,
        key: &Key,
    ) -> Option<Vec<String>> {
        let peer = |position: usize| {
            let host = &baseline.hosts[position];
            Some(Peer {
                host: &host.name,
                record: host.record(key)?,
            })
        };
        let own = peer(position).filter(|own| !compare::is_unrecorded(own.record))?;
        let witnesses = self.witnesses(baseline, position, key)?;
        let witnesses = Vec::from_iter(witnesses.iter().filter_map(|&at| peer(at)));

        let mut subjects = Vec::new();
        let mut patch = Attributes::new();
        for outlier in compare::outliers_among(&[&witnesses[..], &[own]].concat()) {
            if let Some((_, name)) = outlier
                .subject
                .split_once(':')
                .filter(|_| outlier.hosts.contains(own.host))
            {
                patch.insert(
                    name.to_owned(),
                    usual_element(name, &outlier, own, &witnesses),
                );
                subjects.push(outlier.subject);
            }
        }
        if !patch.is_empty() {
            let host = &mut baseline.hosts[position];
            let at = host.position_of(key)?;
            let record = &mut host.records[at];
            record.elements = baseline.store.patched(key.clone(), &record.elements, patch);
            record.was_absent = record.is_of_absent_path();
        }
        Some(subjects)
    }
}

/// What `own` has under `name`, with the usual value for each attribute in which it stands out.
fn usual_element(name: &str, outlier: &Outlier, own: Peer<'_>, witnesses: &[Peer<'_>]) -> Value {
    let mut others = Vec::from_iter(witnesses.iter().map(|it| {
        (
            outlier.hosts.contains(it.host),
            it.record.elements.get(name),
        )
    }));
    others.sort_by_key(|(is_outlier, _)| *is_outlier);
    let donor = |has_usual: &dyn Fn(&Value) -> bool| {
        let mut elements = others.iter().map(|(_, element)| element);
        elements
            .find(|element| has_usual(element))
            .cloned()
            .unwrap_or_default()
    };
    let mut fields = own
        .record
        .elements
        .get(name)
        .as_object()
        .cloned()
        .unwrap_or_default();
    for Deviation {
        attribute, usual, ..
    } in outlier
        .deviations
        .iter()
        .filter(|it| it.hosts.contains(own.host))
    {
        if attribute == EXISTS {
            return donor(&|element| *usual == !element.is_null());
        }
        let donor = donor(&|element| !element.is_null() && element[attribute] == *usual);
        if attribute == "type" {
            return donor;
        }
        let ids = FILE_DETAILS
            .iter()
            .filter(|(_, named_by)| named_by == attribute)
            .map(|(id, _)| *id);
        let content = (attribute == "sha256").then_some("content");
        for field in ids.chain(content).chain([attribute.as_str()]) {
            match donor.get(field) {
                Some(value) => fields.insert(field.to_owned(), value.clone()),
                None => fields.remove(field),
            };
        }
    }
    fields.into()
}

impl Baseline {
    /// Among the hosts that are in the same groups. The rarest come first.
    pub fn outliers_by_group(&self) -> Vec<OutlierRecord> {
        let membership = Membership::of(self);
        let mut all = Vec::new();
        for (groups, positions) in &membership.classes {
            let hosts = Vec::from_iter(positions.iter().map(|&position| &self.hosts[position]));
            let mut by_subject: BTreeMap<String, OutlierRecord> = BTreeMap::new();
            let part_size = hosts.len().div_ceil(hosts.len().div_ceil(MAX_COMPARED));
            for part in hosts.chunks(part_size) {
                for outlier in compare::outliers_of(&compare::peers_by_entry(part)) {
                    let record = by_subject
                        .entry(outlier.subject.clone())
                        .or_insert_with(|| OutlierRecord {
                            subject: outlier.subject.clone(),
                            groups: groups
                                .iter()
                                .map(|&group| membership.groups[group].0.clone())
                                .collect(),
                            peers: if part.len() == hosts.len() {
                                outlier.peers
                            } else {
                                hosts.len()
                            } as u32,
                            ..OutlierRecord::default()
                        });
                    record.host_count += outlier.hosts.len() as u32;
                    record.hosts.extend(outlier.hosts);
                    record.hosts.truncate(MAX_NAMED_HOSTS);
                    record
                        .deviations
                        .extend(outlier.deviations.iter().map(for_anyone));
                    record.deviations.truncate(MAX_DEVIATIONS);
                }
            }
            all.extend(by_subject.into_values());
        }
        all.sort_by_key(|outlier| outlier.host_count);
        all
    }
}

/// A hash says nothing to people, and would let them test guesses at a private file.
fn for_anyone(deviation: &Deviation) -> String {
    let hosts = some_of(&Vec::from_iter(&deviation.hosts), 3);
    match deviation.attribute.as_str() {
        "sha256" => format!("{hosts}: its content is not that of most"),
        _ => format!("{hosts}: {deviation}"),
    }
}
