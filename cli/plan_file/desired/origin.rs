//! Whether a plan was made from this state. Its JSON has no lineage or serial, so the objects must tell.

use std::collections::{HashMap, HashSet};

use anyhow::{anyhow, bail};
use muster_proto::Attributes;
use muster_state::{Instance, Name, Stored};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::HOW;
use crate::plan_file::change::{Change, alike, as_values};

#[derive(Default, Deserialize)]
#[serde(default)]
struct PriorState<'a> {
    #[serde(borrow)]
    values: Values<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Values<'a> {
    #[serde(borrow)]
    root_module: Module<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Module<'a> {
    #[serde(borrow)]
    resources: Vec<&'a RawValue>,
    #[serde(borrow)]
    child_modules: Vec<Module<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    address: String,
    mode: String,
    deposed_key: Option<String>,
    values: Attributes,
}

/// Also gives each change the marks that the state has. Returns how many stored steps have no change.
pub(super) fn check(
    changes: &mut [Change],
    prior: Option<&RawValue>,
    instances: &[Instance<'_>],
) -> anyhow::Result<usize> {
    let by_address: HashMap<&str, &Instance<'_>> =
        instances.iter().map(|it| (it.address(), it)).collect();
    let mut unmatched = by_address.clone();
    for change in changes.iter_mut() {
        let Some(address) = change.stored_address() else {
            continue;
        };
        let stored = compare(
            address,
            change.before.as_ref(),
            by_address.get(address).copied(),
        )?;
        unmatched.remove(address);
        change.mark_sensitive(stored.sensitive);
    }

    let unplanned = unmatched
        .values()
        .filter(|instance| instance.is_step())
        .count();
    let planned: HashSet<&str> = changes
        .iter()
        .map(|change| change.name.address.as_str())
        .collect();
    let unreadable = |_| anyhow!("its `prior_state` is malformed. {HOW}");
    let prior: PriorState<'_> =
        serde_json::from_str(prior.map_or("{}", RawValue::get)).map_err(unreadable)?;
    let mut modules = vec![prior.values.root_module];
    while let Some(module) = modules.pop() {
        modules.extend(module.child_modules);
        for raw in module.resources {
            let object: Object = serde_json::from_str(raw.get()).map_err(unreadable)?;
            let address = Name::respell(&object.address);
            if object.mode == "managed"
                && object.deposed_key.is_none()
                && !planned.contains(address.as_str())
            {
                compare(
                    &address,
                    Some(&object.values),
                    unmatched.remove(address.as_str()),
                )?;
            }
        }
    }
    match unmatched.into_keys().min() {
        Some(address) => {
            compare(address, None, by_address.get(address).copied()).map(|_| unplanned)
        }
        None => Ok(unplanned),
    }
}

fn compare(
    address: &str,
    before: Option<&Attributes>,
    instance: Option<&Instance<'_>>,
) -> anyhow::Result<Stored> {
    let problem = match (before, instance) {
        (None, None) => return Ok(Stored::default()),
        (None, Some(_)) => format!("it lacks {address}, which this one has"),
        (Some(_), None) => format!("it has {address}, which this one lacks"),
        (Some(before), Some(instance)) => {
            let mut stored = instance.stored();
            let values = as_values(
                &instance.name().kind,
                std::mem::take(&mut stored.attributes),
            );
            // Another provider may have upgraded its objects on reading them, and sets have no order.
            let is_compared = |name: &&String| {
                if instance.is_step() {
                    *name != "groups"
                } else {
                    *name == "id"
                }
            };
            let differs =
                |name: &&String| !alike(before.get(*name).unwrap_or(&Value::Null), &values[*name]);
            match values.keys().filter(is_compared).find(differs) {
                None => return Ok(stored),
                Some(name) => format!("{address} has another `{name}` there"),
            }
        }
    };
    bail!("it was made from another state, or another serial of it: {problem}. {HOW}")
}
