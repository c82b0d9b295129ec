//! Drift over time: a bar for each check, of the hosts that were not clean.

use maud::{Markup, html};
use muster_proto::{CheckSummary, HostVerdict};

use super::parts::when;
use crate::api::web::visit::{Project, Visit};
use crate::history::view::{self, Standing};
use muster_drift::words::{self, count};

/// So that the first few bars are not as wide as the page.
const MIN_PLACES: usize = 12;

fn unclean(check: &CheckSummary) -> impl Iterator<Item = (HostVerdict, u32)> {
    let verdicts = view::verdicts(&check.tally.unwrap_or_default()).into_iter();
    verdicts.filter(|(verdict, hosts)| {
        *hosts > 0 && !matches!(verdict, HostVerdict::Clean | HostVerdict::Skipped)
    })
}

/// Of the last `most` checks.
pub(super) fn render(visit: &Visit, project: &Project, most: usize) -> Markup {
    let checks = &project.history.checks[project.history.checks.len().saturating_sub(most)..];
    let peak = checks
        .iter()
        .map(|check| unclean(check).map(|(_, hosts)| hosts).sum::<u32>())
        .max()
        .unwrap_or(0);
    let places = checks.len().max(MIN_PLACES);
    html! {
        section #trend.card {
            h2 { "Drift over time" span.legend { "hosts that were not clean, at each check" } }
            @if let (Some(first), Some(last)) = (checks.first(), checks.last()) {
                div.chart {
                    div.scale { span { (peak.max(1)) } span { "0" } }
                    svg viewBox={ "0 0 " (places) " 100" } preserveAspectRatio="none" role="img"
                        aria-label={ "At most " (count(peak as usize, "host")) " were not clean" } {
                        @for (place, check) in (places - checks.len()..).zip(checks) { (bar(place, check, peak)) }
                    }
                    div.axis {
                        span { (count(checks.len(), "check")) ", the first " (when(visit, first.ended_ms)) }
                        span { (when(visit, last.ended_ms)) }
                    }
                }
            } @else { p.empty { "No check has ended yet." } }
        }
    }
}

fn bar(place: usize, check: &CheckSummary, peak: u32) -> Markup {
    let standing = Standing::of(check);
    let mut parts = Vec::from_iter(unclean(check).map(|(verdict, hosts)| {
        (
            verdict.to_string(),
            (f64::from(hosts) * 96.0 / f64::from(peak)).max(1.5),
        )
    }));
    match standing {
        Standing::Failed => parts = vec![("unknown".into(), 100.0)],
        _ if parts.is_empty() => parts.push(("clean".into(), 2.5)),
        _ => {}
    }
    let mut top = 100.0;
    html! {
        g {
            title { (words::time(check.ended_ms)) "\n" (standing.headline(&check.tally.unwrap_or_default())) }
            rect.column x=(place) width="1" height="100" {}
            @for (class, height) in parts {
                rect.(class) x={ (place) ".1" } y=({ top -= height; format!("{top:.1}") }) width="0.8" height=(format!("{height:.1}")) {}
            }
        }
    }
}
