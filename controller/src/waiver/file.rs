//! The waiver file.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use muster_files::toml::{Document, MAX_BYTES, Texts};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::Waiver;
use crate::found::{self, DIFF, Digests, GONE, HIDDEN};

const MAX_NOTE_CHARS: usize = 300;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    waiver: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    step: Spanned<String>,
    hosts: Spanned<Texts>,
    accept: Spanned<Value>,
    owner: Spanned<String>,
    reason: Spanned<String>,
    expires: Spanned<Value>,
}

/// Each waiver, with the step that it names.
pub(super) fn parse(text: &str) -> anyhow::Result<Vec<(String, Waiver)>> {
    anyhow::ensure!(
        text.len() as u64 <= MAX_BYTES,
        muster_files::too_large(MAX_BYTES)
    );
    let document = Document(text);
    let filled = |name: &str, text: Spanned<String>, most: usize| match text.get_ref().trim() {
        "" => Err(document.error(text.span(), format!("`{name}` is empty"))),
        long if long.chars().count() > most => Err(document.error(
            text.span(),
            format!("`{name}` is longer than {most} characters"),
        )),
        trimmed => Ok(trimmed.to_owned()),
    };
    let waiver = |Entry {
                      step,
                      hosts,
                      accept,
                      owner,
                      reason,
                      expires,
                  }: Entry| {
        let hosts_at = hosts.span();
        let hosts = hosts.into_inner().into_vec().join(",").parse();
        let waiver = Waiver {
            hosts: hosts.map_err(|problem| document.error(hosts_at, format!("`hosts`: {problem}")))?,
            accept: accepted(accept.get_ref()).map_err(|problem| document.error(accept.span(), problem))?,
            owner: filled("owner", owner, MAX_NOTE_CHARS)?,
            reason: filled("reason", reason, MAX_NOTE_CHARS)?,
            expires_ms: expiry(expires.get_ref()).ok_or_else(|| {
                let form = "a date such as 2031-01-31, or a time with its offset such as 2031-01-31T17:00:00Z";
                document.error(expires.span(), format!("`expires` must be {form}"))
            })?,
        };
        // Reports write a step on many hosts with `[*]` after it.
        let step = filled("step", step, usize::MAX)?;
        Ok((step.strip_suffix("[*]").unwrap_or(&step).to_owned(), waiver))
    };
    document
        .parse::<File>()?
        .waiver
        .into_iter()
        .map(waiver)
        .collect()
}

fn accepted(accept: &Value) -> Result<Digests, String> {
    let values =
        match accept {
            Value::String(word) if word.trim().eq_ignore_ascii_case(GONE) => {
                return Ok([(GONE.to_owned(), found::digest("true"))].into());
            }
            Value::Table(values) if !values.is_empty() && !values.contains_key(HIDDEN) => values,
            _ => return Err(
                r#"`accept` must be "gone", or the values to accept, such as { mode = "0600" }"#
                    .into(),
            ),
        };
    let digest = |(name, value): (&String, &Value)| {
        let text = match (name.as_str(), value) {
            ("mode", Value::Integer(_)) => {
                return Err(r#"write `mode` in quotes, as the report does: "0600""#.into());
            }
            ("sha256", Value::String(hash)) => hash.to_ascii_lowercase(),
            // As pasted from a report, with its indent and its last line end.
            (DIFF, Value::String(lines)) => Vec::from_iter(
                lines
                    .split('\n')
                    .map(str::trim_start)
                    .filter(|line| !line.is_empty()),
            )
            .join("\n"),
            _ => found::as_text(&serde_json::to_value(value).map_err(|error| error.to_string())?),
        };
        Ok((name.clone(), found::digest(&text)))
    };
    values.iter().map(digest).collect()
}

/// A date lasts to its end, in UTC.
fn expiry(value: &Value) -> Option<i64> {
    let text = match value {
        Value::Datetime(time) => time.to_string(),
        other => other.as_str()?.trim().to_owned(),
    };
    let end = match text.len() {
        ..=10 => TimeZone::UTC
            .to_timestamp(text.parse::<Date>().ok()?.tomorrow().ok()?.into())
            .ok()?,
        _ => text.parse::<Timestamp>().ok()?,
    };
    Some(end.as_millisecond())
}
