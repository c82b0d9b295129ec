//! YAML and JSON as Ansible reads them: in order, with merge keys, and with vaulted values.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, bail, ensure};
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};
use serde_json::Value;

pub(super) const VAULT_HEADER: &str = "$ANSIBLE_VAULT";

const MAX_DEPTH: usize = 100;
/// How many values aliases may stand for in all.
const MAX_ALIASED: usize = 5_000_000;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Node {
    Null,
    /// Numbers and booleans too, as they are written.
    Text(Rc<str>),
    Vaulted,
    List(Rc<[Node]>),
    Map(Rc<[(String, Node)]>),
}

impl Node {
    pub(super) fn parse(text: &str, warnings: &mut Vec<String>) -> anyhow::Result<Self> {
        if text.trim_start().starts_with('{') {
            return Ok(serde_json::from_str::<Value>(text)
                .context("it is not valid JSON")?
                .into());
        }
        let mut loader = Loader {
            parser: Parser::new_from_str(text),
            anchors: HashMap::new(),
            aliased: 0,
            line: 0,
            warnings,
        };
        let document = loader.node(0)?.map_or(Self::Null, |it| it.node);
        ensure!(
            loader.node(0)?.is_none_or(|it| it.node == Self::Null),
            "it has more than one YAML document"
        );
        Ok(document)
    }

    pub(super) fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub(super) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self {
            Some(text)
        } else {
            None
        }
    }

    /// Null is an empty map.
    pub(super) fn entries(&self) -> Option<&[(String, Self)]> {
        match self {
            Self::Null => Some(&[]),
            Self::Map(entries) => Some(entries),
            _ => None,
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.entries()?
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value)
    }
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::String(text) => Self::text(&text),
            Value::Bool(_) | Value::Number(_) => Self::text(&value.to_string()),
            Value::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Value::Object(map) if map.contains_key("__ansible_vault") => Self::Vaulted,
            Value::Object(mut map) => match map.remove("__ansible_unsafe") {
                Some(text) => text.into(),
                None => Self::Map(
                    map.into_iter()
                        .map(|(key, value)| (key, value.into()))
                        .collect(),
                ),
            },
        }
    }
}

struct Loader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Measured>,
    aliased: usize,
    line: usize,
    warnings: &'a mut Vec<String>,
}

/// A node, with the size and height that it has once its aliases are written out.
#[derive(Clone)]
struct Measured {
    node: Node,
    size: usize,
    height: usize,
}

impl Loader<'_> {
    /// The next node; none at the end of the list, map or text.
    fn node(&mut self, depth: usize) -> anyhow::Result<Option<Measured>> {
        ensure!(
            depth <= MAX_DEPTH,
            "it nests more than {MAX_DEPTH} levels deep"
        );
        let (anchor, node, children) = loop {
            let Some((event, span)) = self
                .parser
                .next_event()
                .transpose()
                .context("it is not valid YAML")?
            else {
                return Ok(None);
            };
            self.line = span.start.line();
            break match event {
                Event::Nothing
                | Event::StreamStart
                | Event::DocumentStart(_)
                | Event::DocumentEnd => continue,
                Event::StreamEnd | Event::SequenceEnd | Event::MappingEnd => return Ok(None),
                Event::Alias(anchor) => return self.alias(anchor, depth).map(Some),
                Event::Scalar(text, style, anchor, tag) => {
                    let node = match &*text {
                        _ if tag.is_some_and(|tag| tag.suffix.starts_with("vault")) => {
                            Node::Vaulted
                        }
                        "" | "~" | "null" | "Null" | "NULL" if style == ScalarStyle::Plain => {
                            Node::Null
                        }
                        text => Node::text(text),
                    };
                    (anchor, node, Vec::new())
                }
                Event::SequenceStart(anchor, _) => {
                    let items = self.children(depth)?;
                    (
                        anchor,
                        Node::List(items.iter().map(|it| it.node.clone()).collect()),
                        items,
                    )
                }
                Event::MappingStart(anchor, _) => {
                    let line = self.line;
                    let items = self.children(depth)?;
                    (anchor, self.map(line, &items)?, items)
                }
            };
        };
        let size = 1 + children.iter().map(|it| it.size).sum::<usize>();
        let measured = Measured {
            node,
            size,
            height: children.iter().map(|it| it.height + 1).max().unwrap_or(0),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, measured.clone());
        }
        Ok(Some(measured))
    }

    fn children(&mut self, depth: usize) -> anyhow::Result<Vec<Measured>> {
        std::iter::from_fn(|| self.node(depth + 1).transpose()).collect()
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> anyhow::Result<Measured> {
        let target = self
            .anchors
            .get(&anchor)
            .with_context(|| format!("line {}: an alias is inside its own anchor", self.line))?;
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
    fn map(&mut self, line: usize, keys_and_values: &[Measured]) -> anyhow::Result<Node> {
        let mut merged = Vec::new();
        let mut own = Vec::new();
        for [key, value] in keys_and_values.as_chunks().0 {
            match (key.node.as_text(), &value.node) {
                (Some("<<"), Node::List(maps)) => merged.extend(
                    maps.iter()
                        .rev()
                        .filter_map(Node::entries)
                        .flatten()
                        .cloned(),
                ),
                (Some("<<"), map) => merged.extend(map.entries().into_iter().flatten().cloned()),
                (Some(key), value) => own.push((key.to_owned(), value.clone())),
                (None, _) => bail!(
                    "line {line}: a key is not text; a value that starts with {{{{ needs quotes"
                ),
            }
        }
        let mut entries = Vec::new();
        let mut positions = HashMap::new();
        let all = merged
            .into_iter()
            .map(|entry| (entry, false))
            .chain(own.into_iter().map(|entry| (entry, true)));
        for ((key, value), is_own) in all {
            let (position, was_own) = positions
                .entry(key.clone())
                .or_insert((entries.len(), false));
            if std::mem::replace(was_own, is_own) {
                self.warnings.push(format!(
                    "A YAML map from line {line} has `{key}` twice. As in Ansible, only the last counts."
                ));
            }
            match entries.get_mut(*position) {
                Some(entry) => *entry = (key, value),
                None => entries.push((key, value)),
            }
        }
        Ok(Node::Map(entries.into()))
    }
}
