//! Gathers a baseline's steps into a manifest, in which like hosts share their attributes.

use std::collections::HashMap;
use std::sync::Arc;

use muster_drift::collection::UNREAD;
use muster_drift::kinds::{self, ENTRIES};
use muster_drift::{Groups, SubjectFilter};
use muster_proto::{Job, Manifest, SettledStep, Shapes, Step, Unread};
use muster_state::{Compiled, Routes, Rule, SshConfigs};
use serde_json::{Value, json};

use super::candidate;
use crate::entry::Entry;
use crate::model::Record;
use crate::objects::Elements;

pub(crate) struct Builder {
    manifest: Manifest,
    shapes: Shapes,
    routes: Routes,
    /// Each with whether it has placed a step.
    rules: Vec<(Rule, bool)>,
    /// By entry, kind, and the digests of what is in the set.
    sets: HashMap<(Arc<Entry>, &'static str, String), u32>,
}

/// The kind and the element of a record that is read as one subject. An absent path is not: it has no values to differ.
fn single(record: &Record) -> Option<(&'static str, Value)> {
    let (_, kind) = record.entry.single().filter(|_| !record.was_absent)?;
    let element = record
        .elements
        .to_map()
        .remove(&record.entry.element_name());
    (element.is_some() || record.entry.list.class() != "file")
        .then(|| (kind, element.unwrap_or_default()))
}

/// Whether a record has to be read for these subjects. `step` is its collection.
pub(super) fn selects(subjects: &SubjectFilter, record: &Record, step: &Step) -> bool {
    let kind = record
        .entry
        .single()
        .map_or(step.kind.as_str(), |(_, kind)| kind);
    let mut step = step.clone();
    step.kind = kind.to_owned();
    let pattern = json!(record.entry.settings.pattern);
    subjects.selects(
        &step,
        &[("pattern".to_owned(), pattern)].into_iter().collect(),
    )
}

impl Builder {
    pub(crate) fn new(
        rules: &[Rule],
        groups: Option<&Groups<'_>>,
        ssh_configs: SshConfigs<'_>,
    ) -> Self {
        Self {
            manifest: Manifest::default(),
            shapes: Shapes::default(),
            routes: Routes::new(ssh_configs),
            rules: rules
                .iter()
                .map(|rule| (rule.among(groups), false))
                .collect(),
            sets: HashMap::new(),
        }
    }

    pub(super) fn describe(&mut self, step: &mut Step, record: &Record) {
        let Some((kind, element)) = single(record) else {
            return self.describe_collection(step, &record.entry, &record.elements, &record.unread);
        };
        let (base, own) = record.elements.id();
        step.kind = kind.to_owned();
        step.attributes = self.set(&record.entry, kind, [base, own].concat(), || {
            let mut attributes = record.entry.attributes();
            attributes.extend(
                kinds::of(kind)
                    .fields
                    .iter()
                    .map(|&field| (field.to_owned(), Value::Null)),
            );
            attributes.extend(element.as_object().cloned().unwrap_or_default());
            Value::from(attributes).to_string()
        });
    }

    /// The objects go in as the text that they are.
    pub(crate) fn describe_collection(
        &mut self,
        step: &mut Step,
        entry: &Arc<Entry>,
        elements: &Elements,
        unread: &[String],
    ) {
        let Elements { base, own } = elements;
        step.attributes = self.set(
            entry,
            entry.list.collection_kind(),
            base.digest.clone(),
            || {
                let settings = Value::from(entry.attributes()).to_string();
                format!(r#"{{"{ENTRIES}":{},{}"#, base.json, &settings[1..])
            },
        );
        let own = own.iter().map(|own| format!(r#""{ENTRIES}":{}"#, own.json));
        let unread = (!unread.is_empty()).then(|| format!(r#""{UNREAD}":{}"#, json!(unread)));
        let members = Vec::from_iter(own.chain(unread));
        if !members.is_empty() {
            step.patch = format!("{{{}}}", members.join(","));
        }
    }

    fn set(
        &mut self,
        entry: &Arc<Entry>,
        kind: &'static str,
        digests: String,
        json: impl FnOnce() -> String,
    ) -> u32 {
        let sets = &mut self.manifest.attribute_sets;
        *self
            .sets
            .entry((entry.clone(), kind, digests))
            .or_insert_with(|| {
                sets.push(json());
                sets.len() as u32 - 1
            })
    }

    pub(crate) fn settle(&mut self, mut step: Step, unread: Unread) {
        step.patch = String::new();
        self.shapes.share(&mut step);
        self.manifest.settled.push(SettledStep {
            step: Some(step),
            result: Some(unread.into()),
        });
    }

    /// Makes a job of the steps, or one for each rule that places some of them.
    pub(crate) fn add_host(&mut self, ssh: &str, steps: Vec<Step>) {
        if steps.is_empty() {
            return;
        }
        let block =
            serde_json::from_str(ssh).map_err(|_| Unread::malformed("it has no `ssh` block"));
        let route = block.and_then(|block| self.routes.resolve(&block));
        let first_job = self.manifest.jobs.len();
        for mut step in steps {
            let rule = self
                .rules
                .iter_mut()
                .find(|(rule, _)| rule.covers(&candidate(&step)));
            let zone_rule = rule.map(|(rule, has_placed)| {
                *has_placed = true;
                rule.zone_rule()
            });
            let route = match &route {
                Ok(route) => route,
                Err(unread) => {
                    self.settle(step, unread.clone());
                    continue;
                }
            };
            step.sudo.clone_from(&route.sudo);
            let jobs = &mut self.manifest.jobs;
            match jobs[first_job..]
                .iter_mut()
                .find(|job| job.zone_rule == zone_rule)
            {
                Some(job) => job.steps.push(step),
                None => jobs.push(Job {
                    login: Some(route.login.clone()),
                    window_ms: route.window.as_millis() as u32,
                    steps: vec![step],
                    zone_rule,
                }),
            }
        }
        for job in &mut self.manifest.jobs[first_job..] {
            self.shapes.share_in(job);
        }
    }

    pub(super) fn take_jobs(&mut self) -> impl Iterator<Item = Job> {
        self.manifest.jobs.drain(..)
    }

    pub(crate) fn finish(self) -> Compiled {
        let idle = self.rules.iter().filter(|(_, has_placed)| !has_placed);
        Compiled {
            warnings: idle.map(|(rule, _)| rule.idle_warning()).collect(),
            manifest: self.manifest,
        }
    }
}
