//! Where a state is kept. Fetching one takes no lock.

mod backend;
mod command;
mod folder;
mod http;
mod local;
mod lock;
mod s3;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::error::{Problem, StateError};
use muster_files as files;
use serde::{Deserialize, Serialize};

use crate::Environment;
use crate::error::USE_COMMAND;
pub use command::command_output;
pub use lock::{Locked, Locking};

use crate::file::{Identity, StateFile};
use crate::text::{MAX_BYTES, Packer, Text};

/// Plan files hold this as JSON.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    File(PathBuf),
    StandardInput,
    /// A line for `sh` that prints the state.
    Command(String),
    S3 {
        bucket: String,
        key: String,
    },
    /// The address of OpenTofu's `http` backend.
    Http(String),
}

impl Source {
    /// A path, `-`, `s3://BUCKET/KEY`, or an HTTP backend's address.
    pub fn parse(location: &str) -> Result<Self, StateError> {
        let is_scheme = |scheme: &str| scheme.chars().all(|c| c.is_ascii_alphanumeric());
        let Some((scheme, rest)) = location
            .split_once("://")
            .filter(|(scheme, _)| is_scheme(scheme))
        else {
            return Ok(Self::at(Path::new(location)));
        };
        let source = match scheme.to_ascii_lowercase().as_str() {
            "http" | "https" => location
                .parse()
                .map(|_: crate::http::Address| Self::Http(location.trim().into()))
                .map_err(|error| Problem::Other(format!("is not a valid address: {error}"))),
            "s3" => match rest
                .split_once('/')
                .filter(|(bucket, key)| !bucket.is_empty() && !key.is_empty())
            {
                Some((bucket, key)) => Ok(Self::S3 {
                    bucket: bucket.into(),
                    key: key.into(),
                }),
                None => Err(Problem::Other(
                    "names no object. Write it as s3://BUCKET/KEY".into(),
                )),
            },
            _ => Err(Problem::Other(format!(
                "is no place that muster reads from. {USE_COMMAND}"
            ))),
        };
        // The rest of it may hold a password.
        source.map_err(|problem| problem.of(&format!("{scheme}://...")))
    }

    /// The file at `path`, or standard input for `-`.
    pub fn at(path: &Path) -> Self {
        if path == Path::new("-") {
            Self::StandardInput
        } else {
            Self::File(path.to_owned())
        }
    }

    pub fn command(line: &str) -> Self {
        Self::Command(line.to_owned())
    }

    /// The same source as another process in another folder would name it. A pipe has no such name.
    pub fn lasting(&self) -> Self {
        match self {
            Self::File(path)
                if !path.is_file() || path.starts_with("/dev/fd") || path == "/dev/stdin" =>
            {
                Self::StandardInput
            }
            Self::File(path) => {
                Self::File(std::path::absolute(path).unwrap_or_else(|_| path.clone()))
            }
            other => other.clone(),
        }
    }

    /// The state, decrypted if it is encrypted.
    pub fn fetch(&self, environment: &Environment) -> Result<StateFile, StateError> {
        self.as_stored(environment)?.decrypted(environment)
    }

    /// A file's state, which stays encrypted if it is.
    pub fn fetch_as_stored(&self) -> Result<StateFile, StateError> {
        self.as_stored(&Environment::default())
    }

    /// The lineage and the serial that the state has now, which need no passphrase.
    pub fn identity(&self, environment: &Environment) -> Result<Identity, StateError> {
        if let Some(identity) = self
            .start_of_file()
            .and_then(|start| start.leading_identity())
        {
            return Ok(identity);
        }
        let state = self.as_stored(environment)?;
        state
            .leading_identity()
            .map_or_else(|| state.identity(), Ok)
    }

    fn start_of_file(&self) -> Option<StateFile> {
        const ENOUGH_BYTES: u64 = 4096;
        let Self::File(path) = self.lasting() else {
            return None;
        };
        StateFile::read("", File::open(path).ok()?.take(ENOUGH_BYTES)).ok()
    }

    fn as_stored(&self, environment: &Environment) -> Result<StateFile, StateError> {
        let text = match self {
            Self::File(path) => read_file(path),
            Self::StandardInput => Packer::read(io::stdin().lock()),
            Self::Command(line) => command::output(line, environment),
            Self::S3 { bucket, key } => s3::get(bucket, key, environment),
            Self::Http(address) => {
                http::Backend::new(address, environment).and_then(|backend| backend.get_text())
            }
        };
        let name = self.to_string();
        Ok(StateFile::new(
            &name,
            text.map_err(|problem| problem.of(&name))?,
        ))
    }
}

fn read_file(path: &Path) -> Result<Text, Problem> {
    let file = File::open(path)?;
    if file.metadata()?.len() > MAX_BYTES {
        return Err(files::too_large(MAX_BYTES).into());
    }
    Packer::read(file)
}

/// Leaves out what may be secret: a command's arguments, and an address's password and query.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::StandardInput => f.write_str("standard input"),
            Self::Command(_) => f.write_str("the output of the state command"),
            Self::S3 { bucket, key } => write!(f, "s3://{bucket}/{key}"),
            Self::Http(address) => f.write_str(&http::without_secrets(address)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_identity_is_found_wherever_it_stands() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for padding in 4030..4100 {
            let padding = "x".repeat(padding);
            for text in [
                format!(
                    r#"{{"version":4,"lineage":"l","a":"{padding}","serial":123456,"resources":[]}}"#
                ),
                format!(
                    r#"{{"lineage":"l","resources":[],"a":"{padding}","serial":123456,"version":4}}"#
                ),
            ] {
                std::fs::write(&file, text).unwrap();
                let identity = Source::at(file.path())
                    .identity(&Environment::default())
                    .unwrap();
                assert_eq!((identity.lineage.as_str(), identity.serial), ("l", 123_456));
            }
        }
    }

    #[test]
    fn locations_are_told_apart_and_shown_without_secrets() {
        let shown = |location| {
            Source::parse(location).map_or_else(|error| error.to_string(), |it| it.to_string())
        };
        assert_eq!(
            Source::parse("a/b://c").unwrap(),
            Source::File("a/b://c".into())
        );
        assert_eq!(shown("-"), "standard input");
        assert_eq!(
            shown("S3://states/env:/prod/a b"),
            "s3://states/env:/prod/a b"
        );
        assert_eq!(
            shown("HTTPS://ci:hunter2@localhost:8443/a?token=hunter2"),
            "https://localhost:8443/a"
        );
        assert!(shown("s3://states").contains("s3://BUCKET/KEY"));
        assert!(shown("gs://states/a").contains("--state-command"));
        assert!(!shown("http://ci:hunter2@").contains("hunter2"));
    }
}
