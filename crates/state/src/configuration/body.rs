//! A file or a block, in HCL's native syntax or in its JSON one.

use anyhow::{anyhow, ensure};
use hcl::expr::TemplateExpr;
use hcl::{Expression, ObjectKey};
use serde_json::Value;

const MAX_DEPTH: usize = 100;
/// The key of a comment in JSON.
const COMMENT: &str = "//";

#[derive(Clone)]
pub(crate) enum Body {
    Native(hcl::Body),
    Json(Value),
}

/// The parser's own words would quote the text, which may hold secrets.
pub fn parse_hcl(text: &str) -> anyhow::Result<hcl::edit::structure::Body> {
    // The parser has no limit of its own, and would overflow the stack.
    let mut depth: usize = 0;
    for byte in text.bytes() {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        ensure!(
            depth <= MAX_DEPTH,
            "it has more than {MAX_DEPTH} open brackets"
        );
    }
    hcl::edit::parser::parse_body(&text.replace("\r\n", "\n")).map_err(|error| {
        let line = error.location().line();
        anyhow!("line {line} is not HCL that muster knows")
    })
}

impl Body {
    pub(crate) fn from_hcl(text: &str) -> anyhow::Result<Self> {
        Ok(Self::Native(parse_hcl(text)?.into()))
    }

    pub(crate) fn from_json(text: &str) -> anyhow::Result<Self> {
        serde_json::from_str(text)
            .map(Self::Json)
            .map_err(|error| anyhow!("line {} is not valid JSON", error.line()))
    }

    pub(crate) fn blocks(&self, kind: &str) -> Vec<Self> {
        let blocks = self.labelled_blocks(kind, 0).into_iter();
        blocks.map(|(_, body)| body).collect()
    }

    /// The blocks of this kind that have this many labels, each with its labels joined by dots.
    pub(crate) fn labelled_blocks(&self, kind: &str, label_count: usize) -> Vec<(String, Self)> {
        match self {
            Self::Native(body) => body
                .blocks()
                .filter(|it| it.identifier() == kind && it.labels.len() == label_count)
                .map(|block| {
                    let labels = Vec::from_iter(block.labels.iter().map(|it| it.as_str()));
                    (labels.join("."), Self::Native(block.body.clone()))
                })
                .collect(),
            Self::Json(object) => json_blocks(&object[kind], &[], label_count),
        }
    }

    pub(crate) fn attributes(&self) -> Vec<(String, Expression)> {
        self.attributes_with(|text| TemplateExpr::from(text).into())
    }

    /// For where JSON's strings are no templates: the values and defaults of variables.
    pub(super) fn constants(&self) -> Vec<(String, Expression)> {
        self.attributes_with(|text| text.into())
    }

    pub(crate) fn attribute(&self, name: &str) -> Option<Expression> {
        let mut attributes = self.attributes().into_iter();
        attributes.find(|(key, _)| key == name).map(|(_, it)| it)
    }

    fn attributes_with(&self, string: fn(&str) -> Expression) -> Vec<(String, Expression)> {
        match self {
            Self::Native(body) => body
                .attributes()
                .map(|it| (it.key().to_owned(), it.expr.clone()))
                .collect(),
            Self::Json(object) => object
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(name, _)| *name != COMMENT)
                .map(|(name, value)| (name.clone(), json_expression(value, string)))
                .collect(),
        }
    }
}

/// Each label is a level of objects, and any level may be a list of them.
fn json_blocks(value: &Value, labels: &[&str], label_count: usize) -> Vec<(String, Body)> {
    match value {
        Value::Array(items) => items
            .iter()
            .flat_map(|item| json_blocks(item, labels, label_count))
            .collect(),
        Value::Object(fields) if labels.len() < label_count => fields
            .iter()
            .flat_map(|(label, inner)| {
                json_blocks(inner, &[labels, &[label.as_str()]].concat(), label_count)
            })
            .collect(),
        Value::Object(_) => vec![(labels.join("."), Body::Json(value.clone()))],
        _ => Vec::new(),
    }
}

fn json_expression(value: &Value, string: fn(&str) -> Expression) -> Expression {
    match value {
        Value::String(text) => string(text),
        Value::Array(items) => items.iter().map(|it| json_expression(it, string)).collect(),
        Value::Object(fields) => Expression::Object(
            fields
                .iter()
                .map(|(key, it)| (ObjectKey::from(string(key)), json_expression(it, string)))
                .collect(),
        ),
        scalar => hcl::to_expression(scalar).unwrap_or(Expression::Null),
    }
}
