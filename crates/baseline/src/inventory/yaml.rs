//! YAML as Ansible reads it: with libyaml's lax rules for indentation, the types of YAML 1.1, and merge keys.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, bail, ensure};
use libyaml_safer::{EventData, Parser, ScalarStyle};
use regex::Regex;

use super::document::{Entries, Entry, Node};

const MAX_DEPTH: usize = 100;
/// How many values aliases may stand for in all.
const MAX_ALIASED: usize = 5_000_000;

pub(super) fn parse(text: &str, warnings: &mut Vec<String>) -> anyhow::Result<Node> {
    // The parser panics in a block of text whose last line has no end.
    let text = format!("{}\n", text.strip_suffix('\n').unwrap_or(text));
    let mut loader = Loader {
        parser: Parser::new(),
        anchors: HashMap::new(),
        aliased: 0,
        warnings,
    };
    loader.parser.set_input(text.as_bytes());
    let Some(document) = loader.node(0)? else {
        return Ok(Node::Null);
    };
    while let Some(further) = loader.node(0)? {
        ensure!(
            further.node == Node::Null,
            "line {}: a second YAML document begins",
            further.line
        );
    }
    Ok(document.node)
}

struct Loader<'a> {
    parser: Parser<&'a [u8]>,
    anchors: HashMap<String, Loaded>,
    aliased: usize,
    warnings: &'a mut Vec<String>,
}

/// A node, with the size and height that it has once its aliases are written out.
#[derive(Clone)]
struct Loaded {
    node: Node,
    /// A scalar as it is written, which is what counts for a key.
    spelling: Option<Arc<str>>,
    line: usize,
    size: usize,
    height: usize,
}

impl Loader<'_> {
    /// The next node; none at the end of the list, map or text.
    fn node(&mut self, depth: usize) -> anyhow::Result<Option<Loaded>> {
        ensure!(
            depth <= MAX_DEPTH,
            "it nests more than {MAX_DEPTH} levels deep"
        );
        let mut event = self.parser.parse().context("it is not valid YAML")?;
        while matches!(
            event.data,
            EventData::StreamStart { .. }
                | EventData::DocumentStart { .. }
                | EventData::DocumentEnd { .. }
        ) {
            event = self.parser.parse().context("it is not valid YAML")?;
        }
        let line = event.start_mark.line as usize + 1;
        let mut spelling = None;
        let mut children = Vec::new();
        let (anchor, node) = match event.data {
            EventData::Alias { anchor } => return self.alias(&anchor, line, depth).map(Some),
            EventData::Scalar {
                anchor,
                tag,
                value,
                style,
                ..
            } => {
                let text = spelling.insert(Arc::from(value));
                (anchor, scalar(text, tag.as_deref(), style))
            }
            EventData::SequenceStart { anchor, tag, .. } => {
                children = self.children(depth)?;
                let items = children.iter().map(|it| it.node.clone());
                (anchor, tagged(Node::List(items.collect()), tag))
            }
            EventData::MappingStart { anchor, tag, .. } => {
                children = self.children(depth)?;
                (anchor, tagged(self.map(&children)?, tag))
            }
            _ => return Ok(None),
        };
        let loaded = Loaded {
            node,
            spelling,
            line,
            size: 1 + children.iter().map(|it| it.size).sum::<usize>(),
            height: children.iter().map(|it| it.height + 1).max().unwrap_or(0),
        };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, loaded.clone());
        }
        Ok(Some(loaded))
    }

    fn children(&mut self, depth: usize) -> anyhow::Result<Vec<Loaded>> {
        std::iter::from_fn(|| self.node(depth + 1).transpose()).collect()
    }

    fn alias(&mut self, anchor: &str, line: usize, depth: usize) -> anyhow::Result<Loaded> {
        let target = self.anchors.get(anchor).with_context(|| {
            format!("line {line}: the alias *{anchor} comes before or inside its own anchor")
        })?;
        self.aliased += target.size;
        ensure!(
            self.aliased <= MAX_ALIASED,
            "its aliases stand for more than {MAX_ALIASED} values"
        );
        ensure!(
            depth + target.height <= MAX_DEPTH,
            "its aliases nest more than {MAX_DEPTH} levels deep"
        );
        Ok(target.clone())
    }

    /// A map's own keys win over merged ones, and of two equal keys the last.
    fn map(&mut self, keys_and_values: &[Loaded]) -> anyhow::Result<Node> {
        let mut entries = Entries::new();
        let mut own = Vec::new();
        for [key, value] in keys_and_values.as_chunks().0 {
            let line = key.line;
            let merged = match (key.spelling.as_deref(), &value.node) {
                (Some("<<"), Node::List(maps)) => maps.iter().rev().collect(),
                (Some("<<"), map) => vec![map],
                (Some(key), value) => {
                    own.push((key, value, line));
                    continue;
                }
                (None, _) => bail!(
                    "line {line}: a key is not text; a value that starts with {{{{ needs quotes"
                ),
            };
            for map in merged {
                let map = map.entries().with_context(|| format!("line {line}: <<"))?;
                entries.extend(Entries::clone(&map));
            }
        }
        let mut seen = HashSet::new();
        for (key, value, line) in own {
            if !seen.insert(key) {
                self.warnings.push(format!(
                    "A YAML map has `{key}` again in line {line}. As in Ansible, only the last counts."
                ));
            }
            let entry = Entry {
                value: value.clone(),
                line: Some(line),
            };
            entries.insert(key.to_owned(), entry);
        }
        Ok(Node::Map(Arc::new(entries)))
    }
}

fn scalar(text: &Arc<str>, tag: Option<&str>, style: ScalarStyle) -> Node {
    let typed = match tag.map(|tag| tag.trim_start_matches("tag:yaml.org,2002:")) {
        Some("!vault" | "!vault-encrypted") => Some(Node::Vaulted(text.clone())),
        Some("!unsafe") => Some(Node::Unsafe(text.clone())),
        Some("null" | "bool" | "int" | "float") => typed(text),
        None if style == ScalarStyle::Plain => typed(text),
        _ => None,
    };
    typed.unwrap_or_else(|| Node::Text(text.clone()))
}

fn tagged(node: Node, tag: Option<String>) -> Node {
    if tag.as_deref() == Some("!unsafe") {
        without_templates(&node)
    } else {
        node
    }
}

fn without_templates(node: &Node) -> Node {
    match node {
        Node::Text(text) => Node::Unsafe(text.clone()),
        Node::List(items) => Node::List(items.iter().map(without_templates).collect()),
        Node::Map(entries) => {
            let mut entries = Entries::clone(entries);
            for entry in entries.values_mut() {
                entry.value = without_templates(&entry.value);
            }
            Node::Map(Arc::new(entries))
        }
        other => other.clone(),
    }
}

/// None for what is only text.
fn typed(text: &str) -> Option<Node> {
    static FLOAT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([-+]?[0-9][0-9_]*\.|\.[0-9])[0-9_]*([eE][-+][0-9]+)?$").unwrap()
    });
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Node::Null),
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Some(Node::Bool(true))
        }
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(Node::Bool(false))
        }
        _ if FLOAT.is_match(text) => text.replace('_', "").parse().ok().map(Node::Float),
        _ => integer(text).map(Node::Integer),
    }
}

/// In base 2, 8, 10 or 16, or in base 60 as in `1:30`.
fn integer(text: &str) -> Option<i64> {
    static INTEGER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[-+]?(0b[01_]+|0x[0-9a-fA-F_]+|0[0-7_]*|[1-9][0-9_]*(:[0-5]?[0-9])*)$")
            .unwrap()
    });
    if !INTEGER.is_match(text) {
        return None;
    }
    let digits = text.replace(['-', '+', '_'], "");
    let mut magnitude: i64 = 0;
    match digits.as_bytes() {
        [b'0', b'b', ..] => magnitude = i64::from_str_radix(&digits[2..], 2).ok()?,
        [b'0', b'x', ..] => magnitude = i64::from_str_radix(&digits[2..], 16).ok()?,
        [b'0', ..] => magnitude = i64::from_str_radix(&digits, 8).ok()?,
        _ => {
            for place in digits.split(':') {
                magnitude = magnitude.checked_mul(60)?;
                magnitude = magnitude.checked_add(place.parse().ok()?)?;
            }
        }
    }
    Some(if text.starts_with('-') {
        -magnitude
    } else {
        magnitude
    })
}
