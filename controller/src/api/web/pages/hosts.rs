//! The list of hosts, and one host's history.

use std::collections::BTreeSet;

use maud::{Markup, html};
use muster_proto::{DifferenceRecord, GapRecord, History, HostRecord, HostVerdict};

use super::causes;
use super::layout::frame;
use super::parts::{
    badge, choice, filters, gist, host_link, link, pager, results, search_box, shown, when, why,
};
use crate::api::web::filter;
use crate::api::web::visit::{Answer, Project, Visit};
use crate::history::view;
use muster_drift::waiver::{explain, waives};
use muster_drift::words::{count, duration};

/// On a host's page.
const MAX_DRIFTS: usize = 500;

pub(in crate::api::web) fn list(visit: &Visit) -> Answer<Markup> {
    let project = visit.project()?;
    let filter = &visit.filter;
    let hosts = || view::present(&project.history);
    let verdicts = view::verdicts(&project.tally()).map(|(verdict, _)| verdict);
    let zones = BTreeSet::from_iter(hosts().map(filter::zone));
    let causes = BTreeSet::from_iter(
        hosts()
            .flat_map(|host| &host.gaps)
            .map(|gap| gap.reason())
            .chain(filter.unread),
    );
    let chosen = |value: Option<String>| value.unwrap_or_default();
    let row = |host: &&HostRecord| {
        let open = open_drift(&project.history, host);
        html! {
            td { (host_link(project, host)) }
            td { (badge(host.verdict())) }
            td.wide {
                @for drift in open.iter().take(2) { div { (cause_link(project, &project.history, drift)) } }
                @if open.len() > 2 { div.muted { "and " (open.len() - 2) " more" } }
                @for gap in &host.gaps { div { (muster_drift::words::title(gap.reason())) span.muted { " · " (count(gap.steps as usize, "step")) } } }
            }
            td { (host.zone) }
            td.muted { (host.agent) }
            td { (when(visit, host.last_read_ms)) }
        }
    };
    let columns = ["Host", "Verdict", "Why", "Zone", "Agent", "Last good read"];
    Ok(frame(
        visit,
        Some(project),
        "Hosts",
        html! {
            h1 { "Hosts" }
            (filters(html! {
                (search_box(visit, "Search names, zones, agents and drifted paths"))
                (choice("verdict", "Any verdict", &chosen(filter.verdict.map(|it| it.to_string())), verdicts))
                (choice("zone", "Any zone", &filter.zone, zones))
                @if !causes.is_empty() { (choice("unread", "Any cause of unread", &chosen(filter.unread.map(|it| it.to_string())), causes)) }
            }))
            (results(visit, "host", &columns, filter.slice(filter.hosts(&project.history)), row))
        },
    ))
}

/// The worst first, without what a package's change holds.
fn open_drift<'a>(history: &History, host: &'a HostRecord) -> Vec<&'a DifferenceRecord> {
    let mut open = Vec::from_iter(host.differences.iter().filter(|record| !record.is_held));
    open.sort_by_key(|record| {
        (
            waives(record.waiver.as_ref()),
            history.causes.get(&record.cause).map(view::gravity),
        )
    });
    open
}

fn cause_link(project: &Project, history: &History, drift: &DifferenceRecord) -> Markup {
    let headline = history
        .causes
        .get(&drift.cause)
        .map_or(drift.address.clone(), muster_drift::words::headline);
    html! { a href=(link(project, &format!("/causes/{}", drift.cause))) { (shown(&headline)) } }
}

pub(in crate::api::web) fn one(visit: &Visit) -> Answer<Markup> {
    visit.with_host(|excerpt, host| show(visit, excerpt, host))
}

fn show(visit: &Visit, excerpt: &History, host: &HostRecord) -> Answer<Markup> {
    let project = visit.project()?;
    let open = open_drift(&project.history, host);
    Ok(frame(
        visit,
        Some(project),
        &shown(&host.name),
        html! {
            h1 { (shown(&host.name)) " " (badge(host.verdict())) }
            p.muted {
                "Last good read " (when(visit, host.last_read_ms)) " · " (count(host.steps_read as usize, "step")) " read"
                @if !host.zone.is_empty() { " · zone " (host.zone) }
                @if !host.agent.is_empty() { " · agent " (host.agent) }
            }
            @for gap in &host.gaps {
                @let unread = gap.unread.clone().unwrap_or_default();
                p.notice.unread {
                    strong { (muster_drift::words::title(gap.reason())) ": " (count(gap.steps as usize, "step")) " not read, first missed " (when(visit, gap.since_ms)) ". " }
                    (shown(&unread.detail)) " " span.muted { (shown(&unread.advice)) }
                }
            }
            div.columns {
                section.card {
                    h2 { "Open drift" span.number { (open.len()) } }
                    @if open.is_empty() { p.empty { "None in what was read." } }
                    @for drift in open.iter().take(MAX_DRIFTS) {
                        article {
                            h3 { @if drift.severity.is_some() { (badge(drift.severity())) } (causes::status(drift)) (cause_link(project, &project.history, drift)) }
                            @if let Some(cause) = project.history.causes.get(&drift.cause) { (gist(cause)) }
                            (why(drift))
                            p.muted { @if !project.status.holds_baseline { code { (shown(&drift.address)) } " · " } "first seen " (when(visit, drift.first_seen_ms)) }
                            @if let Some(note) = &drift.waiver { p { (shown(&explain(note))) } }
                        }
                    }
                    @if open.len() > MAX_DRIFTS { footer { "and " (open.len() - MAX_DRIFTS) " more" } }
                }
                section #history.card { h2 { "History" } (timeline(visit, project, excerpt, host)) }
            }
        },
    ))
}

enum Event<'a> {
    Began(&'a DifferenceRecord),
    Ended(&'a DifferenceRecord),
    ReadAgain(&'a GapRecord),
    Became(HostVerdict),
}

/// The latest first, a page at a time.
fn timeline(visit: &Visit, project: &Project, excerpt: &History, host: &HostRecord) -> Markup {
    let is_shown = |record: &&DifferenceRecord| !record.is_held;
    let ended = host
        .past
        .iter()
        .filter(is_shown)
        .map(|it| (it.ended_ms, Event::Ended(it)));
    let begun = host
        .past
        .iter()
        .chain(&host.differences)
        .filter(is_shown)
        .map(|it| (it.first_seen_ms, Event::Began(it)));
    let gaps = host
        .past_gaps
        .iter()
        .map(|it| (it.ended_ms, Event::ReadAgain(it)));
    let turns = host
        .verdicts
        .iter()
        .map(|it| (it.time_ms, Event::Became(it.verdict())));
    let mut events = Vec::from_iter(ended.chain(begun).chain(gaps).chain(turns));
    events.sort_by_key(|(time_ms, _)| *time_ms);
    let events = visit.filter.slice(events.iter().rev());
    html! {
        ol.timeline {
            @for (time_ms, event) in &events.items {
                li {
                    (when(visit, *time_ms))
                    div {
                        @match event {
                            Event::Began(drift) => { (badge(view::Status::New)) " " (cause_link(project, excerpt, drift)) }
                            Event::Ended(drift) => {
                                (badge(view::Status::of(drift))) " " (cause_link(project, excerpt, drift))
                                @if let Some(acceptance) = view::acceptance(drift) { p.note { (shown(&acceptance)) } }
                            }
                            Event::ReadAgain(gap) => {
                                span.dot.unread {} "Was not read for " (duration(gap.ended_ms - gap.since_ms))
                                @if gap.unread.is_some() { ": " (muster_drift::words::title(gap.reason())) }
                            }
                            Event::Became(verdict) => { span.dot.(verdict) {} "The host is " (verdict) }
                        }
                    }
                }
            }
        }
        @if events.pages > 1 { (pager(visit, "event", &events)) }
    }
}
