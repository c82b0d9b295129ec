//! What was read, set against the prior state.

use std::collections::BTreeMap;

use anyhow::Context;
use muster_drift::{Outcome, Outcomes};
use muster_proto::{Attributes, Verdict};
use muster_state::{Edit, Instance};

use super::change::{Action, Change, NOT_FETCHED};
use super::container::DAMAGED;
use super::recorded;
use super::saved::SavedPlan;

pub(crate) struct Refresh<'a> {
    pub outcomes: Outcomes<'a>,
    /// Of the whole prior state, sorted by address.
    pub instances: Vec<Instance<'a>>,
    /// Sorted by address.
    pub drift: Vec<Drift>,
    /// Then its steps are no instances, and `muster_baseline` records their drift.
    pub is_baseline: bool,
    /// Whether a step is unread for a cause that the plan does not excuse.
    pub has_errors: bool,
}

pub(crate) struct Drift {
    pub change: Change,
    /// None if a value was not fetched. Recording the rest would leave a hash without its content.
    pub edit: Option<Edit>,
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
        for outcome in refresh
            .outcomes
            .steps
            .iter()
            .filter(|outcome| outcome.has_drift())
        {
            if refresh.is_baseline {
                let change = recorded::change(&refresh.outcomes, outcome);
                let edit = Some(change.after.clone().map_or(Edit::Remove, Edit::Set));
                refresh.drift.push(Drift { change, edit });
                continue;
            }
            let instance = refresh.instance(&outcome.step.address).context(DAMAGED)?;
            let mut change = Change::none(instance);
            let edit = if outcome.verdict == Verdict::Gone {
                change.set_action(Action::Delete);
                change.after = None;
                Some(Edit::Remove)
            } else {
                let refreshed = refresh.outcomes.refreshed(outcome);
                let is_whole = !refreshed.is_empty() && refreshed.values().all(Option::is_some);
                let values = refreshed
                    .into_iter()
                    .map(|(name, value)| (name, value.unwrap_or(NOT_FETCHED.into())));
                let values = Attributes::from_iter(values);
                change.set_action(Action::Update);
                change.after.get_or_insert_default().extend(values.clone());
                is_whole.then_some(Edit::Set(values))
            };
            refresh.mark_secrets(&mut change);
            refresh.drift.push(Drift { change, edit });
        }
        Ok(refresh)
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
        find(&self.instances, address, |instance| instance.address())
    }

    /// What a step is after the refresh. None if the state does not have it.
    pub(crate) fn change_of(&self, outcome: &Outcome<'_>) -> Option<Change> {
        let step = outcome.step;
        match self.drift_of(&step.address) {
            Some(drift) => Some(drift.clone()),
            None if self.is_baseline => muster_baseline::holds(&step.resource)
                .then(|| recorded::change(&self.outcomes, outcome)),
            None => self.instance(&step.address).map(Change::none),
        }
    }

    pub(crate) fn drift_of(&self, address: &str) -> Option<&Change> {
        find(&self.drift, address, |drift| &drift.change.name.address).map(|drift| &drift.change)
    }

    /// What an apply does, by address.
    pub(crate) fn edits(&self) -> BTreeMap<String, Edit> {
        self.drift
            .iter()
            .filter_map(|drift| Some((drift.change.name.address.clone(), drift.edit.clone()?)))
            .collect()
    }
}

fn find<'a, T>(
    sorted: &'a [T],
    address: &str,
    address_of: impl Fn(&'a T) -> &'a str,
) -> Option<&'a T> {
    sorted
        .binary_search_by(|item| address_of(item).cmp(address))
        .ok()
        .map(|index| &sorted[index])
}
