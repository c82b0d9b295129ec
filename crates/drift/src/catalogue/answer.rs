//! What a search finds, how old that is, and which hosts it says nothing of.

use muster_proto::Attributes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// For one project, or one state.
#[derive(Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct Answer {
    /// Null for a state.
    pub project: Option<String>,
    /// The hosts that were asked about.
    pub host_count: usize,
    /// When the hosts that it covers were last read: the earliest and the latest. Null if that is not known.
    pub oldest_read: Option<String>,
    pub newest_read: Option<String>,
    /// By subject, and then the widest first. Empty for a question about changes.
    pub matches: Vec<Match>,
    /// The latest first.
    pub changes: Vec<Change>,
    /// Whether there are more matches or changes than these.
    pub truncated: bool,
    /// These hosts may have what was asked for, although the answer does not show it.
    pub not_covered: Vec<NotCovered>,
}

/// One subject, as some hosts have it.
#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct Match {
    pub subject: String,
    pub values: Attributes,
    /// These hosts were found so, and were recorded otherwise.
    pub drifted: bool,
    pub host_count: usize,
    /// Fewer than `host_count` only in a very large answer.
    pub hosts: Vec<String>,
}

/// A difference that began or ended in the time that was asked about.
#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct Change {
    pub host: String,
    pub subject: String,
    /// `added`, `removed` or `changed`.
    pub change: String,
    pub cause: String,
    pub severity: String,
    /// As for a cause.
    pub status: String,
    pub first_seen: String,
    pub ended: Option<String>,
    /// The reason of the window in which it was first seen.
    pub ticket: Option<String>,
    pub changes: Vec<ChangedValue>,
}

/// Without values where they are contents, hashes, long or sensitive.
#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct ChangedValue {
    pub attribute: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Value>,
}

#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct NotCovered {
    pub reason: Obstacle,
    pub host_count: usize,
    pub hosts: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    /// Their last check missed something, or their recording did. What is shown of them is older.
    Unread,
    /// They are not watched for such a subject.
    NotWatched,
    /// The subject has drifted on them, to a value that is not kept.
    ValueUnknown,
}

impl Obstacle {
    pub fn title(self) -> &'static str {
        match self {
            Self::Unread => "Not fully read, so what is shown of them is older",
            Self::NotWatched => "Not watched for this",
            Self::ValueUnknown => "Drifted to a value that is not kept",
        }
    }
}

impl Answer {
    /// How old it is, in a sentence.
    pub fn age(&self) -> String {
        match (&self.oldest_read, &self.newest_read) {
            (Some(oldest), Some(newest)) if oldest == newest => format!("As read at {newest}."),
            (Some(oldest), Some(newest)) => format!("As read between {oldest} and {newest}."),
            _ if self.project.is_some() => "No host has been read in full.".into(),
            _ => "As the state has it, which does not say when it was read.".into(),
        }
    }
}

impl Match {
    /// Such as `installed_version 1.2, status installed`.
    pub fn describe(&self) -> String {
        let fields = self.values.iter();
        Vec::from_iter(fields.map(|(name, value)| format!("{name} {}", plain(value)))).join(", ")
    }
}

impl Change {
    /// Such as `mode 0644 -> 0600, content`.
    pub fn describe(&self) -> String {
        let describe = |it: &ChangedValue| match (&it.before, &it.after) {
            (None, None) => it.attribute.clone(),
            (before, after) => {
                let [before, after] =
                    [before, after].map(|it| it.as_ref().map_or("none".into(), plain));
                format!("{} {before} -> {after}", it.attribute)
            }
        };
        Vec::from_iter(self.changes.iter().map(describe)).join(", ")
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => "none".into(),
        other => other.to_string(),
    }
}
