//! Handlers, and other steps that run again when a revision in their `triggers` changes.
//!
//! A revision is random, so a stored trigger tells which step it watches. `dependencies` would not:
//! a handler depends on every step of its circuit.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::configuration::Configuration;
use super::lifecycle::Lifecycle;
use super::rules;
use crate::plan_file::change::{Action, Change, UNKNOWN};

/// Positions among the changes.
type ByHost = HashMap<String, Vec<usize>>;

pub(super) struct Revisions {
    /// The steps that have each stored revision.
    owners: HashMap<String, ByHost>,
    /// By resource, the steps that were stored before there were revisions.
    unrevised: HashMap<String, ByHost>,
    /// The steps whose revision Conn3x itself planned to change.
    planned: HashSet<usize>,
}

fn host(change: &Change) -> &str {
    change.name.host().unwrap_or_default()
}

pub(super) fn watches(change: &Change) -> bool {
    change.name.is_step() && change.before.is_some() && !change.sides("triggers").1.is_null()
}

fn gets_new_revision(change: &Change) -> bool {
    change.sides("revision").1 == UNKNOWN
}

impl Revisions {
    /// `changes` are as Conn3x planned them, in dependency order.
    pub(super) fn of(changes: &[Change]) -> Self {
        let mut revisions = Self {
            owners: HashMap::new(),
            unrevised: HashMap::new(),
            planned: HashSet::new(),
        };
        for (position, change) in changes
            .iter()
            .enumerate()
            .filter(|(_, change)| change.name.is_step())
        {
            let steps = match change
                .sides("revision")
                .0
                .as_str()
                .filter(|revision| !revision.is_empty())
            {
                Some(revision) => revisions.owners.entry(revision.to_owned()).or_default(),
                None => revisions
                    .unrevised
                    .entry(change.name.resource())
                    .or_default(),
            };
            steps
                .entry(host(change).to_owned())
                .or_default()
                .push(position);
            revisions
                .planned
                .extend(gets_new_revision(change).then_some(position));
        }
        revisions
    }

    /// Brings each step's `triggers` in line with the revisions, until no more follow.
    /// `lifecycles` has one for each change that `watches`, by position.
    pub(super) fn pass_on(
        &self,
        changes: &mut [Change],
        configuration: &Configuration,
        lifecycles: &HashMap<usize, Lifecycle>,
    ) {
        let watchers =
            Vec::from_iter((0..changes.len()).filter(|&position| watches(&changes[position])));
        for &position in &watchers {
            let (before, after) = changes[position].sides("triggers");
            let mut triggers = after.clone();
            self.restore(&mut triggers, before, &changes[position], changes);
            if set_triggers(&mut changes[position], triggers)
                && !changes[position].differs("triggers")
            {
                rules::untrigger(&mut changes[position], configuration);
            }
        }
        // In dependency order the first pass does it all, but a state may lack dependencies.
        let mut has_news = true;
        while std::mem::take(&mut has_news) {
            for &position in &watchers {
                let lifecycle = &lifecycles[&position];
                let Some(next) =
                    self.triggered(&changes[position], changes, configuration, lifecycle)
                else {
                    continue;
                };
                has_news |= next != changes[position];
                changes[position] = next;
            }
        }
    }

    /// `watcher` once the revisions that it watches have changed. None if that makes no difference.
    fn triggered(
        &self,
        watcher: &Change,
        changes: &[Change],
        configuration: &Configuration,
        lifecycle: &Lifecycle,
    ) -> Option<Change> {
        let planned = watcher.sides("triggers").1;
        let blanked = |will_change: fn(&Change) -> bool| {
            let changing = |position: usize| will_change(&changes[position]);
            let mut triggers = planned.clone();
            self.blank(&mut triggers, watcher, &changing);
            if self.watches_an_unrevised_change(watcher, &changing, configuration) {
                triggers = UNKNOWN.into();
            }
            triggers
        };
        let triggers = blanked(gets_new_revision);
        if triggers == *planned {
            return None;
        }
        let mut next = watcher.clone();
        set_triggers(&mut next, triggers);
        if let Ok(ignored) = &lifecycle.ignored {
            ignored.keep(&mut next, watcher);
        }
        if next.sides("triggers").1 == planned {
            return None;
        }
        rules::retrigger(&mut next, configuration);

        let is_certain = |it: &Change| gets_new_revision(it) && it.uncertain.is_none();
        let was_certain = watcher.action() == Action::Replace && watcher.uncertain.is_none();
        next.uncertain = match &lifecycle.ignored {
            _ if was_certain => None,
            Err(why) => Some(why.clone()),
            Ok(_) if blanked(is_certain) == *planned => {
                Some("the change to the step that it watches is uncertain".into())
            }
            Ok(_) => None,
        };
        rules::gate(&mut next, watcher, lifecycle);
        Some(next)
    }

    /// The steps that `watcher` means by this value: those of its own host, if several have it.
    fn meant(&self, value: &Value, watcher: &Change) -> Vec<usize> {
        let words = value.as_str().into_iter().flat_map(|text| {
            let parts = text
                .split(|c: char| !c.is_ascii_alphanumeric())
                .filter(move |part| part.len() == 16 && *part != text);
            parts.chain([text])
        });
        let owners = words.filter_map(|word| self.owners.get(word));
        let meant = owners.filter_map(|owners| {
            if owners.len() == 1 {
                owners.values().next()
            } else {
                owners.get(host(watcher))
            }
        });
        meant.flatten().copied().collect()
    }

    /// Makes unknown each revision that will change.
    fn blank(&self, value: &mut Value, watcher: &Change, changing: &dyn Fn(usize) -> bool) {
        match value {
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| self.blank(item, watcher, changing)),
            Value::Object(fields) => fields
                .values_mut()
                .for_each(|field| self.blank(field, watcher, changing)),
            _ if self
                .meant(value, watcher)
                .iter()
                .any(|&owner| changing(owner)) =>
            {
                *value = UNKNOWN.into()
            }
            _ => {}
        }
    }

    /// Puts back each revision that stays after all, since the host already has what the configuration wants.
    fn restore(&self, value: &mut Value, stored: &Value, watcher: &Change, changes: &[Change]) {
        match value {
            Value::Array(items) => items
                .iter_mut()
                .enumerate()
                .for_each(|(index, item)| self.restore(item, &stored[index], watcher, changes)),
            Value::Object(fields) => fields
                .iter_mut()
                .for_each(|(key, field)| self.restore(field, &stored[key], watcher, changes)),
            _ if value == UNKNOWN => {
                let owners = self.meant(stored, watcher);
                let stays = |&owner: &usize| {
                    !gets_new_revision(&changes[owner]) && changes[owner].after.is_some()
                };
                if owners.iter().all(stays)
                    && owners.iter().any(|owner| self.planned.contains(owner))
                {
                    value.clone_from(stored);
                }
            }
            _ => {}
        }
    }

    fn watches_an_unrevised_change(
        &self,
        watcher: &Change,
        changing: &dyn Fn(usize) -> bool,
        configuration: &Configuration,
    ) -> bool {
        if watcher.name.kind != "conn3x_service_action" || watcher.action() == Action::Replace {
            return false;
        }
        configuration
            .watched_by(&watcher.name.resource())
            .into_iter()
            .any(|resource| {
                let steps = self
                    .unrevised
                    .get(&resource)
                    .and_then(|steps| steps.get(host(watcher)));
                steps.into_iter().flatten().any(|&step| changing(step))
            })
    }
}

/// Whether they were different.
fn set_triggers(change: &mut Change, triggers: Value) -> bool {
    let is_new = *change.sides("triggers").1 != triggers;
    change
        .after
        .get_or_insert_default()
        .insert("triggers".into(), triggers);
    is_new
}
