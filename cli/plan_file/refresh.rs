//! What was read, set against the prior state.

use std::collections::BTreeMap;

use anyhow::ensure;
use muster_drift::{Outcome, Outcomes};
use muster_proto::{Attributes, Verdict};
use muster_state::{Edit, Instance, Name};

use super::change::{Action, Change, NOT_FETCHED};
use super::container::DAMAGED;
use super::recorded;
use super::saved::SavedPlan;

pub(crate) struct Refresh<'a> {
    pub outcomes: Outcomes<'a>,
    /// Of the whole prior state, sorted by address.
    pub instances: Vec<Instance<'a>>,
    /// Sorted by address.
    pub drift: Vec<Drift<'a>>,
    /// Then its steps are no instances, and `muster_baseline` records their drift.
    pub is_baseline: bool,
    /// Whether a step is unread for a cause that the plan does not excuse.
    pub has_errors: bool,
}

/// A step that has drifted. Its `Change` is large, so that is made when it is needed.
pub(crate) struct Drift<'a> {
    pub address: &'a str,
    /// None if a value was not fetched. Recording the rest would leave a hash without its content.
    pub edit: Option<Edit>,
}

/// Whether a baseline's step stands for something that it holds.
fn is_recorded(outcome: &Outcome<'_>) -> bool {
    outcome.has_drift() || muster_baseline::holds(&outcome.step.resource)
}

impl<'a> Refresh<'a> {
    pub(crate) fn of(plan: &'a SavedPlan) -> anyhow::Result<Self> {
        let outcomes = Outcomes::assemble(&plan.manifest, &plan.results);
        let excuses = plan.tolerance().excuses(&outcomes);
        let has_errors = plan.is_refreshed
            && outcomes
                .gaps()
                .any(|(_, gap)| !excuses.cover(gap.unread.reason()));
        let mut refresh = Self {
            has_errors,
            outcomes,
            instances: plan.state.instances()?,
            drift: Vec::new(),
            is_baseline: muster_baseline::is_baseline(&plan.state),
        };
        let drift = refresh.outcomes.drifted().map(|outcome| {
            let address = outcome.step.address.as_str();
            ensure!(
                refresh.is_baseline || refresh.instance(address).is_some(),
                DAMAGED
            );
            Ok(Drift {
                address,
                edit: refresh.edit(outcome),
            })
        });
        refresh.drift = drift.collect::<anyhow::Result<_>>()?;
        Ok(refresh)
    }

    fn edit(&self, outcome: &Outcome<'_>) -> Option<Edit> {
        if self.is_baseline {
            let after = recorded::change(&self.outcomes, outcome).after;
            return Some(after.map_or(Edit::Remove, Edit::Set));
        }
        if outcome.verdict == Verdict::Gone {
            return Some(Edit::Remove);
        }
        let refreshed = self.outcomes.refreshed(outcome).into_iter();
        let values: Option<Attributes> = refreshed
            .map(|(name, value)| Some((name, value?)))
            .collect();
        values.filter(|values| !values.is_empty()).map(Edit::Set)
    }

    /// Each step that has drifted, with its change, by address.
    pub(crate) fn changes(&self) -> impl Iterator<Item = (&Outcome<'a>, Change)> {
        self.outcomes
            .drifted()
            .filter_map(|outcome| Some((outcome, self.change_of(outcome)?)))
    }

    /// Marks what the step's own marks leave open: a file that another step keeps secret, and any value that
    /// holds a secret. A plan's format can only hide an attribute whole.
    pub(crate) fn mark_secrets(&self, change: &mut Change) {
        if let Some(outcome) = self.outcomes.of_step(&change.name.address) {
            change.mark_sensitive(outcome.step.sensitive.clone());
        }
        let redactor = self.outcomes.redactor();
        let holds_secret = |name: &&str| {
            <[_; 2]>::from(change.sides(name))
                .into_iter()
                .any(|it| redactor.finds_in(it))
        };
        let names = Vec::from_iter(
            change
                .attribute_names()
                .into_iter()
                .filter(holds_secret)
                .map(str::to_owned),
        );
        change.sensitive.extend(names);
    }

    pub(crate) fn instance(&self, address: &str) -> Option<&Instance<'a>> {
        let position = self
            .instances
            .binary_search_by_key(&address, Instance::address);
        position.ok().map(|position| &self.instances[position])
    }

    /// None if the state does not have the step.
    pub(crate) fn name_of(&self, outcome: &Outcome<'_>) -> Option<Name> {
        match self.is_baseline {
            true => is_recorded(outcome).then(|| recorded::name(outcome.step)),
            false => self.instance(&outcome.step.address).map(Instance::name),
        }
    }

    /// What a step is after the refresh, with its secrets marked. None if the state does not have it.
    pub(crate) fn change_of(&self, outcome: &Outcome<'_>) -> Option<Change> {
        let mut change = match self.is_baseline {
            true => is_recorded(outcome).then(|| recorded::change(&self.outcomes, outcome))?,
            false => self.refreshed(self.instance(&outcome.step.address)?, outcome),
        };
        self.mark_secrets(&mut change);
        Some(change)
    }

    fn refreshed(&self, instance: &Instance<'_>, outcome: &Outcome<'_>) -> Change {
        let mut change = Change::none(instance);
        if !outcome.has_drift() {
            return change;
        }
        if outcome.verdict == Verdict::Gone {
            change.set_action(Action::Delete);
            change.after = None;
        } else {
            let refreshed = self.outcomes.refreshed(outcome).into_iter();
            let values = refreshed.map(|(name, value)| (name, value.unwrap_or(NOT_FETCHED.into())));
            change.set_action(Action::Update);
            change.after.get_or_insert_default().extend(values);
        }
        change
    }

    pub(crate) fn drift_of(&self, address: &str) -> Option<Change> {
        self.change_of(self.outcomes.of_step(address).filter(|it| it.has_drift())?)
    }

    /// What an apply does, by address.
    pub(crate) fn edits(&self) -> BTreeMap<String, Edit> {
        self.drift
            .iter()
            .filter_map(|drift| Some((drift.address.to_owned(), drift.edit.clone()?)))
            .collect()
    }
}
