//! Where each resource and each of its objects is in a state's text. No attribute is parsed for this.

pub(crate) mod landmarks;

use std::ops::Range;
use std::sync::Arc;

use muster_drift::kinds;
use rayon::prelude::*;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::address::{Address, Key};
use crate::error::Problem;
use crate::marks::marked_names;
use landmarks::Landmarks;

pub(crate) struct Resource {
    pub module: String,
    pub is_managed: bool,
    pub kind: String,
    pub name: String,
    pub provider: String,
    /// Without any key, as `dependencies` has it.
    pub address: String,
    pub objects: Vec<Object>,
}

pub(crate) struct Object {
    pub span: Range<usize>,
    pub address: String,
    pub key: Value,
    pub is_deposed: bool,
    pub dependencies: Arc<[String]>,
    /// Within the object. Empty if it has no such block.
    pub ssh: Range<usize>,
    /// Within the object. Empty unless it is a write-only file.
    pub write_only_path: Range<usize>,
    pub marks: Marks,
    /// Whether an attribute that would be secret in a step has a value.
    pub has_secret_value: bool,
}

/// What an object's `sensitive_attributes` cover.
#[derive(Clone, Copy, Default)]
pub(crate) struct Marks {
    pub cover_ssh: bool,
    /// Any attribute but those that are secret anyway, which a schema marks in every object.
    pub cover_a_value: bool,
    pub cover_anything: bool,
}

#[derive(Deserialize)]
pub(crate) struct Document<'a> {
    #[serde(borrow)]
    resources: Vec<StoredResource<'a>>,
}

#[derive(Deserialize)]
struct StoredResource<'a> {
    module: Option<String>,
    mode: Mode,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    #[serde(default)]
    provider: Value,
    /// Unparsed, so that a malformed one fails alone.
    #[serde(borrow)]
    instances: Vec<&'a RawValue>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Managed,
    Data,
}

#[derive(Default, Deserialize)]
struct Heading<'a, Attributes> {
    #[serde(default)]
    index_key: Value,
    #[serde(default)]
    deposed: Value,
    #[serde(borrow)]
    dependencies: Option<&'a RawValue>,
    #[serde(borrow)]
    sensitive_attributes: Option<&'a RawValue>,
    attributes: Option<Attributes>,
}

/// Where `part`, which was parsed from `text`, is in it.
pub(crate) fn span(text: &str, part: &RawValue) -> Range<usize> {
    let start = part.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + part.get().len()
}

impl Document<'_> {
    pub(crate) fn outline(self, text: &str) -> Result<Vec<Resource>, Problem> {
        // In two steps, so that the first of several errors is the one reported.
        let outlines: Vec<_> = self
            .resources
            .into_par_iter()
            .map(|resource| resource.outline(text))
            .collect();
        outlines.into_iter().collect()
    }
}

impl StoredResource<'_> {
    fn outline(self, text: &str) -> Result<Resource, Problem> {
        let mut address = match self.module.as_deref() {
            None | Some("") => Address::default(),
            Some(module) => Address::parse(module).map_err(|problem| {
                Problem::NotState(format!("in the module address `{module}`, {problem}"))
            })?,
        };
        let module = address.to_string();
        if self.mode == Mode::Data {
            address.push("data");
        }
        address.push(&self.kind);
        address.push(&self.name);

        let prefix = address.to_string();
        let objects = self
            .instances
            .par_iter()
            .map_init(Previous::default, |last, raw| {
                Object::of(raw, text, &prefix, last)
            });
        let provider = self
            .provider
            .as_str()
            .and_then(|it| it.rsplit_once("provider[\"")?.1.split('"').next());
        Ok(Resource {
            objects: objects.collect(),
            provider: provider.unwrap_or_default().to_owned(),
            address: address.without_keys(),
            is_managed: self.mode == Mode::Managed,
            module,
            kind: self.kind,
            name: self.name,
        })
    }
}

/// As text, and parsed. Nearly always, an object has the same as the one before it.
#[derive(Default)]
struct Previous<'a> {
    dependencies: (&'a str, Arc<[String]>),
    marks: (&'a str, Marks),
}

impl<'a> Heading<'a, Landmarks<'a>> {
    /// An object with malformed attributes keeps its key.
    fn of(object: &'a str) -> Self {
        serde_json::from_str(object).unwrap_or_else(|_| {
            let rest: Heading<'a, IgnoredAny> = serde_json::from_str(object).unwrap_or_default();
            Self {
                index_key: rest.index_key,
                deposed: rest.deposed,
                dependencies: rest.dependencies,
                sensitive_attributes: rest.sensitive_attributes,
                attributes: None,
            }
        })
    }
}

impl Marks {
    fn of(json: &str) -> Self {
        // Marks that cannot be understood, and an empty path, cover every attribute.
        let paths = json.parse().ok();
        let names = paths.and_then(|paths| marked_names(&paths, ["ssh"].into_iter()));
        let names = names.unwrap_or_else(|| vec!["ssh".into()]);
        Self {
            cover_ssh: names.iter().any(|name| name == "ssh"),
            cover_a_value: names.iter().any(|name| !kinds::holds_secret_text(name)),
            cover_anything: !names.is_empty(),
        }
    }
}

impl Object {
    fn of<'a>(raw: &'a RawValue, text: &str, prefix: &str, previous: &mut Previous<'a>) -> Self {
        let heading = Heading::of(raw.get());
        let dependencies = heading.dependencies.map_or("", RawValue::get);
        if dependencies != previous.dependencies.0 {
            let parsed: Vec<String> = serde_json::from_str(dependencies).unwrap_or_default();
            previous.dependencies = (dependencies, parsed.into());
        }
        let marks = heading.sensitive_attributes.map_or("[]", RawValue::get);
        if marks != previous.marks.0 {
            previous.marks = (marks, Marks::of(marks));
        }
        let landmarks = heading.attributes.unwrap_or_default();
        let span_of =
            |part: Option<&RawValue>| part.map(|part| span(raw.get(), part)).unwrap_or_default();
        Self {
            span: span(text, raw),
            address: Key::from_json(&heading.index_key)
                .map_or_else(|| prefix.to_owned(), |key| format!("{prefix}{key}")),
            key: heading.index_key,
            is_deposed: heading.deposed.as_str().is_some_and(|key| !key.is_empty()),
            dependencies: previous.dependencies.1.clone(),
            ssh: span_of(landmarks.ssh),
            write_only_path: span_of(landmarks.path.filter(|_| landmarks.is_write_only)),
            marks: previous.marks.1,
            has_secret_value: landmarks.has_secret_value,
        }
    }
}
