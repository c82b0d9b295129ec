//! What every rendering of a plan says.

mod block;
pub(crate) mod json;
pub(crate) mod stream;
pub(crate) mod text;

use std::fmt;

use crate::plan_file::{Action, Refresh, SavedPlan};

use crate::render::report::Report;
use crate::render::terminal::{Brevity, count};

#[derive(Clone, Copy)]
pub(crate) struct Showing {
    pub brevity: Brevity,
    pub sensitive: bool,
}

/// The drift report of a plan, in which any number of hosts may be silent.
pub(crate) fn report<'a>(plan: &SavedPlan, refresh: &'a Refresh<'a>) -> Report<'a> {
    Report::new(&plan.manifest, &refresh.outcomes, plan.tolerance())
}

/// Whether every step of the state was read.
pub(crate) fn is_complete(plan: &SavedPlan, refresh: &Refresh<'_>) -> bool {
    let is_whole = plan
        .manifest
        .state
        .as_ref()
        .is_some_and(|state| state.unselected == 0 && state.subjects.is_empty());
    is_whole && refresh.outcomes.counts().unread == 0
}

/// What a reviewer must know besides the changes and the unread steps, each as a title and its detail.
pub(crate) fn caveats(plan: &SavedPlan, refresh: &Refresh<'_>) -> Vec<(&'static str, String)> {
    let state = plan.manifest.state.clone().unwrap_or_default();
    let withheld = refresh
        .drift
        .iter()
        .filter(|drift| drift.edit.is_none())
        .count();
    let changes = plan.changes.iter().flatten();
    let uncertain = changes.filter(|it| it.uncertain.is_some()).count();
    let caveats = [
        (uncertain > 0).then(|| {
            (
                "Some changes are uncertain",
                format!("ignore_changes or only_if may prevent {}. Each says why.", count(uncertain, "change")),
            )
        }),
        (!plan.held_back.is_empty()).then(|| {
            (
                "Some steps would be skipped",
                format!(
                    "Their only_if is false, so Conn3x would leave their hosts as they are, and stop reading them: {}.",
                    Brevity { verbose: false }.names(&plan.held_back)
                ),
            )
        }),
        (!plan.selection.is_empty()).then(|| {
            (
                "This plan is partial",
                format!("It was made with {}, and says nothing of the other steps.", plan.selection),
            )
        }),
        (!plan.is_refreshed)
            .then(|| ("No host was read", "With --refresh=false, changes made on the hosts are not seen.".into())),
        (plan.unplanned > 0).then(|| {
            (
                "The --desired file is partial",
                format!("It plans nothing for {} of the state.", count(plan.unplanned, "step")),
            )
        }),
        state.serial_afterwards.map(|serial| {
            (
                "The state changed during the run",
                format!(
                    "Its serial moved from {} to {serial}, so this plan cannot be applied. Plan again.",
                    state.serial
                ),
            )
        }),
        (withheld > 0).then(|| {
            (
                "Some values were not fetched",
                format!(
                    "They were withheld or too large, so an apply leaves {} wholly as stored.",
                    count(withheld, "step")
                ),
            )
        }),
    ];
    caveats.into_iter().flatten().collect()
}

/// As OpenTofu counts: a replacement is one to add and one to destroy.
#[derive(Default)]
pub(crate) struct Tally {
    pub add: usize,
    pub change: usize,
    pub destroy: usize,
    pub replace: usize,
    pub import: usize,
    pub forget: usize,
}

impl Tally {
    pub(crate) fn of(plan: &SavedPlan) -> Self {
        let changes = || plan.changes.iter().flatten();
        let count = |action| changes().filter(|change| change.action() == action).count();
        let replace = count(Action::Replace);
        Self {
            add: count(Action::Create) + replace,
            change: count(Action::Update),
            destroy: count(Action::Delete) + replace,
            replace,
            import: changes()
                .filter(|change| change.importing.is_some())
                .count(),
            forget: count(Action::Forget),
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            add,
            change,
            destroy,
            import,
            forget,
            ..
        } = *self;
        let import = if import > 0 {
            format!("{import} to import, ")
        } else {
            String::new()
        };
        let forget = if forget > 0 {
            format!(", {forget} to forget")
        } else {
            String::new()
        };
        write!(
            f,
            "Plan: {import}{add} to add, {change} to change, {destroy} to destroy{forget}."
        )
    }
}
