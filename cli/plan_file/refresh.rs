//! What was read, set against the prior state.

use std::collections::{BTreeMap, HashMap};

use anyhow::Context;
use muster_controller::Plan;
use muster_proto::{Attributes, Finding, StepResult, Verdict};
use muster_state::{Edit, Instance};

use crate::plan_file::change::{Action, Change, NOT_FETCHED};
use crate::plan_file::container::DAMAGED;
use crate::plan_file::saved::SavedPlan;

pub(crate) struct Refresh<'a> {
    pub verdicts: Plan<'a>,
    /// Of the whole prior state, sorted by address.
    pub instances: Vec<Instance<'a>>,
    /// Sorted by address.
    pub drift: Vec<Drift<'a>>,
}

pub(crate) struct Drift<'a> {
    pub change: Change,
    pub findings: &'a [Finding],
    /// None if a value was not fetched. Recording the rest would leave a hash without its content.
    pub edit: Option<Edit>,
}

impl<'a> Refresh<'a> {
    pub(crate) fn of(plan: &'a SavedPlan) -> anyhow::Result<Self> {
        let verdicts = Plan::assemble(&plan.manifest, &plan.results);
        let mut refresh = Self {
            verdicts,
            instances: plan.state.instances()?,
            drift: Vec::new(),
        };
        // The verdicts have had their secrets taken out.
        let answers: HashMap<&str, &StepResult> = plan
            .answers()
            .filter(|(_, answer)| !answer.changes.is_empty())
            .map(|(step, answer)| (step.address.as_str(), answer))
            .collect();
        for outcome in refresh
            .verdicts
            .outcomes
            .iter()
            .filter(|outcome| outcome.is_drift())
        {
            let instance = refresh.instance(&outcome.step.address).context(DAMAGED)?;
            let mut change = Change::none(instance);
            let edit = if outcome.verdict == Verdict::Gone {
                change.set_action(Action::Delete);
                change.after = None;
                Some(Edit::Remove)
            } else {
                let values = answers
                    .get(outcome.step.address.as_str())
                    .map(|answer| values(answer))
                    .unwrap_or_default();
                change.set_action(Action::Update);
                change.after.get_or_insert_default().extend(values.clone());
                (!values.is_empty() && values.values().all(|value| value != NOT_FETCHED))
                    .then_some(Edit::Set(values))
            };
            refresh.drift.push(Drift {
                change,
                findings: outcome.findings,
                edit,
            });
        }
        Ok(refresh)
    }

    pub(crate) fn instance(&self, address: &str) -> Option<&Instance<'a>> {
        find(&self.instances, address, |instance| instance.address())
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

fn values(answer: &StepResult) -> Attributes {
    let value = |json: Option<&str>| {
        json.and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or(NOT_FETCHED.into())
    };
    answer
        .changes
        .iter()
        .map(|change| (change.attribute.clone(), value(change.after.as_deref())))
        .collect()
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
