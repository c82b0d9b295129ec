//! Elements by name, stored once under their digest.
//!
//! Like hosts differ in a few files. So a host has a base that it shares with the others, and a patch of its own.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use muster_drift::collection::{self, UNRECORDED};
use muster_proto::{Attributes, apply_patch};
use ring::digest::SHA256;
use serde_json::Value;

/// How many bases of one collection a new host is compared with.
const MAX_BASES: usize = 8;

/// A patch of up to this share of its base is as good as any.
const SMALL_PATCH_DIVISOR: usize = 32;

/// A JSON object with sorted keys.
#[derive(Debug)]
pub(crate) struct Object {
    pub digest: String,
    pub json: String,
    parsed: OnceLock<Attributes>,
    mentions_unrecorded: OnceLock<bool>,
}

#[derive(Clone, Debug)]
pub(crate) struct Elements {
    pub base: Arc<Object>,
    /// What differs from the base, with null for what this host lacks.
    pub own: Option<Arc<Object>>,
}

/// Chooses the base for the elements of a collection, which `K` names.
pub(crate) struct Store<K> {
    objects: HashMap<String, Arc<Object>>,
    families: HashMap<K, Family>,
}

#[derive(Default)]
struct Family {
    /// The last used comes last.
    bases: Vec<Arc<Object>>,
    /// The elements in large patches since the last new base. Once they would have paid for one, it is made.
    waste: usize,
}

impl Object {
    pub(crate) fn of_json(json: String) -> Self {
        let digest = ring::digest::digest(&SHA256, json.as_bytes());
        Self {
            digest: hex::encode(&digest.as_ref()[..16]),
            json,
            parsed: OnceLock::new(),
            mentions_unrecorded: OnceLock::new(),
        }
    }

    pub(crate) fn new(elements: Attributes) -> Self {
        let mut value = Value::Object(elements);
        value.sort_all_objects();
        let mut json = value.to_string();
        json.shrink_to_fit();
        Self::of_json(json)
    }

    /// Kept from then on, at about ten times the size of the text.
    pub(crate) fn elements(&self) -> &Attributes {
        self.parsed.get_or_init(|| self.parse())
    }

    pub(crate) fn parse(&self) -> Attributes {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// Within a JSON string the quotes would be escaped.
    fn mentions_unrecorded(&self) -> bool {
        let search = || self.json.contains(&format!("\"{UNRECORDED}\":["));
        *self.mentions_unrecorded.get_or_init(search)
    }
}

impl Elements {
    pub(crate) fn own(&self) -> Attributes {
        self.own.as_ref().map(|own| own.parse()).unwrap_or_default()
    }

    /// Null if there is no such element.
    pub(crate) fn get(&self, name: &str) -> Value {
        let shared = || self.base.elements().get(name).cloned();
        self.own().remove(name).or_else(shared).unwrap_or_default()
    }

    pub(crate) fn to_map(&self) -> Attributes {
        let mut elements = self.base.elements().clone();
        apply_patch(&mut elements, self.own());
        elements
    }

    /// Equal for equal elements with the same base.
    pub(crate) fn id(&self) -> (&str, &str) {
        (
            &self.base.digest,
            self.own.as_ref().map_or("", |own| &own.digest),
        )
    }

    /// The fields that any of the elements was recorded without.
    pub(crate) fn unrecorded(&self) -> Vec<String> {
        let base = &self.base;
        if !self
            .own
            .iter()
            .chain([base])
            .any(|it| it.mentions_unrecorded())
        {
            return Vec::new();
        }
        let own = self.own();
        let shared = base
            .elements()
            .iter()
            .filter(|(name, _)| !own.contains_key(*name));
        let mut fields: Vec<String> = Vec::new();
        for field in shared
            .chain(&own)
            .flat_map(|(_, element)| collection::unrecorded(element))
        {
            if !fields.iter().any(|known| known == field) {
                fields.push(field.to_owned());
            }
        }
        fields
    }
}

impl<K> Default for Store<K> {
    fn default() -> Self {
        Self {
            objects: HashMap::new(),
            families: HashMap::new(),
        }
    }
}

impl<K: Eq + Hash> Store<K> {
    fn object(&mut self, elements: Attributes) -> Arc<Object> {
        let object = Object::new(elements);
        self.objects
            .entry(object.digest.clone())
            .or_insert_with(|| Arc::new(object))
            .clone()
    }

    /// Makes `base` the first choice for the collection.
    pub(crate) fn prefer(&mut self, key: K, base: &Arc<Object>) {
        let bases = &mut self.families.entry(key).or_default().bases;
        bases.retain(|other| other.digest != base.digest);
        bases.push(base.clone());
        if bases.len() > MAX_BASES {
            bases.remove(0);
        }
    }

    /// What a host that is not recorded yet most likely has.
    pub(crate) fn guess(&mut self, key: &K) -> Elements {
        let last = self
            .families
            .get(key)
            .and_then(|family| family.bases.last());
        Elements {
            base: last
                .cloned()
                .unwrap_or_else(|| self.object(Attributes::new())),
            own: None,
        }
    }

    pub(crate) fn add(&mut self, key: K, elements: Attributes) -> Elements
    where
        K: Clone,
    {
        let family = self.families.entry(key.clone()).or_default();
        let patches = family
            .bases
            .iter()
            .rev()
            .map(|base| (base.clone(), collection::patch(base.elements(), &elements)));
        let nearest = patches.min_by_key(|(_, patch)| patch.len());
        let size = elements.len();
        let (base, own) = match nearest {
            Some((base, patch)) if is_small(&patch, size) => (base, patch),
            Some((base, patch))
                if patch.len() <= size / 2 && family.waste + patch.len() <= size =>
            {
                family.waste += patch.len();
                (base, patch)
            }
            _ => {
                family.waste = 0;
                (self.object(elements), Attributes::new())
            }
        };
        self.prefer(key, &base);
        self.with_own(base, own)
    }

    /// `elements` after `patch`. For a small one, the time does not depend on their number.
    pub(crate) fn patched(&mut self, key: K, elements: &Elements, patch: Attributes) -> Elements
    where
        K: Clone,
    {
        let shared = elements.base.elements();
        let mut own = elements.own();
        own.extend(patch);
        own.retain(|name, element| shared.get(name).unwrap_or(&Value::Null) != element);
        if is_small(&own, shared.len()) {
            return self.with_own(elements.base.clone(), own);
        }
        self.add(key, collection::patched(shared, &own))
    }

    fn with_own(&mut self, base: Arc<Object>, own: Attributes) -> Elements {
        let own = (!own.is_empty()).then(|| self.object(own));
        Elements { base, own }
    }
}

fn is_small(patch: &Attributes, size: usize) -> bool {
    patch.len() <= (size / SMALL_PATCH_DIVISOR).max(size.min(32) / 2)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    fn elements(values: impl IntoIterator<Item = (usize, usize)>) -> Attributes {
        values
            .into_iter()
            .map(|(name, value)| (name.to_string(), value.into()))
            .collect()
    }

    #[test]
    fn two_sorts_of_host_get_two_bases() {
        let mut store = Store::default();
        let mut sizes = BTreeMap::new();
        for host in 0..200 {
            let value = |name| match name {
                0..5 => host,
                5..200 => host % 2,
                _ => 0,
            };
            let added = store.add((), elements((0..1000).map(|name| (name, value(name)))));
            for object in added.own.iter().chain([&added.base]) {
                sizes.insert(object.digest.clone(), object.parse().len());
            }
        }
        let stored: usize = sizes.values().sum();
        assert!(
            stored < 2 * 1000 + 1000 + 200 * 5 + 200,
            "{stored} elements are stored"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(16),
            ..ProptestConfig::default()
        })]

        #[test]
        fn what_is_stored_comes_back(hosts in prop::collection::vec(prop::collection::btree_map(0..12usize, 0..2usize, 0..12), 1..12)) {
            let mut store = Store::default();
            let mut last = store.guess(&());
            for host in hosts {
                let host = elements(host);
                prop_assert_eq!(&store.add((), host.clone()).to_map(), &host);
                last = store.patched((), &last, collection::patch(&last.to_map(), &host));
                prop_assert_eq!(last.to_map(), host);
            }
        }
    }
}
