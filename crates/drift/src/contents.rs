//! Long texts in results are sent and stored once, however many hosts have them.
//!
//! Such a text is replaced by a reference: a mark and its SHA-256. The text itself goes with one result of the run.

use std::collections::{BTreeMap, HashMap};

use muster_proto::{JobResult, Step, StepResult};
use ring::digest::{SHA256, digest};
use serde_json::Value;

use crate::sensitivity::Sensitivity;

const MARK: &str = "\0sha256:";
/// A shorter text costs little more than its reference.
const MIN_BYTES: usize = 256;

/// What stands for `text`.
pub fn reference(text: &str) -> String {
    format!("{MARK}{}", hex::encode(digest(&SHA256, text.as_bytes())))
}

pub(crate) fn is_reference(text: &str) -> bool {
    text.starts_with(MARK)
}

/// Replaces the long texts of `result` by references, and returns the texts by reference.
/// Sensitive values stay where they are, so that they can be taken out for one step alone.
pub fn extract(step: &Step, result: &mut StepResult) -> HashMap<String, String> {
    let mut texts = HashMap::new();
    // A text that looks like a reference is replaced too, so that no host can forge one.
    let mut replace = |text: &mut String| {
        if text.len() >= MIN_BYTES || is_reference(text) {
            let reference = reference(text);
            texts.insert(reference.clone(), std::mem::replace(text, reference));
        }
    };
    let sensitivity = Sensitivity::of(step);
    for change in result
        .changes
        .iter_mut()
        .filter(|change| !sensitivity.hides(&change.attribute))
    {
        if let Some(json) = &mut change.after {
            edit_texts(json, &mut replace);
        }
    }
    for finding in &mut result.findings {
        replace(&mut finding.expected);
        replace(&mut finding.found);
    }
    texts
}

/// Those of the texts of `results` that any of them refers to.
pub fn in_use(results: &[JobResult]) -> BTreeMap<String, String> {
    let Contents(texts) = Contents::of(results);
    let mut used = BTreeMap::new();
    let mut keep = |text: &mut String| {
        if let Some(content) = texts.get(text.as_str()) {
            used.entry(text.clone())
                .or_insert_with(|| (*content).to_owned());
        }
    };
    for step in results
        .iter()
        .flat_map(|result| &result.steps)
        .filter(|_| !texts.is_empty())
    {
        for json in step.changes.iter().flat_map(|change| &change.after) {
            edit_texts(&mut json.clone(), &mut keep);
        }
        for finding in &step.findings {
            keep(&mut finding.expected.clone());
            keep(&mut finding.found.clone());
        }
    }
    used
}

/// Calls `edit` for each string in `json`, at any depth.
pub(crate) fn edit_texts(json: &mut String, edit: &mut impl FnMut(&mut String)) {
    if let Ok(mut value) = serde_json::from_str(json) {
        for_each_text(&mut value, edit);
        *json = value.to_string();
    }
}

pub(crate) fn for_each_text(value: &mut Value, edit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => edit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_text(item, edit)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| for_each_text(field, edit)),
        _ => {}
    }
}

/// The texts of one run, by reference.
#[derive(Default)]
pub(crate) struct Contents<'a>(HashMap<&'a str, &'a str>);

impl<'a> Contents<'a> {
    pub(crate) fn of(results: &'a [JobResult]) -> Self {
        let contents = results.iter().flat_map(|result| &result.contents);
        Self(
            contents
                .map(|(reference, text)| (reference.as_str(), text.as_str()))
                .collect(),
        )
    }

    /// None for a reference whose text is missing.
    pub(crate) fn text<'b>(&self, text: &'b str) -> Option<&'b str>
    where
        'a: 'b,
    {
        if is_reference(text) {
            self.0.get(text).copied()
        } else {
            Some(text)
        }
    }

    /// A value with its texts put back. None if one of them is missing.
    pub(crate) fn value(&self, json: &str) -> Option<Value> {
        let mut value = serde_json::from_str(json).ok()?;
        let mut is_whole = true;
        for_each_text(&mut value, &mut |text| {
            if is_reference(text) {
                match self.0.get(text.as_str()) {
                    Some(content) => *text = (*content).to_owned(),
                    None => is_whole = false,
                }
            }
        });
        is_whole.then_some(value)
    }
}
