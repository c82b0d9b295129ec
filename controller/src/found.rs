//! What a drifted step was found to be: the values that a waiver accepts, and that tell a further change.

use std::collections::BTreeMap;

use muster_link::sha256;
use muster_proto::Verdict;
use serde_json::Value;

use crate::{Description, Outcome, Shown, Tone};

/// The lines that a change removes and adds. Unlike the content, they are the same under a template.
pub(crate) const DIFF: &str = "diff";
pub(crate) const GONE: &str = "gone";
/// A finding of several lines, which reports show as a diff.
const EXCERPT: &str = "excerpt";
/// Any one of these pins the others.
pub(crate) const CONTENT: [&str; 4] = [DIFF, "sha256", "content", EXCERPT];
/// It says that something differs, and findings say what.
pub(crate) const IN_SYNC: &str = "in_sync";
/// There if part of the change cannot be seen. No waiver can name it.
pub(crate) const HIDDEN: &str = "";

/// Digests of values, by name.
pub(crate) type Digests = BTreeMap<String, Vec<u8>>;

/// Values as text, by name.
pub(crate) struct Found(BTreeMap<String, String>);

impl Found {
    pub(crate) fn of(outcome: &Outcome<'_>, description: &Description) -> Self {
        let mut values = BTreeMap::new();
        let mut add = |name: &str, text: &str| {
            let more = |earlier: &mut String| earlier.extend(["\n", text]);
            values
                .entry(name.to_owned())
                .and_modify(more)
                .or_insert_with(|| text.to_owned());
        };
        if outcome.verdict == Verdict::Gone {
            add(GONE, "true");
        } else if outcome.changes.is_empty() && outcome.findings.is_empty() {
            add(HIDDEN, "");
        }
        let has_hash = outcome
            .changes
            .iter()
            .any(|it| it.attribute == "sha256" && matches!(it.after, Shown::Value(_)));
        for change in &outcome.changes {
            match &change.after {
                // The findings of a step with sensitive values are withheld.
                Shown::Value(_)
                    if change.attribute == IN_SYNC && !outcome.step.may_show_findings() =>
                {
                    add(HIDDEN, IN_SYNC);
                }
                Shown::Value(value) => add(change.attribute, &as_text(value)),
                Shown::NotFetched if change.attribute == "content" && has_hash => {}
                Shown::NotFetched | Shown::Sensitive => add(HIDDEN, change.attribute),
            }
        }
        for finding in outcome.findings {
            let is_excerpt = finding.expected.contains('\n') || finding.found.contains('\n');
            add(
                if is_excerpt {
                    EXCERPT
                } else {
                    &finding.subject
                },
                &finding.found,
            );
        }
        for line in description
            .lines
            .iter()
            .filter(|line| matches!(line.tone, Tone::Removed | Tone::Added))
        {
            if let Some(text) = line
                .text
                .strip_prefix("  ")
                .filter(|text| text.starts_with(['-', '+']))
            {
                add(DIFF, text);
            }
        }
        Self(values)
    }

    pub(crate) fn digests(&self) -> Digests {
        self.0
            .iter()
            .map(|(name, text)| (name.clone(), digest(text)))
            .collect()
    }

    /// The lines of a waiver that accept just this; none if part of it is hidden.
    pub(crate) fn as_accept(&self) -> Option<String> {
        if self.0.contains_key(GONE) {
            return Some(format!("accept = \"{GONE}\"\n"));
        }
        let content = CONTENT.into_iter().find(|name| self.0.contains_key(*name));
        let is_needed = |name: &str| match name {
            IN_SYNC => self.0.len() == 1,
            _ => !CONTENT.contains(&name) || Some(name) == content,
        };
        let needed = self.0.iter().filter(|(name, _)| is_needed(name));
        let table: toml::Table = needed
            .map(|(name, text)| (name.clone(), text.as_str().into()))
            .collect();
        (!self.0.contains_key(HIDDEN)).then(|| format!("[waiver.accept]\n{table}"))
    }
}

/// So that `22` and `"22"` are the same, and so are a list and its lines.
pub(crate) fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(as_text)).join("\n"),
        other => other.to_string(),
    }
}

pub(crate) fn digest(text: &str) -> Vec<u8> {
    sha256(text.as_bytes())[..16].to_vec()
}
