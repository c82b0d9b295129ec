//! What changed in one step, as lines: values before and after, and a diff for content.

use std::time::Duration;

use muster_proto::REDACTED;
use serde_json::Value;
use similar::TextDiff;

use super::{AttributeChange, Outcome, Shown};

/// After this long, a diff is still right but no longer the shortest.
const DIFF_EFFORT: Duration = Duration::from_millis(200);

#[non_exhaustive]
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

#[non_exhaustive]
pub struct Description {
    pub lines: Vec<Line>,
    /// Equal for the same change on two hosts, even where a template gave them different files.
    pub essence: String,
}

pub(super) fn describe(Outcome { changes, findings, .. }: &Outcome<'_>) -> Description {
    let mut description = Description { lines: Vec::new(), essence: String::new() };
    let has_content = changes.iter().any(|change| change.attribute == "content");
    for AttributeChange { attribute, before, after, .. } in changes {
        match (*attribute, before, after) {
            ("sha256", ..) if has_content => {}
            ("content", Shown::Value(Value::String(before)), Shown::Value(Value::String(after))) => {
                description.add_diff(before, after);
            }
            ("content_hmac", ..) => description.add(Tone::Plain, "content: differs (write-only)".into()),
            (_, Shown::Sensitive, _) => description.add(Tone::Plain, format!("{attribute}: differs {REDACTED}")),
            (_, _, Shown::NotFetched) => description.add(Tone::Plain, format!("{attribute}: differs (not fetched)")),
            _ => description.add(Tone::Plain, format!("{attribute}: {} -> {}", before.to_json(), after.to_json())),
        }
    }
    for finding in *findings {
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

    fn add_diff(&mut self, before: &str, after: &str) {
        if after.contains('\0') {
            return self.add(Tone::Plain, "content: differs (binary)".into());
        }
        self.add(Tone::Plain, "content:".into());
        let diff = TextDiff::configure().timeout(DIFF_EFFORT).diff_lines(before, after);
        // Not `lines`, which would hide a changed line ending.
        for line in diff.unified_diff().to_string().split_terminator('\n') {
            let text = format!("  {line}");
            match line.chars().next() {
                Some('-') => self.add(Tone::Removed, text),
                Some('+') => self.add(Tone::Added, text),
                Some('@') => self.lines.push(Line { tone: Tone::Position, text }),
                _ => self.lines.push(Line { tone: Tone::Plain, text }),
            }
        }
    }
}
