//! Who changed a baseline, when and why.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_REASON_CHARS: usize = 2000;

/// Why a change is made, as someone typed it. An error says what is wrong with "it".
pub fn parse_reason(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("it is empty. Say why the change is right".into()),
        text if text.chars().count() > MAX_REASON_CHARS => {
            Err(format!("it has more than {MAX_REASON_CHARS} characters"))
        }
        text => Ok(text.to_owned()),
    }
}

/// Who makes a change, by their own word.
pub struct Author {
    pub name: String,
    pub time: Timestamp,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Recorded,
    Updated,
    Accepted,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct LogEntry {
    /// That of the state that it led to.
    pub serial: u64,
    pub time: String,
    /// The user and the machine that ran muster; or, for one that a cluster held, the member.
    pub user: String,
    pub action: Action,
    pub reason: Option<String>,
    pub changes: Vec<LogChange>,
}

/// The same things on each of some hosts.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct LogChange {
    pub hosts: Vec<String>,
    /// Such as `package:nginx changed` or `retired`.
    pub what: Vec<String>,
}

/// The hosts of each thing that was done.
#[derive(Default)]
pub(crate) struct Changes(BTreeMap<String, BTreeSet<String>>);

impl Changes {
    pub(crate) fn add(&mut self, host: &str, what: impl Into<String>) {
        self.0
            .entry(what.into())
            .or_default()
            .insert(host.to_owned());
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn grouped(self) -> Vec<LogChange> {
        let mut by_hosts: BTreeMap<BTreeSet<String>, Vec<String>> = BTreeMap::new();
        for (what, hosts) in self.0 {
            by_hosts.entry(hosts).or_default().push(what);
        }
        let change = |(hosts, what)| LogChange {
            hosts: Vec::from_iter(hosts),
            what,
        };
        by_hosts.into_iter().map(change).collect()
    }
}

impl LogEntry {
    pub(crate) fn new(serial: u64, action: Action, author: Author, changes: Changes) -> Self {
        Self {
            serial,
            time: format!("{:.0}", author.time),
            user: author.name,
            action,
            reason: author.reason,
            changes: changes.grouped(),
        }
    }
}
