//! The variables that hold a source's credentials and settings.

use std::collections::BTreeMap;

/// This process's variables, and overrides of them.
#[derive(Clone, Default)]
pub struct Environment {
    pub(crate) overrides: BTreeMap<String, String>,
}

impl Environment {
    /// The passphrase of an encrypted state.
    pub const PASSPHRASE: &str = "MUSTER_STATE_PASSPHRASE";

    /// An empty value hides the process's own.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.overrides.insert(name.into(), value.into());
    }

    pub(crate) fn get(&self, name: &str) -> Option<String> {
        self.overrides
            .get(name)
            .cloned()
            .or_else(|| std::env::var(name).ok())
            .filter(|value| !value.is_empty())
    }

    pub(crate) fn first(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|name| self.get(name))
    }
}
