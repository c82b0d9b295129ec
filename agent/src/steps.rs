//! Step kinds. Each is a pure function from stored attributes and facts to refreshed attributes.
//!
//! A new kind is one module here, and one line in `KINDS`.

mod command;
mod directory;
mod file;
mod link;
mod package;
mod service;
mod stored;
mod symbolic_mode;

use muster_proto::{Attributes, Change, Step, StepResult, Unread, Verdict};
use serde_json::Value;

use crate::reader::{Facts, Read, Stop};
use stored::Stored;

static KINDS: [Kind; 8] = [
    command::KIND,
    directory::KIND,
    file::KIND,
    link::KIND,
    package::KIND,
    service::KIND,
    Kind::reading_nothing("conn3x_reboot", &["boot_id", "timeout"]),
    Kind::reading_nothing("conn3x_service_action", &["action", "name", "serial"]),
];

/// Readers whose answers for the same host are no longer what they first were, and how often that
/// has happened. A plan that another revision read cannot be applied.
const REVISIONS: [(&str, u32); 0] = [];

/// The revision of this release's reader for a kind of step, counted from 0.
pub fn reader_revision(kind: &str) -> u32 {
    REVISIONS.iter().find(|(name, _)| *name == kind).map_or(0, |(_, revision)| *revision)
}

/// Attributes that any kind may have, and no read uses.
const COMMON_ATTRIBUTES: [&str; 3] = ["on_remove", "only_if", "skipped"];

struct Kind {
    name: &'static str,
    /// Every attribute that muster knows the meaning of.
    attributes: &'static [&'static str],
    read: fn(Stored<'_>, &Facts) -> Read<Refreshed>,
}

impl Kind {
    const fn reading_nothing(name: &'static str, attributes: &'static [&'static str]) -> Self {
        Self { name, attributes, read: |_, _| Ok(Refreshed::from([])) }
    }
}

enum Refreshed {
    Gone,
    Present(Observed),
}

/// What the host has for each attribute that a refresh overwrites.
#[derive(Default)]
struct Observed {
    /// None: it differs from the stored value, but was not fetched.
    values: Vec<(&'static str, Option<Value>)>,
    warning: Option<String>,
}

impl Observed {
    fn set(&mut self, attribute: &'static str, value: impl Into<Value>) {
        self.values.push((attribute, Some(value.into())));
    }

    fn set_differing(&mut self, attribute: &'static str) {
        self.values.push((attribute, None));
    }
}

impl<const N: usize> From<[(&'static str, Value); N]> for Refreshed {
    fn from(values: [(&'static str, Value); N]) -> Self {
        Self::Present(Observed {
            values: values.into_iter().map(|(name, value)| (name, Some(value))).collect(),
            warning: None,
        })
    }
}

/// A step of a kind that muster can read.
pub(crate) struct Readable<'a> {
    pub step: &'a Step,
    pub warnings: Vec<String>,
    attributes: &'a Attributes,
    kind: &'static Kind,
}

impl<'a> Readable<'a> {
    pub(crate) fn new(step: &'a Step, attributes: &'a Attributes, strict: bool) -> Result<Self, Unread> {
        let kind = KINDS.iter().find(|kind| kind.name == step.kind);
        let kind = kind.ok_or_else(|| Unread::no_reader(&step.kind))?;
        let is_known = |name: &str| kind.attributes.contains(&name) || COMMON_ATTRIBUTES.contains(&name);
        let unknown = attributes.iter().filter(|(name, value)| !value.is_null() && !is_known(name));
        let warnings: Vec<String> = unknown
            .map(|(name, _)| format!("{} has the attribute `{name}`, which muster does not check.", kind.name))
            .collect();
        match warnings.first() {
            Some(warning) if strict => Err(Unread::unsupported(warning)),
            _ => Ok(Self { step, warnings, attributes, kind }),
        }
    }

    /// What the step is about, for messages.
    pub(crate) fn subject(&self) -> &str {
        let named = ["path", "name"].into_iter().find_map(|name| self.attributes.get(name)?.as_str());
        named.unwrap_or("the guards")
    }

    /// The step's result, or none while it waits for the probes that it has asked `facts` for.
    pub(crate) fn judge(&self, facts: &Facts) -> Option<StepResult> {
        let stored = Stored::new(self.step, self.attributes);
        let mut result = match (self.kind.read)(stored, facts) {
            Err(Stop::Waiting) => return None,
            Err(Stop::Unread(unread)) => unread.into(),
            Ok(Refreshed::Gone) => Verdict::Gone.into(),
            Ok(Refreshed::Present(observed)) => self.compare(observed, facts),
        };
        result.reader = reader_revision(self.kind.name);
        result.warnings.extend_from_slice(&self.warnings);
        Some(result)
    }

    /// An attribute that an older writer did not store stays absent, and is no drift.
    fn compare(&self, observed: Observed, facts: &Facts) -> StepResult {
        let differs = |(name, value): &(&str, Option<Value>)| {
            self.attributes.get(*name).is_some_and(|stored| value.as_ref() != Some(stored))
        };
        let change = |(name, value): (&str, Option<Value>)| Change {
            attribute: name.to_owned(),
            after: value
                .filter(|_| facts.returns_sensitive || !self.step.is_sensitive(name))
                .map(|value| value.to_string()),
        };
        let changes: Vec<Change> = observed.values.into_iter().filter(differs).map(change).collect();
        let verdict = if changes.is_empty() { Verdict::Unchanged } else { Verdict::Changed };
        StepResult { changes, warnings: observed.warning.into_iter().collect(), ..verdict.into() }
    }
}
