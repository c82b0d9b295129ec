//! A step with its kind: reads it, and compares what was observed with what is stored.

use std::borrow::Cow;

use muster_drift::kinds;
use muster_proto::{Attributes, Change, DigestKey, Step, StepResult, Unread, Verdict};
use serde_json::Value;

use super::shared::{Kind, Observed, Refreshed, Stored};
use crate::policy::Permission;
use crate::probe::http::Request;
use crate::probe::{Facts, Read, Stop, audience};

/// Attributes that any kind may have, and no read uses.
const COMMON_ATTRIBUTES: [&str; 3] = ["on_remove", "only_if", "skipped"];

/// Attributes that only say whether a step holds, and so quote nothing.
const VERDICT_ATTRIBUTES: [&str; 2] = ["in_sync", "satisfied"];

/// A step of a kind that muster can read.
pub(crate) struct Readable<'a> {
    pub step: &'a Step,
    /// A sentence for each attribute that muster does not know. With any, the step is never unchanged.
    pub unknown: Vec<String>,
    attributes: &'a Attributes,
    kind: &'static Kind,
}

impl<'a> Readable<'a> {
    pub(crate) fn new(
        step: &'a Step,
        attributes: &'a Attributes,
        strict: bool,
    ) -> Result<Self, Unread> {
        let kind = super::all().find(|kind| kind.name == step.kind);
        let kind = kind.ok_or_else(|| Unread::no_reader(&step.kind))?;
        let is_known = |name: &str| {
            [kind.attributes, kind.shared_attributes, &COMMON_ATTRIBUTES]
                .iter()
                .any(|names| names.contains(&name))
        };
        let unknown = attributes
            .iter()
            .filter(|(name, value)| !value.is_null() && !is_known(name));
        let name = kind.name;
        let unknown = Vec::from_iter(unknown.map(|(attribute, _)| {
            format!("{name} has the attribute `{attribute}`, which muster does not check.")
        }));
        match unknown.first() {
            Some(gap) if strict => Err(Unread::unsupported(gap)),
            _ => Ok(Self {
                step,
                unknown,
                attributes,
                kind,
            }),
        }
    }

    /// What messages call the step.
    pub(crate) fn label(&self) -> &str {
        let names = ["path", "name", "dest", "pattern"];
        let named = names
            .into_iter()
            .find_map(|name| self.attributes.get(name)?.as_str());
        named.unwrap_or(if self.kind.name == "conn3x_command" {
            "the guards"
        } else {
            self.kind.name
        })
    }

    pub(crate) fn needs(&self) -> Vec<Permission> {
        (self.kind.needs)(self.stored())
    }

    pub(crate) fn request(&self) -> Option<Request> {
        (self.kind.request)(self.stored()).ok()?
    }

    pub(crate) fn fetched_copy(&self) -> Option<&'a str> {
        self.stored().argument(self.kind.fetched_copy?).ok()?
    }

    /// With the elements that this host has apart from the others.
    pub(crate) fn own_attributes(&self) -> Cow<'a, Attributes> {
        if self.step.patch.is_empty() {
            Cow::Borrowed(self.attributes)
        } else {
            Cow::Owned(self.step.patched(self.attributes.clone()))
        }
    }

    fn stored(&self) -> Stored<'a> {
        Stored::new(self.step, self.attributes)
    }

    /// The step's result, or none while it waits for the probes that it has asked `facts` for.
    pub(crate) fn judge(&self, facts: &Facts) -> Option<StepResult> {
        // Made anew each time, so that no host holds a copy of a large collection while it waits.
        let attributes = self.own_attributes();
        let own = Readable {
            attributes: &attributes,
            unknown: Vec::new(),
            ..*self
        };
        let mut result = match own.read(facts) {
            Err(Stop::Waiting) => return None,
            Err(Stop::Unread(unread)) => unread.into(),
            Ok(result) => result,
        };
        match self.unknown.first() {
            Some(gap) if result.verdict() == Verdict::Unchanged => {
                let detail = format!("{gap} The rest of the step is unchanged.");
                result = Unread::unsupported(detail).into();
            }
            _ => result.warnings.extend_from_slice(&self.unknown),
        }
        result.reader = kinds::of(self.kind.name).reader_revision;
        Some(result)
    }

    fn read(&self, facts: &Facts) -> Read<StepResult> {
        match (self.kind.read)(self.stored(), facts)? {
            Refreshed::Gone => Ok(StepResult {
                is_public: true,
                ..Verdict::Gone.into()
            }),
            Refreshed::Present(observed) => self.compare(observed, facts),
        }
    }

    fn change(&self, attribute: &str, mut value: Option<Value>, facts: &Facts) -> Change {
        let is_sensitive = self.stored().is_sensitive(attribute);
        let mut is_patch = false;
        if is_sensitive && !facts.returns_sensitive {
            value = None;
        }
        if let Some(Value::Object(found)) = &mut value
            && let Some(Value::Object(stored)) = self.attributes.get(attribute)
            && kinds::of(self.kind.name).elements == Some(attribute)
            && !is_sensitive
        {
            *found = muster_drift::collection::patch(stored, found);
            is_patch = true;
        }
        Change {
            attribute: attribute.to_owned(),
            after: value.map(|value| value.to_string()),
            is_patch,
        }
    }

    fn compare(&self, mut observed: Observed, facts: &Facts) -> Read<StepResult> {
        observed
            .values
            .retain(|(name, value)| self.stored().differs(name, value.as_ref()));
        let unread = observed
            .unread_elements
            .first()
            .and_then(|element| element.unread.clone());
        let verdict = match unread {
            Some(_) => Verdict::Unread,
            None if observed.values.is_empty() => Verdict::Unchanged,
            None => Verdict::Changed,
        };
        let is_explained = verdict == Verdict::Changed && self.stored().shows_findings(facts);
        let mut result = StepResult::from(verdict);
        if !observed.values.is_empty() {
            self.find_audience(&observed, is_explained, facts, &mut result)?;
            if let Some(key) = facts.digest_key
                && self.hides_a_part(&observed, is_explained)
            {
                result.hidden_digest = Some(self.hidden_digest(&observed, key));
            }
        }
        for (name, value) in observed.values {
            result.changes.push(self.change(name, value, facts));
        }
        if is_explained {
            result.findings = observed.findings.into_vec();
        }
        Ok(StepResult {
            unread,
            unread_elements: observed.unread_elements,
            warnings: observed.warning.into_iter().collect(),
            ..result
        })
    }

    /// Says in `result` how much of the drift every user of the host could read for themselves.
    fn find_audience(
        &self,
        drift: &Observed,
        is_explained: bool,
        facts: &Facts,
        result: &mut StepResult,
    ) -> Read<()> {
        if kinds::of(self.kind.name).elements.is_some() {
            let sources = &drift.element_sources;
            let proofs = Vec::from_iter(sources.iter().map(|(_, source)| source.is_public(facts)));
            for ((name, _), is_public) in sources.iter().zip(proofs) {
                if is_public? && !self.hides_a_part(drift, is_explained) {
                    result.public_elements.push(name.clone());
                }
            }
            result.is_public = result.public_elements.len() == sources.len();
            return Ok(());
        }
        let quotes_findings = is_explained && !drift.findings.is_empty();
        let is_quote = |(name, _): &(&str, _)| !VERDICT_ATTRIBUTES.contains(name);
        result.is_public = if !quotes_findings && !drift.values.iter().any(is_quote) {
            true
        } else if self.kind.is_public {
            let sources = drift.findings.sources.iter();
            audience::all(sources.map(|source| source.is_public(facts)).collect())?
        } else {
            false
        };
        Ok(())
    }

    /// Whether the result could read the same after the host has changed again.
    fn hides_a_part(&self, drift: &Observed, is_explained: bool) -> bool {
        let is_hidden = |(name, value): &(&str, Option<Value>)| {
            value.is_none() || self.stored().is_sensitive(name)
        };
        drift.values.iter().any(is_hidden)
            || drift.findings.has_partial()
            || (!is_explained && !drift.findings.is_empty())
    }

    /// It covers all that any agent might hide, so that they all give the same.
    fn hidden_digest(&self, drift: &Observed, key: DigestKey) -> Vec<u8> {
        let mut trace = drift.findings.trace.clone();
        for (name, hash) in &drift.hashes {
            trace.add(name, hash.as_bytes());
        }
        for (name, value) in &drift.values {
            if let Some(value) = value
                && self.stored().is_sensitive(name)
                && !drift.hashes.contains_key(name)
            {
                trace.add(name, value.to_string().as_bytes());
            }
        }
        trace.sign(key)
    }
}
