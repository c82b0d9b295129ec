//! Format 1: a state with an instance for each entry on each host, under Conn3x's attributes and `ssh` block.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use muster_drift::collection::UNRECORDED;
use muster_drift::kinds::{self, ENTRIES};
use muster_drift::name;
use muster_proto::Attributes;
use muster_state::{StateError, StateFile, Stored};
use serde_json::Value;

use super::damaged;
use crate::entry::{Entry, List};
use crate::model::{Baseline, Host, LoginFlags, Record};

pub(super) fn read(
    file: &StateFile,
    output: &Value,
    baseline: &mut Baseline,
) -> Result<(), StateError> {
    let mut hosts: BTreeMap<String, Host> = BTreeMap::new();
    let mut entries: HashSet<Arc<Entry>> = HashSet::new();
    for instance in file.instances()? {
        let unreadable = || {
            damaged(
                file,
                format!("{} is not as muster wrote it", instance.address()),
            )
        };
        let list = List::of_resource(instance.resource()).ok_or_else(unreadable)?;
        let address = instance.name();
        let key = address.index.as_str().and_then(|key| split_key(list, key));
        let (name, item) = key.ok_or_else(unreadable)?;
        let stored = instance.stored();
        let mut entry = Entry::new(list, item);
        let elements = elements(&mut entry, &stored).ok_or_else(unreadable)?;
        let host = hosts.entry(name.to_owned()).or_default();
        host.ssh = stored
            .attributes
            .get("ssh")
            .map(Value::to_string)
            .unwrap_or_default();
        let was_absent = entry.single().is_some() && address.kind == kinds::GLOB;
        let elements = baseline.store.add(entry.key(), elements);
        let entry = entries
            .get(&entry)
            .cloned()
            .unwrap_or_else(|| Arc::new(entry));
        entries.insert(entry.clone());
        host.records.push(Record {
            entry,
            elements,
            unread: Vec::new(),
            was_absent,
        });
    }
    let left_out: Option<Vec<String>> = serde_json::from_value(output["left_out"].clone())
        .map_err(|_| damaged(file, "`left_out` is not a list of hosts"))?;
    for name in left_out.into_iter().flatten() {
        hosts.entry(name).or_default().has_gap = true;
    }
    baseline.hosts = hosts
        .into_iter()
        .map(|(name, host)| Host { name, ..host })
        .collect();
    baseline.login = shared_login(&baseline.hosts);
    Ok(())
}

/// The host and the item. A host's name may hold a slash, and an item is an absolute path or holds none.
fn split_key(list: List, key: &str) -> Option<(&str, &str)> {
    let slash = match list.class() {
        "file" => key.find("//")?,
        _ => key.rfind('/')?,
    };
    Some((&key[..slash], &key[slash + 1..]))
}

/// Also completes the entry's settings.
fn elements(entry: &mut Entry, stored: &Stored) -> Option<Attributes> {
    let Stored {
        attributes,
        sensitive,
        ..
    } = stored;
    let asks_for_content = attributes.get("keep_content") == Some(&true.into())
        || attributes.get("content").is_some_and(Value::is_string);
    entry.settings.keep_content = asks_for_content
        && !sensitive
            .iter()
            .any(|name| name == "content" || name == ENTRIES);
    let mut elements = Attributes::new();
    if attributes.contains_key("pattern") {
        for (path, fields) in attributes.get(ENTRIES)?.as_object()? {
            elements.insert(
                name::encode(path.as_bytes()),
                fields.as_object()?.clone().into(),
            );
        }
    } else {
        let fields = kinds::of(entry.single()?.1).fields;
        let mut element = attributes.clone();
        element.retain(|name, value| fields.contains(&name.as_str()) && !value.is_null());
        if !element.is_empty() {
            elements.insert(entry.element_name(), element.into());
        }
    }
    let scope = entry.scope().ok()?;
    for element in elements.values_mut().filter_map(Value::as_object_mut) {
        scope.trim(element);
        mark_unrecorded(entry.list, element);
    }
    Some(elements)
}

/// Notes what an element of this format lacks.
pub(crate) fn mark_unrecorded(list: List, element: &mut Attributes) {
    let of_target = kinds::FILE_FIELDS
        .iter()
        .copied()
        .filter(|field| field.starts_with("target_"));
    let mut fields = match list {
        List::Files | List::Directories => vec!["acl", "capabilities", "default_acl", "gid", "uid"],
        List::Packages => vec!["architectures"],
        List::Services => vec!["is_failing"],
        _ => return,
    };
    if list.class() == "file" {
        // Only a link has these permissions as a rule.
        let may_be_link = element.get("mode").is_some_and(|mode| mode == "0777");
        match element.get("type").and_then(Value::as_str) {
            Some("link") => fields.extend(of_target),
            Some("special") => fields.push("device"),
            Some(_) => {}
            None if may_be_link && list == List::Files => {
                fields.extend(of_target.chain(["target", "type"]))
            }
            None => {
                _ = element.insert(
                    "type".into(),
                    if list == List::Files {
                        "file"
                    } else {
                        "directory"
                    }
                    .into(),
                )
            }
        }
    }
    element.insert(UNRECORDED.into(), fields.into());
}

/// The flags were not stored. What all hosts have in common stands in for them.
fn shared_login(hosts: &[Host]) -> LoginFlags {
    let blocks = Vec::from_iter(
        hosts
            .iter()
            .filter_map(|host| host.ssh.parse::<Value>().ok()),
    );
    let shared = |name: &str| {
        let first = &blocks.first()?[name];
        blocks
            .iter()
            .all(|block| block[name] == *first)
            .then_some(first)
    };
    let text = |name| Some(shared(name)?.as_str()?.to_owned());
    LoginFlags {
        user: text("user"),
        sudo: shared("become").is_some_and(|it| *it == true),
        become_password_file: text("become_password_file"),
        identity: text("private_key_file"),
        known_hosts: text("known_hosts_file"),
    }
}
