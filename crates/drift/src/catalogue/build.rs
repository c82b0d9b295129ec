//! Makes a catalogue from a manifest. What like hosts share is parsed once.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use muster_proto::{Attributes, Job, Manifest, Shape, Step, Verdict};
use serde::Deserialize;
use serde_json::Value;

use super::{Catalogue, Hosts, Item, columns};
use crate::collection::{self, UNREAD};
use crate::scope::{Scope, Settings};
use crate::{Redactor, Sensitivity, Subject, kinds};

/// Of a Conn3x step, only these facts. Its other attributes may quote a host's files or commands.
pub(super) const STEP_FIELDS: [&str; 17] = [
    "gid",
    "group",
    "groups",
    "home",
    "installed_version",
    "is_enabled",
    "is_masked",
    "mode",
    "owner",
    "running",
    "sha256",
    "shell",
    "state",
    "target",
    "uid",
    "value",
    "version",
];

/// The elements that a collection has on many hosts.
#[derive(Default)]
struct Base {
    hosts: Hosts,
    /// For each element, the hosts that have another in its place, or none.
    replaced: HashMap<String, Hosts>,
}

impl Catalogue {
    /// `jobs` are those of `manifest`, which need not hold them.
    pub fn of(manifest: &Manifest, jobs: impl Iterator<Item = Job>) -> Self {
        let mut catalogue = Self {
            groups: manifest.groups.clone(),
            ..Self::default()
        };
        let mut alike: IndexMap<(u32, Arc<Shape>), Hosts> = IndexMap::new();
        for step in jobs.flat_map(|job| job.steps) {
            let host = catalogue.add_host(&step);
            alike
                .entry((step.attributes, step.shape))
                .or_default()
                .insert(host);
        }
        for settled in &manifest.settled {
            let Some(step) = &settled.step else { continue };
            let host = catalogue.add_host(step);
            let verdict = settled.result.as_ref().map(|result| result.verdict());
            if kinds::of(&step.kind).is_recorded() {
                alike
                    .entry((step.attributes, step.shape.clone()))
                    .or_default()
                    .insert(host);
            } else if verdict != Some(Verdict::Skipped) {
                catalogue.incomplete.insert(host);
            }
        }

        let redactor = Redactor::of(manifest);
        let mut bases: IndexMap<(u32, String), Base> = IndexMap::new();
        for ((attributes, shape), hosts) in alike {
            let step = Step {
                attributes,
                shape,
                ..Step::default()
            };
            if kinds::of(&step.kind).elements.is_some() {
                let base = bases.entry((attributes, step.kind.clone())).or_default();
                catalogue.add_own_elements(&step, base, &hosts);
            } else {
                catalogue.add_single(&step, manifest.attributes(&step), &hosts, &redactor);
            }
        }
        for ((attributes, kind), base) in bases {
            let step = Step {
                attributes,
                ..Step::of_kind(kind)
            };
            catalogue.add_base(&step, manifest.attributes(&step), base);
        }
        for hosts in catalogue.items.values_mut() {
            hosts.optimize();
        }
        catalogue
    }

    fn add_host(&mut self, step: &Step) -> u32 {
        let name = step.host_name();
        let known = self.hosts.get_index_of(name);
        known.unwrap_or_else(|| self.hosts.insert_full(name.into()).0) as u32
    }

    fn add_subject(&mut self, subject: &Subject) -> u32 {
        self.subjects.insert_full(subject.as_str().into()).0 as u32
    }

    fn add_item(&mut self, subject: &Subject, fields: Attributes, hosts: &Hosts) {
        let (names, values) = columns(fields);
        let item = Item {
            subject: self.add_subject(subject),
            field_names: self.field_names.insert_full(names).0 as u32,
            values,
        };
        *self.items.entry(item).or_default() |= hosts;
    }

    fn add_single(
        &mut self,
        step: &Step,
        mut stored: Attributes,
        hosts: &Hosts,
        redactor: &Redactor,
    ) {
        let subject = Subject::of(step, &stored);
        let Some(subject) = subject.filter(|it| !redactor.finds_in(&it.as_str().into())) else {
            return;
        };
        let position = self.add_subject(&subject);
        *self.watched_subjects.entry(position).or_default() |= hosts;

        let kind = kinds::of(&step.kind);
        let shown = if kind.is_recorded() {
            kind.fields
        } else {
            &STEP_FIELDS
        };
        let sensitivity = Sensitivity::of(step);
        stored.retain(|name, value| {
            shown.contains(&name.as_str())
                && !value.is_null()
                && !sensitivity.hides(name)
                && !kind.quotes(name)
                && !redactor.finds_in(value)
        });
        // A baseline has no fields for what a host lacks.
        if !(kind.is_recorded() && stored.is_empty()) {
            self.add_item(&subject, stored, hosts);
        }
    }

    fn add_own_elements(&mut self, step: &Step, base: &mut Base, hosts: &Hosts) {
        base.hosts |= hosts;
        let mut patch: Attributes = serde_json::from_str(&step.patch).unwrap_or_default();
        self.note_gaps(&patch, hosts);
        for (name, element) in take_elements(step, &mut patch) {
            if let Value::Object(fields) = element {
                self.add_item(&Subject::element(step, &name), fields, hosts);
            }
            *base.replaced.entry(name).or_default() |= hosts;
        }
    }

    fn add_base(&mut self, step: &Step, mut stored: Attributes, base: Base) {
        self.note_gaps(&stored, &base.hosts);
        let elements = take_elements(step, &mut stored);
        if collection::is_unrecorded(&elements) {
            return;
        }
        for (name, element) in elements {
            let Value::Object(fields) = element else {
                continue;
            };
            let subject = Subject::element(step, &name);
            match base.replaced.get(&name) {
                Some(others) => self.add_item(&subject, fields, &(&base.hosts - others)),
                None => self.add_item(&subject, fields, &base.hosts),
            }
        }
        let settings = Settings::deserialize(stored).unwrap_or_default();
        // The others record only some of the files that they match.
        let scope = Scope::new(&step.kind, settings).ok();
        let scope = scope.filter(|it| !it.is_privileged_only() && !it.is_directories_only());
        self.watched_scopes
            .extend(scope.map(|scope| (scope, base.hosts)));
    }

    fn note_gaps(&mut self, attributes: &Attributes, hosts: &Hosts) {
        let unread = attributes.get(UNREAD).and_then(Value::as_array);
        if unread.is_some_and(|paths| !paths.is_empty()) {
            self.incomplete |= hosts;
        }
    }
}

fn take_elements(step: &Step, attributes: &mut Attributes) -> Attributes {
    match kinds::of(&step.kind)
        .elements
        .and_then(|name| attributes.remove(name))
    {
        Some(Value::Object(elements)) => elements,
        _ => Attributes::new(),
    }
}
