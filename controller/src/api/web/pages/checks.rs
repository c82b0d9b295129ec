//! A project's checks, and the channels that its alerts go to.

use maud::{Markup, html};
use muster_drift::words::duration;
use muster_proto::{CheckSummary, Trigger};

use super::layout::frame;
use super::parts::{results, shown, when, word};
use super::{live, trend};
use crate::api::web::visit::{Answer, Visit};
use crate::history::view::Standing;

pub(in crate::api::web) fn list(visit: &Visit) -> Answer<Markup> {
    let project = visit.project()?;
    let row = |summary: &CheckSummary| {
        let check = summary.check.clone().unwrap_or_default();
        let standing = Standing::of(summary);
        html! {
            td { (check.number) }
            td { (when(visit, summary.ended_ms)) }
            td.wide {
                span.dot.(word(standing)) {}
                @if standing == Standing::Failed { "Failed: " (shown(&summary.failure)) }
                @else { (standing.headline(&summary.tally.unwrap_or_default())) }
            }
            td {
                @match check.trigger() {
                    Trigger::Schedule => "Schedule",
                    Trigger::Request if check.is_recheck => { "Recheck by " (check.by) }
                    Trigger::Request if check.closes_window != 0 => { (check.by) " closed window " (check.closes_window) }
                    Trigger::Request if !check.limit.is_empty() => { "Only " code { (shown(&check.limit)) } ", by " (check.by) }
                    Trigger::WindowEnd => "A window ended",
                    Trigger::Request => { "Asked for by " (check.by) }
                    Trigger::Apply => { "Applied by " (check.by) }
                    Trigger::WaiverExpiry => "A waiver expired",
                }
            }
            td { (duration(summary.ended_ms - summary.started_ms)) }
            td { @if standing != Standing::Failed { (summary.serial) } }
            td.muted { (Vec::from_iter(check.runs.iter().map(u64::to_string)).join(", ")) }
        }
    };
    let columns = [
        "Check", "Ended", "Result", "Trigger", "Took", "Serial", "Runs",
    ];
    Ok(frame(
        visit,
        Some(project),
        "Checks",
        html! {
            h1 { "Checks" }
            p.muted { "Schedule: " (project.status.schedule) }
            (live::progress(project))
            div.columns {
                (trend::render(visit, project, usize::MAX))
                section.card {
                    h2 { "Alerts" }
                    @if project.status.channels.is_empty() { p.empty { "This project notifies nobody." } }
                    @for channel in &project.status.channels {
                        article {
                            h3 { span.dot.(if channel.problem.is_empty() { "clean" } else { "failed" }) {} (channel.name) }
                            p.muted { (channel.delivered) " delivered · " (channel.waiting) " waiting · " (channel.dropped) " dropped" }
                            @if !channel.problem.is_empty() { p { "Last try: " (shown(&channel.problem)) } }
                        }
                    }
                }
            }
            (results(visit, "check", &columns, visit.checks()?, row))
        },
    ))
}
