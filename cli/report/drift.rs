//! The `Hosts` section: one entry for each distinct change of each step, the commonest first.

use std::cmp::Reverse;

use muster_controller::{Outcome, Plan, Tone};
use muster_proto::Verdict;

use super::{group_by, hosts, shared_address};
use crate::terminal::{Brevity, CYAN, DIM, GREEN, PLAIN, Page, RED, YELLOW, count};

const MAX_VARIANTS: usize = 5;
const MAX_LINES: usize = 40;
const MAX_LINE_CHARS: usize = 300;

pub(super) fn write(page: &mut Page, plan: &Plan<'_>, brevity: Brevity) {
    if !plan.outcomes.iter().any(Outcome::is_drift) {
        return;
    }
    page.heading("Hosts");
    for outcomes in group_by(&plan.outcomes, |it| (&it.step.resource, &it.step.item)).values() {
        write_step(page, outcomes, brevity);
    }
}

/// `outcomes` are those of one step on all its hosts.
fn write_step(page: &mut Page, outcomes: &[&Outcome<'_>], brevity: Brevity) {
    let drifted = outcomes.iter().copied().filter(|outcome| outcome.is_drift());
    let by_change = group_by(drifted, |outcome| (outcome.verdict, outcome.describe().essence));
    let mut variants: Vec<Vec<&Outcome<'_>>> = by_change.into_values().collect();
    variants.sort_by_key(|alike| (Reverse(alike.len()), &alike[0].step.address));

    let (shown, hidden) = brevity.cut(&variants, MAX_VARIANTS);
    for alike in shown {
        write_variant(page, alike, outcomes.len(), brevity);
    }
    if !hidden.is_empty() {
        let others = hosts(&hidden.concat());
        let (address, names) = (shared_address(outcomes[0].step), brevity.names(&others));
        page.line(YELLOW, format!("  ~ {address}  drifted in other ways on {}", count(others.len(), "host")));
        page.line(DIM, format!("      {names}; --verbose shows each"));
    }

    // When most hosts changed, those that did not are the outliers.
    let unchanged: Vec<_> = outcomes.iter().copied().filter(|it| it.verdict == Verdict::Unchanged).collect();
    if !unchanged.is_empty() && variants.first().is_some_and(|commonest| commonest.len() > unchanged.len()) {
        page.line(DIM, format!("    unchanged on {}", brevity.names(&hosts(&unchanged))));
    }
}

fn write_variant(page: &mut Page, alike: &[&Outcome<'_>], total: usize, brevity: Brevity) {
    let (style, sign, word) = match alike[0].verdict {
        Verdict::Gone => (RED, '-', "gone"),
        _ => (YELLOW, '~', "changed"),
    };
    if alike.len() == 1 || brevity.verbose {
        for outcome in alike {
            page.line(style, format!("  {sign} {}  {word}", outcome.step.address));
        }
    } else {
        let (address, names) = (shared_address(alike[0].step), hosts(alike));
        let noun = if names.len() == alike.len() { "host" } else { "instance" };
        page.line(style, format!("  {sign} {address}  {word} on {} of {total}", count(alike.len(), noun)));
        page.line(DIM, format!("      {}", brevity.names(&names)));
    }

    let lines = alike[0].describe().lines;
    let (shown, hidden) = brevity.cut(&lines, MAX_LINES);
    for line in shown {
        let style = match line.tone {
            Tone::Plain => PLAIN,
            Tone::Removed => RED,
            Tone::Added => GREEN,
            Tone::Position => CYAN,
        };
        match line.text.char_indices().nth(MAX_LINE_CHARS).filter(|_| !brevity.verbose) {
            Some((end, _)) => page.line(style, format!("      {}...", &line.text[..end])),
            None => page.line(style, format!("      {}", line.text)),
        }
    }
    if !hidden.is_empty() {
        page.line(DIM, format!("      and {} more; --verbose shows them", count(hidden.len(), "line")));
    }
}
