//! What a subject was found to be on one host: the values that a waiver accepts, and that tell a further change.
//!
//! Histories store these digests and waiver files spell out their texts, so the encoding cannot change.

use std::collections::BTreeMap;

use muster_proto::Attributes;
use ring::digest::SHA256;
use serde_json::Value as Json;

use crate::kinds;

/// The lines that a change removes and adds. Unlike the content, they are the same under a template.
pub(crate) const DIFF: &str = "diff";
pub(crate) const GONE: &str = "gone";
/// A finding of several lines.
pub(crate) const EXCERPT: &str = "excerpt";
/// Any one of these pins the others.
pub(crate) const CONTENT: [&str; 4] = [DIFF, "sha256", "content", EXCERPT];
/// It says that something differs, and findings say what.
pub(crate) const IN_SYNC: &str = "in_sync";
/// All of the collection that an element is in. It pins every element.
pub(crate) const COLLECTION: &str = "entries";
/// There if part of the change cannot be seen. No waiver can name it.
pub(crate) const HIDDEN: &str = "";

/// The keyed digest of that part.
pub(crate) const HIDDEN_DIGEST: &str = "\0";
/// There if part of the step was not compared. With its drift waived, it would pass for read.
pub(crate) const UNCOMPARED: &str = "\0uncompared";

/// Digests of values, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fingerprint(pub BTreeMap<String, Vec<u8>>);

impl Fingerprint {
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
            DIFF | COLLECTION | UNCOMPARED => false,
            // Content is not always fetched.
            "content" => !have_hashes,
            // Then it only says that findings are missing.
            HIDDEN => !have_in_sync,
            HIDDEN_DIGEST => self.has(HIDDEN_DIGEST) && earlier.has(HIDDEN_DIGEST),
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
