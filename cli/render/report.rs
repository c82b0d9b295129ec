//! The drift report, as text for someone on call, and as JSON, Markdown and JUnit.

mod deliver;
mod drift;
mod file;
mod json;
mod junit;
mod markdown;
mod remedy;
mod unread;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;

use anstyle::Style;
use jiff::Timestamp;
use muster_controller::waiver::{Waivers, waives};
use muster_controller::{Outcome, Plan};
use muster_proto::{Manifest, Reason, StateSummary, Verdict, WaiverNote};

pub(crate) use deliver::deliver;
pub(crate) use file::is_same_file;
pub(crate) use json::JsonFile;
pub(crate) use unread::Block;

use crate::Exit;
use crate::render::terminal::{BOLD, Brevity, CYAN, DIM, GREEN, PLAIN, Page, RED, YELLOW, count};
use crate::tolerance::Tolerance;

pub(crate) struct Report<'a> {
    plan: &'a Plan<'a>,
    state: StateSummary,
    /// Causes of unread steps that do not fail the run.
    excused: Vec<Reason>,
    /// What waivers say of drifted steps, by address.
    notes: HashMap<&'a str, WaiverNote>,
}

impl<'a> Report<'a> {
    pub(crate) fn new(manifest: &Manifest, plan: &'a Plan<'a>, tolerance: Tolerance) -> Self {
        Self {
            state: manifest.state.clone().unwrap_or_default(),
            excused: tolerance.excused(plan),
            plan,
            notes: HashMap::new(),
        }
    }

    fn with_waivers(self, waivers: &Waivers, now: Timestamp) -> Self {
        let judge = |it: &Outcome<'a>| {
            Some((
                it.step.address.as_str(),
                waivers.judge(it, now.as_millisecond())?,
            ))
        };
        Self {
            notes: self.drifted().filter_map(judge).collect(),
            ..self
        }
    }

    fn note(&self, outcome: &Outcome<'_>) -> Option<&WaiverNote> {
        self.notes.get(outcome.step.address.as_str())
    }

    fn is_waived(&self, outcome: &Outcome<'_>) -> bool {
        waives(self.note(outcome))
    }

    fn unwaived(&self) -> impl Iterator<Item = &Outcome<'a>> {
        self.drifted().filter(|outcome| !self.is_waived(outcome))
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = &str> {
        self.plan.warnings.iter().copied()
    }

    fn causes(&self) -> impl Iterator<Item = Reason> {
        self.plan
            .outcomes
            .iter()
            .filter_map(|outcome| Some(outcome.unread.as_ref()?.reason()))
    }

    pub(crate) fn excuses(&self, cause: Reason) -> bool {
        self.excused.contains(&cause)
    }

    fn is_partial(&self) -> bool {
        self.causes().any(|cause| cause == Reason::Cancelled)
    }

    fn drifted(&self) -> impl Iterator<Item = &Outcome<'a>> {
        self.plan
            .outcomes
            .iter()
            .filter(|outcome| outcome.is_drift())
    }

    /// Steps that state records as wrong, unless they have just been seen to change.
    fn out_of_sync(&self) -> impl Iterator<Item = &Outcome<'a>> {
        self.plan
            .outcomes
            .iter()
            .filter(|outcome| !outcome.is_drift() && !outcome.step.out_of_sync.is_empty())
    }

    pub(crate) fn exit(&self) -> Exit {
        if self.causes().any(|cause| !self.excuses(cause)) {
            Exit::Failed
        } else if self.unwaived().next().is_some() {
            Exit::Drift
        } else {
            Exit::Clean
        }
    }

    pub(crate) fn text(&self, brevity: Brevity) -> Page {
        let mut page = Page::default();
        self.caveats()
            .iter()
            .for_each(|caveat| page.line(RED.bold(), caveat));
        if let Some((style, headline)) = self.headline() {
            page.line(style, headline);
        }
        drift::write(&mut page, self, brevity);
        self.write_out_of_sync(&mut page, brevity);
        self.write_unread(&mut page, brevity);
        page.gap();
        self.write_coverage(&mut page);
        for (sentence, command) in remedy::remedies(self.unwaived().map(|outcome| outcome.step)) {
            page.gap();
            page.line(PLAIN, sentence);
            page.line(CYAN, format!("  {command}"));
        }
        page
    }

    pub(crate) fn unread_blocks(&self, brevity: Brevity) -> Vec<Block> {
        unread::blocks(self.plan, brevity)
    }

    pub(crate) fn write_unread(&self, page: &mut Page, brevity: Brevity) {
        self.unread_blocks(brevity)
            .iter()
            .for_each(|block| block.write(page, self.excuses(block.cause)));
        for (agent, missed) in &self.plan.missed_by {
            let hosts = Vec::from_iter(missed.iter().copied());
            page.gap();
            page.line(
                YELLOW.bold(),
                format!(
                    "Warning: Agent {agent} could not reach {}",
                    count(hosts.len(), "host")
                ),
            );
            page.line(
                PLAIN,
                format!(
                    "  Another agent of its zone read them: {}",
                    brevity.names(&hosts)
                ),
            );
            page.line(
                PLAIN,
                format!("  Check the routes and the firewall of {agent}."),
            );
        }
    }

    fn moved(&self) -> Option<String> {
        let (before, after) = (self.state.serial, self.state.serial_afterwards?);
        Some(format!(
            "The state moved from serial {before} to {after} during the run, so drift may be an apply's own work. Run muster again."
        ))
    }

    /// Reasons not to take the report at its word.
    fn caveats(&self) -> Vec<String> {
        let partial = self
            .is_partial()
            .then(|| "Partial report: the run was stopped before every host was read.".into());
        partial.into_iter().chain(self.moved()).collect()
    }

    fn headline(&self) -> Option<(Style, String)> {
        let (counts, unwaived) = (self.plan.counts(), self.unwaived().count());
        let drifted = counts.changed + counts.gone;
        let (found, read) = (
            format!("Drift found in {}", count(drifted, "resource")),
            count(counts.unchanged, "step"),
        );
        Some(match self.exit() {
            _ if drifted > 0 && unwaived == 0 => (BOLD, format!("{found}, all waived.")),
            _ if drifted > unwaived => (
                YELLOW.bold(),
                format!("{found}, {} of them waived.", drifted - unwaived),
            ),
            _ if drifted > 0 => (YELLOW.bold(), format!("{found}.")),
            Exit::Failed | Exit::Drift => return None,
            Exit::Clean if counts.unread > 0 => (
                BOLD,
                format!(
                    "No drift: none in the {read} read, but {} not read.",
                    count(counts.unread, "step")
                ),
            ),
            Exit::Clean if counts.unchanged == 0 => (
                BOLD,
                "No drift: the state has no host steps to read.".into(),
            ),
            Exit::Clean => (GREEN.bold(), "No drift: the hosts match the state.".into()),
        })
    }

    fn write_out_of_sync(&self, page: &mut Page, brevity: Brevity) {
        let groups = group_by(self.out_of_sync(), |it| {
            (&it.step.resource, &it.step.item, &it.step.out_of_sync)
        });
        if !groups.is_empty() {
            page.heading("Already out of sync in the state (not counted as drift)");
        }
        for ((_, _, reason), outcomes) in groups {
            match outcomes[..] {
                [only] => page.line(PLAIN, format!("  ! {}  {reason}", only.step.address)),
                _ => {
                    let hosts = hosts(&outcomes);
                    let address = outcomes[0].step.shared_address();
                    page.line(
                        PLAIN,
                        format!("  ! {address}  {reason}, on {}", count(hosts.len(), "host")),
                    );
                    page.line(DIM, format!("      {}", brevity.names(&hosts)));
                }
            }
        }
    }

    pub(crate) fn write_coverage(&self, page: &mut Page) {
        page.line(PLAIN, self.coverage());
        if let Some(left_out) = left_out(&self.state) {
            page.line(DIM, left_out);
        }
    }

    fn coverage(&self) -> String {
        let counts = self.plan.counts();
        let is_read =
            |outcome: &&Outcome<'_>| outcome.is_drift() || outcome.verdict == Verdict::Unchanged;
        let read: Vec<_> = self.plan.outcomes.iter().filter(is_read).collect();
        let all: Vec<_> = self.plan.outcomes.iter().collect();
        let tally = nonzero([
            (counts.unchanged, format!("{} unchanged", counts.unchanged)),
            (counts.changed, format!("{} changed", counts.changed)),
            (counts.gone, format!("{} gone", counts.gone)),
            (counts.skipped, format!("{} skipped", counts.skipped)),
            (counts.unread, format!("{} unread", counts.unread)),
        ]);
        let (steps, all_hosts) = (count(all.len(), "step"), count(hosts(&all).len(), "host"));
        let tally = tally.map(|tally| format!(": {tally}")).unwrap_or_default();
        format!(
            "Read {} of {steps} on {} of {all_hosts}{tally}.",
            read.len(),
            hosts(&read).len()
        )
    }
}

/// The line that counts what a state holds besides the steps of the run.
pub(crate) fn left_out(state: &StateSummary) -> Option<String> {
    let counted = |number: u64, noun: &str, suffix: &str| {
        (number as usize, count(number as usize, noun) + suffix)
    };
    let list = nonzero([
        counted(state.unselected, "step", " outside the selection"),
        counted(state.other_providers, "resource", " of other providers"),
        counted(state.data_sources, "data source", ""),
        counted(state.deposed, "deposed object", ""),
    ]);
    list.map(|list| format!("Not checked: {list}."))
}

fn nonzero<const N: usize>(items: [(usize, String); N]) -> Option<String> {
    let texts: Vec<String> = items
        .into_iter()
        .filter(|(number, _)| *number > 0)
        .map(|(_, text)| text)
        .collect();
    (!texts.is_empty()).then(|| texts.join(", "))
}

pub(crate) fn group_by<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    mut key: impl FnMut(&T) -> K,
) -> BTreeMap<K, Vec<T>> {
    let mut groups: BTreeMap<K, Vec<T>> = BTreeMap::new();
    for item in items {
        groups.entry(key(&item)).or_default().push(item);
    }
    groups
}

pub(crate) fn distinct<T: Copy + Eq + Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items
        .into_iter()
        .filter(|item| seen.insert(*item))
        .collect()
}

fn hosts<'a>(outcomes: &[&Outcome<'a>]) -> Vec<&'a str> {
    distinct(outcomes.iter().map(|outcome| outcome.step.host_name()))
}
