//! One of the states that a configuration has in its backend.

use std::fmt;
use std::io::ErrorKind;
use std::str::FromStr;

use anyhow::Context;
use muster_files as files;

use crate::Environment;

const VARIABLE: &str = "TF_WORKSPACE";
const DEFAULT: &str = "default";

#[derive(Clone, Debug)]
pub struct Workspace(String);

impl FromStr for Workspace {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        // OpenTofu takes what needs no escape in a URL's path.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.~$&+=:@".contains(c);
        if matches!(name, "" | "." | "..") || !name.chars().all(is_plain) {
            return Err(format!(
                "{name:?} is no name of a workspace. `conn3x workspace list` shows them"
            ));
        }
        Ok(Self(name.to_owned()))
    }
}

impl fmt::Display for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Workspace {
    /// The one that OpenTofu would use.
    pub(crate) fn selected(environment: &Environment) -> anyhow::Result<Self> {
        if let Some(name) = environment.get(VARIABLE) {
            return name.parse().map_err(anyhow::Error::msg).context(VARIABLE);
        }
        let path = environment.data_folder().join("environment");
        let text = match files::read_settings(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            text => text.with_context(|| format!("{} cannot be read", path.display()))?,
        };
        let name = Some(text.trim())
            .filter(|name| !name.is_empty())
            .unwrap_or(DEFAULT);
        name.parse()
            .map_err(anyhow::Error::msg)
            .with_context(|| path.display().to_string())
    }

    pub(crate) fn select(&self, environment: &mut Environment) {
        environment.set(VARIABLE, &self.0);
    }

    pub(crate) fn is_default(&self) -> bool {
        self.0 == DEFAULT
    }
}
