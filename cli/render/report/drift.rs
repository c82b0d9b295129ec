//! The `Hosts` section: one entry for each distinct change of each step, the commonest first.

use std::cmp::Reverse;

use muster_controller::waiver::explain;
use muster_controller::{Outcome, Plan, Tone};
use muster_proto::Verdict;

use super::{Report, group_by, hosts};
use crate::render::terminal::{
    Brevity, CYAN, DIM, GREEN, PLAIN, Page, RED, YELLOW, count, shorten,
};

const MAX_VARIANTS: usize = 5;
pub(super) const MAX_LINES: usize = 40;
pub(super) const MAX_LINE_CHARS: usize = 300;

/// One step on all its hosts, or on those where it changed alike.
type Outcomes<'a> = Vec<&'a Outcome<'a>>;

pub(super) fn write(page: &mut Page, report: &Report<'_>, brevity: Brevity) {
    if report.drifted().next().is_some() {
        page.heading("Hosts");
        by_step(report.plan)
            .iter()
            .for_each(|outcomes| write_step(page, report, outcomes, brevity));
    }
}

pub(super) fn by_step<'a>(plan: &'a Plan<'a>) -> Vec<Outcomes<'a>> {
    group_by(&plan.outcomes, |it| (&it.step.resource, &it.step.item))
        .into_values()
        .collect()
}

/// The distinct changes of one step: the commonest first, and waived ones last.
pub(super) fn variants<'a>(report: &Report<'_>, outcomes: &[&'a Outcome<'a>]) -> Vec<Outcomes<'a>> {
    let drifted = outcomes
        .iter()
        .copied()
        .filter(|outcome| outcome.is_drift());
    let by_change = group_by(drifted, |it| {
        (
            it.verdict,
            it.describe().essence,
            report.note(it).map(explain),
        )
    });
    let mut variants = Vec::from_iter(by_change.into_values());
    variants.sort_by_key(|alike| {
        (
            report.is_waived(alike[0]),
            Reverse(alike.len()),
            &alike[0].step.address,
        )
    });
    variants
}

pub(super) fn word(drifted: &Outcome<'_>) -> &'static str {
    if drifted.verdict == Verdict::Gone {
        "gone"
    } else {
        "changed"
    }
}

fn write_step(page: &mut Page, report: &Report<'_>, outcomes: &[&Outcome<'_>], brevity: Brevity) {
    let variants = variants(report, outcomes);
    let (shown, hidden) = brevity.cut(&variants, MAX_VARIANTS);
    for alike in shown {
        write_variant(page, report, alike, outcomes.len(), brevity);
    }
    if !hidden.is_empty() {
        let others = hosts(&hidden.concat());
        let (address, names) = (outcomes[0].step.shared_address(), brevity.names(&others));
        page.line(
            YELLOW,
            format!(
                "  ~ {address}  drifted in other ways on {}",
                count(others.len(), "host")
            ),
        );
        page.line(DIM, format!("      {names}; --verbose shows each"));
    }

    // When most hosts changed, those that did not are the outliers.
    let unchanged: Vec<_> = outcomes
        .iter()
        .copied()
        .filter(|it| it.verdict == Verdict::Unchanged)
        .collect();
    if !unchanged.is_empty()
        && variants
            .first()
            .is_some_and(|commonest| commonest.len() > unchanged.len())
    {
        page.line(
            DIM,
            format!("    unchanged on {}", brevity.names(&hosts(&unchanged))),
        );
    }
}

fn write_variant(
    page: &mut Page,
    report: &Report<'_>,
    alike: &[&Outcome<'_>],
    total: usize,
    brevity: Brevity,
) {
    let (style, sign) = if alike[0].verdict == Verdict::Gone {
        (RED, '-')
    } else {
        (YELLOW, '~')
    };
    let (style, word) = (
        if report.is_waived(alike[0]) {
            CYAN
        } else {
            style
        },
        word(alike[0]),
    );
    if alike.len() == 1 || brevity.verbose {
        for outcome in alike {
            page.line(style, format!("  {sign} {}  {word}", outcome.step.address));
        }
    } else {
        let (address, names) = (alike[0].step.shared_address(), hosts(alike));
        let noun = if names.len() == alike.len() {
            "host"
        } else {
            "instance"
        };
        page.line(
            style,
            format!(
                "  {sign} {address}  {word} on {} of {total}",
                count(alike.len(), noun)
            ),
        );
        page.line(DIM, format!("      {}", brevity.names(&names)));
    }
    if let Some(note) = report.note(alike[0]) {
        page.line(style, format!("      {}", explain(note)));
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
        let most = if brevity.verbose {
            usize::MAX
        } else {
            MAX_LINE_CHARS
        };
        page.line(style, format!("      {}", shorten(&line.text, most)));
    }
    if !hidden.is_empty() {
        page.line(
            DIM,
            format!(
                "      and {} more; --verbose shows them",
                count(hidden.len(), "line")
            ),
        );
    }
}
