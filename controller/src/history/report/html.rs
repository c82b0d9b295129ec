//! A report as a page that stands alone: it loads nothing, and runs nothing.

use std::collections::BTreeSet;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use muster_drift::words::{count, duration, escape, some_of};

use super::Report;
use super::coverage::Coverage;
use super::drift::{Drift, Tally};
use crate::history::json::Time;

/// For each table. The other formats have all.
const MAX_ROWS: usize = 5000;
const MAX_NAMES: usize = 12;

pub(super) fn render(report: &Report) -> Markup {
    let title = format!("Drift report for {}", report.project);
    let Report {
        coverage, drift, ..
    } = report;
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body {
                h1 { (title) }
                p.muted { "From " (when(&report.from)) " to " (when(&report.to)) ". Made by muster at " (when(&report.generated)) ". All times are UTC." }
                @if report.on_record_since.is_none() {
                    p.warning { "No check of this project is on record." }
                } @else if report.on_record_since > report.from {
                    p.warning { "The record begins at " (when(&report.on_record_since)) ". Nothing is known of the time before." }
                }
                (summary(coverage, drift))
                (severities(&drift.severities))
                (decisions(drift))
                (gaps(coverage))
                (differences(drift))
            }
        }
    }
}

/// To the minute.
fn when(time: &Time) -> Markup {
    html! { @if let Some(time) = time { time datetime=(time) { (time.get(..16).unwrap_or(time).replace('T', " ")) } } }
}

fn names(names: &BTreeSet<String>) -> String {
    escape(&some_of(&Vec::from_iter(names), MAX_NAMES))
}

fn table<'a, T: 'a>(
    columns: &[&str],
    items: impl IntoIterator<Item = &'a T>,
    row: impl Fn(&T) -> Markup,
) -> Markup {
    let items = Vec::from_iter(items);
    html! {
        @if items.is_empty() { p.muted { "None." } } @else {
            table {
                thead { tr { @for column in columns { th { (column) } } } }
                tbody { @for item in items.iter().take(MAX_ROWS) { tr { (row(item)) } } }
            }
            @if items.len() > MAX_ROWS { p.warning { "And " (items.len() - MAX_ROWS) " more. The report's CSV and JSON have all." } }
        }
    }
}

fn summary(coverage: &Coverage, drift: &Drift) -> Markup {
    let sum =
        |part: fn(&Tally) -> usize| drift.severities.iter().map(part).sum::<usize>().to_string();
    // Rounded down, so that only all is 100%.
    let share = coverage.steps_read_ratio.map_or("none".into(), |ratio| {
        format!("{}%", (ratio * 10_000.0).floor() / 100.0)
    });
    let figures = |figures: &[(String, &str)]| html! { dl { @for (value, label) in figures { div { dt { (label) } dd { (value) } } } } };
    html! {
        h2 { "Coverage" }
        (figures(&[
            (format!("{} of {}", coverage.hosts_always_read, coverage.hosts), "hosts read in full by every check"),
            (coverage.hosts_never_read.len().to_string(), "hosts never read in full"),
            (share, "of steps read"),
            (format!("{} of {}", coverage.checks - coverage.checks_failed, coverage.checks), "checks gave verdicts"),
            (duration(coverage.longest_pause_seconds * 1000), "longest time without a check of all hosts"),
        ]))
        h2 { "Drift by severity" }
        (figures(&[
            (sum(|it| it.new), "new differences"),
            (sum(|it| it.resolved), "put back"),
            (sum(|it| it.accepted), "accepted"),
            (sum(|it| it.waived), "waived at the end"),
            (sum(|it| it.open), "open at the end"),
        ]))
    }
}

fn severities(tallies: &[Tally]) -> Markup {
    let columns = [
        "Severity",
        "Carried over",
        "New",
        "Put back",
        "Accepted",
        "Ended otherwise",
        "Waived",
        "Open",
    ];
    let timed = tallies.iter().filter(|it| it.time_to_resolve.is_some());
    html! {
        (table(&columns, tallies, |it| html! {
            td.(it.severity) { (it.severity) }
            @for number in [it.carried_over, it.new, it.resolved, it.accepted, it.ended_otherwise, it.waived, it.open] { td { (number) } }
        }))
        p.muted { "A difference is one thing on one host. The files that a package's change brought count as a part of it, unless they are of high severity." }
        h2 { "Time to resolve" }
        (table(&["Severity", "Median", "9 in 10 within", "Longest"], timed, |it| html! {
            td.(it.severity) { (it.severity) }
            @if let Some(time) = &it.time_to_resolve {
                @for seconds in [time.median_seconds, time.p90_seconds, time.longest_seconds] { td { (duration(seconds * 1000)) } }
            }
        }))
    }
}

fn decisions(drift: &Drift) -> Markup {
    html! {
        h2 { "Still open at the end" }
        (table(&["Severity", "What", "Hosts", "First seen", "Status"], &drift.open, |it| html! {
            td.(it.severity) { (it.severity) } td { (escape(&it.what)) div.muted { (escape(&it.details)) } } td { (names(&it.hosts)) } td { (when(&it.first_seen)) }
            td { @if it.waived { "waived" } @else { "open" } }
        }))
        h2 { "Acceptances" }
        (table(&["When", "Who", "Why", "What", "Hosts"], &drift.acceptances, |it| html! {
            td { (when(&it.time)) }
            td { (escape(it.by.as_deref().unwrap_or_default())) }
            td { (escape(it.reason.as_deref().unwrap_or("The state was changed to match the hosts."))) }
            td { (names(&it.reach.what)) } td { (names(&it.reach.hosts)) }
        }))
        h2 { "Waivers" }
        (table(&["Owner", "Why", "What", "Hosts", "Used from", "Until", "Expires"], &drift.waivers, |it| html! {
            td { (escape(&it.owner)) } td { (escape(&it.reason)) } td { (names(&it.reach.what)) } td { (names(&it.reach.hosts)) }
            td { (when(&it.from)) } td { (when(&it.to)) } td { (when(&it.expires)) }
        }))
    }
}

fn gaps(coverage: &Coverage) -> Markup {
    let until = |time: &Time| html! { @if time.is_some() { (when(time)) } @else { "the end of the period" } };
    html! {
        h2 { "What was not read" }
        @if !coverage.hosts_never_read.is_empty() {
            p.warning { "Never read in full: " (escape(&some_of(&coverage.hosts_never_read, MAX_ROWS))) "." }
        }
        h3 { "Checks that failed" }
        (table(&["From", "Until", "Checks", "Why"], &coverage.failures, |it| html! {
            td { (when(&it.from)) } td { (until(&it.to)) } td { (it.checks) } td { (escape(&it.reason)) }
        }))
        h3 { "Hosts" }
        (table(&["Host", "From", "Until", "Why", "Not read"], &coverage.unread, |it| html! {
            td { (escape(&it.host)) } td { (when(&it.from)) } td { (until(&it.to)) } td { (it.cause) }
            td { @if it.steps > 0 { (count(it.steps as usize, "step")) } }
        }))
        h2 { "Hosts added and retired" }
        (table(&["When", "Host", "Change"], &coverage.host_changes, |it| html! {
            td { (when(&it.time)) } td { (escape(&it.host)) } td { (it.change) }
        }))
    }
}

fn differences(drift: &Drift) -> Markup {
    let counted = drift.differences.iter().filter(|it| !it.is_held);
    html! {
        h2 { "All differences" }
        (table(&["First seen", "Host", "What", "Severity", "Status", "Ended", "Open for"], counted, |it| html! {
            td { (when(&it.first_seen)) } td { (escape(&it.host)) } td { (escape(&it.what)) div.muted { (escape(&it.details)) } } td.(it.severity) { (it.severity) }
            td { (it.status) } td { (when(&it.ended)) } td { (duration(it.open_seconds * 1000)) }
        }))
    }
}
