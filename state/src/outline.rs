//! Where each resource and each of its objects is in a state's text. No attribute is parsed for this.

use std::ops::Range;
use std::sync::Arc;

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
        self.resources.into_iter().map(|resource| resource.outline(text)).collect()
    }
}

impl StoredResource<'_> {
    fn outline(self, text: &str) -> Result<Resource, Problem> {
        let mut address = match self.module.as_deref() {
            None | Some("") => Address::default(),
            Some(module) => Address::parse(module)
                .map_err(|problem| Problem::NotState(format!("in the module address `{module}`, {problem}")))?,
        };
        let module = address.to_string();
        if self.mode == Mode::Data {
            address.push("data");
        }
        address.push(&self.kind);
        address.push(&self.name);

        // Nearly always, the objects of a resource have the same dependencies.
        let (prefix, mut last) = (address.to_string(), (None, Arc::<[String]>::default()));
        let object = |raw: &&RawValue| {
            let heading: Heading<'_> = serde_json::from_str(raw.get()).unwrap_or_default();
            let dependencies = heading.dependencies.map(|raw| &text[span(text, raw)]);
            if dependencies != last.0 {
                last = (
                    dependencies,
                    Arc::from(
                        dependencies
                            .and_then(|json| serde_json::from_str::<Vec<String>>(json).ok())
                            .unwrap_or_default(),
                    ),
                );
            }
            Object {
                span: span(text, raw),
                address: Key::from_json(&heading.index_key)
                    .map_or_else(|| prefix.clone(), |key| format!("{prefix}{key}")),
                key: heading.index_key,
                is_deposed: heading.deposed.as_str().is_some_and(|key| !key.is_empty()),
                dependencies: last.1.clone(),
            }
        };
        let provider = self.provider.as_str().and_then(|it| it.rsplit_once("provider[\"")?.1.split('"').next());
        Ok(Resource {
            objects: self.instances.iter().map(object).collect(),
            provider: provider.unwrap_or_default().to_owned(),
            address: address.without_keys(),
            is_managed: self.mode == Mode::Managed,
            module,
            kind: self.kind,
            name: self.name,
        })
    }
}
