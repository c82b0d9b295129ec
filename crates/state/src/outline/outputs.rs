//! A state's outputs. A fleet's may be larger than the rest of muster's memory once parsed, and few are needed.

use serde_json::Value;

use super::cursor::Cursor;
use crate::error::Problem;
use crate::text::Text;

/// The values of the outputs that are `wanted`, by their name and whether they are sensitive.
pub(crate) fn values(
    text: &Text,
    start: usize,
    wanted: impl Fn(&str, bool) -> bool,
    mut take: impl FnMut(Value),
) -> Result<(), Problem> {
    let mut cursor = Cursor::at(text, start);
    if !cursor.enter(b'{') {
        return Ok(());
    }
    while let Some(name) = cursor.next_key()? {
        if !cursor.enter(b'{') {
            cursor.skip_value()?;
            continue;
        }
        let mut value = None;
        let mut is_sensitive = false;
        while let Some(key) = cursor.next_key()? {
            match key.as_str() {
                "sensitive" => is_sensitive = cursor.parse()? == true,
                "value" => value = Some(cursor.span()?),
                _ => cursor.skip_value()?,
            }
        }
        if wanted(&name, is_sensitive) {
            take(value.map_or(Ok(Value::Null), |span| cursor.parse_at(span))?);
        }
    }
    Ok(())
}
