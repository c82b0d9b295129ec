//! The resource instances of a state, one at a time, for plans.

use muster_proto::Attributes;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::address::{Address, Key};
use crate::compile::{Heading, is_step_kind, resource_address};
use crate::file::{Mode, Problem, Resource, State, StateError, StateFile};

/// An instance's address and its parts, under the names that OpenTofu's JSON gives them.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Name {
    pub address: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub module_address: String,
    pub mode: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub index: Value,
    pub provider_name: String,
}

impl Name {
    pub fn is_managed(&self) -> bool {
        self.mode == "managed"
    }

    pub fn is_step(&self) -> bool {
        self.is_managed() && is_step_kind(&self.kind)
    }

    /// `HOST` or `HOST/ITEM`, for a step of a circuit.
    pub(crate) fn host_key(&self) -> Option<&str> {
        self.index.as_str().filter(|_| self.is_step() && self.name.contains("__"))
    }

    pub fn host(&self) -> Option<&str> {
        self.host_key()?.split('/').next()
    }

    /// The address without keys, as dependencies have it.
    pub fn resource(&self) -> String {
        Address::parse(&self.address).map_or_else(|_| self.address.clone(), |address| address.without_keys())
    }

    /// The addresses of the modules that enclose it, outermost first.
    pub fn modules(&self) -> Vec<String> {
        let Address(parts) = Address::parse(&self.module_address).unwrap_or_default();
        (2..=parts.len()).step_by(2).map(|end| Address(parts[..end].to_vec()).to_string()).collect()
    }

    /// `address` with the escapes that muster uses in keys.
    pub fn respell(address: &str) -> String {
        Address::parse(address).map_or_else(|_| address.to_owned(), |address| address.to_string())
    }
}

/// The current object of a managed resource instance.
#[non_exhaustive]
pub struct Instance<'a> {
    pub name: Name,
    pub dependencies: Vec<String>,
    pub(crate) raw: &'a RawValue,
}

/// What an instance holds. A part that is malformed is empty.
#[derive(Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stored {
    pub attributes: Attributes,
    /// The attributes that state marks sensitive, wholly or in part.
    pub sensitive: Vec<String>,
    pub tainted: bool,
}

impl Instance<'_> {
    pub fn stored(&self) -> Stored {
        let mut instance: Attributes = serde_json::from_str(self.raw.get()).unwrap_or_default();
        let mut take = |name| instance.remove(name).unwrap_or_default();
        let Value::Object(attributes) = take("attributes") else {
            return Stored::default();
        };
        let sensitive = marked_names(&take("sensitive_attributes"), &attributes);
        let sensitive = sensitive.unwrap_or_else(|| attributes.keys().cloned().collect());
        Stored { attributes, sensitive, tainted: take("status") == "tainted" }
    }
}

/// A mark anywhere inside an attribute covers all of it, and an empty path covers them all.
pub(crate) fn marked_names(paths: &Value, attributes: &Attributes) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for path in if paths.is_null() { &[][..] } else { paths.as_array()? } {
        match path.as_array()?.first() {
            Some(first) => names.push(first["value"].as_str()?.to_owned()),
            None => names.extend(attributes.keys().cloned()),
        }
    }
    names.sort_unstable();
    names.dedup();
    Some(names)
}

impl StateFile {
    /// Sorted by address. Data sources and deposed objects are left out.
    pub fn instances(&self) -> Result<Vec<Instance<'_>>, StateError> {
        let mut instances = Vec::new();
        for resource in self.parse::<State<'_>>()?.resources {
            instances.extend(of_resource(&resource).map_err(|problem| self.error(problem))?.into_iter().flatten());
        }
        instances.sort_unstable_by(|a, b| a.name.address.cmp(&b.name.address));
        if let Some([twin, _]) = instances.array_windows().find(|[a, b]| a.name.address == b.name.address) {
            return Err(self.error(Problem::NotState(format!("it holds {} twice", twin.name.address))));
        }
        Ok(instances)
    }
}

/// One for each of the resource's objects; none in place of one that is left out.
pub(crate) fn of_resource<'a>(resource: &Resource<'a>) -> Result<Vec<Option<Instance<'a>>>, Problem> {
    let address = resource_address(resource)?;
    let module_address = Address(address.0[..address.0.len() - 2].to_vec()).to_string();
    let provider =
        resource.provider.as_str().and_then(|provider| provider.rsplit_once("provider[\"")?.1.split('"').next());
    let instance = |&raw: &&'a RawValue| {
        let heading = Heading::of(raw).filter(|_| resource.mode == Mode::Managed)?;
        let name = Name {
            address: address.with_last_key(Key::from_json(&heading.index_key)).to_string(),
            module_address: module_address.clone(),
            mode: "managed".into(),
            kind: resource.kind.clone(),
            name: resource.name.clone(),
            index: heading.index_key,
            provider_name: provider.unwrap_or_default().to_owned(),
        };
        Some(Instance { name, dependencies: Vec::deserialize(heading.dependencies).unwrap_or_default(), raw })
    };
    Ok(resource.instances.iter().map(instance).collect())
}
