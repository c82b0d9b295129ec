//! The sensitive values of a whole state, as digests by which reports find them wherever else they turn up.

use std::collections::BTreeSet;

use muster_drift::{kinds, secret_digest};
use muster_proto::SecretDigest;
use muster_proto::address::unbracket;
use rayon::prelude::*;
use serde_json::Value;

use crate::{Instance, StateError, StateFile};

/// For values that are often sensitive only by association, such as a command's output or another provider's.
const MIN_INCIDENTAL_BYTES: usize = 8;

/// Values that every report is full of. Masking them would hide nothing but the report.
const COMMON_WORDS: [&str; 14] = [
    "absent",
    "active",
    "directory",
    "disabled",
    "enabled",
    "false",
    "file",
    "none",
    "null",
    "present",
    "root",
    "started",
    "stopped",
    "true",
];

pub(super) fn digests(file: &StateFile, lineage: &str) -> Result<Vec<SecretDigest>, StateError> {
    let holders = Vec::from_iter(file.objects()?.filter(Instance::may_hold_secrets));
    let mut texts: BTreeSet<String> = holders
        .par_iter()
        .fold(Texts::default, Texts::with_object)
        .flat_map_iter(|texts| texts.0)
        .collect();
    let mut of_outputs = Texts::default();
    file.sensitive_outputs(|value| of_outputs.add(&value, MIN_INCIDENTAL_BYTES))?;
    texts.extend(of_outputs.0);

    let mut digests = Vec::from_iter(texts.iter().filter_map(|text| secret_digest(lineage, text)));
    // The order of the texts would tell something of them.
    digests.sort_unstable_by(|a, b| a.digest.cmp(&b.digest));
    Ok(digests)
}

#[derive(Default)]
struct Texts(BTreeSet<String>);

impl Texts {
    fn with_object(mut self, instance: &Instance<'_>) -> Self {
        let object: Value = instance.text().parse().unwrap_or_default();
        let paths = paths(&object["sensitive_attributes"]);
        for (name, value) in object["attributes"].as_object().into_iter().flatten() {
            if instance.is_step() && kinds::holds_secret_text(name) {
                self.add_of_step(name, value, &[]);
                continue;
            }
            for path in &paths {
                let below = match path.split_first() {
                    Some((first, below)) if first["value"] == *name => below,
                    Some(_) => continue,
                    None => &[],
                };
                if instance.is_step() {
                    self.add_of_step(name, value, below);
                } else {
                    self.add(follow(value, below), MIN_INCIDENTAL_BYTES);
                }
            }
        }
        self
    }

    fn add_of_step(&mut self, name: &str, value: &Value, path: &[Value]) {
        let marked = follow(value, path);
        let is_json_text = marked
            .as_str()
            .is_some_and(|text| text.starts_with(['{', '[']));
        match name {
            "ssh" => self.add_of_ssh(value, path.first().map(key)),
            // A script's `state` is data, and any other's is a word.
            _ if kinds::VOCABULARY.contains(&name) && !is_json_text => {}
            _ if kinds::IGNORED.contains(&name) || (name == "content" && is_json_text) => {
                self.add(marked, MIN_INCIDENTAL_BYTES);
            }
            _ => self.add(marked, 0),
        }
    }

    /// Users, ports and the paths of keys are the same all over a fleet.
    fn add_of_ssh(&mut self, block: &Value, only: Option<&Value>) {
        let marked = |name: &str| match only {
            Some(setting) if setting != name => &Value::Null,
            _ => &block[name],
        };
        let words = |name| {
            marked(name)
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
        };
        if let Some(host) = marked("host").as_str() {
            self.add_text(unbracket(host), 0);
        }
        for hop in words("jump_hosts") {
            let endpoint = hop.rsplit('@').next().unwrap_or(hop);
            let host = match endpoint.rsplit_once(':') {
                Some((host, _port)) if host.ends_with(']') || !host.contains(':') => host,
                _ => endpoint,
            };
            self.add_text(unbracket(host), 0);
        }
        self.add_text(&Vec::from_iter(words("proxy_command")).join(" "), 0);
        self.add(marked("proxy_command"), MIN_INCIDENTAL_BYTES);
    }

    fn add(&mut self, value: &Value, min_bytes: usize) {
        match untyped(value) {
            Value::String(text) => self.add_text(text, min_bytes),
            Value::Array(items) => {
                for item in items {
                    self.add(item, min_bytes);
                }
            }
            Value::Object(fields) => {
                for field in fields.values() {
                    self.add(field, min_bytes);
                }
            }
            _ => {}
        }
    }

    fn add_text(&mut self, text: &str, min_bytes: usize) {
        let text = text.trim();
        if text.len() < min_bytes || is_common(text) || !self.0.insert(text.to_owned()) {
            return;
        }
        if text.starts_with(['{', '[', '"'])
            && let Ok(json) = text.parse()
        {
            self.add(&json, min_bytes);
        }
    }
}

fn is_common(text: &str) -> bool {
    let is_mode = text.len() == 4 && text.starts_with('0') && text.chars().all(|c| c.is_digit(8));
    is_mode || COMMON_WORDS.contains(&text)
}

/// A path that cannot be understood is an empty one, which marks everything.
fn paths(marks: &Value) -> Vec<&[Value]> {
    match marks {
        Value::Null => Vec::new(),
        Value::Array(paths) => paths
            .iter()
            .map(|path| path.as_array().map_or(&[][..], Vec::as_slice))
            .collect(),
        _ => vec![&[]],
    }
}

/// The attribute, map key or list index that one step of a path names.
fn key(step: &Value) -> &Value {
    step["value"].get("value").unwrap_or(&step["value"])
}

/// Stops early at what a path cannot enter, such as a set.
fn follow<'a>(mut value: &'a Value, path: &[Value]) -> &'a Value {
    for step in path {
        value = untyped(value);
        value = match (key(step), key(step).as_u64()) {
            (Value::String(name), _) if value.is_object() => &value[name],
            (_, Some(index)) if value.is_array() => &value[index as usize],
            _ => break,
        };
    }
    value
}

/// State wraps a value whose schema allows any type as `{"value": …, "type": …}`.
fn untyped(value: &Value) -> &Value {
    let has_type = value["type"].is_array()
        || matches!(value["type"].as_str(), Some("string" | "number" | "bool"));
    match value.as_object() {
        Some(fields) if has_type && fields.len() == 2 => fields.get("value").unwrap_or(value),
        _ => value,
    }
}
