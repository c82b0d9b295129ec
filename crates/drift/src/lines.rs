//! A change in words: values before and after, and a diff for content. Only people read these.

use std::fmt;

use muster_proto::ChangeKind;
use similar::ChangeTag;

use crate::delta::Delta;
use crate::diff::diff_lines;
use crate::privacy::Audience;
use crate::redaction::REDACTED;
use crate::structure;
use crate::value::{AttributeChange, Value};

const PRIVATE: &str = "(not every user of the host may read it)";
const CONTEXT_LINES: usize = 3;
/// What the first line of a new element says.
const INTRODUCED: [&str; 5] = ["type", "target", "mode", "owner", "group"];

pub struct Line {
    pub kind: LineKind,
    /// Not escaped for any medium.
    pub text: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LineKind {
    /// It stands by itself, such as `mode: "0644" -> "0600"`.
    Statement,
    /// What the next lines are about.
    Label,
    /// Where in a file the next lines are, or how it ends.
    Position,
    Context,
    Removed,
    Added,
    Expected,
    Found,
}

/// With the indent and the sign of its kind.
impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = match self.kind {
            LineKind::Statement | LineKind::Label => "",
            LineKind::Position => "  ",
            LineKind::Context => "   ",
            LineKind::Removed => "  -",
            LineKind::Added => "  +",
            LineKind::Expected => "  expected ",
            LineKind::Found => "  found    ",
        };
        write!(f, "{start}{}", self.text)
    }
}

impl Delta {
    pub fn lines(&self, audience: Audience) -> Vec<Line> {
        let shows_quotes = self.is_public || audience == Audience::Trusted;
        let mut lines = Lines::default();
        let is_new_element = self.element.is_some() && self.change == ChangeKind::Added;
        let is_new_file = is_new_element && self.attribute("type").is_some();
        if is_new_file {
            lines.add(LineKind::Statement, self.introduction());
        }
        for sentence in self.in_words().into_iter().filter(|_| shows_quotes) {
            lines.add(LineKind::Statement, sentence);
        }
        lines.0.extend(self.new_root_account());
        let has_content = self.attribute("content").is_some();
        for change in &self.attributes {
            match change.attribute.as_str() {
                name if is_new_file
                    && (INTRODUCED.contains(&name) || name.starts_with("target_")) => {}
                "sha256" if has_content || is_new_element => {}
                name if change.is_quote && !shows_quotes => {
                    lines.add(LineKind::Statement, format!("{name}: differs {PRIVATE}"))
                }
                name if is_new_element
                    && matches!(change.after, Value::Text(_) | Value::Json(_))
                    && name != "content" =>
                {
                    lines.add(
                        LineKind::Statement,
                        format!("{name}: {}", serde_json::json!(change.after)),
                    )
                }
                _ => lines.add_change(change),
            }
        }
        if !shows_quotes && !self.findings.is_empty() {
            lines.add(
                LineKind::Statement,
                format!("findings: not shown {PRIVATE}"),
            );
        }
        for finding in self.findings.iter().filter(|_| shows_quotes) {
            if finding.is_excerpt() {
                lines.add_diff(&finding.name, &finding.expected, &finding.found);
            } else {
                lines.add(LineKind::Label, format!("{}:", finding.name));
                lines.add(LineKind::Expected, &*finding.expected);
                lines.add(LineKind::Found, &*finding.found);
            }
        }
        lines.0
    }

    /// What a change to a file with a known structure means. It quotes the content.
    pub fn in_words(&self) -> Vec<String> {
        let texts = self.attribute("content").and_then(AttributeChange::texts);
        match self
            .subject
            .as_ref()
            .filter(|it| it.class() == "file")
            .zip(texts)
        {
            Some((file, (before, after))) => structure::describe(file.name(), before, after),
            None => Vec::new(),
        }
    }

    /// Its `uid` is the last of its lines, and the first to be cut.
    fn new_root_account(&self) -> Option<Line> {
        let user = self.subject.as_ref().filter(|it| it.class() == "user")?;
        let is_root = self.attribute("uid")?.after == Value::Json(0.into());
        (is_root && self.change == ChangeKind::Added).then(|| Line {
            kind: LineKind::Statement,
            text: format!("user {} added, with uid 0", user.name()),
        })
    }

    /// Such as "a new file, 0644 root:root".
    fn introduction(&self) -> String {
        let after = |name| {
            self.attribute(name)
                .and_then(|change| change.after.as_text())
        };
        let [kind, target, mode, owner, group] = INTRODUCED.map(after);
        let target = target
            .map(|target| format!(" to {target}"))
            .unwrap_or_default();
        let [kind, mode, owner, group] = [kind, mode, owner, group].map(Option::unwrap_or_default);
        format!("a new {kind}{target}, {mode} {owner}:{group}")
    }
}

#[derive(Default)]
struct Lines(Vec<Line>);

impl Lines {
    fn add(&mut self, kind: LineKind, text: impl Into<String>) {
        self.0.push(Line {
            kind,
            text: text.into(),
        });
    }

    fn add_change(&mut self, change: &AttributeChange) {
        if let Some((before, after)) = change.texts() {
            return self.add_diff("content", before, after);
        }
        let AttributeChange {
            attribute,
            before,
            after,
            ..
        } = change;
        let statement = match (attribute.as_str(), after) {
            ("content_hmac", _) => "content: differs (write-only)".into(),
            (_, Value::Sensitive) => format!("{attribute}: differs {REDACTED}"),
            (_, Value::Withheld) => format!("{attribute}: differs (not fetched)"),
            ("content", _) => "content: differs (binary)".into(),
            ("sha256", Value::Hash(_)) => "content: differs (known only by its hash)".into(),
            ("source_sha256", Value::Hash(_)) => {
                "content of its source: differs (known only by its hash)".into()
            }
            (name, Value::Text(_)) if name.ends_with("_pem") && !before.is_none() => {
                format!("{attribute}: replaced by another")
            }
            _ => format!(
                "{attribute}: {} -> {}",
                serde_json::json!(before),
                serde_json::json!(after)
            ),
        };
        self.add(LineKind::Statement, statement);
    }

    fn add_diff(&mut self, name: &str, before: &str, after: &str) {
        if after.contains('\0') {
            return self.add(LineKind::Statement, format!("{name}: differs (binary)"));
        }
        let diff = diff_lines(before, after);
        let mut unified = diff.unified_diff();
        for (position, hunk) in unified
            .context_radius(CONTEXT_LINES)
            .iter_hunks()
            .enumerate()
        {
            if position == 0 {
                self.add(LineKind::Label, format!("{name}:"));
            }
            self.add(LineKind::Position, hunk.header().to_string());
            for change in hunk.iter_changes() {
                let kind = match change.tag() {
                    ChangeTag::Equal => LineKind::Context,
                    ChangeTag::Delete => LineKind::Removed,
                    ChangeTag::Insert => LineKind::Added,
                };
                // A carriage return stays, so that a changed line ending shows.
                self.add(
                    kind,
                    change.value().strip_suffix('\n').unwrap_or(change.value()),
                );
                if change.missing_newline() {
                    self.add(LineKind::Position, "\\ No newline at end of file");
                }
            }
        }
    }
}
