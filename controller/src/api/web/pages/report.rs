//! Choosing the period of a report.

use maud::{Markup, html};
use muster_drift::words;

use super::layout::frame;
use crate::api::web::visit::{Answer, Visit};

const QUARTER_MS: i64 = 91 * 24 * 3600 * 1000;

pub(in crate::api::web) fn form(visit: &Visit) -> Answer<Markup> {
    let project = visit.project()?;
    let date = |name: &str, label: &str, time_ms: i64| {
        html! {
            label { (label) input type="date" name=(name) value=(words::date(time_ms)) required; }
        }
    };
    Ok(frame(
        visit,
        Some(project),
        "Report",
        html! {
            h1 { "Report" }
            p.muted { "What was read, what drifted and for how long, who accepted or waived it and why, and what was still open at the end." }
            form.card.action {
                (date("from", "First day", visit.now_ms - QUARTER_MS))
                (date("to", "Last day", visit.now_ms))
                button.primary name="format" value="html" { "Download as a page" }
                button name="format" value="csv" { "CSV" }
                button name="format" value="json" { "JSON" }
                p.note { "Days are in UTC. A report quotes no file and no log, and its page needs nothing but itself." }
            }
        },
    ))
}
