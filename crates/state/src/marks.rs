//! The `sensitive_attributes` of an object.

use serde_json::Value;

/// A mark anywhere inside an attribute covers all of it, and an empty path covers them all.
pub(crate) fn marked_names<'a>(
    paths: &Value,
    attributes: impl Iterator<Item = &'a str> + Clone,
) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for path in if paths.is_null() {
        &[][..]
    } else {
        paths.as_array()?
    } {
        match path.as_array()?.first() {
            Some(first) => names.push(first["value"].as_str()?.to_owned()),
            None => names.extend(attributes.clone().map(str::to_owned)),
        }
    }
    names.sort_unstable();
    names.dedup();
    Some(names)
}
