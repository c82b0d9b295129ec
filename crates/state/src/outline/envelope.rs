//! The fields that tell a state from other JSON, so that errors can say which it is.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::cursor::Cursor;
use crate::error::Problem;
use crate::text::Text;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Envelope {
    version: Option<u64>,
    pub lineage: String,
    pub serial: u64,
    pub terraform_version: Value,
    /// Where they start. They may be large, so each is parsed only if it is needed.
    pub outputs: Option<usize>,
    #[serde(rename = "encrypted_data")]
    pub is_encrypted: bool,
    #[serde(rename = "format_version")]
    has_format_version: bool,
    #[serde(rename = "backend")]
    has_backend: bool,
}

/// Reads the value of `key`, and gives what the envelope keeps of it.
pub(super) fn field(key: &str, cursor: &mut Cursor<'_>) -> Result<Option<Value>, Problem> {
    let is_set = cursor.peek() != Some(b'n');
    match key {
        "lineage" | "serial" | "terraform_version" | "version" => return cursor.parse().map(Some),
        "outputs" => {
            let start = cursor.offset;
            return cursor.skip_value().map(|()| Some(start.into()));
        }
        "encrypted_data" => cursor.skip_long_value()?,
        "backend" | "format_version" => cursor.skip_value()?,
        _ => return cursor.skip_value().map(|()| None),
    }
    Ok(Some(is_set.into()))
}

impl Envelope {
    pub(super) fn of(fields: Map<String, Value>) -> Result<Self, Problem> {
        let not_state = |why: &str| Err(Problem::NotState(why.to_owned()));
        let envelope =
            Self::deserialize(fields).map_err(|error| Problem::NotState(error.to_string()))?;
        match envelope.version {
            _ if envelope.is_encrypted => Ok(envelope),
            Some(4) => Ok(envelope),
            Some(_) if envelope.has_backend => not_state("it holds a backend's settings"),
            Some(other) => Err(Problem::Version(other)),
            None if envelope.has_format_version => {
                not_state("it looks like a report, or the output of `show -json`")
            }
            None => not_state("it has no `version`"),
        }
    }
}

/// The lineage and the serial, if both stand before the resources, as OpenTofu writes them. It reads no further.
pub(crate) fn leading_identity(text: &Text) -> Option<(String, u64)> {
    let mut cursor = Cursor::new(text);
    let mut lineage = None;
    let mut serial = None;
    cursor.enter(b'{').then_some(())?;
    // A key after both shows that the text was not cut inside one of them.
    while let Some(key) = cursor.next_key().ok()? {
        match key.as_str() {
            _ if lineage.is_some() && serial.is_some() => return lineage.zip(serial),
            "lineage" => lineage = Some(cursor.parse().ok()?.as_str()?.to_owned()),
            "serial" => serial = Some(cursor.parse().ok()?.as_u64()?),
            "resources" => return None,
            _ => cursor.skip_value().ok()?,
        }
    }
    None
}
