//! What a subject was found to be on one host: the values that a waiver accepts, and that tell a further change.
//!
//! Histories store these digests and waiver files spell out their texts, so the encoding cannot change.

use std::collections::BTreeMap;

use muster_proto::Attributes;
use ring::digest::SHA256;
use serde_json::Value as Json;
use similar::ChangeTag;

use crate::delta::{Delta, Value};
use crate::diff::diff_lines;
use crate::kinds;

/// The lines that a change removes and adds. Unlike the content, they are the same under a template.
pub(crate) const DIFF: &str = "diff";
pub(crate) const GONE: &str = "gone";
/// A finding of several lines.
const EXCERPT: &str = "excerpt";
/// Any one of these pins the others.
pub(crate) const CONTENT: [&str; 4] = [DIFF, "sha256", "content", EXCERPT];
/// It says that something differs, and findings say what.
pub(crate) const IN_SYNC: &str = "in_sync";
/// All of the collection that an element is in. It pins every element.
pub(crate) const COLLECTION: &str = "entries";
/// There if part of the change cannot be seen. No waiver can name it.
pub(crate) const HIDDEN: &str = "";

/// Digests of values, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fingerprint(pub BTreeMap<String, Vec<u8>>);

impl Fingerprint {
    pub(crate) fn of(delta: &Delta) -> Self {
        let texts = found_texts(delta).into_iter();
        let mut digests =
            BTreeMap::from_iter(texts.map(|(name, text)| (name.to_owned(), digest(&text))));
        if let Some(element) = &delta.element {
            digests.insert(COLLECTION.to_owned(), element.collection.clone());
        }
        Self(digests)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Whether the subject is as it was at an `earlier` read.
    pub fn is_unchanged_since(&self, earlier: &Self) -> bool {
        // One that was taken of a whole collection knows no more than this.
        if earlier.has(COLLECTION) && earlier.0.get(COLLECTION) == self.0.get(COLLECTION) {
            return true;
        }
        let have_hashes = self.has("sha256") && earlier.has("sha256");
        let have_in_sync = self.has(IN_SYNC) && earlier.has(IN_SYNC);
        let counts = |(name, _): &(&String, &Vec<u8>)| match name.as_str() {
            // These also move with the state, or with other elements.
            DIFF | COLLECTION => false,
            // Content is not always fetched.
            "content" => !have_hashes,
            // Then it only says that findings are missing.
            HIDDEN => !have_in_sync,
            _ => true,
        };
        self.0
            .iter()
            .filter(counts)
            .eq(earlier.0.iter().filter(counts))
    }

    /// Whether a host that now has the `stored` values must have changed since this was taken.
    pub fn contradicts(&self, stored: Option<&Attributes>) -> bool {
        let Some(stored) = stored else {
            return !self.has(GONE);
        };
        self.0.iter().any(|(name, found)| match name.as_str() {
            GONE => !kinds::wants_absence(stored),
            IN_SYNC | HIDDEN => false,
            name => stored
                .get(name)
                .is_some_and(|stored| digest(&as_text(stored)) != *found),
        })
    }
}

/// The values as text, by name. Several of one name are joined as lines.
pub(crate) fn found_texts(delta: &Delta) -> BTreeMap<&str, String> {
    let mut found: Vec<(&str, String)> = Vec::new();
    let mut diffs = Vec::new();
    if delta.is_gone() {
        found.push((GONE, "true".into()));
    }
    let has_hash = delta
        .attribute("sha256")
        .is_some_and(|it| matches!(it.after, Value::Hash(_)));
    for change in &delta.attributes {
        let name = change.attribute.as_str();
        diffs.extend(change.texts());
        match &change.after {
            Value::Text(text) => found.push((name, text.to_string())),
            Value::Hash(hash) => found.push((name, hash.clone())),
            Value::Json(json) => found.push((name, as_text(json))),
            Value::Withheld if name == "content" && has_hash => {}
            Value::Withheld | Value::Sensitive => found.push((HIDDEN, name.to_owned())),
        }
    }
    if delta.is_unexplained {
        found.push((HIDDEN, IN_SYNC.to_owned()));
    }
    for finding in &delta.findings {
        let name = if finding.is_excerpt() {
            EXCERPT
        } else {
            &finding.name
        };
        found.push((name, finding.found.to_string()));
        if finding.is_excerpt() && !finding.found.contains('\0') {
            diffs.push((&finding.expected, &finding.found));
        }
    }
    for (before, after) in diffs {
        for change in diff_lines(before, after).iter_all_changes() {
            let line = change.value().strip_suffix('\n').unwrap_or(change.value());
            match change.tag() {
                ChangeTag::Delete => found.push((DIFF, format!("-{line}"))),
                ChangeTag::Insert => found.push((DIFF, format!("+{line}"))),
                ChangeTag::Equal => {}
            }
        }
    }

    let mut texts: BTreeMap<&str, String> = BTreeMap::new();
    for (name, text) in found {
        match texts.get_mut(name) {
            Some(earlier) => earlier.extend(["\n", &text]),
            None => _ = texts.insert(name, text),
        }
    }
    texts
}

/// So that `22` and `"22"` are the same, and so are a list and its lines.
pub(crate) fn as_text(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        Json::Array(items) => Vec::from_iter(items.iter().map(as_text)).join("\n"),
        other => other.to_string(),
    }
}

pub(crate) fn digest(text: &str) -> Vec<u8> {
    ring::digest::digest(&SHA256, text.as_bytes()).as_ref()[..16].to_vec()
}
