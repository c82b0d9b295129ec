//! Which state OpenTofu would use in the current folder.

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::error::USE_COMMAND;
use anyhow::{Context, bail};
use muster_files as files;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::{Environment, Source};

const VARIABLE: &str = "TF_WORKSPACE";
const DEFAULT: &str = "default";
const STATE_FILE: &str = "terraform.tfstate";
const LOCAL: &str = "local";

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
    pub fn selected(environment: &Environment) -> anyhow::Result<Self> {
        if let Some(name) = environment.get(VARIABLE) {
            return name.parse().map_err(anyhow::Error::msg).context(VARIABLE);
        }
        let path = data_folder(environment).join("environment");
        let text = read_if_there(&path)?.unwrap_or_default();
        let name = Some(text.trim())
            .filter(|name| !name.is_empty())
            .unwrap_or(DEFAULT);
        name.parse()
            .map_err(anyhow::Error::msg)
            .with_context(|| path.display().to_string())
    }

    /// Its state in the current folder. Only the local backend's can be found without OpenTofu.
    pub fn local_state(&self, environment: &Environment) -> anyhow::Result<Source> {
        let backend = Backend::initialised(environment)?;
        let declared = declared_backends()?;
        let is_declared = |backend: &Backend| declared.contains(&backend.kind);
        if let Some(kind) = declared.first()
            && !backend.as_ref().is_some_and(is_declared)
        {
            bail!(
                "this folder's configuration has a `{kind}` backend that is not initialised, so a state here may be \
                 stale. Run `conn3x init`, or name the state"
            );
        }
        let backend = backend.unwrap_or_default();
        if !matches!(backend.kind.as_str(), "" | LOCAL) {
            let by_name = match backend.s3_object() {
                Some((bucket, key)) => format!(
                    "Name it: s3://{bucket}/{}. Or: ",
                    self.s3_key(key, &backend)
                ),
                None => String::new(),
            };
            bail!(
                "this folder keeps the state of the workspace {self} in the `{}` backend, not in a file. {by_name}{USE_COMMAND}",
                backend.kind
            );
        }
        if self.0 == DEFAULT {
            return Ok(Source::File(
                backend.setting("path").unwrap_or(STATE_FILE).into(),
            ));
        }
        let folder = Path::new(
            backend
                .setting("workspace_dir")
                .unwrap_or("terraform.tfstate.d"),
        );
        let path = folder.join(&self.0).join(STATE_FILE);
        if path.try_exists().is_ok_and(|exists| !exists) {
            bail!(
                "the workspace {self} has no state: there is no {}. Choose another with --workspace, or name the state",
                path.display()
            );
        }
        Ok(Source::File(path))
    }

    /// Its state in the backend that has the default workspace's at `source`.
    pub fn beside(&self, source: Source, environment: &mut Environment) -> anyhow::Result<Source> {
        match source {
            Source::Command(_) => {
                environment.set(VARIABLE, &self.0);
                Ok(source)
            }
            Source::S3 { bucket, key } => {
                let is_this = |backend: &Backend| backend.s3_object() == Some((&bucket, &key));
                let backend = Backend::initialised(environment)?.filter(is_this);
                let key = self.s3_key(&key, &backend.unwrap_or_default());
                Ok(Source::S3 { bucket, key })
            }
            _ => bail!(
                "{source} is one state, and has no workspaces. Leave out --workspace, or leave out the state to read \
                 that workspace's in this folder"
            ),
        }
    }

    fn s3_key(&self, key: &str, backend: &Backend) -> String {
        if self.0 == DEFAULT {
            return key.to_owned();
        }
        let prefix = backend.config["workspace_key_prefix"]
            .as_str()
            .unwrap_or("env:");
        let parts = [prefix, &self.0, key]
            .into_iter()
            .flat_map(|part| part.split('/'));
        Vec::from_iter(parts.filter(|part| !part.is_empty())).join("/")
    }
}

/// As `init` noted it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Backend {
    #[serde(rename = "type")]
    kind: String,
    config: Value,
}

impl Backend {
    fn initialised(environment: &Environment) -> anyhow::Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Note {
            backend: Option<Backend>,
        }
        let path = data_folder(environment).join(STATE_FILE);
        let Some(text) = read_if_there(&path)?.filter(|text| !text.trim().is_empty()) else {
            return Ok(None);
        };
        // The parser's message could quote a credential.
        let Ok(Note { backend }) = serde_json::from_str(&text) else {
            bail!(
                "{} is damaged, so it does not say where the state is. Run `conn3x init -reconfigure`, or name the state",
                path.display()
            );
        };
        Ok(backend)
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.config[name].as_str().filter(|value| !value.is_empty())
    }

    fn s3_object(&self) -> Option<(&str, &str)> {
        self.setting("bucket")
            .zip(self.setting("key"))
            .filter(|_| self.kind == "s3")
    }
}

/// The types of the `backend` and `cloud` blocks in the current folder's configuration.
fn declared_backends() -> anyhow::Result<Vec<String>> {
    let comment = Regex::new(r"(?ms)^\s*/\*.*?\*/")?;
    let settings = Regex::new(r"(?ms)^terraform\s*\{(.*?)(?:^\}|\z)")?;
    let block = Regex::new(r#"(?m)^\s*(?:backend\s+"?([\w-]+)"?|(cloud))\s*\{"#)?;
    let mut kinds = Vec::new();
    for pattern in ["*.tf", "*.tofu", "*.tf.json", "*.tofu.json"] {
        for path in glob::glob(pattern)?.flatten().filter(|path| path.is_file()) {
            let Some(text) = read_if_there(&path)? else {
                continue;
            };
            if let Ok(json) = text.parse::<Value>() {
                let backends = json["terraform"]["backend"].as_object();
                kinds.extend(backends.into_iter().flat_map(|it| it.keys().cloned()));
                kinds.extend(json["terraform"].get("cloud").map(|_| "cloud".to_owned()));
                continue;
            }
            for body in settings.captures_iter(&comment.replace_all(&text, "")) {
                kinds.extend(
                    block
                        .captures_iter(&body[1])
                        .map(|it| it.extract::<1>().1[0].to_owned()),
                );
            }
        }
    }
    Ok(kinds)
}

fn data_folder(environment: &Environment) -> PathBuf {
    environment
        .get("TF_DATA_DIR")
        .unwrap_or_else(|| ".terraform".into())
        .into()
}

fn read_if_there(path: &Path) -> anyhow::Result<Option<String>> {
    match files::read_settings(path) {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => bail!(
            "{} cannot be read to learn where the state is: {error}. Name the state",
            path.display()
        ),
    }
}
