//! The little that a run needs of every object, selected or not. It is noted while the outline passes over the
//! attributes anyway, so that a large state is not parsed a second time.

use std::borrow::Cow;
use std::fmt;

use muster_drift::kinds;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

#[derive(Default)]
pub(super) struct Landmarks<'a> {
    pub ssh: Option<&'a RawValue>,
    pub path: Option<&'a RawValue>,
    pub is_write_only: bool,
    /// Whether an attribute that is secret without a mark has a value.
    pub has_secret_value: bool,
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
        let mut landmarks = Landmarks::default();
        while let Some(AttributeName(name)) = attributes.next_key()? {
            match name.as_ref() {
                "ssh" => landmarks.ssh = attributes.next_value()?,
                "path" => landmarks.path = attributes.next_value()?,
                "content_hmac" => landmarks.is_write_only = is_set(attributes.next_value()?),
                name if kinds::holds_secret_text(name) => {
                    landmarks.has_secret_value |= is_set(attributes.next_value()?);
                }
                _ => {
                    attributes.next_value::<IgnoredAny>()?;
                }
            }
        }
        Ok(landmarks)
    }
}

fn is_set(value: &RawValue) -> bool {
    !matches!(value.get(), "null" | "\"\"" | "{}")
}
