//! Where each resource and each of its objects is in a state's text. No attribute is parsed for this.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::address::{Address, Key};
use crate::file::Problem;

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
#[serde(default)]
struct Heading<'a> {
    index_key: Value,
    deposed: Value,
    #[serde(borrow)]
    dependencies: Option<&'a RawValue>,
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
            .map_init(Dependencies::default, |last, raw| {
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
type Dependencies<'a> = (&'a str, Arc<[String]>);

impl Object {
    fn of<'a>(raw: &'a RawValue, text: &str, prefix: &str, last: &mut Dependencies<'a>) -> Self {
        let heading: Heading<'a> = serde_json::from_str(raw.get()).unwrap_or_default();
        let dependencies = heading.dependencies.map_or("", RawValue::get);
        if dependencies != last.0 {
            *last = (
                dependencies,
                serde_json::from_str::<Vec<String>>(dependencies)
                    .unwrap_or_default()
                    .into(),
            );
        }
        Self {
            span: span(text, raw),
            address: Key::from_json(&heading.index_key)
                .map_or_else(|| prefix.to_owned(), |key| format!("{prefix}{key}")),
            key: heading.index_key,
            is_deposed: heading.deposed.as_str().is_some_and(|key| !key.is_empty()),
            dependencies: last.1.clone(),
        }
    }
}
