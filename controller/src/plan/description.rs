//! What changed in one step, as lines: values before and after, and a diff for content.

use std::collections::BTreeSet;
use std::time::Duration;

use muster_proto::REDACTED;
use serde_json::{Map, Value};
use similar::TextDiff;

use super::{AttributeChange, Outcome, Shown};

/// After this long, a diff is still right but no longer the shortest.
const DIFF_EFFORT: Duration = Duration::from_millis(200);

pub struct Line {
    pub tone: Tone,
    /// Not escaped for any medium.
    pub text: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Removed,
    Added,
    /// Where in a file the next lines are.
    Position,
}

pub struct Description {
    pub lines: Vec<Line>,
    /// Equal for the same change on two hosts, even where a template gave them different files.
    pub essence: String,
}

pub(super) fn describe(
    Outcome {
        changes, findings, ..
    }: &Outcome<'_>,
) -> Description {
    let mut description = Description {
        lines: Vec::new(),
        essence: String::new(),
    };
    let has_content = changes.iter().any(|change| change.attribute == "content");
    for AttributeChange {
        attribute,
        before,
        after,
        ..
    } in changes
    {
        match (*attribute, before, after) {
            ("sha256", ..) if has_content => {}
            (
                "content",
                Shown::Value(Value::String(before)),
                Shown::Value(Value::String(after)),
            ) => {
                description.add_diff("content", before, after);
            }
            (
                "entries",
                Shown::Value(Value::Object(before)),
                Shown::Value(Value::Object(after)),
            ) => {
                description.add_entries(before, after);
            }
            ("content_hmac", ..) => {
                description.add(Tone::Plain, "content: differs (write-only)".into())
            }
            (_, Shown::Sensitive, _) => {
                description.add(Tone::Plain, format!("{attribute}: differs {REDACTED}"))
            }
            (_, _, Shown::NotFetched) => {
                description.add(Tone::Plain, format!("{attribute}: differs (not fetched)"))
            }
            _ => description.add(
                Tone::Plain,
                format!("{attribute}: {} -> {}", before.to_json(), after.to_json()),
            ),
        }
    }
    for finding in *findings {
        if finding.expected.contains('\n') || finding.found.contains('\n') {
            description.add_diff(&finding.subject, &finding.expected, &finding.found);
            continue;
        }
        description.add(Tone::Plain, format!("{}:", finding.subject));
        description.add(Tone::Removed, format!("  expected {}", finding.expected));
        description.add(Tone::Added, format!("  found    {}", finding.found));
    }
    description
}

impl Shown {
    /// The value, or a stand-in that says why there is none.
    pub fn to_json(&self) -> Value {
        match self {
            Self::Value(value) => value.clone(),
            Self::Sensitive => REDACTED.into(),
            Self::NotFetched => "(not fetched)".into(),
        }
    }
}

impl Description {
    fn add(&mut self, tone: Tone, text: String) {
        self.essence += &text;
        self.essence.push('\n');
        self.lines.push(Line { tone, text });
    }

    /// The paths that match a glob.
    fn add_entries(&mut self, before: &Map<String, Value>, after: &Map<String, Value>) {
        for path in BTreeSet::from_iter(before.keys().chain(after.keys())) {
            match (before.get(path), after.get(path)) {
                (Some(before), Some(after)) => self.add_entry(path, before, after),
                (None, Some(new)) => {
                    let [kind, mode, owner, group] = ["type", "mode", "owner", "group"]
                        .map(|field| new[field].as_str().unwrap_or_default());
                    let target = new["target"]
                        .as_str()
                        .map(|target| format!(" to {target}"))
                        .unwrap_or_default();
                    self.add(
                        Tone::Added,
                        format!("+ {path}: a new {kind}{target}, {mode} {owner}:{group}"),
                    );
                }
                (_, None) => self.add(Tone::Removed, format!("- {path}: gone")),
            }
        }
    }

    fn add_entry(&mut self, path: &str, before: &Value, after: &Value) {
        for field in ["type", "mode", "owner", "group", "target", "sha256"] {
            match (
                field,
                before["content"].as_str().zip(after["content"].as_str()),
            ) {
                _ if before[field] == after[field] => {}
                ("sha256", Some((before, after))) => self.add_diff(path, before, after),
                _ => self.add(
                    Tone::Plain,
                    format!("~ {path}: {field} {} -> {}", before[field], after[field]),
                ),
            }
        }
    }

    fn add_diff(&mut self, subject: &str, before: &str, after: &str) {
        if after.contains('\0') {
            return self.add(Tone::Plain, format!("{subject}: differs (binary)"));
        }
        self.add(Tone::Plain, format!("{subject}:"));
        let diff = TextDiff::configure()
            .timeout(DIFF_EFFORT)
            .diff_lines(before, after);
        // Not `lines`, which would hide a changed line ending.
        for line in diff.unified_diff().to_string().split_terminator('\n') {
            let text = format!("  {line}");
            match line.chars().next() {
                Some('-') => self.add(Tone::Removed, text),
                Some('+') => self.add(Tone::Added, text),
                Some('@') => self.lines.push(Line {
                    tone: Tone::Position,
                    text,
                }),
                _ => self.lines.push(Line {
                    tone: Tone::Plain,
                    text,
                }),
            }
        }
    }
}
