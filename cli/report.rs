//! The drift report, as text for someone on call and as JSON.

mod deliver;
mod drift;
mod json;
mod remedy;
mod unread;

use std::collections::{BTreeMap, HashSet};
use std::hash::Hash;

use muster_controller::{Outcome, Plan};
use muster_proto::{Cause, HostResult, Manifest, StateSummary, Step, Verdict};

pub(crate) use deliver::deliver;

use crate::Exit;
use crate::terminal::{BOLD, Brevity, CYAN, DIM, GREEN, PLAIN, Page, RED, YELLOW, count};
use crate::tolerance::Tolerance;

pub(crate) struct Report<'a> {
    plan: Plan<'a>,
    state: StateSummary,
    /// Causes of unread steps that do not fail the run.
    excused: Vec<Cause>,
}

impl<'a> Report<'a> {
    pub(crate) fn new(manifest: &'a Manifest, results: &'a [HostResult], tolerance: Tolerance) -> Self {
        let plan = Plan::assemble(manifest, results);
        Self { state: manifest.state.clone().unwrap_or_default(), excused: tolerance.excused(&plan), plan }
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = &str> {
        self.plan.warnings.iter().copied()
    }

    fn causes(&self) -> impl Iterator<Item = Cause> {
        self.plan.outcomes.iter().filter_map(|outcome| Some(outcome.unread.as_ref()?.cause()))
    }

    fn is_partial(&self) -> bool {
        self.causes().any(|cause| cause == Cause::Cancelled)
    }

    fn drifted(&self) -> impl Iterator<Item = &Outcome<'a>> {
        self.plan.outcomes.iter().filter(|outcome| outcome.is_drift())
    }

    /// Steps that state records as wrong, unless they have just been seen to change.
    fn out_of_sync(&self) -> impl Iterator<Item = &Outcome<'a>> {
        self.plan.outcomes.iter().filter(|outcome| !outcome.is_drift() && !outcome.step.out_of_sync.is_empty())
    }

    pub(crate) fn exit(&self) -> Exit {
        if self.causes().any(|cause| !self.excused.contains(&cause)) {
            Exit::Failed
        } else if self.drifted().next().is_some() {
            Exit::Drift
        } else {
            Exit::Clean
        }
    }

    pub(crate) fn text(&self, brevity: Brevity) -> Page {
        let mut page = Page::default();
        self.headline(&mut page);
        drift::write(&mut page, &self.plan, brevity);
        self.write_out_of_sync(&mut page, brevity);
        for block in unread::blocks(&self.plan, brevity) {
            page.gap();
            match self.excused.contains(&block.cause) {
                true => page.line(YELLOW.bold(), format!("Warning: {}", block.title)),
                false => page.line(RED.bold(), format!("Error: {}", block.title)),
            }
            block.lines.iter().for_each(|line| page.line(PLAIN, format!("  {line}")));
        }
        for (agent, missed) in &self.plan.missed_by {
            let hosts = Vec::from_iter(missed.iter().copied());
            page.gap();
            page.line(YELLOW.bold(), format!("Warning: Agent {agent} could not reach {}", count(hosts.len(), "host")));
            page.line(PLAIN, format!("  Another agent of its zone read them: {}", brevity.names(&hosts)));
            page.line(PLAIN, format!("  Check the routes and the firewall of {agent}."));
        }
        page.gap();
        self.coverage(&mut page);
        if let Some(options) = remedy::options(self.drifted().map(|outcome| outcome.step)) {
            page.gap();
            page.line(PLAIN, "Run conn3x plan to see what Conn3x would change. To put the drift back:");
            page.line(CYAN, format!("  conn3x apply{options}"));
        }
        page
    }

    fn headline(&self, page: &mut Page) {
        let counts = self.plan.counts();
        if self.is_partial() {
            page.line(RED.bold(), "Partial report: the run was stopped before every host was read.");
        }
        let read = count(counts.unchanged, "step");
        match self.exit() {
            _ if counts.changed + counts.gone > 0 => {
                page.line(
                    YELLOW.bold(),
                    format!("Drift found in {}.", count(counts.changed + counts.gone, "resource")),
                );
            }
            Exit::Failed | Exit::Drift => {}
            Exit::Clean if counts.unread > 0 => {
                page.line(
                    BOLD,
                    format!("No drift: none in the {read} read, but {} not read.", count(counts.unread, "step")),
                );
            }
            Exit::Clean if counts.unchanged == 0 => page.line(BOLD, "No drift: the state has no host steps to read."),
            Exit::Clean => page.line(GREEN.bold(), "No drift: the hosts match the state."),
        }
    }

    fn write_out_of_sync(&self, page: &mut Page, brevity: Brevity) {
        let groups = group_by(self.out_of_sync(), |it| (&it.step.resource, &it.step.item, &it.step.out_of_sync));
        if !groups.is_empty() {
            page.heading("Already out of sync in the state (not counted as drift)");
        }
        for ((_, _, reason), outcomes) in groups {
            match outcomes[..] {
                [only] => page.line(PLAIN, format!("  ! {}  {reason}", only.step.address)),
                _ => {
                    let hosts = hosts(&outcomes);
                    let address = shared_address(outcomes[0].step);
                    page.line(PLAIN, format!("  ! {address}  {reason}, on {}", count(hosts.len(), "host")));
                    page.line(DIM, format!("      {}", brevity.names(&hosts)));
                }
            }
        }
    }

    fn coverage(&self, page: &mut Page) {
        let counts = self.plan.counts();
        let is_read = |outcome: &&Outcome<'_>| outcome.is_drift() || outcome.verdict == Verdict::Unchanged;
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
        page.line(PLAIN, format!("Read {} of {steps} on {} of {all_hosts}{tally}.", read.len(), hosts(&read).len()));
        if let Some(left_out) = left_out(&self.state) {
            page.line(DIM, left_out);
        }
    }
}

/// The line that counts what a state holds besides the steps of the run.
pub(crate) fn left_out(state: &StateSummary) -> Option<String> {
    let counted = |number: u64, noun: &str, suffix: &str| (number as usize, count(number as usize, noun) + suffix);
    let list = nonzero([
        counted(state.unselected, "step", " outside the selection"),
        counted(state.other_providers, "resource", " of other providers"),
        counted(state.data_sources, "data source", ""),
        counted(state.deposed, "deposed object", ""),
    ]);
    list.map(|list| format!("Not checked: {list}."))
}

fn nonzero<const N: usize>(items: [(usize, String); N]) -> Option<String> {
    let texts: Vec<String> = items.into_iter().filter(|(number, _)| *number > 0).map(|(_, text)| text).collect();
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
    items.into_iter().filter(|item| seen.insert(*item)).collect()
}

/// What to call a step's host. A malformed step may name none.
pub(crate) fn host_name(step: &Step) -> &str {
    if step.host.is_empty() { &step.address } else { &step.host }
}

fn hosts<'a>(outcomes: &[&Outcome<'a>]) -> Vec<&'a str> {
    distinct(outcomes.iter().map(|outcome| host_name(outcome.step)))
}

/// An address that stands for a step on many hosts.
fn shared_address(step: &Step) -> String {
    match step.item.as_str() {
        "" => format!("{}[*]", step.resource),
        item => format!("{}[\"*/{item}\"]", step.resource),
    }
}
