//! A manifest as a whole, and in parts small enough to send.

use prost::Message;
use serde_json::Value;

use crate::{Attributes, Manifest, Shapes, Step, batches};

impl Step {
    /// Its own attributes, given the set that it refers to.
    pub fn patched(&self, mut attributes: Attributes) -> Attributes {
        let patch: Attributes = serde_json::from_str(&self.patch).unwrap_or_default();
        for (name, value) in patch {
            match (attributes.get_mut(&name), value) {
                (Some(Value::Object(elements)), Value::Object(own)) => apply_patch(elements, own),
                (_, value) => _ = attributes.insert(name, value),
            }
        }
        attributes
    }
}

/// Replaces the elements that `patch` names, and removes those that are null in it.
pub fn apply_patch(elements: &mut Attributes, patch: Attributes) {
    for (name, element) in patch {
        match element {
            Value::Null => elements.remove(&name),
            _ => elements.insert(name, element),
        };
    }
}

impl Manifest {
    /// Every step: those to be read, then the settled ones.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        let settled = self
            .settled
            .iter()
            .filter_map(|settled| settled.step.as_ref());
        self.jobs.iter().flat_map(|host| &host.steps).chain(settled)
    }

    /// The stored attributes of a step of one of its hosts.
    pub fn attributes(&self, step: &Step) -> Attributes {
        let json = self.attribute_sets.get(step.attributes as usize);
        let shared = json.and_then(|json| serde_json::from_str(json).ok());
        step.patched(shared.unwrap_or_default())
    }

    /// Parts that `append` joins to this manifest again. None is much larger than its largest item.
    pub fn parts(&self) -> impl Iterator<Item = Self> {
        let state = Self {
            state: self.state.clone(),
            ..Self::default()
        };
        let sets = groups(&self.attribute_sets).map(|attribute_sets| Self {
            attribute_sets,
            ..Self::default()
        });
        let jobs = groups(&self.jobs).map(|jobs| Self {
            jobs,
            ..Self::default()
        });
        let settled = groups(&self.settled).map(|settled| Self {
            settled,
            ..Self::default()
        });
        let secrets = groups(&self.secrets).map(|secrets| Self {
            secrets,
            ..Self::default()
        });
        [state]
            .into_iter()
            .chain(sets)
            .chain(jobs)
            .chain(settled)
            .chain(secrets)
    }

    /// For one that was decoded, in which each step has a copy of what it shares with others.
    pub fn compact(&mut self) {
        let mut shapes = Shapes::default();
        for job in &mut self.jobs {
            shapes.share_in(job);
        }
        for step in self
            .settled
            .iter_mut()
            .flat_map(|settled| &mut settled.step)
        {
            shapes.share(step);
        }
    }

    pub fn append(&mut self, part: Self) {
        self.state = self.state.take().or(part.state);
        self.attribute_sets.extend(part.attribute_sets);
        self.jobs.extend(part.jobs);
        self.settled.extend(part.settled);
        self.secrets.extend(part.secrets);
    }
}

fn groups<T: Clone + Message>(items: &[T]) -> impl Iterator<Item = Vec<T>> {
    batches(items.iter().cloned(), T::encoded_len)
}
