//! What a fleet is recorded to have, turned around for searching: each distinct thing once, with its hosts.

mod answer;
mod build;
mod search;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use muster_proto::{Attributes, HostGroups};
use roaring::RoaringBitmap;
use serde_json::Value;

use crate::collection::UNRECORDED;
use crate::scope::Scope;
pub use answer::{Answer, Change, ChangedValue, Match, NotCovered, Obstacle};
pub use search::{Found, Question, Room, Update};

/// Positions among a catalogue's hosts.
type Hosts = RoaringBitmap;

/// It holds no content and no sensitive value, so whoever may see a fleet's drift may search it.
#[derive(Default)]
pub struct Catalogue {
    hosts: IndexSet<Box<str>>,
    groups: Option<HostGroups>,
    subjects: IndexSet<Box<str>>,
    field_names: IndexSet<Vec<String>>,
    items: IndexMap<Item, Hosts>,
    /// What hosts are watched for, be it there or not: single subjects by their positions, and collections.
    watched_subjects: HashMap<u32, Hosts>,
    watched_scopes: Vec<(Scope, Hosts)>,
    /// Some of what these are watched for is not recorded.
    incomplete: Hosts,
}

/// One subject with one value for each of its fields.
#[derive(Eq, Hash, PartialEq)]
struct Item {
    subject: u32,
    field_names: u32,
    /// A JSON array, which can be searched as text.
    values: Box<str>,
}

impl Catalogue {
    /// Its hosts, with their groups if it has any.
    pub fn table(&self) -> HostGroups {
        self.groups.clone().unwrap_or_else(|| HostGroups {
            hosts: self.hosts().map(str::to_owned).collect(),
            groups: Vec::new(),
        })
    }

    pub fn has_host(&self, name: &str) -> bool {
        self.hosts.contains(name)
    }

    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        self.hosts.iter().map(|name| &**name)
    }

    fn fields(&self, item: &Item) -> Attributes {
        let values: Vec<Value> = serde_json::from_str(&item.values).unwrap_or_default();
        let names = self.field_names[item.field_names as usize].iter().cloned();
        names.zip(values).collect()
    }
}

/// The names and the values of the fields that a search may show.
fn columns(mut fields: Attributes) -> (Vec<String>, Box<str>) {
    fields.retain(|name, value| !value.is_null() && name != "content" && name != UNRECORDED);
    fields.sort_keys();
    let (names, values): (_, Vec<Value>) = fields.into_iter().unzip();
    (names, Value::from(values).to_string().into())
}
