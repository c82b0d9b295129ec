//! How one subject differs, apart from the host that it is on. Hosts with equal values share one `Delta`.

use std::sync::{Arc, OnceLock};

use muster_proto::{Attributes, ChangeKind, Severity};
use serde::{Serialize, Serializer};

use crate::fingerprint::Fingerprint;
use crate::identity::{CauseId, Digest};
use crate::redaction::REDACTED;
use crate::subject::Subject;

#[derive(Debug)]
pub struct Delta {
    /// None if it is sensitive. Its step's address then stands for it.
    pub subject: Option<Subject>,
    pub change: ChangeKind,
    /// Sorted by name.
    pub attributes: Vec<AttributeChange>,
    pub findings: Vec<Finding>,
    /// Set if the subject is one of a collection's.
    pub element: Option<Element>,
    pub cause: CauseId,
    pub severity: Severity,
    /// The hashes on the host, if only they tell how its content differs. Hosts of one cause may have different ones.
    pub variant: Option<String>,
    /// Of the change alone, so equal where another subject changed in just this way.
    pub digest: Digest,
    /// Part of the change is behind `in_sync`, and no finding shows it.
    pub(crate) is_unexplained: bool,
    pub(crate) fingerprint: OnceLock<Fingerprint>,
}

#[derive(Debug)]
pub struct AttributeChange {
    pub attribute: String,
    pub before: Value,
    pub after: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// Shared, since it can be a whole file.
    Text(Arc<str>),
    /// Any other known value. Null is a value that is not there.
    Json(serde_json::Value),
    /// The SHA-256 of a content.
    Hash(String),
    Sensitive,
    /// Too large to fetch, no longer readable, or kept back by the agent.
    Withheld,
}

/// What is behind a change that the attributes do not show.
#[derive(Debug)]
pub struct Finding {
    /// What was compared, such as `line` or `live value`.
    pub name: String,
    pub expected: Arc<str>,
    pub found: Arc<str>,
}

#[derive(Debug)]
pub struct Element {
    pub name: String,
    /// What the state has for it, without its content.
    pub stored: Attributes,
    /// Of all that the collection now holds.
    pub(crate) collection: Vec<u8>,
}

impl Delta {
    pub fn attribute(&self, name: &str) -> Option<&AttributeChange> {
        self.attributes
            .iter()
            .find(|change| change.attribute == name)
    }

    /// Whether nothing is left on the host to describe, as for a deleted file.
    pub fn is_gone(&self) -> bool {
        self.change == ChangeKind::Removed && self.attributes.is_empty()
    }

    pub fn fingerprint(&self) -> &Fingerprint {
        self.fingerprint.get_or_init(|| Fingerprint::of(self))
    }
}

impl AttributeChange {
    /// Both sides of a content that is known and is text. One that is not there is empty.
    pub(crate) fn texts(&self) -> Option<(&str, &str)> {
        let before = match &self.before {
            Value::Json(serde_json::Value::Null) => "",
            other => other.as_text()?,
        };
        let after = self.after.as_text().filter(|text| !text.contains('\0'))?;
        (self.attribute == "content").then_some((before, after))
    }
}

impl Value {
    pub(crate) const NONE: Self = Self::Json(serde_json::Value::Null);

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_none(&self) -> bool {
        *self == Self::NONE
    }
}

/// The value, or a stand-in that says why there is none.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => serializer.serialize_str(text),
            Self::Json(json) => json.serialize(serializer),
            Self::Hash(hash) => serializer.serialize_str(hash),
            Self::Sensitive => serializer.serialize_str(REDACTED),
            Self::Withheld => serializer.serialize_str("(not fetched)"),
        }
    }
}

impl Finding {
    /// Whether it quotes several lines, which are then compared as a content is.
    pub(crate) fn is_excerpt(&self) -> bool {
        self.expected.contains('\n') || self.found.contains('\n')
    }
}
