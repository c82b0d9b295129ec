//! Content that not every user of its host may read shows only to those who could read it anyway.

use std::collections::{BTreeSet, HashMap, HashSet};

use muster_proto::{Attributes, JobResult, Manifest, Step, StepResult, Tie};
use serde_json::Value;

use crate::contents::{edit_texts, is_reference};
use crate::kinds::{self, ENTRIES, FILE};
use crate::stored::StoredSets;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Audience {
    /// Whoever may have hosts read: the command's own terminal and JSON report, runners and admins.
    Trusted,
    /// Viewers, alert channels, and the reports that CI publishes.
    Anyone,
}

/// Whether anyone may see what an answer quotes, for its step or for one element of it.
pub(crate) fn is_public(stored: &Attributes, answer: &StepResult) -> bool {
    answer.is_public && was_public(stored.get("mode"))
}

/// The same for the elements of a collection, given the stored ones.
pub(crate) fn public_elements<'a>(
    stored: &Attributes,
    answer: &'a StepResult,
) -> BTreeSet<&'a str> {
    let names = answer.public_elements.iter().map(String::as_str);
    names
        .filter(|name| was_public(stored.get(*name).and_then(|element| element.get("mode"))))
        .collect()
}

/// A diff also quotes the stored content, which a chmod does not make public.
fn was_public(stored_mode: Option<&Value>) -> bool {
    let bits = stored_mode
        .and_then(Value::as_str)
        .and_then(|mode| u32::from_str_radix(mode, 8).ok());
    bits.is_none_or(|bits| bits & 0o004 != 0)
}

/// Leaves of each step only what a report of these `results` shows to anyone.
pub fn public_manifest(mut manifest: Manifest, results: &[JobResult]) -> Manifest {
    let private = Manifest {
        attribute_sets: std::mem::take(&mut manifest.attribute_sets),
        ..Manifest::default()
    };
    let sets = StoredSets::of_manifest(&private);
    let by_job: HashMap<usize, &JobResult> = results
        .iter()
        .map(|result| (result.job as usize, result))
        .collect();
    let mut positions: HashMap<String, u32> = HashMap::new();
    let no_answer = StepResult::default();
    let compared = compared_names(&manifest, &private, results);
    for (index, job) in manifest.jobs.iter_mut().enumerate() {
        for (position, step) in job.steps.iter_mut().enumerate() {
            let answer = by_job
                .get(&index)
                .and_then(|result| result.steps.get(position));
            let answer = answer.unwrap_or(&no_answer);
            let mut public = public_attributes(step, &sets.of(step, answer), answer);
            if !compared.is_empty() && kinds::of(&step.kind).is_recorded() {
                keep_compared(&mut public, private.attributes(step), &compared);
            }
            let json = Value::from(public).to_string();
            step.patch.clear();
            step.attributes = *positions.entry(json).or_insert_with_key(|json| {
                manifest.attribute_sets.push(json.clone());
                manifest.attribute_sets.len() as u32 - 1
            });
        }
    }
    manifest
}

/// The names of the packages that explain something, and of what they explain. Whether they do depends on what
/// other hosts have recorded for these.
fn compared_names(
    manifest: &Manifest,
    private: &Manifest,
    results: &[JobResult],
) -> HashSet<String> {
    let mut names = HashSet::new();
    for result in results {
        let steps = manifest
            .jobs
            .get(result.job as usize)
            .into_iter()
            .flat_map(|job| &job.steps);
        for (step, answer) in steps.zip(&result.steps) {
            for trace in &answer.traces {
                let Some(provenance) = trace
                    .provenance
                    .as_ref()
                    .filter(|it| it.tie() == Tie::Vouched)
                else {
                    continue;
                };
                names.insert(provenance.package.clone());
                match trace.element.as_str() {
                    "" => names.extend(
                        private
                            .attributes(step)
                            .get("pattern")
                            .and_then(Value::as_str)
                            .map(str::to_owned),
                    ),
                    element => _ = names.insert(element.to_owned()),
                }
            }
        }
    }
    names
}

/// Adds what a baseline's step stores for the subjects with these `names`, without their content.
fn keep_compared(public: &mut Attributes, mut stored: Attributes, names: &HashSet<String>) {
    if let Some(Value::Object(mut elements)) = stored.remove(ENTRIES) {
        elements.retain(|name, _| names.contains(name));
        drop_private_contents(&mut elements, &BTreeSet::new());
        if let Some(Value::Object(changed)) = public.remove(ENTRIES) {
            elements.extend(changed);
        }
        public.insert(ENTRIES.into(), elements.into());
    } else if stored
        .get("pattern")
        .and_then(Value::as_str)
        .is_some_and(|name| names.contains(name))
    {
        stored.remove("content");
        public.extend(stored);
    }
}

fn public_attributes(step: &Step, stored: &Attributes, answer: &StepResult) -> Attributes {
    let kind = kinds::of(&step.kind);
    let is_public = is_public(stored, answer);
    let is_kept = |(name, _): &(&String, &Value)| {
        let has_changed = answer
            .changes
            .iter()
            .any(|change| change.attribute == **name);
        kind.named_by.contains(&name.as_str())
            || *name == "high"
            || (kind.name == FILE && ["type", "mode", "capabilities"].contains(&name.as_str()))
            || (*name == "state" && kinds::wants_absence(stored))
            || (has_changed && (is_public || !kind.quotes(name)))
    };
    let mut public = Attributes::from_iter(
        stored
            .iter()
            .filter(is_kept)
            .map(|(name, it)| (name.clone(), it.clone())),
    );
    if let Some(Value::Object(elements)) = kind.elements.and_then(|name| public.get_mut(name)) {
        let names = public_elements(elements, answer);
        drop_private_contents(elements, &names);
    }
    public
}

fn drop_private_contents(elements: &mut Attributes, public: &BTreeSet<&str>) {
    for (name, element) in elements {
        if let Some(fields) = element
            .as_object_mut()
            .filter(|_| !public.contains(name.as_str()))
        {
            fields.remove("content");
        }
    }
}

/// Does the same to a run's results, in their order.
#[derive(Default)]
pub struct PublicResults {
    /// Long texts that nothing public has referred to yet.
    held: HashMap<String, String>,
}

impl PublicResults {
    pub fn filter(&mut self, manifest: &Manifest, result: &mut JobResult) {
        self.held.extend(std::mem::take(&mut result.contents));
        let steps = manifest
            .jobs
            .get(result.job as usize)
            .map_or(&[][..], |job| &job.steps);
        result.steps.truncate(steps.len());
        for (step, answer) in steps.iter().zip(&mut result.steps) {
            answer.leads.clear();
            if answer.changes.is_empty() && answer.findings.is_empty() {
                continue;
            }
            drop_private_parts(step, &manifest.attributes(step), answer);
            let mut release = |text: &mut String| {
                if is_reference(text) {
                    result.contents.extend(self.held.remove_entry(text));
                }
            };
            for json in answer
                .changes
                .iter_mut()
                .flat_map(|change| &mut change.after)
            {
                edit_texts(json, &mut release);
            }
            for finding in &mut answer.findings {
                release(&mut finding.expected);
                release(&mut finding.found);
            }
        }
    }
}

fn drop_private_parts(step: &Step, stored: &Attributes, answer: &mut StepResult) {
    let kind = kinds::of(&step.kind);
    let is_public = is_public(stored, answer);
    if !is_public {
        answer.findings.clear();
    }
    let mut changes = std::mem::take(&mut answer.changes);
    for change in &mut changes {
        if kind.elements == Some(&change.attribute) {
            let before = stored
                .get(&change.attribute)
                .and_then(Value::as_object)
                .cloned()
                .unwrap_or_default();
            let after = change
                .after
                .take()
                .and_then(|json| serde_json::from_str::<Attributes>(&json).ok());
            change.after = after.map(|mut elements| {
                drop_private_contents(&mut elements, &public_elements(&before, answer));
                Value::from(elements).to_string()
            });
        } else if !is_public && kind.quotes(&change.attribute) {
            change.after = None;
        }
    }
    answer.changes = changes;
}
