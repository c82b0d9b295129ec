//! When two changes are the same. This is the only place that decides it.
//!
//! A change is encoded as a list of fields, each an 8-byte big-endian length and that many bytes, and hashed
//! with SHA-256. The fields are its kind; each attribute's name and values; and each finding's name and texts.
//! A text of several lines stands for the lines that were added and removed, so that the same edit to a template
//! is the same change. A content that is known only by its hash stands for "it changed".

use std::collections::BTreeSet;
use std::fmt;

use muster_proto::ChangeKind;
use ring::digest::{Context, SHA256};
use serde_json::Value as Json;

use crate::diff::counted_lines;
use crate::value::{AttributeChange, Finding, Value};

pub type Digest = [u8; 32];

/// The first 8 bytes of the hash of a subject and its change.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct CauseId([u8; 8]);

impl CauseId {
    pub(crate) fn new(subject: &str, change: &Digest) -> Self {
        let mut encoder = Encoder::new();
        encoder.field(subject);
        encoder.field(change);
        Self(*encoder.finish().first_chunk().expect("a digest is longer"))
    }
}

impl fmt::Display for CauseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

pub(crate) fn delta_digest(
    change: ChangeKind,
    attributes: &[AttributeChange],
    findings: &[Finding],
) -> Digest {
    let mut encoder = Encoder::new();
    encoder.field(i32::from(change).to_be_bytes());
    let has_hash = attributes.iter().any(|it| it.attribute == "sha256");
    let mut content = attributes.iter().find(|it| it.attribute == "content");
    // Whether it was not stored, not fetched or is binary, its hash is all that is known.
    content = content.filter(|content| content.texts().is_some() || !has_hash);

    for change in attributes {
        match change.attribute.as_str() {
            "content" if content.is_none() => continue,
            "sha256" if content.is_some() => continue,
            name => encoder.field(name),
        }
        match (change.texts(), &change.before, &change.after) {
            (Some((before, after)), ..) => encoder.lines(before, after),
            (_, _, Value::Sensitive) => encoder.field("sensitive"),
            (_, _, Value::Withheld) => encoder.field("withheld"),
            (_, _, Value::Hash(_)) => encoder.field("hash"),
            (_, before, after) => {
                encoder.json(&serde_json::json!(before), &serde_json::json!(after));
            }
        }
    }
    for finding in findings {
        encoder.field("finding");
        encoder.field(&finding.name);
        encoder.texts(&finding.expected, &finding.found);
    }
    encoder.finish()
}

/// Equal for the same change to two values. What is the same before and after does not count.
pub fn change_digest(before: &Json, after: &Json) -> Digest {
    let mut encoder = Encoder::new();
    encoder.json(before, after);
    encoder.finish()
}

struct Encoder(Context);

impl Encoder {
    fn new() -> Self {
        Self(Context::new(&SHA256))
    }

    fn field(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.0.update(&(bytes.len() as u64).to_be_bytes());
        self.0.update(bytes);
    }

    fn json(&mut self, before: &Json, after: &Json) {
        match (before, after) {
            (Json::Object(old), Json::Object(new)) => {
                self.field("object");
                for key in BTreeSet::from_iter(old.keys().chain(new.keys())) {
                    if before[key] != after[key] {
                        self.field("key");
                        self.field(key);
                        self.json(&before[key], &after[key]);
                    }
                }
                self.field("end");
            }
            (Json::String(before), Json::String(after)) => self.texts(before, after),
            _ => {
                self.field("json");
                self.field(before.to_string());
                self.field(after.to_string());
            }
        }
    }

    fn texts(&mut self, before: &str, after: &str) {
        if before.contains('\n') || after.contains('\n') {
            return self.lines(before, after);
        }
        self.field("text");
        self.field(before);
        self.field(after);
    }

    fn lines(&mut self, before: &str, after: &str) {
        let counted = counted_lines(before, after);
        self.field("lines");
        self.field((counted.len() as u64).to_be_bytes());
        for (line, count) in counted {
            self.field(line);
            self.field(count.to_be_bytes());
        }
    }

    fn finish(self) -> Digest {
        self.0
            .finish()
            .as_ref()
            .try_into()
            .expect("SHA-256 gives 32 bytes")
    }
}
