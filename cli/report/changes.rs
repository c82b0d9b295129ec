//! What changed in one step, as lines: values before and after, and a diff for content.

use std::time::Duration;

use anstyle::Style;
use muster_controller::{AttributeChange, Shown};
use muster_proto::REDACTED;
use serde_json::Value;
use similar::TextDiff;

use crate::terminal::{CYAN, GREEN, PLAIN, RED};

/// After this long, a diff is still right but no longer the shortest.
const DIFF_EFFORT: Duration = Duration::from_millis(200);

pub(super) struct Line {
    pub style: Style,
    pub text: String,
}

pub(super) struct Description {
    pub lines: Vec<Line>,
    /// Equal for the same change on two hosts, even where a template gave them different files.
    pub essence: String,
}

pub(super) fn describe(changes: &[AttributeChange<'_>]) -> Description {
    let mut description = Description { lines: Vec::new(), essence: String::new() };
    let has_content = changes.iter().any(|change| change.attribute == "content");
    for AttributeChange { attribute, before, after, .. } in changes {
        match (*attribute, before, after) {
            ("sha256", ..) if has_content => {}
            ("content", Shown::Value(Value::String(before)), Shown::Value(Value::String(after))) => {
                description.add_diff(before, after);
            }
            ("content_hmac", ..) => description.add(PLAIN, "content: differs (write-only)".into()),
            (_, Shown::Sensitive, _) => description.add(PLAIN, format!("{attribute}: differs {REDACTED}")),
            (_, _, Shown::NotFetched) => description.add(PLAIN, format!("{attribute}: differs (not fetched)")),
            _ => description.add(PLAIN, format!("{attribute}: {} -> {}", json(before), json(after))),
        }
    }
    description
}

/// The value as the JSON report has it.
pub(super) fn json(shown: &Shown) -> Value {
    match shown {
        Shown::Value(value) => value.clone(),
        Shown::Sensitive => REDACTED.into(),
        Shown::NotFetched => "(not fetched)".into(),
    }
}

impl Description {
    fn add(&mut self, style: Style, text: String) {
        self.essence += &text;
        self.essence.push('\n');
        self.lines.push(Line { style, text });
    }

    fn add_diff(&mut self, before: &str, after: &str) {
        if after.contains('\0') {
            return self.add(PLAIN, "content: differs (binary)".into());
        }
        self.add(PLAIN, "content:".into());
        let diff = TextDiff::configure().timeout(DIFF_EFFORT).diff_lines(before, after);
        // Not `lines`, which would hide a changed line ending.
        for line in diff.unified_diff().to_string().split_terminator('\n') {
            let text = format!("  {line}");
            match line.chars().next() {
                Some('-') => self.add(RED, text),
                Some('+') => self.add(GREEN, text),
                Some('@') => self.lines.push(Line { style: CYAN, text }),
                _ => self.lines.push(Line { style: PLAIN, text }),
            }
        }
    }
}
