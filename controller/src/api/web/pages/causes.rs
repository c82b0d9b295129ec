//! The list of causes, and one cause with its diff and its hosts.

use std::collections::BTreeMap;

use maud::{Markup, html};
use muster_proto::{CauseRecord, DifferenceRecord, Severity};

use super::forms;
use super::layout::frame;
use super::parts::{
    badge, badges, choice, diff, filters, gist, host_link, link, notes, results, search_box, shown,
    when, why,
};
use crate::api::web::filter::{self, STATUSES};
use crate::api::web::visit::{Answer, Project, Visit};
use crate::history::view::{self, CauseView};
use muster_drift::waiver::{Offer, explain, waives};
use muster_drift::words::{count, headline};

const MAX_BROUGHT: usize = 50;
const MAX_WAIVERS: usize = 5;
const OFFERED_DAYS: i64 = 30;

pub(in crate::api::web) fn list(visit: &Visit) -> Answer<Markup> {
    let project = visit.project()?;
    let filter = &visit.filter;
    let row = |group: &CauseView<'_>| {
        html! {
            td { (badges(group)) }
            td.wide {
                a.name href=(link(project, &format!("/causes/{}", group.id))) { (shown(&group.headline())) }
                @if !project.status.holds_baseline { div.muted { code { (shown(&group.cause.step)) } } }
            }
            td.wide { (gist(group.cause)) (notes(group)) }
            td { (group.host_count()) }
            td { (when(visit, group.first_seen_ms())) }
            td { @if group.open.is_empty() { (when(visit, group.ended_ms())) } }
        }
    };
    let columns = ["Status", "Cause", "Change", "Hosts", "First seen", "Ended"];
    let severity = filter.severity.map(|it| it.to_string()).unwrap_or_default();
    // What a package explains is on that package's page, and is found by a search.
    filter.with_causes(project, !filter.q.is_empty(), |causes| {
        Ok(frame(visit, Some(project), "Causes", html! {
                h1 { "Causes" }
                (filters(html! {
                    (search_box(visit, "Search steps, paths, changed lines and hosts"))
                    (choice("severity", "Any severity", &severity, [Severity::High, Severity::Medium, Severity::Low]))
                    (choice("status", "Any status", &filter.status, STATUSES))
                }))
                (results(visit, "cause", &columns, causes, row))
            }))
    })
}

pub(in crate::api::web) fn one(visit: &Visit) -> Answer<Markup> {
    visit.with_cause(|group| show(visit, group))
}

fn show(visit: &Visit, group: &CauseView<'_>) -> Answer<Markup> {
    let project = visit.project()?;
    let may_accept = forms::may_accept(visit, project, group);
    let has_ticks = may_accept
        && group
            .open
            .iter()
            .any(|(host, _)| host.name != group.open[0].0.name);
    let cause = group.cause;
    let headline = shown(&group.headline());
    let all = group.open.iter().chain(group.past.iter().rev());
    let mut drifts =
        Vec::from_iter(all.filter(|(host, _)| visit.filter.finds([&host.name, &host.zone])));
    drifts.sort_by_cached_key(|(host, drift)| {
        (
            drift.ended_ms > 0,
            drift.is_held,
            std::cmp::Reverse(drift.ended_ms),
            filter::by_verdict(host),
            filter::by_name(host),
        )
    });
    let columns = [
        "Host",
        "Zone",
        "Status",
        "Evidence",
        "First seen",
        "Last seen",
        "Ended",
    ];
    let hosts = results(
        visit,
        "difference",
        &columns,
        visit.filter.slice(drifts),
        |(host, drift)| {
            html! {
                td { @if has_ticks && drift.ended_ms == 0 { (forms::tick(host)) } (host_link(project, host)) }
                td { (host.zone) }
                td { (status(drift)) }
                td.wide { (why(drift)) }
                td { (when(visit, drift.first_seen_ms)) }
                td { (when(visit, drift.last_seen_ms)) }
                td { @if drift.ended_ms > 0 { (when(visit, drift.ended_ms)) } }
            }
        },
    );
    Ok(frame(
        visit,
        Some(project),
        &headline,
        html! {
            h1 { (headline) " " (badges(group)) }
            p.muted {
                @if !project.status.holds_baseline { code { (shown(&cause.step)) } " · " }
                (count(group.host_names().len(), "host"))
                " · first seen " (when(visit, group.first_seen_ms())) " · cause " code { (group.id) }
            }
            @for note in group.waivers().into_iter().take(MAX_WAIVERS) {
                p.notice.(if waives(Some(note)) { "waived" } else { "drifted" }) { (shown(&explain(note))) }
            }
            section.card {
                h2 { "The change" span.legend { "from the " (if project.status.holds_baseline { "baseline" } else { "state" }) " to the host, as on " (shown(&cause.example_host)) } }
                (diff(cause))
                @if let Some(rare) = group.rare_values() { p.notice.drifted { (shown(&rare)) } }
                @if matches!(group.status(), view::Status::New | view::Status::Known) && !cause.accept.is_empty() {
                    details.waive {
                        summary { "Waive it" }
                        p.muted { "Add this to the project's waiver file, fill in the owner and the reason, and apply the project." }
                        pre.copy { @for line in offer(visit, group).lines() { (shown(line)) "\n" } }
                    }
                }
            }
            (brought(project, group.id))
            (forms::accept(visit, project, group))
            (filters(search_box(visit, "Search its hosts")))
            (hosts)
        },
    ))
}

/// The causes that a change to a package holds.
fn brought(project: &Project, id: &str) -> Markup {
    let history = &project.history;
    let records = history.hosts.iter().flat_map(|host| &host.differences);
    let held = records.filter(|record| record.is_held && record.package_cause == id);
    let causes = held.filter_map(|record| history.causes.get_key_value(&record.cause));
    let causes = BTreeMap::from_iter(causes.map(|(id, cause)| ((&cause.subject, id), cause)));
    html! {
        @if !causes.is_empty() {
            section #brought.card {
                h2 { "What it explains" span.number { (causes.len()) } }
                ul.rows { @for ((_, id), cause) in causes.iter().take(MAX_BROUGHT) {
                    li { a href=(link(project, &format!("/causes/{id}"))) { (shown(&headline(cause))) } }
                } }
                @if causes.len() > MAX_BROUGHT { footer { "and " (causes.len() - MAX_BROUGHT) " more" } }
            }
        }
    }
}

pub(super) fn status(drift: &DifferenceRecord) -> Markup {
    html! { (badge(view::Status::of(drift))) @if drift.is_unconfirmed { " " span.muted { "not read since" } } }
}

fn offer(visit: &Visit, group: &CauseView<'_>) -> String {
    let CauseRecord {
        subject,
        step,
        accept,
        ..
    } = group.cause;
    let expires_ms = visit.now_ms + OFFERED_DAYS * 86_400_000;
    // A record without a shared address is from before subjects, and has only a path or a name for one.
    let subject = if group
        .open
        .iter()
        .any(|(_, it)| it.shared_address.is_empty())
    {
        ""
    } else {
        subject
    };
    Offer {
        subject,
        step,
        hosts: &group.host_names(),
        accept,
        expires_ms,
    }
    .to_toml()
}
