//! One change as a `resource` block: what differs, with secrets and unchanged attributes hidden.

use std::collections::BTreeSet;

use crate::plan_file::{Action, Change, NOT_FETCHED, UNKNOWN};
use anstyle::Style;
use muster_drift::{Finding, diff_lines};
use serde_json::Value;
use similar::ChangeTag;

use super::Showing;
use crate::render::terminal::{DIM, GREEN, PLAIN, RED, YELLOW, count};

/// These say which object it is, so they show even when unchanged.
const ALWAYS_SHOWN: [&str; 3] = ["id", "name", "path"];
const MAX_TEXT_LINES: usize = 100;

pub(super) struct Line {
    pub style: Style,
    pub text: String,
}

struct Block {
    lines: Vec<Line>,
    showing: Showing,
}

/// A named value on both sides of a change.
struct Field<'a> {
    name: &'a str,
    before: &'a Value,
    after: &'a Value,
    is_hidden: bool,
    forces_replacement: bool,
}

pub(super) fn lines(change: &Change, findings: &[Finding], showing: Showing) -> Vec<Line> {
    let mut block = Block {
        lines: Vec::new(),
        showing,
    };
    let sign = match change.action() {
        Action::NoOp => " ",
        Action::Create => "+",
        Action::Read => "<=",
        Action::Update => "~",
        Action::Replace => "-/+",
        Action::Delete => "-",
        Action::Forget => ".",
    };
    let keyword = if change.name.is_managed() {
        "resource"
    } else {
        "data"
    };
    block.push(
        style(sign),
        format!(
            "{sign:>3} {keyword} {:?} {:?} {{",
            change.name.kind, change.name.name
        ),
    );
    let fields = change.attribute_names().into_iter().map(|name| {
        let (before, after) = change.sides(name);
        let is_hidden = !showing.sensitive && change.sensitive.contains(name);
        let after = if change.action() == Action::Forget {
            before
        } else {
            after
        };
        Field {
            name,
            before,
            after,
            is_hidden,
            forces_replacement: change.forces_replacement(name),
        }
    });
    block.fields(1, fields.collect());
    for Finding {
        name,
        expected,
        found,
    } in findings
    {
        block.push(
            PLAIN,
            format!("        # {name}: expected {expected}, found {found}"),
        );
    }
    block.push(PLAIN, "    }".into());
    block.lines
}

fn style(sign: &str) -> Style {
    match sign {
        "+" => GREEN,
        "-" | "-/+" => RED,
        "~" => YELLOW,
        _ => PLAIN,
    }
}

impl Block {
    fn push(&mut self, style: Style, text: String) {
        self.lines.push(Line { style, text });
    }

    fn signed(&mut self, depth: usize, sign: &str, text: &str) {
        self.push(
            style(sign),
            format!("{:indent$}{sign} {text}", "", indent = 2 + 4 * depth),
        );
    }

    fn note(&mut self, depth: usize, text: String) {
        self.push(
            DIM,
            format!("{:indent$}# ({text})", "", indent = 4 + 4 * depth),
        );
    }

    fn fields(&mut self, depth: usize, mut fields: Vec<Field<'_>>) {
        fields.retain(|field| !(field.before.is_null() && field.after.is_null()));
        let is_shown = |field: &Field<'_>| {
            !crate::plan_file::alike(field.before, field.after)
                || (depth == 1 && ALWAYS_SHOWN.contains(&field.name))
        };
        let (shown, hidden): (Vec<_>, Vec<_>) = fields.into_iter().partition(is_shown);
        let width = shown
            .iter()
            .map(|field| field.name.chars().count().min(40))
            .max()
            .unwrap_or(0);
        for field in &shown {
            self.field(depth, &format!("{:width$} = ", field.name), field);
        }
        if !hidden.is_empty() {
            self.note(
                depth,
                format!("{} hidden", count(hidden.len(), "unchanged attribute")),
            );
        }
    }

    fn field(&mut self, depth: usize, label: &str, field: &Field<'_>) {
        let Field { before, after, .. } = *field;
        let sign = match (before, after) {
            _ if crate::plan_file::alike(before, after) => " ",
            (Value::Null, _) => "+",
            (_, Value::Null) => "-",
            _ => "~",
        };
        let forces = if field.forces_replacement {
            " # forces replacement"
        } else {
            ""
        };
        let to_null = if sign == "-" && depth == 1 {
            " -> null"
        } else {
            ""
        };
        let both = |test: fn(&Value) -> bool| {
            [before, after]
                .iter()
                .all(|side| side.is_null() || test(side))
        };
        let is_text = |value: &Value| value.as_str().is_some_and(|text| !text.contains('\0'));
        let has_lines = [before, after]
            .iter()
            .any(|side| side.as_str().is_some_and(|text| text.contains('\n')));

        if field.is_hidden {
            let suffix = if after == NOT_FETCHED {
                " -> (not fetched)"
            } else {
                to_null
            };
            self.signed(
                depth,
                sign,
                &format!("{label}(sensitive value){suffix}{forces}"),
            );
        } else if both(Value::is_object) {
            self.signed(depth, sign, &format!("{label}{{{forces}"));
            let keys: BTreeSet<&String> = [before, after]
                .iter()
                .filter_map(|side| side.as_object())
                .flat_map(|it| it.keys())
                .collect();
            let inner = |name: &'_ String| (&before[name], &after[name]);
            let fields = keys.into_iter().map(|name| Field {
                name,
                before: inner(name).0,
                after: inner(name).1,
                is_hidden: false,
                forces_replacement: false,
            });
            self.fields(depth + 1, fields.collect());
            self.signed(depth, " ", &format!("}}{to_null}"));
        } else if both(is_text) && has_lines && sign != " " {
            self.signed(depth, sign, &format!("{label}<<-EOT{forces}"));
            self.text(
                depth + 1,
                before.as_str().unwrap_or_default(),
                after.as_str().unwrap_or_default(),
            );
            self.signed(depth, " ", &format!("EOT{to_null}"));
        } else {
            let values = match sign {
                "~" => format!("{} -> {}", self.inline(before), self.inline(after)),
                "+" => self.inline(after),
                _ => self.inline(before) + to_null,
            };
            self.signed(depth, sign, &format!("{label}{values}{forces}"));
        }
    }

    fn text(&mut self, depth: usize, before: &str, after: &str) {
        let start = self.lines.len();
        let diff = diff_lines(before, after);
        let mut position = 0;
        for hunk in diff.grouped_ops(3) {
            self.skipped_lines(depth, hunk[0].old_range().start - position);
            for change in hunk
                .iter()
                .flat_map(|operation| diff.iter_changes(operation))
            {
                let sign = match change.tag() {
                    ChangeTag::Equal => " ",
                    ChangeTag::Delete => "-",
                    ChangeTag::Insert => "+",
                };
                // A carriage return stays, so that a changed line ending shows.
                let line = change.value().strip_suffix('\n').unwrap_or(change.value());
                let ending = if change.missing_newline() && sign != " " {
                    " # (no line end)"
                } else {
                    ""
                };
                self.signed(depth, sign, &format!("{line}{ending}"));
            }
            position = hunk[hunk.len() - 1].old_range().end;
        }
        self.skipped_lines(depth, diff.old_len() - position);

        let cut = self
            .showing
            .brevity
            .cut(&self.lines[start..], MAX_TEXT_LINES)
            .1
            .len();
        if cut > 0 {
            self.lines.truncate(self.lines.len() - cut);
            self.note(
                depth,
                format!("and {} more; --verbose shows them", count(cut, "line")),
            );
        }
    }

    fn skipped_lines(&mut self, depth: usize, number: usize) {
        if number > 0 {
            self.note(depth, format!("{} hidden", count(number, "unchanged line")));
        }
    }

    fn inline(&self, value: &Value) -> String {
        let join = |parts: Vec<String>| parts.join(", ");
        match value {
            Value::String(text) if text == UNKNOWN || text == NOT_FETCHED => text[1..].into(),
            Value::String(text) if text.contains('\0') => "(binary)".into(),
            Value::String(text) if text.contains('\n') && !self.showing.brevity.verbose => {
                format!("({})", count(text.lines().count(), "line"))
            }
            Value::Array(items) => format!(
                "[{}]",
                join(items.iter().map(|item| self.inline(item)).collect())
            ),
            Value::Object(fields) => format!(
                "{{ {} }}",
                join(
                    fields
                        .iter()
                        .map(|(key, it)| format!("{key:?} = {}", self.inline(it)))
                        .collect()
                )
            ),
            _ => value.to_string(),
        }
    }
}
