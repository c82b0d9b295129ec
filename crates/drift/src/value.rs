//! The values that a delta compares: those of attributes, and findings.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::redaction::REDACTED;

#[derive(Clone, Debug, PartialEq)]
pub struct AttributeChange {
    pub attribute: String,
    /// Whether its values are text from the host, rather than facts about it.
    pub is_quote: bool,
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
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// What was compared, such as `line` or `live value`.
    pub name: String,
    pub expected: Arc<str>,
    pub found: Arc<str>,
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
