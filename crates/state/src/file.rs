//! The state file as it is on disk: version 4 of OpenTofu's format.
//!
//! The text is kept whole and parsed into borrowed slices of it, so nothing that muster does
//! not understand is lost, and no JSON tree is larger than one instance.

use std::borrow::Cow;
use std::sync::OnceLock;

use crate::error::{Problem, StateError};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use muster_files as files;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::USE_COMMAND;
use crate::outline::{Document, Resource};
use crate::{Cipher, Environment};

pub(crate) const MAX_BYTES: u64 = 2 << 30;
const MAX_DEPTH: usize = 100;

/// The text of a state.
pub struct StateFile {
    name: String,
    text: String,
    cipher: Option<Cipher>,
    /// Each is read once, since that takes passes over the text.
    envelope: OnceLock<Envelope>,
    outline: OnceLock<Vec<Resource>>,
}

/// Which state this is, and which version of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub lineage: String,
    pub serial: u64,
}

impl StateFile {
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self, StateError> {
        let (text, false) = files::decode(&bytes) else {
            return Err(Problem::NotText.of(name));
        };
        Ok(Self::from_text(name, text))
    }

    pub fn from_text(name: &str, text: String) -> Self {
        Self {
            name: name.to_owned(),
            text,
            cipher: None,
            envelope: OnceLock::new(),
            outline: OnceLock::new(),
        }
    }

    pub(crate) fn decrypted(self, environment: &Environment) -> Result<Self, StateError> {
        if self.envelope()?.encrypted_data.is_none() {
            return Ok(self);
        }
        let open = || {
            let unknown = || format!("in a form that muster does not know. {USE_COMMAND}");
            let encrypted = serde_json::from_str::<Encrypted>(&self.text)
                .ok()
                .filter(|it| it.encryption_version == "v0");
            let Encrypted {
                meta,
                encrypted_data,
                ..
            } = encrypted.ok_or_else(unknown)?;
            Cipher::open(
                meta,
                &BASE64_STANDARD
                    .decode(encrypted_data)
                    .map_err(|_| unknown())?,
                environment,
            )
        };
        let (cipher, plain) = open().map_err(|how| self.error(Problem::Encrypted(how)))?;
        Ok(Self {
            cipher: Some(cipher),
            ..Self::from_bytes(&self.name, plain)?
        })
    }

    /// The bytes to store: encrypted again if the state came that way.
    pub(crate) fn to_stored(&self) -> Result<Cow<'_, [u8]>, StateError> {
        let Some(cipher) = &self.cipher else {
            return Ok(self.text.as_bytes().into());
        };
        let Identity { lineage, serial } = self.identity()?;
        let encrypted_data = BASE64_STANDARD.encode(cipher.seal(self.text.clone().into_bytes()));
        let encrypted = Encrypted {
            serial,
            lineage,
            meta: cipher.meta().clone(),
            encrypted_data,
            encryption_version: "v0".into(),
        };
        Ok(serde_json::to_vec(&encrypted)
            .expect("only JSON values")
            .into())
    }

    /// Another state, to be stored in this one's place and under its key.
    pub fn with_text(&self, text: String) -> Self {
        Self {
            name: self.name.clone(),
            text,
            cipher: self.cipher.clone(),
            envelope: OnceLock::new(),
            outline: OnceLock::new(),
        }
    }

    /// Decrypted, and without a byte order mark.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Set if the state is stored encrypted.
    pub fn cipher(&self) -> Option<&Cipher> {
        self.cipher.as_ref()
    }

    pub fn identity(&self) -> Result<Identity, StateError> {
        self.envelope().map(|envelope| Identity {
            lineage: envelope.lineage.clone(),
            serial: envelope.serial,
        })
    }

    /// The release of OpenTofu that wrote it.
    pub fn writer(&self) -> Option<&str> {
        self.envelope().ok()?.terraform_version.as_str()
    }

    pub fn outputs(&self) -> Result<&Value, StateError> {
        Ok(&self.envelope()?.outputs)
    }

    fn envelope(&self) -> Result<&Envelope, StateError> {
        if let Some(envelope) = self.envelope.get() {
            return Ok(envelope);
        }
        let envelope = Envelope::parse(&self.text).map_err(|problem| self.error(problem))?;
        Ok(self.envelope.get_or_init(|| envelope))
    }

    pub(crate) fn resources(&self) -> Result<&[Resource], StateError> {
        if let Some(outline) = self.outline.get() {
            return Ok(outline);
        }
        let outline = self
            .parse::<Document<'_>>()?
            .outline(&self.text)
            .map_err(|problem| self.error(problem))?;
        Ok(self.outline.get_or_init(|| outline))
    }

    pub(crate) fn error(&self, problem: Problem) -> StateError {
        problem.of(&self.name)
    }

    /// The error for a state that cannot be used. `problem` goes on from its name.
    pub fn refusal(&self, problem: impl Into<String>) -> StateError {
        self.error(Problem::Other(problem.into()))
    }

    pub(crate) fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, StateError> {
        if self.envelope()?.encrypted_data.is_some() {
            return Err(self.error(Problem::Encrypted(format!(
                "and was not opened. {USE_COMMAND}"
            ))));
        }
        serde_json::from_str(&self.text).map_err(|error| self.error(json_problem(error)))
    }
}

/// What tells a state from other JSON, read before the body so that errors can say which it is.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    version: Option<u64>,
    lineage: String,
    serial: u64,
    terraform_version: Value,
    outputs: Value,
    encrypted_data: Option<IgnoredAny>,
    format_version: Option<IgnoredAny>,
    backend: Option<IgnoredAny>,
}

#[derive(Deserialize, Serialize)]
struct Encrypted {
    #[serde(default)]
    serial: u64,
    #[serde(default)]
    lineage: String,
    meta: Map<String, Value>,
    encrypted_data: String,
    encryption_version: String,
}

impl Envelope {
    fn parse(text: &str) -> Result<Self, Problem> {
        let not_state = |why: &str| Err(Problem::NotState(why.to_owned()));
        match text.trim_start().chars().next() {
            None => return Err(Problem::Empty),
            Some('{') => {}
            Some(_) => return not_state("it does not start with a JSON object"),
        }
        let (is_too_deep, envelope) = rayon::join(
            || nests_too_deep(text),
            || serde_json::from_str::<Self>(text),
        );
        if is_too_deep {
            return Err(Problem::TooDeep(MAX_DEPTH));
        }
        let envelope = envelope.map_err(json_problem)?;
        match envelope.version {
            _ if envelope.encrypted_data.is_some() => Ok(envelope),
            Some(4) => Ok(envelope),
            Some(_) if envelope.backend.is_some() => not_state("it holds a backend's settings"),
            Some(other) => Err(Problem::Version(other)),
            None if envelope.format_version.is_some() => {
                not_state("it looks like a report, or the output of `show -json`")
            }
            None => not_state("it has no `version`"),
        }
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
    let mut depth = 0;
    let mut deepest = 0;
    let mut in_string = false;
    let mut is_escaped = false;
    // Without branches, which a processor cannot predict here.
    for byte in text.bytes() {
        in_string ^= (byte == b'"') & !is_escaped;
        is_escaped = (byte == b'\\') & !is_escaped;
        let step = isize::from((byte == b'[') | (byte == b'{'))
            - isize::from((byte == b']') | (byte == b'}'));
        depth += step * isize::from(!in_string);
        deepest = deepest.max(depth);
    }
    deepest > MAX_DEPTH as isize
}
