//! The state file as it is on disk: version 4 of OpenTofu's format.
//!
//! The text is kept whole, so nothing that muster does not understand is lost. No JSON tree is larger than one instance.

use std::borrow::Cow;
use std::io::Read;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::{Problem, StateError, USE_COMMAND};
use crate::outline::envelope::{self, Envelope};
use crate::outline::{Outline, Resource, outputs};
use crate::text::{Packer, Text};
use crate::{Cipher, Environment};

/// The text of a state.
pub struct StateFile {
    name: String,
    pub(crate) text: Arc<Text>,
    cipher: Option<Cipher>,
    /// It is made once, since that takes a pass over the text.
    outline: OnceLock<Outline>,
}

/// Which state this is, and which version of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub lineage: String,
    pub serial: u64,
}

impl StateFile {
    pub fn read(name: &str, source: impl Read) -> Result<Self, StateError> {
        let text = Packer::read(source).map_err(|problem| problem.of(name))?;
        Ok(Self::new(name, text))
    }

    pub fn from_text(name: &str, text: String) -> Self {
        Self::new(name, Text::Plain(text))
    }

    pub(crate) fn new(name: &str, text: Text) -> Self {
        Self {
            name: name.to_owned(),
            text: Arc::new(text),
            cipher: None,
            outline: OnceLock::new(),
        }
    }

    pub(crate) fn decrypted(self, environment: &Environment) -> Result<Self, StateError> {
        if !self.envelope()?.is_encrypted {
            return Ok(self);
        }
        let open = || {
            let unknown = || format!("in a form that muster does not know. {USE_COMMAND}");
            let encrypted = serde_json::from_str::<Encrypted>(&self.text())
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
            ..Self::read(&self.name, plain.as_slice())?
        })
    }

    /// The bytes to store: encrypted again if the state came that way.
    pub(crate) fn to_stored(&self) -> Result<Cow<'_, [u8]>, StateError> {
        let Some(cipher) = &self.cipher else {
            return Ok(match self.text() {
                Cow::Borrowed(text) => text.as_bytes().into(),
                Cow::Owned(text) => text.into_bytes().into(),
            });
        };
        let Identity { lineage, serial } = self.identity()?;
        let encrypted_data =
            BASE64_STANDARD.encode(cipher.seal(self.text().into_owned().into_bytes()));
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
            cipher: self.cipher.clone(),
            ..Self::from_text(&self.name, text)
        }
    }

    /// Decrypted, and without a byte order mark. For a state that was fetched, this takes the memory of all of it.
    pub fn text(&self) -> Cow<'_, str> {
        self.text.slice(0..self.text.len())
    }

    /// The same as zstd frames, which takes none.
    pub fn compressed(&self) -> Cow<'_, [u8]> {
        self.text.compressed()
    }

    pub fn has_text_of(&self, other: &Self) -> bool {
        self.text == other.text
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

    /// The identity, if the start of the text has it. The rest is not checked.
    pub(crate) fn leading_identity(&self) -> Option<Identity> {
        envelope::leading_identity(&self.text).map(|(lineage, serial)| Identity { lineage, serial })
    }

    /// The release of OpenTofu that wrote it.
    pub fn writer(&self) -> Option<&str> {
        self.envelope().ok()?.terraform_version.as_str()
    }

    /// The value of the output with this name.
    pub fn output(&self, name: &str) -> Result<Option<Value>, StateError> {
        let mut found = None;
        self.outputs(|other, _| other == name, |value| found = Some(value))?;
        Ok(found)
    }

    pub(crate) fn sensitive_outputs(&self, take: impl FnMut(Value)) -> Result<(), StateError> {
        self.outputs(|_, is_sensitive| is_sensitive, take)
    }

    fn outputs(
        &self,
        wanted: impl Fn(&str, bool) -> bool,
        take: impl FnMut(Value),
    ) -> Result<(), StateError> {
        let Some(start) = self.envelope()?.outputs else {
            return Ok(());
        };
        outputs::values(&self.text, start, wanted, take).map_err(|problem| self.error(problem))
    }

    pub(crate) fn outline(&self) -> Result<&Outline, StateError> {
        if let Some(outline) = self.outline.get() {
            return Ok(outline);
        }
        let outline = Outline::of(&self.text).map_err(|problem| self.error(problem))?;
        Ok(self.outline.get_or_init(|| outline))
    }

    fn envelope(&self) -> Result<&Envelope, StateError> {
        Ok(&self.outline()?.envelope)
    }

    pub(crate) fn resources(&self) -> Result<&[Resource], StateError> {
        if self.envelope()?.is_encrypted {
            return Err(self.error(Problem::Encrypted(format!(
                "and was not opened. {USE_COMMAND}"
            ))));
        }
        let resources = self.outline()?.resources.as_deref();
        resources.map_err(|flaw| self.error(Problem::NotState(flaw.clone())))
    }

    pub(crate) fn error(&self, problem: Problem) -> StateError {
        problem.of(&self.name)
    }

    /// The error for a state that cannot be used. `problem` goes on from its name.
    pub fn refusal(&self, problem: impl Into<String>) -> StateError {
        self.error(Problem::Other(problem.into()))
    }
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
