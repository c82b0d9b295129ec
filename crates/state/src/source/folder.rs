//! Which state OpenTofu would use in the current folder.

use std::path::Path;

use anyhow::bail;

use super::Source;
use super::backend::Backend;
use crate::error::USE_COMMAND;
use crate::{Environment, Workspace};

const STATE_FILE: &str = "terraform.tfstate";

impl Source {
    /// The state of `workspace`, or else of the selected one. `environment` gets the settings of its backend.
    pub fn of_folder(
        workspace: Option<&Workspace>,
        environment: &mut Environment,
    ) -> anyhow::Result<Self> {
        if let Some(workspace) = workspace {
            workspace.select(environment);
        }
        let workspace = Workspace::selected(environment)?;
        let backend = Backend::current(environment)?;
        let source = match (backend.kind.as_str(), backend.source(environment)) {
            ("local", _) => return local_state(&backend, &workspace),
            (_, Some(Self::S3 { bucket, key })) => Self::S3 {
                key: s3_key(&key, &workspace, Some(&backend)),
                bucket,
            },
            (_, Some(source)) if workspace.is_default() => source,
            (_, Some(_)) => bail!(
                "this folder's `http` backend has no workspace but the default one, and {workspace} is selected"
            ),
            ("http", None) => {
                bail!("this folder's `http` backend has no address. Set TF_HTTP_ADDRESS")
            }
            (kind, None) => bail!(
                "this folder keeps the state of the workspace {workspace} in the `{kind}` backend, which muster \
                 cannot read. {USE_COMMAND}"
            ),
        };
        backend.lend_settings(environment);
        Ok(source)
    }

    /// For a state that is named. If it is in this folder's backend, `environment` gets the settings of that.
    pub fn in_workspace(
        self,
        workspace: Option<&Workspace>,
        environment: &mut Environment,
    ) -> anyhow::Result<Self> {
        let backend = match self {
            Self::S3 { .. } | Self::Http(_) => Backend::initialised(environment)?,
            _ => None,
        };
        let backend = backend.filter(|backend| holds(backend, &self, environment));
        let source = match (self, workspace) {
            (source, None) => source,
            (source @ Self::Command(_), Some(workspace)) => {
                workspace.select(environment);
                source
            }
            (Self::S3 { bucket, key }, Some(workspace)) => Self::S3 {
                key: s3_key(&key, workspace, backend.as_ref()),
                bucket,
            },
            (source, Some(_)) => bail!(
                "{source} is one state, and has no workspaces. Leave out --workspace, or leave out the state to read \
                 that workspace's in this folder"
            ),
        };
        if let Some(backend) = backend {
            backend.lend_settings(environment);
        }
        Ok(source)
    }
}

/// Whether `source` is the state of any of the backend's workspaces.
fn holds(backend: &Backend, source: &Source, environment: &Environment) -> bool {
    match (backend.source(environment), source) {
        (
            Some(Source::S3 { bucket, key }),
            Source::S3 {
                bucket: named_bucket,
                key: named_key,
            },
        ) => {
            let mut workspaces = named_key.split('/').filter_map(|part| part.parse().ok());
            let is_its_key = |workspace| s3_key(&key, &workspace, Some(backend)) == *named_key;
            bucket == *named_bucket && (key == *named_key || workspaces.any(is_its_key))
        }
        (own, _) => own.as_ref() == Some(source),
    }
}

fn local_state(backend: &Backend, workspace: &Workspace) -> anyhow::Result<Source> {
    if workspace.is_default() {
        let path = backend.setting("path").unwrap_or(STATE_FILE);
        return Ok(Source::File(path.into()));
    }
    let folder = backend.setting("workspace_dir");
    let folder = Path::new(folder.unwrap_or("terraform.tfstate.d"));
    let path = folder.join(workspace.to_string()).join(STATE_FILE);
    if path.try_exists().is_ok_and(|exists| !exists) {
        bail!(
            "the workspace {workspace} has no state: there is no {}. Choose another with --workspace, or name the state",
            path.display()
        );
    }
    Ok(Source::File(path))
}

fn s3_key(key: &str, workspace: &Workspace, backend: Option<&Backend>) -> String {
    if workspace.is_default() {
        return key.to_owned();
    }
    let prefix = backend.and_then(|it| it.config["workspace_key_prefix"].as_str());
    let joined = format!("{}/{workspace}/{key}", prefix.unwrap_or("env:"));
    // OpenTofu joins them as the parts of a path.
    let mut parts = Vec::new();
    for part in joined.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}
