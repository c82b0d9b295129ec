//! What a kind's `read` returns.

use muster_proto::UnreadElement;
use serde_json::Value;

use super::findings::Findings;

pub(crate) enum Refreshed {
    Gone,
    Present(Observed),
}

/// What the host has for each attribute that a refresh overwrites.
#[derive(Default)]
pub(crate) struct Observed {
    /// None: it differs from the stored value, but was not fetched.
    pub values: Vec<(&'static str, Option<Value>)>,
    pub findings: Findings,
    pub warning: Option<String>,
    pub unread_elements: Vec<UnreadElement>,
}

impl Observed {
    pub(crate) fn set(&mut self, attribute: &'static str, value: impl Into<Value>) {
        self.values.push((attribute, Some(value.into())));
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
