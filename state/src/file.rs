//! The state file as it is on disk: version 4 of OpenTofu's format.
//!
//! The text is kept whole and parsed into borrowed slices of it, so nothing that muster does
//! not understand is lost, and no JSON tree is larger than one instance.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use muster_proto::files;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

const MAX_BYTES: u64 = 2 << 30;
const MAX_DEPTH: usize = 100;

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
    #[error("nests JSON more than {MAX_DEPTH} levels deep, which no state does. {PULL}")]
    TooDeep,
    #[error("is not valid JSON: {0}. {PULL}")]
    NotJson(serde_json::Error),
    #[error("is not a state file: {0}. {PULL}")]
    NotState(String),
    #[error("is encrypted. Pipe in the decrypted state: conn3x state pull | muster drift -")]
    Encrypted,
    #[error("has state version {0}, and muster reads version 4. {PULL}")]
    Version(u64),
    #[error("{0}")]
    NothingSelected(String),
}

const PULL: &str = "Get a fresh copy with `conn3x state pull`";

/// The text of a state. muster opens the file only for reading, and takes no lock.
pub struct StateFile {
    name: String,
    text: String,
}

impl StateFile {
    /// Reads the file at `path`, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Self, StateError> {
        if path == Path::new("-") {
            return Self::read("standard input", io::stdin().lock());
        }
        let name = path.display().to_string();
        let opened = File::open(path).and_then(|file| match file.metadata()?.len() {
            0..=MAX_BYTES => Ok(file),
            _ => Err(files::too_large(MAX_BYTES)),
        });
        match opened {
            Ok(file) => Self::read(&name, file),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Problem::Missing.of(&name)),
            Err(error) => Err(Problem::Unreadable(error).of(&name)),
        }
    }

    /// Reads a state from `source`, calling it `name` in errors.
    pub fn read(name: &str, source: impl Read) -> Result<Self, StateError> {
        let bytes = files::read_at_most(source, MAX_BYTES).map_err(|error| Problem::Unreadable(error).of(name))?;
        match files::decode(&bytes) {
            (text, false) => Ok(Self { name: name.to_owned(), text }),
            (_, true) => Err(Problem::NotText.of(name)),
        }
    }

    pub(crate) fn error(&self, problem: Problem) -> StateError {
        problem.of(&self.name)
    }

    pub(crate) fn parse(&self) -> Result<State<'_>, StateError> {
        parse(&self.text).map_err(|problem| self.error(problem))
    }
}

impl Problem {
    fn of(self, name: &str) -> StateError {
        StateError { name: name.to_owned(), problem: self }
    }
}

#[derive(Deserialize)]
pub(crate) struct State<'a> {
    #[serde(default)]
    pub lineage: String,
    #[serde(default)]
    pub serial: u64,
    #[serde(borrow)]
    pub resources: Vec<Resource<'a>>,
}

#[derive(Deserialize)]
pub(crate) struct Resource<'a> {
    pub module: Option<String>,
    pub mode: Mode,
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    /// Unparsed, so that a malformed one fails alone.
    #[serde(borrow)]
    pub instances: Vec<&'a RawValue>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    Managed,
    Data,
}

/// What tells a state from other JSON, read before the body so that errors can say which it is.
#[derive(Deserialize)]
struct Envelope {
    version: Option<u64>,
    encrypted_data: Option<IgnoredAny>,
    format_version: Option<IgnoredAny>,
    backend: Option<IgnoredAny>,
}

fn parse(text: &str) -> Result<State<'_>, Problem> {
    let not_state = |why: &str| Err(Problem::NotState(why.to_owned()));
    match text.trim_start().chars().next() {
        None => return Err(Problem::Empty),
        Some('{') => {}
        Some(_) => return not_state("it does not start with a JSON object"),
    }
    if nests_too_deep(text) {
        return Err(Problem::TooDeep);
    }
    let envelope: Envelope = serde_json::from_str(text).map_err(json_problem)?;
    match envelope.version {
        _ if envelope.encrypted_data.is_some() => Err(Problem::Encrypted),
        Some(4) => serde_json::from_str(text).map_err(json_problem),
        Some(_) if envelope.backend.is_some() => not_state("it holds a backend's settings"),
        Some(other) => Err(Problem::Version(other)),
        None if envelope.format_version.is_some() => not_state("it looks like a report, or the output of `show -json`"),
        None => not_state("it has no `version`"),
    }
}

fn json_problem(error: serde_json::Error) -> Problem {
    use serde_json::error::Category;
    match error.classify() {
        Category::Eof => Problem::Cut(error.line()),
        Category::Data => Problem::NotState(error.to_string()),
        Category::Syntax | Category::Io => Problem::NotJson(error),
    }
}

/// serde_json puts no limit on the depth of values that it skips or leaves raw.
fn nests_too_deep(text: &str) -> bool {
    let (mut depth, mut in_string) = (0usize, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) if depth == MAX_DEPTH => return true,
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}
