//! The resource instances of a state, one at a time, for plans.

use std::borrow::Cow;

use crate::error::{Problem, StateError};
use crate::marks::marked_names;
use muster_proto::Attributes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::address::Address;
use crate::file::StateFile;
use crate::outline::object::Traits;
use crate::outline::{Object, Resource};

fn is_step_kind(kind: &str) -> bool {
    kind.starts_with("conn3x_")
}

/// `HOST` or `HOST/ITEM`, for a step of a circuit.
fn host_key<'a>(is_step: bool, resource_name: &str, key: Option<&'a str>) -> Option<&'a str> {
    key.filter(|_| is_step && resource_name.contains("__"))
}

/// An instance's address and its parts, under the names that OpenTofu's JSON gives them.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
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

    pub(crate) fn host_key(&self) -> Option<&str> {
        host_key(self.is_step(), &self.name, self.index.as_str())
    }

    pub fn host(&self) -> Option<&str> {
        self.host_key()?.split('/').next()
    }

    /// The address without keys, as dependencies have it.
    pub fn resource(&self) -> String {
        Address::parse(&self.address)
            .map_or_else(|_| self.address.clone(), |address| address.without_keys())
    }

    /// The addresses of the modules that enclose it, outermost first.
    pub fn modules(&self) -> Vec<String> {
        let Address(parts) = Address::parse(&self.module_address).unwrap_or_default();
        (2..=parts.len())
            .step_by(2)
            .map(|end| Address(parts[..end].to_vec()).to_string())
            .collect()
    }

    /// `address` with the escapes that muster uses in keys.
    pub fn respell(address: &str) -> String {
        Address::parse(address).map_or_else(|_| address.to_owned(), |address| address.to_string())
    }
}

/// The current object of a resource instance.
#[derive(Clone, Copy)]
pub struct Instance<'a> {
    pub(crate) resource: &'a Resource,
    pub(crate) object: &'a Object,
}

/// What an instance holds. A part that is malformed is empty.
#[derive(Debug, Default, PartialEq)]
pub struct Stored {
    pub attributes: Attributes,
    /// The attributes that state marks sensitive, wholly or in part.
    pub sensitive: Vec<String>,
    pub tainted: bool,
}

impl<'a> Instance<'a> {
    pub fn address(&self) -> &'a str {
        &self.object.address
    }

    /// The address without keys.
    pub fn resource(&self) -> &'a str {
        &self.resource.address
    }

    pub fn dependencies(&self) -> &'a [String] {
        &self.object.traits.dependencies
    }

    pub fn is_step(&self) -> bool {
        self.resource.is_managed && is_step_kind(&self.resource.kind)
    }

    pub fn name(&self) -> Name {
        Name {
            address: self.object.address.to_string(),
            module_address: self.resource.module.clone(),
            mode: if self.resource.is_managed {
                "managed"
            } else {
                "data"
            }
            .into(),
            kind: self.resource.kind.clone(),
            name: self.resource.name.clone(),
            index: self.object.key.to_json(),
            provider_name: self.resource.provider.clone(),
        }
    }

    pub(crate) fn host_key(&self) -> Option<&'a str> {
        host_key(
            self.is_step(),
            &self.resource.name,
            self.object.key.as_str(),
        )
    }

    /// The JSON of its `ssh` block; empty if it has none.
    pub(crate) fn ssh(&self) -> &'a str {
        &self.object.ssh
    }

    /// Texts that are near each other in the state are the cheapest to get one after the other.
    pub(crate) fn text(&self) -> Cow<'a, str> {
        self.resource.text.slice(self.object.span.clone())
    }

    pub(crate) fn may_hold_secrets(&self) -> bool {
        let Traits {
            marks,
            has_secret_value,
            ..
        } = &*self.object.traits;
        marks.cover_a_value || (*has_secret_value && (marks.cover_anything || self.is_step()))
    }

    pub fn stored(&self) -> Stored {
        let mut instance: Attributes = serde_json::from_str(&self.text()).unwrap_or_default();
        let mut take = |name| instance.remove(name).unwrap_or_default();
        let Value::Object(attributes) = take("attributes") else {
            return Stored::default();
        };
        let sensitive = marked_names(
            &take("sensitive_attributes"),
            attributes.keys().map(String::as_str),
        );
        let sensitive = sensitive.unwrap_or_else(|| attributes.keys().cloned().collect());
        Stored {
            attributes,
            sensitive,
            tainted: take("status") == "tainted",
        }
    }
}

impl StateFile {
    /// In the order of the text, deposed ones too.
    pub(crate) fn objects(&self) -> Result<impl Iterator<Item = Instance<'_>>, StateError> {
        Ok(self.resources()?.iter().flat_map(move |resource| {
            resource
                .objects
                .iter()
                .map(move |object| Instance { resource, object })
        }))
    }

    pub(crate) fn current_objects(&self) -> Result<impl Iterator<Item = Instance<'_>>, StateError> {
        Ok(self
            .objects()?
            .filter(|instance| !instance.object.traits.is_deposed))
    }

    /// Those of managed resources, sorted by address.
    pub fn instances(&self) -> Result<Vec<Instance<'_>>, StateError> {
        let mut instances = Vec::from_iter(
            self.current_objects()?
                .filter(|instance| instance.resource.is_managed),
        );
        instances.sort_by_key(Instance::address);
        if let Some([twin, _]) = instances
            .array_windows()
            .find(|[a, b]| a.address() == b.address())
        {
            return Err(self.error(Problem::NotState(format!(
                "it holds {} twice",
                twin.address()
            ))));
        }
        Ok(instances)
    }
}
