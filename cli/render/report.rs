//! The drift report, as text for someone on call, and as JSON, Markdown and JUnit.

mod crowds;
mod entries;
mod file;
pub(crate) mod json;
mod junit;
mod markdown;
mod remedy;
mod text;
mod unread;
mod upgrades;

use std::collections::HashSet;

use anstyle::Style;
use muster_drift::words::count;
use muster_drift::{Conclusion, Difference, Excuses, Held, HostId, Outcomes, Tolerance};
use muster_proto::{Manifest, Reason, StateSummary, Step};

use crowds::Crowd;
use entries::Topics;
pub(crate) use file::{Format, ReportFile, Stage};
pub(crate) use unread::Block;

use super::terminal::{BOLD, Brevity, GREEN, YELLOW};

pub(crate) struct Report<'a> {
    outcomes: &'a Outcomes<'a>,
    held: Held<'a>,
    state: StateSummary,
    pub excuses: Excuses,
    pub conclusion: Conclusion,
}

impl<'a> Report<'a> {
    pub(crate) fn new(
        manifest: &Manifest,
        outcomes: &'a Outcomes<'a>,
        tolerance: Tolerance,
    ) -> Self {
        let excuses = tolerance.excuses(outcomes);
        Self {
            outcomes,
            held: outcomes.held(),
            state: manifest.state.clone().unwrap_or_default(),
            excuses,
            conclusion: outcomes.conclusion(excuses),
        }
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = &str> {
        self.outcomes.warnings.iter().copied()
    }

    fn is_partial(&self) -> bool {
        self.outcomes
            .gaps()
            .any(|(_, gap)| gap.unread.reason() == Reason::Cancelled)
    }

    fn unwaived(&self) -> impl Iterator<Item = &'a Step> {
        self.outcomes
            .drifted()
            .filter(|outcome| !outcome.is_waived())
            .map(|outcome| outcome.step)
    }

    fn has_upgrades(&self) -> bool {
        self.outcomes.differences().any(Difference::is_of_upgrade)
    }

    /// All drift but upgrades: what is listed one by one, and what is summed up.
    fn unexplained(&self, brevity: Brevity) -> (Topics<'a>, Vec<Crowd<'a>>) {
        let mut topics = entries::by_topic(self.outcomes, &self.held);
        let crowds = if self.has_upgrades() && !brevity.verbose {
            crowds::gather(&mut topics)
        } else {
            Vec::new()
        };
        (topics, crowds)
    }

    fn remedies(&self) -> Vec<(&'static str, String)> {
        remedy::remedies(self.unwaived(), self.has_upgrades())
    }

    /// Steps that state records as wrong, unless they have just been seen to change.
    fn out_of_sync(&self) -> impl Iterator<Item = &'a Step> {
        let settled = self
            .outcomes
            .steps
            .iter()
            .filter(|outcome| !outcome.has_drift());
        settled
            .map(|outcome| outcome.step)
            .filter(|step| !step.out_of_sync.is_empty())
    }

    fn moved(&self) -> Option<String> {
        let before = self.state.serial;
        let after = self.state.serial_afterwards?;
        Some(format!(
            "The state moved from serial {before} to {after} during the run, so drift may be an apply's own work. Run muster again."
        ))
    }

    /// Reasons not to take the report at its word.
    fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if self.is_partial() {
            caveats.push("Partial report: the run was stopped before every host was read.".into());
        }
        caveats.extend(self.moved());
        caveats
    }

    fn headline(&self) -> Option<(Style, String)> {
        let counts = self.outcomes.counts();
        let drifted = self.outcomes.drifted().count();
        let waived = drifted - self.unwaived().count();
        let found = format!("Drift found in {}", count(drifted, "resource"));
        let all_pass = self
            .outcomes
            .differences()
            .all(|it| self.excuses.let_pass(it));
        Some(match self.conclusion {
            _ if drifted > 0 && waived == drifted => (BOLD, format!("{found}, all waived.")),
            _ if drifted > 0 && all_pass => {
                (BOLD, format!("{found}, none severe enough for --fail-on."))
            }
            _ if waived > 0 => (YELLOW.bold(), format!("{found}, {waived} of them waived.")),
            _ if drifted > 0 => (YELLOW.bold(), format!("{found}.")),
            Conclusion::Incomplete if counts.unread == 0 => (
                YELLOW.bold(),
                "Nothing was read: the state skips every selected step.".into(),
            ),
            Conclusion::Incomplete | Conclusion::Drifted => return None,
            Conclusion::Clean if counts.unread > 0 => {
                let read = count(counts.unchanged, "step");
                let unread = count(counts.unread, "step");
                (
                    BOLD,
                    format!("No drift: none in the {read} read, but {unread} not read."),
                )
            }
            Conclusion::Clean => (GREEN.bold(), "No drift: the hosts match the state.".into()),
        })
    }

    fn coverage(&self) -> String {
        let muster_drift::Counts {
            unchanged,
            changed,
            gone,
            skipped,
            unread,
        } = self.outcomes.counts();
        let verdicts = [
            (unchanged, "unchanged"),
            (changed, "changed"),
            (gone, "gone"),
            (skipped, "skipped"),
            (unread, "unread"),
        ];
        let verdicts = verdicts
            .iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, word)| format!("{number} {word}"));
        let all = &self.outcomes.steps;
        let answered = all.iter().filter(|outcome| outcome.is_answered());
        format!(
            "Read {} of {} on {} of {}: {}.",
            unchanged + changed + gone,
            count(all.len(), "step"),
            hosts(answered.map(|outcome| outcome.step)).len(),
            count(hosts(all.iter().map(|outcome| outcome.step)).len(), "host"),
            Vec::from_iter(verdicts).join(", "),
        )
    }
}

/// The line that counts what a state holds besides the steps of the run.
pub(crate) fn left_out(state: &StateSummary) -> Option<String> {
    let kinds = [
        (state.unselected, "step", " outside the selection"),
        (state.other_providers, "resource", " of other providers"),
        (state.data_sources, "data source", ""),
        (state.deposed, "deposed object", ""),
    ];
    let present = kinds.into_iter().filter(|(number, ..)| *number > 0);
    let mut list =
        Vec::from_iter(present.map(|(number, noun, rest)| count(number as usize, noun) + rest));
    if !state.subjects.is_empty() {
        list.push(format!(
            "subjects other than {}",
            state.subjects.join(" and ")
        ));
    }
    (!list.is_empty()).then(|| format!("Not checked: {}.", list.join(", ")))
}

/// The names of these steps' hosts, each host once.
pub(crate) fn hosts<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    steps
        .into_iter()
        .filter(|step| seen.insert(HostId::of(step)))
        .map(Step::host_name)
        .collect()
}
