//! The collections that a host prints as a table: a name, and a column for each field.

use std::collections::BTreeSet;

use muster_drift::collection::{self, UNRECORDED};
use muster_drift::name;
use muster_drift::scope::{Scope, is_name_glob};
use muster_proto::{Attributes, Unread};
use serde_json::{Value, json};

use super::Found;
use crate::kinds::shared::sha256;
use crate::probe::listing::{self, Query, Source};
use crate::probe::script::Script;
use crate::probe::{Facts, Read, Stop, failure};

#[derive(Clone, Copy)]
enum Column {
    Text,
    /// Like the next two, it is no field where it is empty.
    Remark,
    Flag,
    Number,
    /// A set, with a space before each member.
    Words,
    /// All the remaining columns, a line each.
    Lines,
}

use Column::{Flag, Lines, Number, Remark, Text, Words};

struct Table {
    kind: &'static str,
    source: Source,
    /// Whether a plain name has a row of its own, apart from those for globs.
    looks_up: bool,
    columns: &'static [(&'static str, Column)],
}

const fn table(
    kind: &'static str,
    source: Source,
    columns: &'static [(&'static str, Column)],
) -> Table {
    let looks_up = !matches!(source, Source::Firewall | Source::Modules | Source::Ports);
    Table {
        kind,
        source,
        looks_up,
        columns,
    }
}

const TABLES: [Table; 9] = [
    table("muster_firewall", Source::Firewall, &[("content", Lines)]),
    table("muster_modules", Source::Modules, &[("taint", Text)]),
    table(
        "muster_mounts",
        Source::Mounts,
        &[("source", Text), ("fstype", Text), ("options", Text)],
    ),
    table(
        "muster_packages",
        Source::Packages,
        &[
            ("installed_version", Text),
            ("architectures", Text),
            ("status", Remark),
        ],
    ),
    table("muster_ports", Source::Ports, &[("uids", Words)]),
    table(
        "muster_services",
        Source::Services,
        &[
            ("running", Flag),
            ("is_enabled", Flag),
            ("is_masked", Flag),
            ("is_failing", Flag),
        ],
    ),
    table("muster_sysctls", Source::Sysctls, &[("value", Text)]),
    table(
        "muster_user_groups",
        Source::Groups,
        &[("gid", Number), ("members", Words)],
    ),
    table(
        "muster_users",
        Source::Users,
        &[
            ("uid", Number),
            ("group", Text),
            ("groups", Words),
            ("home", Text),
            ("shell", Text),
            ("comment", Text),
        ],
    ),
];

pub(super) fn find(kind: &str, scope: &Scope, before: &Attributes, facts: &Facts) -> Read<Found> {
    let table = TABLES
        .iter()
        .find(|table| table.kind == kind)
        .expect("each kind but those of files has a table");
    let pattern = &scope.settings.pattern;
    let is_looked_up = table.looks_up && !is_name_glob(pattern);
    // It becomes an argument of the host's tools, and part of rpm's format.
    let is_odd = |c: char| c.is_control() || c.is_whitespace() || c == '%';
    if is_looked_up
        && table.source != Source::Mounts
        && (pattern.starts_with('-') || pattern.contains(is_odd))
    {
        return Err(Stop::malformed("`pattern` is no name"));
    }
    if collection::is_unrecorded(before) && !facts.is_recording {
        return Ok(Found {
            elements: before.clone(),
            ..Found::default()
        });
    }
    let mut expected = Vec::new();
    for (name, element) in before
        .iter()
        .filter(|(_, element)| element.get(UNRECORDED).is_none())
    {
        table.write_row(&mut expected, name, element);
    }
    let mark = if is_looked_up { '@' } else { '=' };
    let taken = format!("^{mark}{}$", regex(pattern, ".+"));
    let query = Query {
        source: table.source,
        setup: &Script::default().arguments([pattern]).finish(),
        selection: &Script::default()
            .arguments([taken, left_out(scope)])
            .finish(),
        expected: &expected,
    };
    let listed = listing::answer(facts, &query.probe(None))?;
    let mut found = Found::default();
    for row in listed.rows {
        let mut cells = row.split(|&byte| byte == b'\t').map(name::encode);
        let name = cells.next().unwrap_or_default();
        if scope.covers(&name) {
            found
                .elements
                .insert(name, table.element(cells, facts).into());
        }
    }
    for note in listed.notes {
        let name = name::encode(note.get(2..).unwrap_or_default());
        match note.first() {
            _ if !scope.covers(&name) => {}
            Some(b'!') if facts.is_recording => {
                _ = found
                    .elements
                    .insert(name, json!({UNRECORDED: ["content"]}))
            }
            Some(b'!') => {
                return Err(Stop::failed(
                    "firewall rules were recorded, and the host no longer has a tool that may read them",
                ));
            }
            _ => {
                let unread = failure(format!("{name} cannot be read"));
                found.gaps.insert(
                    name,
                    Unread {
                        is_denied: true,
                        ..unread
                    },
                );
            }
        }
    }
    // The hash decides, and an agent that withholds content keeps what is stored.
    for (name, element) in &mut found.elements {
        let stored = before
            .get(name)
            .filter(|it| it["sha256"].is_string() && it["sha256"] == element["sha256"]);
        if let Some(stored) = stored.filter(|_| !facts.is_recording) {
            element.clone_from(stored);
        }
    }
    Ok(found)
}

/// A pattern for awk. `one` stands for a `?`, which is a character here and would be a byte there.
fn regex(glob: &str, one: &str) -> String {
    let mut regex = String::new();
    for character in glob.chars() {
        match character {
            '*' => regex.push_str(".*"),
            '?' => regex.push_str(one),
            '\\' | '^' => regex.extend(['\\', character]),
            '$' | '(' | ')' | '+' | '.' | '[' | '{' | '|' => regex.extend(['[', character, ']']),
            _ => regex.push(character),
        }
    }
    regex
}

/// Names that the host need not send. It may send more, since the scope decides.
fn left_out(scope: &Scope) -> String {
    let start = format!("{}:", scope.class());
    let globs = scope
        .settings
        .exclude
        .iter()
        .filter_map(|it| it.strip_prefix(&start));
    let mut patterns = Vec::from_iter(globs.map(|glob| format!("^{}$", regex(glob, "[ -~]"))));
    patterns.push("^$".into());
    patterns.join("|")
}

impl Table {
    fn element(&self, mut cells: impl Iterator<Item = String>, facts: &Facts) -> Attributes {
        let mut fields = Attributes::new();
        for &(field, column) in self.columns {
            let cell = cells.next().unwrap_or_default();
            let value = match column {
                Remark | Flag | Number if cell.is_empty() => continue,
                Text | Remark => cell.into(),
                Flag => (cell == "1").into(),
                Number => cell.parse::<u64>().map_or(cell.into(), Value::from),
                Words => BTreeSet::from_iter(cell.split_whitespace())
                    .into_iter()
                    .collect(),
                Lines => {
                    let text = String::from_iter(
                        [cell].into_iter().chain(&mut cells).map(|line| line + "\n"),
                    );
                    fields.insert("sha256".into(), sha256(text.as_bytes()).into());
                    if facts.hashes_only {
                        continue;
                    }
                    text.into()
                }
            };
            fields.insert(field.to_owned(), value);
        }
        fields
    }

    fn write_row(&self, rows: &mut Vec<u8>, name: &str, element: &Value) {
        let mut row = name.to_owned();
        for &(field, column) in self.columns {
            row.push('\t');
            match (&element[field], column) {
                (Value::String(text), Lines) => {
                    row.push_str(&text.trim_end_matches('\n').replace('\n', "\t"))
                }
                (Value::String(text), _) => row.push_str(text),
                (Value::Bool(flag), _) => row.push(if *flag { '1' } else { '0' }),
                (Value::Number(number), _) => row.push_str(&number.to_string()),
                (Value::Array(words), _) => row.extend(
                    words
                        .iter()
                        .flat_map(|it| [" ", it.as_str().unwrap_or_default()]),
                ),
                _ => {}
            }
        }
        if !row.contains(['\n', '\0']) {
            rows.extend_from_slice(&name::decode(&row));
            rows.push(b'\n');
        }
    }
}
