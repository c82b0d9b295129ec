//! What may be used to reach a state and to open it.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// This process's variables, and overrides of them. By default nothing else of this machine is used.
#[derive(Clone, Default)]
pub struct Environment {
    pub(crate) overrides: BTreeMap<String, String>,
    /// Whether credentials may come from this machine's files, programs and roles.
    pub(crate) may_use_machine: bool,
    /// Whether the configuration in the current folder counts.
    pub(crate) has_folder: bool,
    /// The settings of that folder's backend, if the state is in it. Those that have a variable are overrides too.
    pub(crate) backend: serde_json::Value,
}

impl Environment {
    /// The passphrase of an encrypted state.
    pub const PASSPHRASE: &str = "MUSTER_STATE_PASSPHRASE";

    /// All that OpenTofu would have if the user ran it here.
    pub fn of_user() -> Self {
        Self {
            may_use_machine: true,
            has_folder: true,
            ..Self::default()
        }
    }

    /// Lets credentials come from this machine's files, programs and roles.
    pub fn allow_machine(&mut self) {
        self.may_use_machine = true;
    }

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

    pub(crate) fn is_true(&self, name: &str) -> bool {
        self.get(name)
            .is_some_and(|it| it.eq_ignore_ascii_case("true"))
    }

    /// Where `init` keeps its notes.
    pub(crate) fn data_folder(&self) -> PathBuf {
        self.get("TF_DATA_DIR")
            .unwrap_or_else(|| ".terraform".into())
            .into()
    }
}
