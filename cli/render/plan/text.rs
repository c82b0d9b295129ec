//! A plan as text, in OpenTofu's manner.

use std::collections::HashMap;

use crate::plan_file::{Action, Change, Refresh, SavedPlan};
use crate::render::{distinct, group_by};
use anstyle::Style;
use muster_drift::{Finding, change_digest};
use serde_json::json;

use super::block;
use super::{Showing, Tally, caveats};
use crate::render::report::Report;
use crate::render::terminal::{BOLD, Brevity, DIM, GREEN, PLAIN, Page, RED, YELLOW, count};

pub(crate) fn page(
    plan: &SavedPlan,
    refresh: &Refresh<'_>,
    report: &Report<'_>,
    showing: Showing,
) -> Page {
    let mut page = Page::default();
    let counts = refresh.outcomes.counts();
    if plan.is_refreshed && counts.unread > 0 {
        let style = if refresh.has_errors { RED } else { YELLOW };
        page.line(
            style.bold(),
            format!(
                "This plan is incomplete: {} not read, and left as stored.",
                count(counts.unread, "step")
            ),
        );
    }
    if !refresh.drift.is_empty() && refresh.is_baseline {
        // As in a report, with the causes that `accept` selects by.
        report.write_drift(&mut page, showing.brevity);
    } else if !refresh.drift.is_empty() {
        page.heading("Note: Objects have changed outside of Conn3x");
        let entries = refresh
            .changes()
            .map(|(outcome, change)| (change, outcome.differences[0].delta.findings.as_slice()));
        write_changes(&mut page, entries, drift_heading, showing);
    } else if counts.unchanged + counts.unread == 0 {
        page.line(
            BOLD,
            "Nothing was read: the state has no host step, or skips them all.",
        );
    } else if super::is_complete(plan, refresh) {
        page.line(
            GREEN.bold(),
            if plan.changes.is_some() {
                "No drift: the hosts match the state."
            } else {
                "No changes. The hosts still match the state."
            },
        );
    } else if plan.is_refreshed {
        page.line(
            BOLD,
            format!(
                "No drift in the {} that could be read.",
                count(counts.unchanged, "step")
            ),
        );
    }
    match plan.changes.as_deref() {
        Some([]) if !plan.held_back.is_empty() => {
            page.heading("Conn3x would change no host, going by what was read.")
        }
        Some([]) => page.heading("Conn3x would change nothing, going by what was read."),
        Some(changes) => {
            page.heading("Conn3x would perform the following actions:");
            write_changes(
                &mut page,
                changes.iter().map(|change| (change.clone(), &[][..])),
                action_heading,
                showing,
            );
            write_tally(&mut page, plan, showing.brevity);
        }
        None => {}
    }

    if plan.is_refreshed {
        report.write_unread(&mut page, showing.brevity);
    }
    for (title, detail) in caveats(plan, refresh) {
        page.gap();
        page.line(YELLOW.bold(), format!("Warning: {title}"));
        page.line(PLAIN, format!("  {detail}"));
    }
    page.gap();
    report.write_coverage(&mut page);
    let serial = plan.manifest.state.as_ref().map_or(0, |state| state.serial);
    page.line(
        DIM,
        format!(
            "Planned at {:.0}, from serial {serial} of {}.",
            plan.started, plan.source
        ),
    );
    if !refresh.drift.is_empty() || plan.has_desired_changes() {
        page.gap();
        page.line(
            PLAIN,
            "This is a refresh-only plan: applying it records the drift in the state, and changes no host.",
        );
    }
    page
}

/// The same change to one step on many hosts has every address, over one body.
fn write_changes<'a>(
    page: &mut Page,
    entries: impl Iterator<Item = (Change, &'a [Finding])>,
    heading: fn(&Change) -> String,
    showing: Showing,
) {
    let mut groups: Vec<Group<'_>> = Vec::new();
    let mut positions = HashMap::new();
    for (change, findings) in entries {
        let digest = change_digest(&json!(change.before), &json!(change.after));
        let found = Vec::from_iter(
            findings
                .iter()
                .map(|it| (&it.name, &it.expected, &it.found)),
        );
        let key = (
            change.name.resource(),
            change.action(),
            digest,
            found,
            change.sensitive.clone(),
        );
        let lines = heading_lines(&change, &heading(&change));
        let position = *positions.entry(key).or_insert_with(|| {
            groups.push(Group {
                first: change,
                findings,
                headings: Vec::new(),
            });
            groups.len() - 1
        });
        groups[position].headings.push(lines);
    }
    for Group {
        first,
        findings,
        headings,
    } in groups
    {
        page.gap();
        for (style, text) in headings.iter().flatten() {
            page.line(*style, text);
        }
        if headings.len() > 1 {
            page.line(
                DIM,
                format!(
                    "  # (the same change to these {}; unchanged values are those of the first)",
                    headings.len()
                ),
            );
        }
        for line in block::lines(&first, findings, showing) {
            page.line(line.style, &line.text);
        }
    }
}

/// Changes that are alike.
struct Group<'a> {
    first: Change,
    findings: &'a [Finding],
    /// The lines that name each of them.
    headings: Vec<Vec<(Style, String)>>,
}

fn heading_lines(change: &Change, heading: &str) -> Vec<(Style, String)> {
    let deposed = change
        .deposed
        .as_ref()
        .map(|key| format!(" (deposed object {key})"))
        .unwrap_or_default();
    let is_drastic = matches!(change.action(), Action::Delete | Action::Replace);
    let mut lines = vec![(
        if is_drastic { RED.bold() } else { BOLD },
        format!("  # {}{deposed} {heading}", change.name.address),
    )];
    if let Some(why) = &change.uncertain {
        lines.push((YELLOW, format!("  # (uncertain: {why})")));
    }
    if let Some(from) = &change.previous_address {
        lines.push((PLAIN, format!("  # (moved from {from})")));
    }
    lines
}

fn drift_heading(change: &Change) -> String {
    if change.action() == Action::Delete {
        "has been deleted"
    } else {
        "has changed"
    }
    .into()
}

fn action_heading(change: &Change) -> String {
    match change.action() {
        Action::Create if change.uncertain.is_some() => "may be created",
        Action::Update if change.uncertain.is_some() => "may be updated in-place",
        Action::Replace if change.uncertain.is_some() => "may be replaced",
        Action::NoOp if change.importing.is_some() => "will be imported",
        Action::NoOp => "has moved",
        Action::Create => "will be created",
        Action::Read => "will be read during apply",
        Action::Update => "will be updated in-place",
        Action::Replace if change.action_reason.as_deref() == Some("replace_because_tainted") => {
            "is tainted, so it must be replaced"
        }
        Action::Replace => "must be replaced",
        Action::Delete => "will be destroyed",
        Action::Forget => "will be removed from the state, but not destroyed",
    }
    .into()
}

fn write_tally(page: &mut Page, plan: &SavedPlan, brevity: Brevity) {
    let tally = Tally::of(plan);
    page.heading(tally.to_string());
    if tally.destroy > 0 {
        let destroyed = count(tally.destroy - tally.replace, "resource");
        let replaced = tally.replace;
        page.line(
            RED.bold(),
            format!("Conn3x would destroy {destroyed} and replace {replaced}."),
        );
    }
    let runs = |change: &&Change| {
        change.name.kind == "conn3x_service_action"
            && matches!(change.action(), Action::Create | Action::Replace)
    };
    let what = |change: &&Change| {
        let word = |name: &str| {
            change
                .sides(name)
                .1
                .as_str()
                .filter(|_| !change.sensitive.contains(name))
        };
        Vec::from_iter(word("action").into_iter().chain(word("name")))
            .join(" ")
            .replace('\0', "")
    };
    for (what, handlers) in group_by(plan.changes.iter().flatten().filter(runs), what) {
        let hosts = distinct(
            handlers
                .iter()
                .map(|change| change.name.host().unwrap_or(&change.name.address)),
        );
        page.line(
            YELLOW,
            format!(
                "Handlers would run `{what}` on {}: {}",
                count(hosts.len(), "host"),
                brevity.names(&hosts)
            ),
        );
    }
}
