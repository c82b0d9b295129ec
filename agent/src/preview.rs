//! What the agent would do, worked out without connecting.

use muster_drift::{REDACTED, Sensitivity};
use muster_proto::{Attributes, Job, RunOptions, Step, Unread};
use serde_json::Value;

use crate::kinds::Readable;
use crate::policy::Permission;
use crate::secrets::HmacKey;
use crate::session::{Context, Session, SessionPreview};
use crate::settings::Settings;

/// What keeps `step` from ever being unchanged, or why it would not be read at all.
pub fn check_step(
    step: &Step,
    attributes: &Attributes,
    strict: bool,
) -> Result<Vec<String>, Unread> {
    Readable::new(step, attributes, strict).map(|readable| readable.unknown)
}

/// What an agent must allow before it reads `step`.
pub fn permissions_needed(step: &Step, attributes: &Attributes) -> Vec<Permission> {
    Readable::new(step, attributes, false).map_or(Vec::new(), |readable| readable.needs())
}

/// Whether there is a key to check write-only files with.
pub fn has_hmac_key() -> bool {
    HmacKey::load().is_ok()
}

/// The sessions that `job` would open, with sensitive values replaced.
pub fn preview_sessions(
    job: &Job,
    attribute_sets: &[Attributes],
    strict: bool,
    timeout_seconds: u32,
    settings: &Settings,
) -> Vec<SessionPreview> {
    let redacted = |step: &Step| {
        let mut attributes = attribute_sets
            .get(step.attributes as usize)
            .cloned()
            .unwrap_or_default();
        let is_script = step.kind == "conn3x_script";
        let is_hidden = |name: &String| {
            step.sensitive.contains(name) || (is_script && Sensitivity::of(step).hides(name))
        };
        for (name, value) in attributes.iter_mut().filter(|(name, _)| is_hidden(name)) {
            match name.as_str() {
                "args" | "state" if is_script => *value = Value::from(REDACTED).to_string().into(),
                _ => redact(name, value),
            }
        }
        attributes
    };
    let attributes: Vec<Attributes> = job.steps.iter().map(redacted).collect();
    let context = Context {
        options: RunOptions {
            read_timeout_seconds: timeout_seconds,
            strict,
            ..RunOptions::default()
        },
        settings,
        hmac_key: &HmacKey::load(),
    };
    let (sessions, _) = Session::group(job, &attributes, &context);
    sessions.iter().filter_map(Session::preview).collect()
}

/// Puts in a stand-in that is still valid for the attribute, so that the step keeps its probes.
fn redact(name: &str, value: &mut Value) {
    match value {
        Value::String(text)
            if text.is_empty() || matches!(name, "state" | "content_hmac" | "value_hmac") => {}
        Value::String(text) if name == "name" => *text = "SENSITIVE".into(),
        Value::String(text) if text.starts_with('/') => *text = format!("/{REDACTED}"),
        Value::String(text) => *text = REDACTED.into(),
        Value::Array(items) => items.iter_mut().for_each(|item| redact("", item)),
        Value::Object(entries) => entries.values_mut().for_each(|entry| redact("", entry)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
