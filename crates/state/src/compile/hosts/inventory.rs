//! Where the inventory name ends in a key. A key is `HOST` or `HOST/ITEM`, and both parts may hold a `/`.
//!
//! The name ends at the first `/`, unless keys that start alike lead to different machines.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::Host;
use crate::Instance;
use crate::compile::blocks::{Destination, SshBlock, SshBlocks};

/// A host's steps differ in `become` and little else. Comparing with so many texts is cheaper than a look-up.
const REMEMBERED_BLOCKS: usize = 4;

struct KeyedStep<'a> {
    position: usize,
    key: &'a str,
    block: Rc<SshBlock>,
}

/// One for each instance; none for those without an inventory name.
pub(super) fn hosts<'a>(
    instances: &[Instance<'a>],
    blocks: &mut SshBlocks,
) -> Vec<Option<Host<'a>>> {
    let by_first_segment = |instance: &Instance<'a>| {
        instance
            .host_key()
            .map(|key| cut(key, first_segment(key).len()))
    };
    let mut hosts = Vec::from_iter(instances.iter().map(by_first_segment));
    let shared = shared_segments(instances, blocks);
    if shared.is_empty() {
        return hosts;
    }
    let steps = Vec::from_iter(keys(instances).map(|(position, key)| KeyedStep {
        position,
        key,
        block: blocks.of(&instances[position]),
    }));
    let evidence = Evidence::of(&steps);
    for step in steps
        .iter()
        .filter(|step| shared.contains(first_segment(step.key)))
    {
        hosts[step.position] = Some(cut(step.key, evidence.name(step).len()));
    }
    hosts
}

/// Each with the position of its instance.
fn keys<'a>(instances: &[Instance<'a>]) -> impl Iterator<Item = (usize, &'a str)> {
    let numbered = instances.iter().enumerate();
    numbered.filter_map(|(position, instance)| Some((position, instance.host_key()?)))
}

fn first_segment(key: &str) -> &str {
    key.split_once('/').map_or(key, |(first, _)| first)
}

fn cut(key: &str, name_length: usize) -> Host<'_> {
    Host::Inventory {
        name: &key[..name_length],
        item: key.get(name_length + 1..).unwrap_or_default(),
    }
}

/// What the name in `key` could be, shortest first. Two slashes start an item that is a path.
fn possible_names(key: &str) -> impl Iterator<Item = &str> {
    let longest = key.split_once("//").map_or(key, |(name, _)| name);
    let shorter = longest.match_indices('/').map(|(end, _)| &longest[..end]);
    shorter.chain([longest])
}

/// The first segments that could be the start of a name, and that lead to more than one machine.
fn shared_segments<'a>(instances: &[Instance<'a>], blocks: &mut SshBlocks) -> HashSet<&'a str> {
    let mut seen: HashMap<&str, Vec<&Instance<'a>>> = HashMap::new();
    for (segment, _) in keys(instances).filter_map(|(_, key)| key.split_once('/')) {
        seen.entry(segment).or_default();
    }
    let mut shared = HashSet::new();
    for (position, key) in keys(instances) {
        let instance = &instances[position];
        let Some(earlier) = seen.get_mut(first_segment(key)) else {
            continue;
        };
        if earlier.iter().any(|other| other.ssh() == instance.ssh()) {
            continue;
        }
        if let Some(first) = earlier.first()
            && blocks.of(first).destination != blocks.of(instance).destination
        {
            shared.insert(first_segment(key));
        }
        if earlier.len() < REMEMBERED_BLOCKS {
            earlier.push(instance);
        }
    }
    shared
}

#[derive(Default)]
struct Evidence<'a> {
    /// Where the keys lead that start with a possible name.
    destinations: HashMap<&'a str, HashSet<&'a Destination>>,
    /// Where the keys lead that are a possible name and no more.
    whole_keys: HashMap<&'a str, HashSet<&'a Destination>>,
}

impl<'a> Evidence<'a> {
    fn of(steps: &'a [KeyedStep<'a>]) -> Self {
        let mut evidence = Self::default();
        for step in steps {
            let Some(destination) = &step.block.destination else {
                continue;
            };
            for name in possible_names(step.key) {
                evidence
                    .destinations
                    .entry(name)
                    .or_default()
                    .insert(destination);
            }
            evidence
                .whole_keys
                .entry(step.key)
                .or_default()
                .insert(destination);
        }
        evidence
    }

    /// The shortest start of the key that names its machine alone.
    fn name(&self, step: &KeyedStep<'a>) -> &'a str {
        let mut names = possible_names(step.key).peekable();
        loop {
            let name = names.next().unwrap_or(step.key);
            if names.peek().is_none() || self.could_name(name, &step.block) {
                return name;
            }
        }
    }

    fn could_name(&self, name: &str, block: &SshBlock) -> bool {
        match (self.whole_keys.get(name), &block.route, &block.destination) {
            (None, ..) => self.destinations.get(name).is_none_or(|all| all.len() == 1),
            (Some(known), Some(Ok(_)), Some(destination)) => known.contains(destination),
            // A host's loop may run elsewhere than over SSH.
            (Some(_), ..) => true,
        }
    }
}
