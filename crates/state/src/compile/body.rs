//! What a step stores, apart from its `ssh` block. A fleet has few different bodies, so each is parsed once.

use std::collections::BTreeMap;

use hashbrown::DefaultHashBuilder;
use indexmap::IndexSet;
use muster_drift::kinds::IGNORED;
use muster_drift::{REDACTED, Sensitivity};
use muster_proto::{Attributes, Unread};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::secret_files::SecretFiles;
use crate::marks::marked_names;
use crate::outline::landmarks::{AttributeName, is_needed};
use crate::{Instance, recorded};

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

pub(super) struct Body {
    pub sensitive: Vec<String>,
    pub is_skipped: bool,
    pub out_of_sync: &'static str,
    attributes: AttributeSet,
    /// Kept only if subjects are selected.
    pub stored: Option<Attributes>,
    /// The files that it reads and that are secret on some host.
    pub secret_files: Vec<String>,
    /// The same step on such a host.
    with_secret_content: Option<Box<Body>>,
}

/// A manifest's, each once.
#[derive(Default)]
pub(super) struct AttributeSets(pub IndexSet<String, DefaultHashBuilder>);

impl AttributeSets {
    fn place(&mut self, json: String) -> u32 {
        self.0.insert_full(json).0 as u32
    }
}

struct AttributeSet {
    json: String,
    /// Its place in the manifest, once a step of a job has needed it.
    index: Option<u32>,
}

impl AttributeSet {
    fn new(kind: &str, sensitive: &[String], mut attributes: Attributes) -> Self {
        // The hash decides the verdict, so secret content need not leave this process.
        if Sensitivity::new(kind, sensitive).hides("content")
            && attributes.get("sha256").is_some_and(Value::is_string)
            && let Some(content) = attributes
                .get_mut("content")
                .filter(|content| !content.is_null())
        {
            *content = REDACTED.into();
        }
        let mut json = Value::Object(attributes).to_string();
        json.shrink_to_fit();
        Self { json, index: None }
    }
}

fn text(raw: Option<&RawValue>) -> &str {
    raw.map_or("null", RawValue::get)
}

/// Errors name fields and never values, which may be secret.
fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Unread> {
    serde_json::from_str(json).map_err(|_| Unread::malformed("it is not a readable JSON object"))
}

impl Body {
    pub(super) fn of(
        instance: &Instance<'_>,
        secret_files: &SecretFiles,
        keeps_stored: bool,
    ) -> Result<Self, Unread> {
        let kind = &instance.resource.kind;
        let object = instance.text();
        let pieces: Pieces<'_> = parse(&object)?;
        let attributes = pieces.attributes()?;
        let names = attributes.keys().map(String::as_str).chain(["ssh"]);
        let mut sensitive = marked_names(&parse(text(pieces.sensitive_attributes))?, names)
            .ok_or_else(|| Unread::malformed("`sensitive_attributes` is not a list of paths"))?;
        sensitive.retain(|name| !name.ends_with("_wo") && !IGNORED.contains(&name.as_str()));
        let tainted = (parse::<Value>(text(pieces.status))? == "tainted")
            .then_some("it is tainted: its last apply failed");
        Ok(Self {
            is_skipped: attributes.get("skipped") == Some(&Value::Bool(true)),
            out_of_sync: recorded::out_of_sync(kind, &attributes)
                .or(tainted)
                .unwrap_or_default(),
            stored: keeps_stored.then(|| attributes.clone()),
            secret_files: secret_files.among(kind, &attributes),
            with_secret_content: None,
            attributes: AttributeSet::new(kind, &sensitive, attributes),
            sensitive,
        })
    }

    pub(super) fn with_secret_content(&mut self, kind: &str) -> &mut Self {
        self.with_secret_content.get_or_insert_with(|| {
            let mut sensitive = self.sensitive.clone();
            sensitive.push("content".into());
            sensitive.sort_unstable();
            sensitive.dedup();
            let attributes = serde_json::from_str(&self.attributes.json)
                .expect("it was written from attributes");
            Box::new(Self {
                is_skipped: self.is_skipped,
                out_of_sync: self.out_of_sync,
                stored: self.stored.clone(),
                secret_files: Vec::new(),
                with_secret_content: None,
                attributes: AttributeSet::new(kind, &sensitive, attributes),
                sensitive,
            })
        })
    }

    /// Where its attributes are among `sets`, to which the first call adds them.
    pub(super) fn place_in(&mut self, sets: &mut AttributeSets) -> u32 {
        *self.attributes.index.get_or_insert_with(|| {
            // On another host, its file may yet turn out to be secret.
            sets.place(if self.secret_files.is_empty() {
                std::mem::take(&mut self.attributes.json)
            } else {
                self.attributes.json.clone()
            })
        })
    }
}

impl Pieces<'_> {
    fn kept(&self) -> impl Iterator<Item = (&str, &str)> {
        let attributes = self
            .attributes
            .iter()
            .flatten()
            .map(|(name, value)| (name.0.as_ref(), value.get()));
        attributes.filter(|(name, _)| is_needed(name))
    }

    fn attributes(&self) -> Result<Attributes, Unread> {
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
        self.kept()
            .map(|(name, json)| Ok((name.to_owned(), parse(json)?)))
            .collect()
    }
}
