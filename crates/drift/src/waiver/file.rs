//! The waiver file.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use muster_files::toml::{Document, Texts};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::Waiver;
use crate::fingerprint::{DIFF, Fingerprint, GONE, HIDDEN, as_text, digest};
use crate::host_pattern::HostPattern;
use crate::subject::SubjectPattern;

const MAX_NOTE_CHARS: usize = 300;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    waiver: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    step: Option<Spanned<String>>,
    subject: Option<Spanned<String>>,
    hosts: Spanned<Texts>,
    accept: Spanned<Value>,
    owner: Spanned<String>,
    reason: Spanned<String>,
    expires: Spanned<Value>,
}

/// The differences that a waiver is about.
pub(super) struct Names {
    pub target: Target,
    pub hosts: HostPattern,
}

pub(super) enum Target {
    Step(SubjectPattern),
    Subject(SubjectPattern),
}

pub(super) fn parse(text: &str) -> anyhow::Result<Vec<(Names, Waiver)>> {
    let document = Document(text);
    let entries = document.parse::<File>()?.waiver.into_iter().enumerate();
    entries
        .map(|(position, entry)| waiver(&document, position, entry))
        .collect()
}

fn waiver(
    document: &Document<'_>,
    position: usize,
    entry: Spanned<Entry>,
) -> anyhow::Result<(Names, Waiver)> {
    let whole = entry.span();
    let Entry {
        step,
        subject,
        hosts,
        accept,
        owner,
        reason,
        expires,
    } = entry.into_inner();
    let filled = |name: &str, text: &Spanned<String>, most: usize| match text.get_ref().trim() {
        "" => Err(document.error(text.span(), format!("`{name}` is empty"))),
        long if long.chars().count() > most => Err(document.error(
            text.span(),
            format!("`{name}` is longer than {most} characters"),
        )),
        trimmed => Ok(trimmed.to_owned()),
    };
    let pattern = |name: &str, text: &Spanned<String>, pattern: &str| {
        pattern
            .parse()
            .map_err(|problem| document.error(text.span(), format!("`{name}`: {problem}")))
    };
    let target = match (&step, &subject) {
        (Some(step), None) => {
            // Reports write a step on many hosts with `[*]` after it.
            let address = filled("step", step, usize::MAX)?;
            Target::Step(pattern(
                "step",
                step,
                address.strip_suffix("[*]").unwrap_or(&address),
            )?)
        }
        (None, Some(subject)) => {
            Target::Subject(pattern("subject", subject, subject.get_ref().trim_start())?)
        }
        _ => return Err(document.error(whole, "a waiver names either a `step` or a `subject`")),
    };
    let hosts_at = hosts.span();
    let hosts = match hosts.into_inner() {
        Texts::One(pattern) => pattern.parse(),
        Texts::Many(terms) => HostPattern::from_list(&terms),
    };
    let hosts = hosts.map_err(|problem| document.error(hosts_at, format!("`hosts`: {problem}")))?;
    let waiver = Waiver {
        position,
        accept: accepted(accept.get_ref())
            .map_err(|problem| document.error(accept.span(), problem))?,
        owner: filled("owner", &owner, MAX_NOTE_CHARS)?,
        reason: filled("reason", &reason, MAX_NOTE_CHARS)?,
        expires_ms: expiry(expires.get_ref()).ok_or_else(|| {
            let form =
                "a date such as 2031-01-31, or a time with its offset such as 2031-01-31T17:00:00Z";
            document.error(expires.span(), format!("`expires` must be {form}"))
        })?,
    };
    Ok((Names { target, hosts }, waiver))
}

fn accepted(accept: &Value) -> Result<Fingerprint, String> {
    let values =
        match accept {
            Value::String(word) if word.trim().eq_ignore_ascii_case(GONE) => {
                return Ok(Fingerprint([(GONE.to_owned(), digest("true"))].into()));
            }
            Value::Table(values) if !values.is_empty() && !values.contains_key(HIDDEN) => values,
            _ => return Err(
                r#"`accept` must be "gone", or the values to accept, such as { mode = "0600" }"#
                    .into(),
            ),
        };
    let mut accepted = Fingerprint::default();
    for (name, value) in values {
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
            _ => as_text(&serde_json::to_value(value).map_err(|error| error.to_string())?),
        };
        accepted.0.insert(name.clone(), digest(&text));
    }
    Ok(accepted)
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
