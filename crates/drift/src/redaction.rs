//! What may be shown. Only this and `Sensitivity` decide it.
//!
//! An attribute that state marks sensitive is hidden whole. A sensitive value that turns up anywhere else, such as in
//! another file's diff, is masked there.

mod secrets;

use std::borrow::Cow;
use std::collections::HashMap;

use muster_proto::{
    Attributes, JobResult, Lead, Manifest, Reason, SettledStep, Step, StepResult, Unread,
};
use serde_json::Value;

use crate::contents::{edit_texts, for_each_text, is_reference};
use crate::sensitivity::Sensitivity;
use secrets::Secrets;
pub use secrets::secret_digest;

/// What is shown in place of a sensitive value.
pub const REDACTED: &str = "(sensitive)";

/// Takes the secrets of one state out of whatever is about to be shown.
pub struct Redactor {
    secrets: Secrets,
}

impl Redactor {
    pub fn of(manifest: &Manifest) -> Self {
        let salt = manifest.state.as_ref().map_or("", |state| &state.lineage);
        Self {
            secrets: Secrets::new(salt, &manifest.secrets),
        }
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = self.secrets.find_in(text);
        if found.is_empty() {
            return text.into();
        }
        let mut masked = String::new();
        let mut end = 0;
        for secret in found {
            masked.extend([&text[end..secret.start], REDACTED]);
            end = secret.end;
        }
        masked.push_str(&text[end..]);
        masked.into()
    }

    pub(crate) fn finds_secret(&self, text: &str) -> bool {
        !self.secrets.find_in(text).is_empty()
    }

    /// Whether a secret is anywhere in `value`.
    pub fn finds_in(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.finds_secret(text),
            Value::Array(items) => items.iter().any(|item| self.finds_in(item)),
            Value::Object(fields) => fields.values().any(|field| self.finds_in(field)),
            _ => false,
        }
    }

    pub fn mask_value(&self, mut value: Value) -> Value {
        for_each_text(&mut value, &mut |text| self.mask_in_place(text));
        value
    }

    fn mask_in_place(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.mask(text) {
            *text = masked;
        }
    }

    pub fn redact_unread(&self, step: &Step, unread: &mut Unread) {
        let sensitivity = Sensitivity::of(step);
        let could_reveal = match unread.reason() {
            Reason::Cancelled | Reason::Unsupported | Reason::NotRecorded => false,
            Reason::ReadFailed | Reason::TimedOut => sensitivity.has_quotable_mark(),
            _ => sensitivity.hides("ssh"),
        };
        if could_reveal {
            unread.detail =
                "The details are withheld, since state marks the step's settings sensitive.".into();
            unread.host_key = None;
        }
        self.mask_in_place(&mut unread.detail);
    }

    pub(crate) fn redact_leads(&self, step: &Step, leads: &mut Vec<Lead>) {
        if !Sensitivity::of(step).shows_findings() {
            leads.clear();
        }
        for lead in leads {
            self.mask_in_place(&mut lead.user);
            self.mask_in_place(&mut lead.text);
        }
    }

    /// Leaves what a report needs, for someone who may not see the state.
    pub fn redact_manifest(&self, mut manifest: Manifest) -> Manifest {
        let sets = std::mem::take(&mut manifest.attribute_sets);
        // Steps with other marks may share a set, and each must keep what it may show.
        let mut positions: HashMap<(u32, Vec<String>), u32> = HashMap::new();
        for job in &mut manifest.jobs {
            job.login = None;
            for step in &mut job.steps {
                let key = (step.attributes, step.sensitive.clone());
                step.attributes = *positions.entry(key).or_insert_with(|| {
                    let json = sets
                        .get(step.attributes as usize)
                        .map_or("", String::as_str);
                    manifest
                        .attribute_sets
                        .push(self.shown_attributes(step, json));
                    manifest.attribute_sets.len() as u32 - 1
                });
                forget_route(step);
            }
        }
        for SettledStep { step, result } in &mut manifest.settled {
            let Some(step) = step else { continue };
            forget_route(step);
            if let Some(result) = result {
                self.redact_answer(step, result);
            }
        }
        manifest.secrets.clear();
        manifest
    }

    fn shown_attributes(&self, step: &Step, json: &str) -> String {
        let mut attributes: Attributes = serde_json::from_str(json).unwrap_or_default();
        attributes.retain(|name, _| !Sensitivity::of(step).hides(name));
        self.mask_value(attributes.into()).to_string()
    }

    /// The same for a result of that manifest.
    pub fn redact_result(&self, manifest: &Manifest, result: &mut JobResult) {
        let steps = manifest
            .jobs
            .get(result.job as usize)
            .map_or(&[][..], |job| &job.steps);
        if steps.len() != result.steps.len() {
            result.steps.clear();
        }
        for (step, answer) in steps.iter().zip(&mut result.steps) {
            self.redact_answer(step, answer);
        }
        for text in result.contents.values_mut() {
            self.mask_in_place(text);
        }
    }

    fn redact_answer(&self, step: &Step, answer: &mut StepResult) {
        let sensitivity = Sensitivity::of(step);
        let mut mask = |text: &mut String| {
            if !is_reference(text) {
                self.mask_in_place(text);
            }
        };
        for change in &mut answer.changes {
            match &mut change.after {
                Some(json) if !sensitivity.hides(&change.attribute) => edit_texts(json, &mut mask),
                after => *after = None,
            }
        }
        answer.hidden_digest = None;
        self.redact_leads(step, &mut answer.leads);
        if !sensitivity.shows_findings() {
            answer.findings.clear();
        }
        for finding in &mut answer.findings {
            mask(&mut finding.subject);
            mask(&mut finding.expected);
            mask(&mut finding.found);
        }
        let elements = answer
            .unread_elements
            .iter_mut()
            .flat_map(|element| &mut element.unread);
        for unread in answer.unread.iter_mut().chain(elements) {
            self.redact_unread(step, unread);
        }
    }
}

/// A host's id can be made from its route. Within one run, its name tells it apart as well.
fn forget_route(step: &mut Step) {
    step.sudo = None;
    step.host_id.clear();
}
