//! What a step stores, apart from its `ssh` block. A fleet has few different bodies, so each is parsed once.

use std::borrow::Cow;
use std::collections::BTreeMap;

use muster_drift::kinds::IGNORED;
use muster_drift::{REDACTED, Sensitivity};
use muster_proto::{Attributes, Unread};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::instance::marked_names;
use crate::{Instance, recorded};

#[derive(Deserialize, Eq, Ord, PartialEq, PartialOrd)]
struct AttributeName<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object, cut into pieces of its text.
#[derive(Deserialize)]
struct Pieces<'a> {
    #[serde(borrow)]
    schema_version: Option<&'a RawValue>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
    #[serde(borrow)]
    sensitive_attributes: Option<&'a RawValue>,
    #[serde(borrow)]
    attributes: Option<BTreeMap<AttributeName<'a>, &'a RawValue>>,
}

/// What a step has in common with others, as text.
pub(super) struct Fingerprint<'a> {
    pub ssh: &'a str,
    /// Two objects share it only if they have the same `Body`.
    pub body: Vec<u8>,
}

pub(super) struct Body {
    pub sensitive: Vec<String>,
    pub is_skipped: bool,
    pub out_of_sync: &'static str,
    pub attributes: AttributeSet,
}

pub(super) enum AttributeSet {
    /// JSON that no step of a host has needed yet.
    Unused(String),
    InManifest(u32),
}

fn text(raw: Option<&RawValue>) -> &str {
    raw.map_or("null", RawValue::get)
}

/// Errors name fields and never values, which may be secret.
fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Unread> {
    serde_json::from_str(json).map_err(|_| Unread::malformed("it is not a readable JSON object"))
}

impl<'a> Fingerprint<'a> {
    pub(super) fn of(instance: &Instance<'a>) -> Result<Self, Unread> {
        let key = &instance.object.key;
        if !(key.is_null() || key.is_string() || key.is_u64()) {
            return Err(Unread::malformed(
                "`index_key` is neither a string nor a whole number",
            ));
        }
        let pieces: Pieces<'a> = parse(instance.text)?;
        Ok(Self {
            ssh: pieces.ssh(),
            body: pieces.key(&instance.resource.kind),
        })
    }
}

impl Body {
    pub(super) fn of(instance: &Instance<'_>) -> Result<Self, Unread> {
        parse::<Pieces<'_>>(instance.text)?.body(&instance.resource.kind)
    }
}

impl<'a> Pieces<'a> {
    fn ssh(&self) -> &'a str {
        text(
            self.attributes
                .as_ref()
                .and_then(|attributes| attributes.get(&AttributeName("ssh".into())).copied()),
        )
    }

    fn kept(&self) -> impl Iterator<Item = (&str, &str)> {
        let attributes = self
            .attributes
            .iter()
            .flatten()
            .map(|(name, value)| (name.0.as_ref(), value.get()));
        attributes.filter(|(name, _)| *name != "ssh" && !IGNORED.contains(name))
    }

    fn key(&self, kind: &str) -> Vec<u8> {
        let has_attributes = if self.attributes.is_some() { "{}" } else { "" };
        let heading = [
            kind,
            has_attributes,
            text(self.schema_version),
            text(self.status),
            text(self.sensitive_attributes),
        ];
        let mut key = Vec::new();
        for piece in heading
            .into_iter()
            .chain(self.kept().flat_map(<[&str; 2]>::from))
        {
            key.extend_from_slice(piece.as_bytes());
            // No text holds this byte.
            key.push(0xff);
        }
        key
    }

    fn body(&self, kind: &str) -> Result<Body, Unread> {
        match serde_json::from_str(text(self.schema_version)) {
            Ok(None | Some(0_u64)) => {}
            Ok(Some(version)) => {
                return Err(Unread::unsupported(format!(
                    "The step has schema version {version}; muster knows 0."
                )));
            }
            Err(_) => return Err(Unread::malformed("`schema_version` is not a number")),
        }
        if self.attributes.is_none() {
            return Err(Unread::malformed("it has no `attributes` object"));
        }
        let mut attributes = self
            .kept()
            .map(|(name, json)| Ok((name.to_owned(), parse(json)?)))
            .collect::<Result<Attributes, _>>()?;
        let names = attributes.keys().map(String::as_str).chain(["ssh"]);
        let mut sensitive = marked_names(&parse(text(self.sensitive_attributes))?, names)
            .ok_or_else(|| Unread::malformed("`sensitive_attributes` is not a list of paths"))?;
        sensitive.retain(|name| !name.ends_with("_wo") && !IGNORED.contains(&name.as_str()));
        let tainted = (parse::<Value>(text(self.status))? == "tainted")
            .then_some("it is tainted: its last apply failed");
        let out_of_sync = recorded::out_of_sync(kind, &attributes)
            .or(tainted)
            .unwrap_or_default();

        // The hash decides the verdict, so secret content need not leave this process.
        if Sensitivity::new(kind, &sensitive).hides("content")
            && attributes.get("sha256").is_some_and(Value::is_string)
            && let Some(content) = attributes
                .get_mut("content")
                .filter(|content| !content.is_null())
        {
            *content = REDACTED.into();
        }
        Ok(Body {
            sensitive,
            is_skipped: attributes.get("skipped") == Some(&Value::Bool(true)),
            out_of_sync,
            attributes: AttributeSet::Unused(Value::Object(attributes).to_string()),
        })
    }
}
