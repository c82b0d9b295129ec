//! The `configuration` of a plan's JSON: which arguments each resource sets, and what they refer to.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::plan_file::graph::Graph;

pub(super) struct Configuration {
    /// By resource address, without keys.
    resources: BTreeMap<String, Declared>,
    variables: Value,
}

struct Declared {
    /// Such as `module.edge.`, or empty.
    prefix: String,
    block: Value,
}

impl Configuration {
    pub(super) fn parse(configuration: &Value, variables: Value) -> Self {
        let mut resources = BTreeMap::new();
        let mut modules = vec![(String::new(), &configuration["root_module"])];
        while let Some((prefix, module)) = modules.pop() {
            for block in module["resources"].as_array().into_iter().flatten() {
                let address = format!("{prefix}{}", block["address"].as_str().unwrap_or_default());
                resources.insert(
                    address,
                    Declared {
                        prefix: prefix.clone(),
                        block: block.clone(),
                    },
                );
            }
            let calls = module["module_calls"].as_object().into_iter().flatten();
            modules.extend(
                calls.map(|(name, call)| (format!("{prefix}module.{name}."), &call["module"])),
            );
        }
        Self {
            resources,
            variables,
        }
    }

    /// A plan has only those of the root module.
    pub(super) fn variables_in(&self, module: &str) -> &Value {
        if module.is_empty() {
            &self.variables
        } else {
            &Value::Null
        }
    }

    pub(super) fn declares(&self, resource: &str) -> bool {
        self.resources.contains_key(resource)
    }

    pub(super) fn expression(&self, resource: &str, argument: &str) -> Option<&Value> {
        self.resources.get(resource)?.block["expressions"].get(argument)
    }

    /// True also if the file does not say.
    pub(super) fn sets(&self, resource: &str, argument: &str) -> bool {
        self.resources.get(resource).is_none_or(|declared| {
            let expression = declared.block["expressions"].get(argument);
            expression.is_some_and(|it| it.get("constant_value") != Some(&Value::Null))
        })
    }

    /// The resources that the `triggers` of `resource` name.
    pub(super) fn watched_by(&self, resource: &str) -> BTreeSet<String> {
        self.resources
            .get(resource)
            .map(|it| self.named_in(&it.block["expressions"]["triggers"], &it.prefix))
            .unwrap_or_default()
    }

    pub(super) fn graph(&self) -> Graph {
        self.resources
            .iter()
            .map(|(resource, it)| (resource.clone(), self.named_in(&it.block, &it.prefix)))
            .collect()
    }

    fn named_in(&self, part: &Value, prefix: &str) -> BTreeSet<String> {
        let mut named = BTreeSet::new();
        let mut pending = vec![part];
        while let Some(part) = pending.pop() {
            pending.extend(part.as_array().into_iter().flatten());
            for (key, value) in part.as_object().into_iter().flatten() {
                match (key.as_str(), value) {
                    ("constant_value", _) => {}
                    ("references" | "depends_on", Value::Array(references)) => {
                        named.extend(
                            references
                                .iter()
                                .filter_map(Value::as_str)
                                .map(|it| format!("{prefix}{}", resource_in(it))),
                        );
                    }
                    _ => pending.push(value),
                }
            }
        }
        named.retain(|resource| self.resources.contains_key(resource));
        named
    }
}

/// `conn3x_file.a` for `conn3x_file.a["web1"].revision`.
fn resource_in(reference: &str) -> String {
    let length = if reference.starts_with("data.") { 3 } else { 2 };
    Vec::from_iter(reference.split(['.', '[']).take(length)).join(".")
}
