//! Values as Ansible has them, whichever kind of file they are from.

use std::sync::Arc;

use anyhow::Context;
use indexmap::IndexMap;
use serde_json::Value;

use super::yaml;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Node {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    /// It may be a template.
    Text(Arc<str>),
    /// Text that is never a template.
    Unsafe(Arc<str>),
    /// Still encrypted.
    Vaulted(Arc<str>),
    List(Arc<[Node]>),
    Map(Arc<Entries>),
}

pub(super) type Entries = IndexMap<String, Entry>;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    pub value: Node,
    /// Of its key. JSON has none.
    pub line: Option<usize>,
}

impl Node {
    /// As in Ansible, what is not JSON is taken for YAML.
    pub(super) fn parse(text: &str, warnings: &mut Vec<String>) -> anyhow::Result<Self> {
        match serde_json::from_str::<Value>(text) {
            Ok(json) => Ok(json.into()),
            Err(_) => yaml::parse(text, warnings),
        }
    }

    pub(super) fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub(super) fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Unsafe(text) => Some(text),
            _ => None,
        }
    }

    /// Null is an empty map.
    pub(super) fn entries(&self) -> anyhow::Result<Arc<Entries>> {
        let entries = match self {
            Self::Null => Some(Arc::default()),
            Self::Map(entries) => Some(entries.clone()),
            _ => None,
        };
        entries.context("it is not a map of the form NAME: VALUE")
    }

    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Map(entries) => Some(&entries.get(key)?.value),
            _ => None,
        }
    }
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        let marked = |mark: &str| Some(Arc::from(value.get(mark)?.as_str()?));
        if let Some(text) = marked("__ansible_vault") {
            return Self::Vaulted(text);
        }
        if let Some(text) = marked("__ansible_unsafe") {
            return Self::Unsafe(text);
        }
        let entry = |(key, value): (String, Value)| {
            let value = value.into();
            (key, Entry { value, line: None })
        };
        match value {
            Value::Null => Self::Null,
            Value::Bool(it) => Self::Bool(it),
            Value::Number(number) => match number.as_i64() {
                Some(integer) => Self::Integer(integer),
                None => number.as_f64().map_or(Self::Null, Self::Float),
            },
            Value::String(text) => Self::text(&text),
            Value::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Value::Object(map) => Self::Map(Arc::new(map.into_iter().map(entry).collect())),
        }
    }
}
