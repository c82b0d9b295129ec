//! What the hosts with one version of a package have now: those that upgraded to it, and those that had it before.

use std::collections::{BTreeMap, BinaryHeap, HashMap, HashSet};
use std::rc::Rc;

use muster_proto::{Attributes, ChangeKind, Step, Tie, Verdict};
use serde_json::Value as Json;

use super::{HostId, Outcome, Outcomes};
use crate::difference::{Difference, Vote};
use crate::fingerprint::digest;
use crate::kinds::{self, ENTRIES};
use crate::value::Value;

/// A larger fleet is judged by this many of its hosts, so that the work grows with the drift and no faster.
const MAX_PEERS: usize = 101;
/// Of a file, the fields that a package decides.
const COMPARED: [&str; 6] = ["type", "sha256", "target", "mode", "owner", "group"];

/// A package at one version and architecture.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(super) struct Release(usize);

/// The compared fields of a subject on one host. None where the host lacks it.
type Sighting = Option<[Option<String>; COMPARED.len()]>;
type Tally = BTreeMap<Sighting, u32>;

pub(super) struct Census<'a> {
    outcomes: &'a Outcomes<'a>,
    /// The positions of each host's outcomes. The hosts are shuffled, the same way each time.
    hosts: Vec<Vec<usize>>,
    inventories: HashMap<(usize, &'a str), Rc<Inventory<'a>>>,
    releases: HashMap<(&'a str, String), Release>,
    /// For each release, the hosts that have it.
    peers: Vec<Rc<[usize]>>,
    /// By subject, and by the entry of the watch file that found it.
    tallies: HashMap<(Release, &'a str, &'a str), Tally>,
}

/// The subjects of one class on one host, as they are now.
#[derive(Default)]
struct Inventory<'a> {
    steps: Vec<Elements<'a>>,
    /// What its own database does not vouch for says nothing of the package.
    edited: HashSet<&'a str>,
}

struct Elements<'a> {
    outcome: &'a Outcome<'a>,
    /// The elements that many hosts have, and those by which this one differs from them.
    shared: Option<&'a Json>,
    own: Attributes,
}

/// The attribute set of each step about packages, and a digest of its patch.
type StoredPackages = Vec<(u32, Vec<u8>)>;

/// Of the hosts without drift, those that a census may ask. It comes out the same without the others.
#[derive(Default)]
pub struct PossiblePeers {
    /// Hosts that store the same packages have the same releases. Each comes with its place in a census, and its job.
    by_packages: HashMap<StoredPackages, BinaryHeap<(Vec<u8>, usize)>>,
}

impl PossiblePeers {
    /// `steps` are all that one host has.
    pub fn offer(&mut self, job: usize, steps: &[Step]) {
        let Some(first) = steps.first() else { return };
        let packages = steps
            .iter()
            .filter(|step| kinds::of(&step.kind).class == "package");
        let stored = packages.map(|step| (step.attributes, digest(&step.patch)));
        let earliest = self.by_packages.entry(stored.collect()).or_default();
        earliest.push((digest(&first.host), job));
        if earliest.len() > MAX_PEERS {
            earliest.pop();
        }
    }

    pub fn into_jobs(self) -> impl Iterator<Item = usize> {
        self.by_packages.into_values().flatten().map(|(_, job)| job)
    }
}

impl<'a> Census<'a> {
    pub(super) fn of(outcomes: &'a Outcomes<'a>) -> Self {
        let mut by_host: HashMap<HostId<'_>, Vec<usize>> = HashMap::new();
        for (position, outcome) in outcomes.steps.iter().enumerate() {
            if outcome.is_answered() && kinds::of(&outcome.step.kind).is_recorded() {
                by_host
                    .entry(HostId::of(outcome.step))
                    .or_default()
                    .push(position);
            }
        }
        let mut hosts = Vec::from_iter(by_host.into_values());
        hosts.sort_by_cached_key(|own| (digest(&outcomes.steps[own[0]].step.host), own[0]));
        Self {
            outcomes,
            hosts,
            inventories: HashMap::new(),
            releases: HashMap::new(),
            peers: Vec::new(),
            tallies: HashMap::new(),
        }
    }

    pub(super) fn host_count(&self) -> usize {
        self.hosts.len()
    }

    pub(super) fn outcomes_of(&self, host: usize) -> &[usize] {
        &self.hosts[host]
    }

    /// The one that `host` has of the subject `package`.
    pub(super) fn release(&mut self, host: usize, package: &'a str) -> Release {
        let key = (package, self.version(host, package));
        if let Some(&release) = self.releases.get(&key) {
            return release;
        }
        let peers = (0..self.hosts.len()).filter(|&peer| self.version(peer, package) == key.1);
        let peers = peers.take(MAX_PEERS).collect();
        self.peers.push(peers);
        let release = Release(self.peers.len() - 1);
        self.releases.insert(key, release);
        release
    }

    fn version(&mut self, host: usize, package: &'a str) -> String {
        let inventory = self.inventory(host, package);
        let fields = inventory.find(package, "").unwrap_or(&Json::Null);
        format!(
            "{} {}",
            fields["installed_version"], fields["architectures"]
        )
    }

    /// How many hosts with `release` have what `difference` found.
    pub(super) fn vote(&mut self, release: Release, difference: &'a Difference<'a>) -> Vote {
        let key = (release, difference.subject(), difference.step.item.as_str());
        if !self.tallies.contains_key(&key) {
            let mut tally = Tally::new();
            for &peer in self.peers[release.0].clone().iter() {
                if let Some(fields) = self.inventory(peer, key.1).find(key.1, key.2) {
                    let text = |field: &str| fields[field].as_str().map(str::to_owned);
                    *tally
                        .entry(fields.is_object().then(|| COMPARED.map(text)))
                        .or_default() += 1;
                }
            }
            self.tallies.insert(key, tally);
        }
        let mut vote = Vote::default();
        for (sighting, hosts) in &self.tallies[&key] {
            if let Some(agrees) = agrees(sighting, difference) {
                vote.peers += hosts;
                vote.agreeing += if agrees { *hosts } else { 0 };
            }
        }
        vote
    }

    /// Of the class of `subject`.
    fn inventory(&mut self, host: usize, subject: &'a str) -> Rc<Inventory<'a>> {
        let class = subject.split(':').next().unwrap_or_default();
        let outcomes = self.outcomes;
        let build = || {
            let own = self.hosts[host]
                .iter()
                .map(|&position| &outcomes.steps[position]);
            let mut inventory = Inventory::default();
            for outcome in own.filter(|outcome| kinds::of(&outcome.step.kind).class == class) {
                let edited = outcome
                    .differences
                    .iter()
                    .filter(|it| it.claim().is_some_and(|claim| claim.tie() == Tie::Edited));
                inventory.edited.extend(edited.map(Difference::subject));
                inventory.steps.push(Elements::of(outcomes, outcome));
            }
            Rc::new(inventory)
        };
        self.inventories
            .entry((host, class))
            .or_insert_with(build)
            .clone()
    }
}

/// None for a peer that has nothing to say of it.
fn agrees(sighting: &Sighting, difference: &Difference<'_>) -> Option<bool> {
    let delta = &difference.delta;
    let fields = match (delta.change, sighting) {
        (ChangeKind::Removed, _) => return Some(sighting.is_none()),
        (ChangeKind::Added, None) => return Some(false),
        (ChangeKind::Changed, None) => return None,
        (_, Some(fields)) => fields,
    };
    let own_target = delta
        .element
        .as_ref()
        .and_then(|it| it.stored.get("target")?.as_str());
    let mut agrees = true;
    for (name, theirs) in COMPARED.iter().zip(fields) {
        match delta.attribute(name).map(|change| &change.after) {
            // The peer records no content for it.
            Some(Value::Hash(_)) if theirs.is_none() => return None,
            Some(Value::Hash(hash)) => agrees &= theirs.as_ref() == Some(hash),
            Some(after) => agrees &= theirs.as_deref() == after.as_text(),
            // Such as /etc/localtime, on a host in another time zone.
            None if *name == "target"
                && own_target.is_some_and(|own| theirs.as_deref() != Some(own)) =>
            {
                return None;
            }
            None => {}
        }
    }
    Some(agrees)
}

impl Inventory<'_> {
    /// Null if the entry `item` of the watch file would have found it, and did not. None if there is no telling.
    fn find(&self, subject: &str, item: &str) -> Option<&Json> {
        let name = subject.split_once(':')?.1;
        let mut absent = None;
        for Elements {
            outcome,
            shared,
            own,
        } in self.steps.iter().filter(|_| !self.edited.contains(subject))
        {
            match own
                .get(name)
                .or_else(|| (*shared)?.get(name))
                .filter(|fields| !fields.is_null())
            {
                Some(fields) if !outcome.misses(subject) => return Some(fields),
                None if outcome.step.item == item && !outcome.misses(subject) => {
                    absent = Some(&Json::Null)
                }
                _ => {}
            }
        }
        absent
    }
}

impl<'a> Elements<'a> {
    fn of(outcomes: &'a Outcomes<'a>, outcome: &'a Outcome<'a>) -> Self {
        let step = outcome.step;
        let found = if outcome.has_drift() {
            outcomes.refreshed(outcome)
        } else {
            BTreeMap::new()
        };
        let found = Attributes::from_iter(
            found
                .into_iter()
                .map(|(name, value)| (name, value.unwrap_or_default())),
        );
        let shared = outcomes.comparison.sets.shared(step);
        let mut own = Attributes::new();
        if shared.is_some() {
            for mut patch in [serde_json::from_str(&step.patch).unwrap_or_default(), found] {
                if let Some(Json::Object(elements)) = patch.remove(ENTRIES) {
                    own.extend(elements);
                }
            }
        } else if outcome.verdict != Verdict::Gone {
            let mut fields = outcomes.stored(outcome);
            fields.extend(found);
            if let Some(Json::String(name)) = fields.remove("pattern") {
                own.insert(name, fields.into());
            }
        }
        Self {
            outcome,
            shared: shared.and_then(|attributes| attributes.get(ENTRIES)),
            own,
        }
    }
}
