//! The little that a run needs of every object, selected or not. It is noted while the outline passes over the
//! attributes anyway, so that a large state is not parsed a second time.

use std::borrow::Cow;
use std::fmt;

use muster_drift::kinds;
use ring::digest::{SHA256, digest};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

#[derive(Default)]
pub(super) struct Landmarks<'a> {
    pub ssh: Option<&'a RawValue>,
    pub path: Option<&'a RawValue>,
    pub is_write_only: bool,
    /// Whether an attribute that is secret without a mark has a value.
    pub has_secret_value: bool,
    /// Of the attributes that a read needs.
    pub likeness: Likeness,
}

pub(super) type Digest = [u8; 32];

/// Pieces of text, by whose digest objects are known to be alike.
#[derive(Default)]
pub(super) struct Likeness(Vec<u8>);

impl Likeness {
    pub(super) fn add(&mut self, piece: &str) {
        /// A longer one is not worth a copy.
        const SHORT: usize = 4096;
        // No text holds either of these bytes.
        if piece.len() <= SHORT {
            self.0.extend_from_slice(piece.as_bytes());
            self.0.push(0xff);
        } else {
            self.0.push(0xfe);
            self.0.extend(sha256(piece.as_bytes()));
        }
    }

    pub(super) fn finish(self) -> Digest {
        sha256(&self.0)
    }
}

fn sha256(bytes: &[u8]) -> Digest {
    digest(&SHA256, bytes)
        .as_ref()
        .try_into()
        .expect("it has that length")
}

#[derive(Deserialize, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct AttributeName<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Landmarks<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(LandmarksVisitor)
    }
}

struct LandmarksVisitor;

impl<'de> Visitor<'de> for LandmarksVisitor {
    type Value = Landmarks<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of attributes")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut attributes: A) -> Result<Self::Value, A::Error> {
        let mut landmarks = Landmarks {
            likeness: Likeness(Vec::with_capacity(1024)),
            ..Landmarks::default()
        };
        while let Some(AttributeName(name)) = attributes.next_key()? {
            let value: &RawValue = attributes.next_value()?;
            match name.as_ref() {
                "ssh" => landmarks.ssh = Some(value).filter(|it| it.get() != "null"),
                "path" => landmarks.path = Some(value),
                "content_hmac" => landmarks.is_write_only = is_set(value),
                name => {
                    landmarks.has_secret_value |= is_set(value) && kinds::holds_secret_text(name)
                }
            }
            if is_needed(&name) {
                landmarks.likeness.add(&name);
                landmarks.likeness.add(value.get());
            }
        }
        Ok(landmarks)
    }
}

/// Whether an attribute goes into a step's attribute set.
pub(crate) fn is_needed(name: &str) -> bool {
    name != "ssh" && !kinds::IGNORED.contains(&name)
}

fn is_set(value: &RawValue) -> bool {
    !matches!(value.get(), "null" | "\"\"" | "{}")
}
