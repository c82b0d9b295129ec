//! What steps store, for a run in which thousands of hosts share one large collection.

use std::sync::OnceLock;

use muster_proto::{Attributes, Manifest, Step, StepResult};
use serde_json::Value;

use crate::kinds::{self, ENTRIES, GLOB};

/// Each of a manifest's attribute sets, parsed when a collection first needs it.
pub(crate) struct StoredSets<'a> {
    manifest: &'a Manifest,
    parsed: Vec<OnceLock<Attributes>>,
}

impl<'a> StoredSets<'a> {
    pub(crate) fn of_manifest(manifest: &'a Manifest) -> Self {
        Self {
            manifest,
            parsed: vec![OnceLock::new(); manifest.attribute_sets.len()],
        }
    }

    /// None unless `step` is a collection.
    pub(crate) fn shared(&self, step: &Step) -> Option<&Attributes> {
        kinds::of(&step.kind).elements?;
        let position = step.attributes as usize;
        let json = self.manifest.attribute_sets.get(position)?;
        Some(self.parsed[position].get_or_init(|| serde_json::from_str(json).unwrap_or_default()))
    }

    /// Whether a waiver or a history may know this collection by a digest of all its elements. Only those without
    /// numeric owners were ever known so.
    pub(crate) fn has_digest(&self, step: &Step) -> bool {
        let elements = self
            .shared(step)
            .and_then(|shared| shared.get(ENTRIES)?.as_object());
        let mut elements = elements.into_iter().flat_map(Attributes::values);
        step.kind == GLOB && elements.all(|element| element.get("uid").is_none())
    }

    /// A step's attributes. Of a collection's elements, it may lack those that `answer` does not name.
    pub(crate) fn of(&self, step: &Step, answer: &StepResult) -> Attributes {
        let Some(shared) = self.shared(step) else {
            return self.manifest.attributes(step);
        };
        let named: Attributes = match &answer.changes[..] {
            [] => Attributes::new(),
            [change] if change.is_patch && !self.has_digest(step) => {
                serde_json::from_str(change.after.as_deref().unwrap_or_default())
                    .unwrap_or_default()
            }
            _ => return step.patched(shared.clone()),
        };
        let narrowed = shared.iter().map(|(attribute, value)| {
            if attribute != ENTRIES {
                return (attribute.clone(), value.clone());
            }
            let kept = named
                .keys()
                .filter_map(|name| Some((name, value.get(name)?.clone())));
            (attribute.clone(), Value::from_iter(kept))
        });
        step.patched(narrowed.collect())
    }
}
