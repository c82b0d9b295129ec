//! How one subject differs, apart from the host that it is on. Hosts with equal values share one `Delta`.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use muster_proto::{Attributes, ChangeKind};
use similar::ChangeTag;

use crate::diff::diff_lines;
use crate::fingerprint::{
    COLLECTION, DIFF, EXCERPT, Fingerprint, GONE, HIDDEN, HIDDEN_DIGEST, IN_SYNC, UNCOMPARED,
    as_text, digest,
};
use crate::identity::{CauseId, Digest};
use crate::severity::Rating;
use crate::subject::Subject;
use crate::value::{AttributeChange, Finding, Value};

#[derive(Clone, Debug)]
pub struct Delta {
    /// None if it is sensitive. Its step's address then stands for it.
    pub subject: Option<Subject>,
    pub change: ChangeKind,
    /// Sorted by name.
    pub attributes: Vec<AttributeChange>,
    pub findings: Vec<Finding>,
    /// Set if the subject is one of a collection's.
    pub element: Option<Element>,
    pub cause: CauseId,
    pub(crate) rating: Rating,
    /// The hashes on the host, if only they tell how its content differs. Hosts of one cause may have different ones.
    pub variant: Option<String>,
    /// Of the change alone, so equal where another subject changed in just this way.
    pub digest: Digest,
    /// Part of the change is behind `in_sync`, and no finding shows it.
    pub(crate) lacks_findings: bool,
    /// The step has settings that muster could not compare.
    pub(crate) is_partly_compared: bool,
    /// Keyed, and for no output. Empty outside projects.
    pub(crate) hidden_digest: Vec<u8>,
    /// Whether it quotes only what every user of its host may read.
    pub is_public: bool,
    pub(crate) fingerprint: OnceLock<Fingerprint>,
}

#[derive(Clone, Debug)]
pub struct Element {
    pub name: String,
    /// What the state has for it, without its content.
    pub stored: Attributes,
    /// Of all that the collection now holds, if anything may know it by that.
    pub(crate) collection: Option<Vec<u8>>,
}

impl Delta {
    pub fn attribute(&self, name: &str) -> Option<&AttributeChange> {
        self.attributes
            .iter()
            .find(|change| change.attribute == name)
    }

    /// Whether nothing is left on the host to describe, as for a deleted file.
    pub fn is_gone(&self) -> bool {
        self.change == ChangeKind::Removed && self.attributes.is_empty()
    }

    pub fn fingerprint(&self) -> &Fingerprint {
        self.fingerprint.get_or_init(|| {
            let texts = found_texts(self).into_iter();
            let mut digests =
                BTreeMap::from_iter(texts.map(|(name, text)| (name.to_owned(), digest(&text))));
            if let Some(collection) = self.element.as_ref().and_then(|it| it.collection.clone()) {
                digests.insert(COLLECTION.to_owned(), collection);
            }
            if digests.contains_key(HIDDEN) && !self.hidden_digest.is_empty() {
                digests.insert(HIDDEN_DIGEST.to_owned(), self.hidden_digest.clone());
            }
            if self.is_partly_compared {
                digests.insert(UNCOMPARED.to_owned(), Vec::new());
            }
            Fingerprint(digests)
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
    if delta.lacks_findings {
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
    // Bytes that are not UTF-8 all read as this character, so only the hash tells them apart.
    if has_hash {
        texts.retain(|name, text| {
            !(matches!(*name, DIFF | "content") && text.contains(char::REPLACEMENT_CHARACTER))
        });
    }
    texts
}
