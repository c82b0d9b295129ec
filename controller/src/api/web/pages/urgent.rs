//! What the first screen leads with: how much is open at each severity, and the worst causes.

use maud::{Markup, html};
use muster_drift::words::count;
use muster_proto::Severity;

use super::parts::{badges, gist, link, notes, shown, some_hosts, when};
use crate::api::web::visit::{Project, Visit};
use crate::history::view::{CauseView, Status};

const MAX_CAUSES: usize = 5;

/// Of all of `projects`.
pub(super) fn causes(visit: &Visit, projects: &[&Project]) -> Markup {
    let all = projects.iter().flat_map(|&project| {
        project
            .causes()
            .into_iter()
            .map(move |group| (project, group))
    });
    let mut open = Vec::from_iter(all.filter(|(_, group)| !group.is_held()));
    if projects.len() > 1 {
        open.sort_by_cached_key(|(_, group)| group.rank());
    }
    let only = match projects {
        [only] => Some(*only),
        _ => None,
    };
    html! {
        section #causes.card {
            h2 { "Causes" span.number { (open.len()) } span.legend { "the worst first" } }
            @if open.is_empty() { p.empty { "No drift in what was read." } } @else {
                div.severities {
                    @for severity in [Severity::High, Severity::Medium, Severity::Low] { (tile(severity, &open, only)) }
                }
            }
            @for (project, group) in open.iter().take(MAX_CAUSES) {
                @let hosts = group.host_names();
                article {
                    h3 {
                        (badges(group))
                        a href=(link(project, &format!("/causes/{}", group.id))) { (shown(&group.headline())) }
                        span.amount { (count(hosts.len(), "host")) }
                    }
                    (gist(group.cause))
                    (notes(group))
                    p.muted {
                        @if only.is_none() { (project.status.name) " · " }
                        (some_hosts(project, hosts.iter().copied(), hosts.len())) " · first seen " (when(visit, group.first_seen_ms()))
                    }
                }
            }
            @if open.len() > MAX_CAUSES {
                footer {
                    @if let Some(only) = only { a href=(link(only, "/causes?status=open")) { "All " (open.len()) " causes →" } }
                    @else { (open.len() - MAX_CAUSES) " more on the projects' own pages" }
                }
            }
        }
    }
}

/// What is waived is not counted.
fn tile(severity: Severity, open: &[(&Project, CauseView<'_>)], only: Option<&Project>) -> Markup {
    let own = open.iter().filter(|(_, group)| {
        group.cause.severity() == severity && group.status() != Status::Waived
    });
    let causes = own.clone().count();
    let hosts = own.flat_map(|(project, group)| {
        group
            .host_names()
            .into_iter()
            .map(|host| (&project.status.name, host))
    });
    let hosts = std::collections::HashSet::<_>::from_iter(hosts).len();
    let href = only
        .filter(|_| causes > 0)
        .map(|project| link(project, &format!("/causes?status=open&severity={severity}")));
    html! {
        a.(severity).none[causes == 0] href=[href] {
            strong { (causes) }
            span { (severity) @if causes > 0 { span.muted { " on " (count(hosts, "host")) } } }
        }
    }
}
