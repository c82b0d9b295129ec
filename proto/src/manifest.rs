//! A manifest as a whole, and in parts small enough to send.

use std::collections::HashMap;

use prost::Message;

use crate::{Attributes, JobResult, Manifest, SettledStep, Step};

const PART_BYTES: usize = 256 << 10;

impl Manifest {
    /// Every step: those to be read, then the settled ones.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        let settled = self
            .settled
            .iter()
            .filter_map(|settled| settled.step.as_ref());
        self.jobs.iter().flat_map(|host| &host.steps).chain(settled)
    }

    /// The stored attributes of a step of one of its hosts.
    pub fn attributes(&self, step: &Step) -> Attributes {
        let json = self.attribute_sets.get(step.attributes as usize);
        json.and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default()
    }

    /// Enough for a report, and nothing that a report may not show.
    pub fn without_secrets(mut self) -> Self {
        let sets: Vec<Attributes> = self
            .attribute_sets
            .iter()
            .map(|json| serde_json::from_str(json).unwrap_or_default())
            .collect();
        // Steps with other marks may share a set, and each must keep what it may show.
        let mut variants: HashMap<(u32, Vec<String>), u32> = HashMap::new();
        let mut shown = Vec::new();
        for host in &mut self.jobs {
            host.login = None;
            for step in &mut host.steps {
                step.sudo = None;
                step.attributes = *variants
                    .entry((step.attributes, step.sensitive.clone()))
                    .or_insert_with(|| {
                        let mut attributes = sets
                            .get(step.attributes as usize)
                            .cloned()
                            .unwrap_or_default();
                        attributes.retain(|name, _| !step.is_sensitive(name));
                        shown.push(serde_json::Value::Object(attributes).to_string());
                        shown.len() as u32 - 1
                    });
            }
        }
        for SettledStep { step, result } in &mut self.settled {
            if let Some((step, unread)) = step
                .as_ref()
                .zip(result.as_mut().and_then(|result| result.unread.as_mut()))
            {
                step.withhold_secrets(unread);
            }
        }
        Self {
            attribute_sets: shown,
            ..self
        }
    }

    /// Takes out of a result what an agent returns only for a plan.
    pub fn withhold_sensitive_values(&self, result: &mut JobResult) {
        let steps = self
            .jobs
            .get(result.job as usize)
            .map_or(&[][..], |host| &host.steps);
        for (position, answer) in result.steps.iter_mut().enumerate() {
            for change in &mut answer.changes {
                change.after.take_if(|_| {
                    steps
                        .get(position)
                        .is_none_or(|step| step.is_sensitive(&change.attribute))
                });
            }
        }
    }

    /// Parts that `append` joins to this manifest again. None is much larger than its largest item.
    pub fn parts(&self) -> impl Iterator<Item = Self> {
        let part = |fill: &dyn Fn(&mut Self)| {
            let mut part = Self::default();
            fill(&mut part);
            part
        };
        let sets = groups(&self.attribute_sets, String::len)
            .map(move |it| part(&|part| part.attribute_sets = it.to_vec()));
        let hosts = groups(&self.jobs, Message::encoded_len)
            .map(move |it| part(&|part| part.jobs = it.to_vec()));
        let settled = groups(&self.settled, Message::encoded_len)
            .map(move |it| part(&|part| part.settled = it.to_vec()));
        [part(&|part| part.state.clone_from(&self.state))]
            .into_iter()
            .chain(sets)
            .chain(hosts)
            .chain(settled)
    }

    pub fn append(&mut self, part: Self) {
        self.state = self.state.take().or(part.state);
        self.attribute_sets.extend(part.attribute_sets);
        self.jobs.extend(part.jobs);
        self.settled.extend(part.settled);
    }
}

fn groups<T>(items: &[T], size: fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    let mut bytes = 0;
    items.split_inclusive(move |item| {
        bytes += size(item);
        let is_full = bytes >= PART_BYTES;
        bytes *= usize::from(!is_full);
        is_full
    })
}
