//! Finds the hosts that were recorded unlike most of their peers, which are those watched for the same entry.
//!
//! A value is the usual one if more than half of the peers have it. Where none is, nothing is an outlier.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use muster_drift::collection::{self, UNRECORDED};
use muster_drift::kinds::{FILE_DETAILS, NAMELESS};
use muster_drift::name::is_within;
use muster_drift::scope::Scope;
use muster_drift::words::shorten;
use muster_drift::{HostPattern, SubjectFilter};
use muster_proto::Attributes;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::entry::{Entry, Key, List};
use crate::model::{Baseline, Host, Record};

/// Of two that differ, neither is the odd one.
pub(crate) const MIN_PEERS: usize = 3;

/// The attribute of a deviation that is about the subject as a whole.
pub(crate) const EXISTS: &str = "exists";
const MAX_VALUE_CHARS: usize = 70;

#[derive(JsonSchema, Serialize)]
pub struct Comparison {
    /// How many hosts had enough peers to be compared.
    pub hosts: usize,
    /// The rarest first.
    pub outliers: Vec<Outlier>,
    /// Hosts of which something is not recorded, or which have too few peers.
    pub not_compared: BTreeSet<String>,
}

#[derive(JsonSchema, Serialize)]
pub struct Outlier {
    pub subject: String,
    /// Those that differ from most.
    pub hosts: BTreeSet<String>,
    /// How many hosts are watched for the subject, these included.
    pub peers: usize,
    pub deviations: Vec<Deviation>,
}

#[derive(JsonSchema, Serialize)]
pub struct Deviation {
    /// One that is recorded of the subject, or `exists`.
    pub attribute: String,
    pub usual: Value,
    pub value: Value,
    pub hosts: BTreeSet<String>,
}

/// Such as `mode is "4755", and on most "0755"`.
impl fmt::Display for Deviation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |value: &Value| match value {
            Value::Null => "none".to_owned(),
            other => shorten(&other.to_string(), MAX_VALUE_CHARS),
        };
        match (self.attribute.as_str(), &self.value) {
            (EXISTS, Value::Bool(true)) => f.write_str("it is there, and on most it is not"),
            (EXISTS, _) => f.write_str("it is missing, and most have it"),
            (attribute, value) => write!(
                f,
                "{attribute} is {}, and on most {}",
                shown(value),
                shown(&self.usual)
            ),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Peer<'a> {
    pub host: &'a str,
    pub record: &'a Record,
}

/// The peers that have one element, or null.
struct Class<'a> {
    element: &'a Value,
    size: usize,
    /// None for all that are in no other class, which are only named if they must be.
    peer: Option<usize>,
}

impl Baseline {
    pub fn compare(
        &self,
        limit: Option<&HostPattern>,
        subjects: &SubjectFilter,
    ) -> anyhow::Result<Comparison> {
        let limit = limit.map(|it| self.limit(it)).transpose()?;
        let hosts = Vec::from_iter(
            self.hosts
                .iter()
                .filter(|it| limit.as_ref().is_none_or(|limit| limit.matches(&it.name))),
        );
        let by_entry = peers_by_entry(&hosts);
        let compared = BTreeSet::from_iter(by_entry.values().flatten().map(|peer| peer.host));
        anyhow::ensure!(
            !compared.is_empty(),
            "it takes {MIN_PEERS} hosts that are watched for the same thing to tell which one differs, and there are fewer"
        );
        let mut outliers = outliers_of(&by_entry);
        outliers.retain(|outlier| subjects.includes(&outlier.subject));
        let lacking = hosts.iter().filter(|host| {
            host.has_gap
                || host.records.iter().any(is_unrecorded)
                || !compared.contains(host.name.as_str())
        });
        Ok(Comparison {
            hosts: compared.len(),
            outliers,
            not_compared: lacking.map(|host| host.name.clone()).collect(),
        })
    }
}

/// For each entry that enough of `hosts` have.
pub(crate) fn peers_by_entry<'a>(hosts: &[&'a Host]) -> BTreeMap<Key, Vec<Peer<'a>>> {
    let mut by_entry: BTreeMap<Key, Vec<Peer<'_>>> = BTreeMap::new();
    for host in hosts {
        for record in host.records.iter().filter(|it| !is_unrecorded(it)) {
            by_entry.entry(record.entry.key()).or_default().push(Peer {
                host: &host.name,
                record,
            });
        }
    }
    by_entry.retain(|_, peers| peers.len() >= MIN_PEERS);
    by_entry
}

/// The rarest first, and each subject once.
pub(crate) fn outliers_of(by_entry: &BTreeMap<Key, Vec<Peer<'_>>>) -> Vec<Outlier> {
    let mut outliers: BTreeMap<String, Outlier> = BTreeMap::new();
    for outlier in by_entry.values().flat_map(|peers| outliers_among(peers)) {
        let knows_more = |other: &Outlier| other.deviations.len() < outlier.deviations.len();
        if outliers.get(&outlier.subject).is_none_or(knows_more) {
            outliers.insert(outlier.subject.clone(), outlier);
        }
    }
    let mut outliers = Vec::from_iter(outliers.into_values());
    outliers.sort_by_key(|outlier| outlier.hosts.len());
    outliers
}

pub(crate) fn is_unrecorded(record: &Record) -> bool {
    record.entry.list == List::Firewall && collection::is_unrecorded(&record.elements.to_map())
}

pub(crate) fn outliers_among(peers: &[Peer<'_>]) -> Vec<Outlier> {
    // Only a name under which some peer differs from one reference can be an outlier.
    let bases = peers
        .iter()
        .map(|peer| (&peer.record.elements.base.digest, 1));
    let commonest = most_common(bases).map(|(digest, _)| digest);
    let first = peers
        .iter()
        .find(|peer| Some(&peer.record.elements.base.digest) == commonest)
        .unwrap_or(&peers[0]);
    let reference = first.record.elements.base.elements();
    let mut base_patches = HashMap::from([(&first.record.elements.base.digest, Attributes::new())]);
    let mut scopes: HashMap<&Entry, (Scope, Vec<usize>)> = HashMap::new();
    for (position, Peer { record, .. }) in peers.iter().enumerate() {
        let base = &record.elements.base;
        base_patches
            .entry(&base.digest)
            .or_insert_with(|| collection::patch(reference, &base.parse()));
        let scope = || {
            (
                record
                    .entry
                    .scope()
                    .expect("it was checked when it was read"),
                Vec::new(),
            )
        };
        scopes
            .entry(&record.entry)
            .or_insert_with(scope)
            .1
            .push(position);
    }
    let own_patches = Vec::from_iter(peers.iter().map(|peer| peer.record.elements.own()));
    let mut differing: BTreeMap<&str, BTreeMap<usize, &Value>> = BTreeMap::new();
    for (position, Peer { record, .. }) in peers.iter().enumerate() {
        let own = &own_patches[position];
        for (name, element) in base_patches[&record.elements.base.digest].iter().chain(own) {
            differing.entry(name).or_default().insert(position, element);
        }
    }
    let with_gaps =
        Vec::from_iter((0..peers.len()).filter(|&at| !peers[at].record.unread.is_empty()));
    let class = first.record.entry.list.class();
    let mut outliers = Vec::new();
    for (name, mut own) in differing {
        let unwatched = scopes
            .values()
            .filter(|(scope, _)| !scope.covers(name))
            .flat_map(|(_, peers)| peers);
        let unread = with_gaps.iter().filter(|&&at| {
            peers[at]
                .record
                .unread
                .iter()
                .any(|gap| is_within(name, gap))
        });
        let blind = BTreeSet::from_iter(unwatched.chain(unread));
        own.retain(|position, _| !blind.contains(position));
        let total = peers.len() - blind.len();
        let mut classes = Vec::from_iter(own.iter().map(|(&at, element)| Class {
            element,
            size: 1,
            peer: Some(at),
        }));
        let element = reference.get(name).unwrap_or(&Value::Null);
        classes.push(Class {
            element,
            size: total - own.len(),
            peer: None,
        });
        classes.retain(|class| class.size > 0);
        let hosts_of = |class: &Class<'_>| match class.peer {
            Some(position) => vec![peers[position].host],
            None => (0..peers.len())
                .filter(|at| !own.contains_key(at) && !blind.contains(at))
                .map(|at| peers[at].host)
                .collect(),
        };
        let deviations = deviations(&classes, hosts_of);
        if !deviations.is_empty() {
            outliers.push(Outlier {
                subject: format!("{class}:{name}"),
                hosts: deviations.iter().flat_map(|it| it.hosts.clone()).collect(),
                peers: total,
                deviations,
            });
        }
    }
    drop_own_names(&mut outliers, peers.len());
    outliers
}

fn deviations<'a>(
    classes: &[Class<'_>],
    hosts_of: impl Fn(&Class<'_>) -> Vec<&'a str>,
) -> Vec<Deviation> {
    let present = Vec::from_iter(classes.iter().filter(|class| !class.element.is_null()));
    let fields = present
        .iter()
        .filter_map(|class| class.element.as_object())
        .flat_map(|it| it.keys());
    let mut attributes = BTreeSet::from_iter(fields.map(String::as_str));
    attributes.retain(|name| !matches!(*name, UNRECORDED | "content"));
    let mut deviations: Vec<Deviation> = Vec::new();
    for attribute in [EXISTS].into_iter().chain(attributes) {
        let values = Vec::from_iter(
            classes
                .iter()
                .filter_map(|class| Some((class, value(class.element, attribute)?))),
        );
        let total: usize = values.iter().map(|(class, _)| class.size).sum();
        let usual = most_common(
            values
                .iter()
                .map(|(class, value)| (value.to_string(), class.size)),
        );
        let Some((usual, _)) = usual.filter(|(_, size)| total >= MIN_PEERS && 2 * size > total)
        else {
            continue;
        };
        let mut rare: BTreeMap<String, (Value, BTreeSet<String>)> = BTreeMap::new();
        for (class, value) in values
            .into_iter()
            .filter(|(_, value)| *value.to_string() != usual)
        {
            let (_, hosts) = rare
                .entry(value.to_string())
                .or_insert((value, BTreeSet::new()));
            hosts.extend(hosts_of(class).into_iter().map(str::to_owned));
        }
        deviations.extend(rare.into_values().map(|(value, hosts)| Deviation {
            attribute: attribute.to_owned(),
            usual: usual.parse().unwrap_or_default(),
            value,
            hosts,
        }));
    }
    deviations
}

/// None where the element says nothing of it. A file's ids count only without a name, since each host numbers its
/// accounts in the order in which it made them.
fn value(element: &Value, attribute: &str) -> Option<Value> {
    if attribute == EXISTS {
        return Some((!element.is_null()).into());
    }
    let named_by = FILE_DETAILS.iter().find(|(id, _)| *id == attribute);
    let name = named_by.and_then(|(_, name)| element[name].as_str());
    let has_name = name.is_some_and(|name| name != NAMELESS);
    let is_known =
        !element.is_null() && collection::unrecorded(element).all(|field| field != attribute);
    (is_known && !has_name).then(|| element[attribute].clone())
}

fn most_common<T: Ord>(weighted: impl Iterator<Item = (T, usize)>) -> Option<(T, usize)> {
    let mut sizes = BTreeMap::new();
    for (value, size) in weighted {
        *sizes.entry(value).or_insert(0) += size;
    }
    sizes.into_iter().max_by_key(|(_, size)| *size)
}

/// Most hosts may each have something under a name of their own, such as a certificate or a listener on their address.
/// A host that has as many of those as the others, in one directory or on one port, is no outlier.
fn drop_own_names(outliers: &mut Vec<Outlier>, peers: usize) {
    let place = |outlier: &Outlier| {
        let [
            Deviation {
                attribute,
                value,
                hosts,
                ..
            },
        ] = &outlier.deviations[..]
        else {
            return None;
        };
        let host = hosts
            .first()
            .filter(|_| attribute == EXISTS && *value == true && hosts.len() == 1)?;
        let family = match outlier.subject.split_once(':')? {
            ("file", path) => path.rsplit_once('/')?.0.replace(host.as_str(), ""),
            ("port", name) => [name.split_once('/')?.0, name.rsplit_once(':')?.1].concat(),
            _ => return None,
        };
        Some((family, host.clone()))
    };
    let mut counts: BTreeMap<String, BTreeMap<String, usize>> = BTreeMap::new();
    for (family, host) in outliers.iter().filter_map(place) {
        *counts.entry(family).or_default().entry(host).or_default() += 1;
    }
    for hosts in counts.values_mut() {
        let usual = most_common(hosts.values().map(|&count| (count, 1)))
            .filter(|(_, size)| 2 * size > peers);
        hosts.retain(|_, count| usual.is_some_and(|(usual, _)| *count <= usual));
    }
    outliers.retain(|outlier| {
        place(outlier).is_none_or(|(family, host)| !counts[&family].contains_key(&host))
    });
}
