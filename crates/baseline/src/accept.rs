//! Writes reviewed differences into a baseline: the values that a plan holds, whatever the hosts have by now.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use muster_drift::collection::UNRECORDED;
use muster_drift::kinds::{self, ENTRIES};
use muster_drift::{Difference, Outcome, Outcomes};
use muster_proto::{Attributes, ChangeKind};
use serde_json::Value;

use crate::entry::{Entry, List};
use crate::format::version1;
use crate::log::{Action, Author, Changes, LogEntry};
use crate::model::{Baseline, Record};

pub struct Accepted {
    pub differences: usize,
    pub hosts: usize,
    /// Selected, and in the baseline already.
    pub known: usize,
    /// Not selected.
    pub left: usize,
    /// The subjects that are now recorded as absent.
    pub gone: BTreeSet<String>,
}

impl Baseline {
    /// `outcomes` were read against `planned`. This baseline may have moved on since, as long as each selected subject
    /// is recorded as it was then. After an error it is only fit to be dropped.
    pub fn accept(
        &mut self,
        planned: &Baseline,
        outcomes: &Outcomes<'_>,
        is_selected: impl Fn(&Difference<'_>) -> bool,
        author: Author,
    ) -> anyhow::Result<Accepted> {
        ensure!(
            self.lineage == planned.lineage,
            "it is for another baseline: its lineage is {}, and this one's is {}. Plan again, or name the right one with --state",
            planned.lineage,
            self.lineage
        );
        let (positions, planned_positions) = (self.positions(), planned.positions());
        let mut gone = BTreeSet::new();
        let mut changes = Changes::default();
        // Several entries may hold one subject.
        let [mut written, mut known, mut left] = [(); 3].map(|()| BTreeSet::new());
        for outcome in &outcomes.steps {
            let selected = Vec::from_iter(outcome.differences.iter().filter(|it| is_selected(it)));
            let others = outcome.differences.iter().filter(|it| !is_selected(it));
            left.extend(others.map(|it| (&it.step.host, it.subject())));
            if selected.is_empty() {
                continue;
            }
            let step = outcome.step;
            let stale = || {
                format!(
                    "it is stale: {} is not watched as it was. Plan again",
                    step.address
                )
            };
            let key = (
                List::of_resource(&step.resource).with_context(stale)?,
                step.item.clone(),
            );
            let then = planned_positions
                .get(step.host.as_str())
                .and_then(|&at| planned.hosts[at].record(&key));
            let then = then.with_context(stale)?;
            let host = &mut self.hosts[*positions.get(step.host.as_str()).with_context(stale)?];
            let position = host
                .position_of(&key)
                .filter(|&at| host.records[at].entry == then.entry);
            let record = &mut host.records[position.with_context(stale)?];

            let (before, now) = (Lookup::of(then), Lookup::of(record));
            let mut found = found(outcomes, outcome, &then.entry, &before);
            let mut patch = Attributes::new();
            for difference in selected {
                let subject = difference.subject();
                let name = difference
                    .delta
                    .element
                    .as_ref()
                    .map_or_else(|| then.entry.element_name(), |it| it.name.clone());
                let after = found
                    .remove(&name)
                    .with_context(|| format!("it lacks what was read of {subject}. Plan again"))?;
                if *now.get(&name) == after {
                    known.insert((&step.host, subject));
                    continue;
                }
                if now.get(&name) != before.get(&name) {
                    bail!(
                        "it is stale: the baseline has another value for {subject} on {} by now. Plan again",
                        step.host
                    );
                }
                if after.is_null() {
                    gone.insert(subject.to_owned());
                }
                patch.insert(name, after);
                changes.add(&step.host, format!("{subject} {}", difference.delta.change));
                written.insert((&step.host, subject));
            }
            record.elements = self.store.patched(key, &record.elements, patch);
        }
        self.log.push(LogEntry::new(
            self.next_serial(),
            Action::Accepted,
            author,
            changes,
        ));
        Ok(Accepted {
            differences: written.len(),
            hosts: BTreeSet::from_iter(written.iter().map(|(host, _)| host)).len(),
            known: known.len(),
            left: left.len(),
            gone,
        })
    }
}

/// A record's elements, without a copy of its base.
struct Lookup<'a> {
    shared: &'a Attributes,
    own: Attributes,
}

impl<'a> Lookup<'a> {
    fn of(record: &'a Record) -> Self {
        Self {
            shared: record.elements.base.elements(),
            own: record.elements.own(),
        }
    }

    fn get(&self, name: &str) -> &Value {
        self.own
            .get(name)
            .or(self.shared.get(name))
            .unwrap_or(&Value::Null)
    }
}

/// The elements that differ, as the host had them; null for one that it lacked.
fn found(
    outcomes: &Outcomes<'_>,
    outcome: &Outcome<'_>,
    entry: &Entry,
    before: &Lookup<'_>,
) -> Attributes {
    let mut refreshed = outcomes.refreshed(outcome);
    let mut elements = match (refreshed.remove(ENTRIES), entry.single()) {
        (Some(Some(Value::Object(patch))), _) => patch,
        (None, Some((_, kind))) => {
            let name = entry.element_name();
            let mut fields = before.get(&name).as_object().cloned().unwrap_or_default();
            refreshed.retain(|field, _| kinds::of(kind).fields.contains(&field.as_str()));
            // Content that was not fetched goes, since it would make every later diff wrong.
            fields.extend(
                refreshed
                    .into_iter()
                    .map(|(field, value)| (field, value.unwrap_or_default())),
            );
            fields.retain(|_, value| !value.is_null());
            let is_removed = outcome
                .differences
                .iter()
                .any(|it| it.delta.change == ChangeKind::Removed);
            Attributes::from_iter([(
                name,
                if is_removed {
                    Value::Null
                } else {
                    fields.into()
                },
            )])
        }
        _ => Attributes::new(),
    };
    // A plan that was made over format 1 has only that format's fields.
    for fields in elements.values_mut().filter_map(Value::as_object_mut) {
        let lacks_ids = entry.list.class() == "file" && !fields.contains_key("uid");
        if !fields.contains_key(UNRECORDED)
            && (lacks_ids || outcome.step.kind.starts_with("conn3x_"))
        {
            version1::mark_unrecorded(entry.list, fields);
        }
    }
    elements
}
