//! A step with its kind: reads it, and compares what was observed with what is stored.

use muster_drift::kinds;
use muster_proto::{Attributes, Change, Step, StepResult, Unread, Verdict};
use serde_json::Value;

use super::shared::{Kind, Observed, Refreshed, Stored};
use crate::policy::Permission;
use crate::probe::http::Request;
use crate::probe::{Facts, Stop};

/// Attributes that any kind may have, and no read uses.
const COMMON_ATTRIBUTES: [&str; 3] = ["on_remove", "only_if", "skipped"];

/// A step of a kind that muster can read.
pub(crate) struct Readable<'a> {
    pub step: &'a Step,
    pub warnings: Vec<String>,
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
        let warnings = Vec::from_iter(unknown.map(|(attribute, _)| {
            format!("{name} has the attribute `{attribute}`, which muster does not check.")
        }));
        match warnings.first() {
            Some(warning) if strict => Err(Unread::unsupported(warning)),
            _ => Ok(Self {
                step,
                warnings,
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

    pub(crate) fn needs(&self) -> Option<Permission> {
        (self.kind.needs)(self.stored())
    }

    pub(crate) fn request(&self) -> Option<Request> {
        (self.kind.request)(self.stored()).ok()?
    }

    fn stored(&self) -> Stored<'a> {
        Stored::new(self.step, self.attributes)
    }

    /// The step's result, or none while it waits for the probes that it has asked `facts` for.
    pub(crate) fn judge(&self, facts: &Facts) -> Option<StepResult> {
        let mut result = match (self.kind.read)(self.stored(), facts) {
            Err(Stop::Waiting) => return None,
            Err(Stop::Unread(unread)) => unread.into(),
            Ok(Refreshed::Gone) => Verdict::Gone.into(),
            Ok(Refreshed::Present(observed)) => self.compare(observed, facts),
        };
        result.reader = kinds::of(self.kind.name).reader_revision;
        result.warnings.extend_from_slice(&self.warnings);
        Some(result)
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
            *found = muster_drift::patch(stored, found);
            is_patch = true;
        }
        Change {
            attribute: attribute.to_owned(),
            after: value.map(|value| value.to_string()),
            is_patch,
        }
    }

    fn compare(&self, observed: Observed, facts: &Facts) -> StepResult {
        let mut changes = Vec::new();
        for (name, value) in observed.values {
            if self.stored().differs(name, value.as_ref()) {
                changes.push(self.change(name, value, facts));
            }
        }
        let unread = observed
            .unread_elements
            .first()
            .and_then(|element| element.unread.clone());
        let verdict = match unread {
            Some(_) => Verdict::Unread,
            None if changes.is_empty() => Verdict::Unchanged,
            None => Verdict::Changed,
        };
        let is_explained = verdict == Verdict::Changed && self.stored().shows_findings(facts);
        let findings = if is_explained {
            observed.findings.into_vec()
        } else {
            Vec::new()
        };
        StepResult {
            changes,
            findings,
            unread,
            unread_elements: observed.unread_elements,
            warnings: observed.warning.into_iter().collect(),
            ..verdict.into()
        }
    }
}
