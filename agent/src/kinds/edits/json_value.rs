//! `conn3x_json_value`: one value in a JSON file.

use serde_json::{Value, json};

use crate::kinds::shared::edit::{self, MissingFile};
use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored};
use crate::probe::{Facts, Read, Stop};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_json_value",
    attributes: &["key", "state", "value"],
    shared_attributes: edit::ATTRIBUTES,
    reads: "The value at `key`, compared as JSON",
    tested: edit::TESTED,
    read,
    is_public: true,
    ..Kind::DEFAULT
};

enum Part<'a> {
    Key(&'a str),
    Index(usize),
}

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.path()?;
    let key = stored.required("key")?;
    let parts =
        parse_key(key).ok_or_else(|| Stop::malformed("`key` is not of the form a.b[0].c"))?;
    let wanted: Option<Value> = match stored.is_absent()? {
        true => None,
        false => serde_json::from_str(stored.required("value")?)
            .map(Some)
            .map_err(|_| Stop::malformed("`value` is not JSON"))?,
    };
    let examine = |text: &str, findings: &mut Findings| {
        let document = if text.trim().is_empty() {
            Ok(json!({}))
        } else {
            serde_json::from_str(text)
        };
        let document =
            document.map_err(|error| Stop::failed(format!("{path} is not valid JSON: {error}")))?;
        let found = look_up(&document, &parts, wanted.is_some())
            .map_err(|problem| Stop::failed(format!("in {path}, `{key}` {problem}")))?;
        let is_same = match (&wanted, found) {
            (Some(wanted), Some(found)) => are_equal(wanted, found),
            (wanted, found) => wanted.is_none() && found.is_none(),
        };
        if !is_same {
            let shown = |value: Option<&Value>| value.map_or(NONE.to_owned(), Value::to_string);
            findings.add(key, &shown(wanted.as_ref()), &shown(found));
        }
        Ok(())
    };
    edit::read(stored, facts, MissingFile::IsFineIfAbsent, examine)
}

fn parse_key(key: &str) -> Option<Vec<Part<'_>>> {
    let mut parts = Vec::new();
    for segment in key.split('.') {
        let mut pieces = segment.split('[');
        parts.push(Part::Key(
            pieces
                .next()
                .filter(|name| !name.is_empty() && !name.contains(']'))?,
        ));
        for index in pieces {
            parts.push(Part::Index(index.strip_suffix(']')?.parse().ok()?));
        }
    }
    Some(parts)
}

/// An error is what Conn3x could not put right: it makes no arrays, and takes nothing out of one.
fn look_up<'a>(
    mut value: &'a Value,
    parts: &[Part<'_>],
    is_wanted: bool,
) -> Result<Option<&'a Value>, &'static str> {
    let is_index = |part: &Part<'_>| matches!(part, Part::Index(_));
    for (position, part) in parts.iter().enumerate() {
        let next = match part {
            Part::Key(key) => value
                .as_object()
                .ok_or("leads through something that is not an object")?
                .get(*key),
            Part::Index(index) => value
                .as_array()
                .ok_or("indexes something that is not an array")?
                .get(*index),
        };
        value = match next {
            Some(next) => next,
            None if is_wanted && parts[position..].iter().any(is_index) => {
                return Err("names an array element that is not there");
            }
            None => return Ok(None),
        };
    }
    if !is_wanted && parts.last().is_some_and(is_index) {
        return Err("ends in an array element, which cannot be absent");
    }
    Ok(Some(value))
}

/// As in Go, every number is a 64-bit float.
fn are_equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| are_equal(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter()
                    .all(|(key, a)| b.get(key).is_some_and(|b| are_equal(a, b)))
        }
        _ => a == b,
    }
}
