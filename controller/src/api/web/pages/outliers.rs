//! What the baseline has in one way on most hosts of a group, and in another on a few.

use maud::{Markup, html};
use muster_drift::words::count;
use muster_proto::OutlierRecord;

use super::layout::frame;
use super::parts::{filters, link, results, search_box, shown, some_hosts};
use crate::api::web::visit::{Answer, Project, Visit};

const MAX_ON_OVERVIEW: usize = 3;
const MEANING: &str = "Recorded unlike most hosts of the same groups. That is no drift, since it was so when it was recorded or accepted.";

fn subject(outlier: &OutlierRecord) -> String {
    shown(
        outlier
            .subject
            .strip_prefix("file:")
            .unwrap_or(&outlier.subject),
    )
}

pub(in crate::api::web) fn list(visit: &Visit) -> Answer<Markup> {
    let project = visit.project()?;
    let all = visit.outliers(project)?;
    let row = |outlier: &&OutlierRecord| {
        html! {
            td.wide.name { (subject(outlier)) }
            td.wide { @for deviation in &outlier.deviations { div { (shown(deviation)) } } }
            td { (outlier.host_count) " of " (outlier.peers) }
            td { (some_hosts(project, outlier.hosts.iter().map(String::as_str), outlier.host_count as usize)) }
            td.muted { (shown(&outlier.groups.join(", "))) }
        }
    };
    Ok(frame(
        visit,
        Some(project),
        "Outliers",
        html! {
            h1 { "Outliers" }
            p.muted {
                (MEANING)
                @if all.total as usize > all.outliers.len() { " These are the rarest " (all.outliers.len()) " of " (all.total) "." }
            }
            (filters(search_box(visit, "Search subjects, hosts and groups")))
            (results(visit, "outlier", &["Subject", "How it differs", "Peers", "Hosts", "Groups"], visit.filter.outliers(&all.outliers), row))
        },
    ))
}

/// Nothing if there are none.
pub(super) fn card(visit: &Visit, project: &Project) -> Answer<Markup> {
    let all = visit.outliers(project)?;
    Ok(html! {
        @if all.total > 0 {
            section #outliers.card {
                h2 { a href=(link(project, "/outliers")) title=(MEANING) { "Outliers" } span.number { (all.total) } span.legend { "recorded unlike their peers" } }
                @for outlier in all.outliers.iter().take(MAX_ON_OVERVIEW) {
                    article {
                        h3 { (subject(outlier)) span.amount { (outlier.host_count) " of " (count(outlier.peers as usize, "host")) } }
                        @if let Some(deviation) = outlier.deviations.first() { p.note { (shown(deviation)) } }
                    }
                }
                @if all.outliers.len() > MAX_ON_OVERVIEW {
                    footer { a href=(link(project, "/outliers")) { "All " (all.total) " outliers →" } }
                }
            }
        }
    })
}
