//! The search in what is recorded: which hosts have something, and what has changed on them.

use maud::{Markup, html};
use muster_drift::catalogue::{self, Change, Match, Room};
use muster_drift::words::{count, shorten};

use super::layout::frame;
use super::parts::{badge, choice, hosts_link, link, shown, some_hosts};
use crate::api::web::visit::{Answer, Problem, Project, Visit};
use crate::history::view;

const ROOM: Room = Room {
    matches: 200,
    host_names_each: 3,
    ..Room::ALL
};

pub(in crate::api::web) fn search(visit: &Visit) -> Answer<Markup> {
    let (word, typed) = (&visit.filter.q, &visit.filter.search);
    let is_asked = [word, &typed.value, &typed.limit, &typed.since]
        .iter()
        .any(|it| !it.is_empty())
        || !typed.subjects.is_empty();
    let found = match is_asked.then(|| visit.find(ROOM)) {
        Some(Err(Problem(code, message))) if code == 400 => {
            html! { p.notice.failed role="alert" { (shown(&message)) } }
        }
        Some(answers) => html! { @for answer in &answers? { (results(visit, answer)) } },
        None => {
            html! { p.empty { "Ask for a package's version, a hash, an account or a port, or for what has changed since some day. No host is read." } }
        }
    };
    let field = |name: &str, value: &str, label: &str| html! { input type="search" name=(name) value=(value) placeholder=(label) aria-label=(label) autocomplete="off"; };
    Ok(frame(
        visit,
        project(visit, &typed.project),
        "Find",
        html! {
            h1 { "Find" }
            form.question role="search" {
                (field("q", word, "Any text"))
                (field("subject", typed.subjects.first().map_or("", |it| it), "Subject, such as user:deploy"))
                (field("value", &typed.value, "Value, such as 3.0.15"))
                (field("limit", &typed.limit, "Hosts or groups"))
                (field("since", &typed.since, "Changed since, such as tuesday"))
                (choice("project", "All projects", &typed.project, visit.projects.iter().map(|it| &it.status.name)))
                button { "Find" }
            }
            (found)
        },
    ))
}

fn project<'a>(visit: &'a Visit, name: &str) -> Option<&'a Project> {
    visit
        .projects
        .iter()
        .find(|project| project.status.name == name)
}

fn results(visit: &Visit, answer: &catalogue::Answer) -> Markup {
    let Some(project) = project(visit, answer.project.as_deref().unwrap_or_default()) else {
        return html! {};
    };
    let word = &visit.filter.q;
    let named = view::present(&project.history)
        .filter(|host| !word.is_empty() && visit.filter.finds([&host.name]));
    let named = Vec::from_iter(named.map(|host| host.name.as_str()));
    html! {
        section.card {
            h2 { (project.status.name) span.number { (count(answer.host_count, "host")) } span.legend { (answer.age()) } }
            @if !named.is_empty() {
                article { h3 { a href=(hosts_link(project, "q", word)) { "Hosts of that name" } } p { (some_hosts(project, named.iter().copied(), named.len())) } }
            }
            @if !answer.matches.is_empty() { (matches(project, &answer.matches)) }
            @else if !answer.changes.is_empty() { (changes(project, &answer.changes)) }
            @else { p.empty { "Nothing that is recorded matches." } }
            @if answer.truncated { footer { "There are more. Narrow the search, or use " code { "muster find" } "." } }
            @for gap in &answer.not_covered {
                footer { p { span.badge.unread { "not covered" } " " (gap.reason.title()) ": " (names(project, &gap.hosts, gap.host_count)) } }
            }
        }
    }
}

fn names(project: &Project, hosts: &[String], total: usize) -> Markup {
    some_hosts(project, hosts.iter().map(String::as_str), total)
}

fn matches(project: &Project, matches: &[Match]) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { th { "Subject" } th { "As they have it" } th { "Hosts" } th {} } }
            tbody { @for found in matches { tr {
                td.name { (shown(&found.subject)) }
                td.wide { @if found.drifted { (badge("drifted")) " " } (shown(&shorten(&found.describe(), 500))) }
                td { (found.host_count) }
                td { (names(project, &found.hosts, found.host_count)) }
            } } }
        } }
    }
}

fn changes(project: &Project, changes: &[Change]) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { th { "First seen" } th { "Host" } th { "Subject" } th { "Change" } th { "Status" } } }
            tbody { @for change in changes { tr {
                td { (change.first_seen) }
                td { (names(project, std::slice::from_ref(&change.host), 1)) }
                td.name { a href=(link(project, &format!("/causes/{}", change.cause))) { (shown(&change.subject)) } }
                td.wide { (change.change) " " span.muted { (shown(&shorten(&change.describe(), 500))) } }
                td { (badge(&change.status)) @if let Some(ticket) = &change.ticket { " " (shown(ticket)) } }
            } } }
        } }
    }
}
