//! The JSON syntax of a configuration, turned into the native one as far as muster reads it.

use hcl_edit::Ident;
use hcl_edit::expr::Expression;
use hcl_edit::structure::{Attribute, Block, Body};
use serde_json::Value;

pub(super) fn body(object: &Value) -> Body {
    let mut body = Body::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        let mut set =
            |value: Expression| body.push(Attribute::new(Ident::new(key.as_str()), value));
        match key.as_str() {
            "source" => set(value.as_str().unwrap_or_default().into()),
            "only_if" | "ignore_changes" => set(expression(value)),
            "resource" => add_blocks(&mut body, key, 2, &[], value),
            "module" | "circuit" | "step" | "handler" => add_blocks(&mut body, key, 1, &[], value),
            "lifecycle" | "template" => add_blocks(&mut body, key, 0, &[], value),
            _ => {}
        }
    }
    body
}

/// Each label is a level of objects, and any level may be a list of them.
fn add_blocks(outer: &mut Body, kind: &str, label_count: usize, labels: &[&str], value: &Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                add_blocks(outer, kind, label_count, labels, item);
            }
        }
        Value::Object(fields) if labels.len() < label_count => {
            for (label, inner) in fields {
                let labels = [labels, &[label.as_str()]].concat();
                add_blocks(outer, kind, label_count, &labels, inner);
            }
        }
        _ => {
            let mut block = Block::new(Ident::new(kind));
            block
                .labels
                .extend(labels.iter().map(|&label| label.into()));
            block.body = body(value);
            outer.push(block);
        }
    }
}

fn expression(value: &Value) -> Expression {
    match value {
        Value::Null => Expression::null(),
        Value::Bool(flag) => (*flag).into(),
        Value::Array(items) => Expression::Array(items.iter().map(expression).collect()),
        Value::String(text) => {
            let inner = text.strip_prefix("${").and_then(|it| it.strip_suffix('}'));
            let source = inner.unwrap_or(text).trim();
            source.parse().unwrap_or_else(|_| text.as_str().into())
        }
        Value::Number(_) | Value::Object(_) => value.to_string().into(),
    }
}
