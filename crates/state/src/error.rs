//! Why a state cannot be used.

use std::io;

const PULL: &str = "Get a fresh copy with `conn3x state pull`";

pub(crate) const USE_COMMAND: &str = "Let Conn3x fetch it: --state-command 'conn3x state pull'";

#[derive(Debug, thiserror::Error)]
#[error("{name}: {problem}")]
pub struct StateError {
    name: String,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("no such file. Name the state file, or pipe it in: conn3x state pull | muster drift -")]
    Missing,
    #[error("cannot be read: {0}. Check that this is the state file")]
    Unreadable(io::Error),
    #[error("is not UTF-8 text, or UTF-16 with a byte order mark. {PULL}")]
    NotText,
    #[error("is empty. {PULL}")]
    Empty,
    #[error("is cut off: its JSON ends unfinished at line {0}. {PULL}")]
    Cut(usize),
    #[error("nests JSON more than {0} levels deep, which no state does. {PULL}")]
    TooDeep(usize),
    #[error("is not valid JSON: {0}. {PULL}")]
    NotJson(String),
    #[error("is not a state file: {0}. {PULL}")]
    NotState(String),
    #[error("is encrypted {0}")]
    Encrypted(String),
    #[error("has state version {0}, and muster reads version 4. {PULL}")]
    Version(u64),
    /// `quoting` is `plain` with the words of a command or a server, which may repeat a credential.
    #[error("{quoting}")]
    Foreign { plain: String, quoting: String },
    #[error("{0}")]
    Other(String),
}

impl StateError {
    /// The problem without the state's location, and without what a command or a server said.
    pub fn without_quotes(&self) -> String {
        match &self.problem {
            Problem::Foreign { plain, .. } => plain.clone(),
            Problem::NotState(_) => format!("is not a state file. {PULL}"),
            Problem::Unreadable(error) => Problem::Unreadable(error.kind().into()).to_string(),
            other => other.to_string(),
        }
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound {
            Self::Missing
        } else {
            Self::Unreadable(error)
        }
    }
}

impl Problem {
    pub(crate) fn not_an_object() -> Self {
        Self::NotState("it does not start with a JSON object".into())
    }

    pub(crate) fn of(self, name: &str) -> StateError {
        StateError {
            name: name.to_owned(),
            problem: self,
        }
    }
}
