//! Holds all JSON that the tests see to the published schemas.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use jsonschema::Validator;
use serde_json::Value;

pub const SCHEMAS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/schemas");

static VALIDATORS: LazyLock<Mutex<HashMap<String, Arc<Validator>>>> = LazyLock::new(Mutex::default);

static IS_OTHER_BUILD: AtomicBool = AtomicBool::new(false);

/// For a benchmark of another build, which has schemas of its own.
pub fn excuse_other_build() {
    IS_OTHER_BUILD.store(true, Ordering::Relaxed);
}

/// `name` is that of `muster schema`.
pub fn violations(name: &str, document: &Value) -> Vec<String> {
    let load = || {
        let text = std::fs::read_to_string(format!("{SCHEMAS}/{name}.schema.json")).unwrap();
        Arc::new(jsonschema::validator_for(&text.parse().unwrap()).unwrap())
    };
    let validator = VALIDATORS
        .lock()
        .unwrap()
        .entry(name.to_owned())
        .or_insert_with(load)
        .clone();
    validator
        .iter_errors(document)
        .map(|error| format!("{}: {error}", error.instance_path()))
        .collect()
}

#[track_caller]
pub fn conforming(name: &str, document: Value) -> Value {
    if IS_OTHER_BUILD.load(Ordering::Relaxed) {
        return document;
    }
    assert_eq!(
        violations(name, &document),
        [""; 0],
        "against the schema `{name}`"
    );
    document
}
