//! What a kind's `read` returns.

use std::collections::BTreeMap;

use muster_proto::UnreadElement;
use serde_json::Value;

use super::findings::Findings;
use crate::probe::audience::Source;

pub(crate) enum Refreshed {
    Gone,
    Present(Observed),
}

/// What the host has for each attribute that a refresh overwrites.
#[derive(Default)]
pub(crate) struct Observed {
    /// None: it differs from the stored value, but was not fetched.
    pub values: Vec<(&'static str, Option<Value>)>,
    /// For a value that is inexact, or depends on what was fetched: the SHA-256 of what it stands for.
    pub hashes: BTreeMap<&'static str, String>,
    pub findings: Findings,
    /// For a collection: each changed element that may be public, and where it is from.
    pub element_sources: Vec<(String, Source)>,
    pub warning: Option<String>,
    pub unread_elements: Vec<UnreadElement>,
}

impl Observed {
    pub(crate) fn set(&mut self, attribute: &'static str, value: impl Into<Value>) {
        self.values.push((attribute, Some(value.into())));
    }

    /// Notes where a value that may have changed is from.
    pub(crate) fn quote(&mut self, source: Source) {
        self.findings.sources.push(source);
    }

    pub(crate) fn set_differing(&mut self, attribute: &'static str) {
        self.values.push((attribute, None));
    }
}

impl<const N: usize> From<[(&'static str, Value); N]> for Refreshed {
    fn from(values: [(&'static str, Value); N]) -> Self {
        let mut observed = Observed::default();
        for (attribute, value) in values {
            observed.set(attribute, value);
        }
        Self::Present(observed)
    }
}
