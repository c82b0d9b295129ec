//! The first screen: is the fleet clean, what are the causes, and what could not be read.

use maud::{Markup, html};
use muster_proto::Tally;

use super::layout::frame;
use super::parts::{hosts_link, link, shown, some_hosts, when, word};
use super::{cluster, forms, live, map, outliers, trend, urgent};
use crate::api::web::visit::{Answer, Project, Visit};
use crate::history::view::{self, Standing};
use crate::history::windows;
use muster_drift::words::{count, shorten};

const MAX_GAPS: usize = 6;

pub(in crate::api::web) fn fleet(visit: &Visit) -> Answer<Markup> {
    let content = match &visit.projects[..] {
        [only] => return one(visit, only),
        [] => html! {
            section.hero.skipped { (sign(Standing::Unchecked)) div {
                h1 { "No projects yet" }
                p.muted { "An admin declares what to check with " code { "muster project apply FILE" } "." }
            } }
            (cluster::summary(visit))
        },
        _ => several(visit),
    };
    Ok(frame(visit, None, "Projects", content))
}

pub(in crate::api::web) fn project(visit: &Visit) -> Answer<Markup> {
    one(visit, visit.project()?)
}

fn one(visit: &Visit, project: &Project) -> Answer<Markup> {
    let status = &project.status;
    let standing = project.standing();
    let headline = standing.headline(&project.tally());
    Ok(frame(
        visit,
        Some(project),
        &headline,
        html! {
            section.hero.(word(standing)) {
                (sign(standing))
                div {
                    h1 { (headline) }
                    p.muted {
                        @if let Some(check) = &status.last_check {
                            @if standing == Standing::Failed { "Failed " } @else { "Checked " } (when(visit, check.ended_ms))
                            @if check.ended_ms != status.last_complete_ms {
                                " · last complete check " (when(visit, status.last_complete_ms))
                            }
                            @if standing != Standing::Failed { " · " (if status.holds_baseline { "baseline" } else { "state" }) " serial " (check.serial) } " · "
                        }
                        @if status.next_check_ms > visit.now_ms { "next " (when(visit, status.next_check_ms)) ", " }
                        (status.schedule)
                    }
                    (live::progress(project))
                }
                @if project.tally().hosts() > 0 { (split(project)) }
                (forms::recheck(visit, project))
            }
            (notices(visit, project))
            @if !project.history.hosts.is_empty() {
                div.columns { (urgent::causes(visit, &[project])) div.stack { (gaps(visit, &[project])) (outliers::card(visit, project)?) } }
                (map::render(project))
            }
            div.columns { (trend::render(visit, project, 90)) (cluster::summary(visit)) }
        },
    ))
}

fn several(visit: &Visit) -> Markup {
    let mut projects = Vec::from_iter(&visit.projects);
    projects.sort_by_key(|project| project.standing());
    let worst = projects[0].standing();
    let clean = projects
        .iter()
        .filter(|project| project.standing() == Standing::Clean)
        .count();
    let sum = |part: fn(Tally) -> u32| {
        projects
            .iter()
            .map(|project| part(project.tally()) as usize)
            .sum::<usize>()
    };
    html! {
        section.hero.(word(worst)) { (sign(worst)) div {
            h1 {
                @if worst == Standing::Clean { "All " (projects.len()) " projects are clean" }
                @else { (projects.len() - clean) " of " (projects.len()) " projects not clean" }
            }
            p.muted {
                (count(sum(|it| it.hosts()), "host")) " · " (sum(|it| it.hosts_drifted)) " drifted · "
                (sum(|it| it.hosts_unread)) " not fully read"
            }
        } }
        @for project in &projects { (notices(visit, project)) }
        section.card { div.scroll { table {
            thead { tr { th { "Project" } th { "Standing" } th { "Hosts" } th { "Checked" } th { "Schedule" } } }
            tbody { @for project in &projects { tr {
                td { a.name href=(link(project, "")) { span.dot.(word(project.standing())) {} (project.status.name) } }
                td { (project.standing().headline(&project.tally())) (live::progress(project)) }
                td.wide { (bar(&project.tally())) }
                td { (when(visit, project.status.last_check.as_ref().map_or(0, |check| check.ended_ms))) }
                td.muted { (project.status.schedule) }
            } } }
        } } }
        div.columns { (urgent::causes(visit, &projects)) (gaps(visit, &projects)) }
        (cluster::summary(visit))
    }
}

/// So that the verdict does not rest on colour alone.
fn sign(standing: Standing) -> Markup {
    let path = match standing {
        Standing::Clean => "M6.5 12.5l3.7 3.7 7.3-8",
        Standing::Drifted => "M5 13c2-4.5 4.7-4.5 7-1s5 3.5 7-1",
        Standing::Failed => "M8 8l8 8M16 8l-8 8",
        Standing::Incomplete => "M12 6.5v7M12 17.5v0",
        Standing::Unchecked => "M7 12h0M12 12h0M17 12h0",
    };
    html! { svg.sign viewBox="0 0 24 24" aria-hidden="true" { path d=(path) {} } }
}

fn bar(tally: &Tally) -> Markup {
    let mut start = 0;
    let parts = view::verdicts(tally).map(|(verdict, hosts)| {
        start += hosts;
        (verdict, start - hosts, hosts)
    });
    // One host in ten thousand must still show, so each part is at least a sliver, and the worst lie on top.
    let least = f64::from(tally.hosts()) / 200.0;
    html! {
        svg.bar viewBox={ "0 0 " (tally.hosts().max(1)) " 1" } preserveAspectRatio="none" aria-hidden="true" {
            @for (verdict, start, hosts) in parts.into_iter().rev().filter(|(.., hosts)| *hosts > 0) {
                rect.(verdict) x=(start) width=(least.max(hosts.into())) height="1" {}
            }
        }
    }
}

fn split(project: &Project) -> Markup {
    let tally = project.tally();
    html! {
        div.split.dated[project.standing() == Standing::Failed] {
            div.counts {
                @for (verdict, hosts) in view::verdicts(&tally).into_iter().filter(|(_, hosts)| *hosts > 0) {
                    a href=(hosts_link(project, "verdict", &verdict.to_string())) {
                        strong { (hosts) } span { span.dot.(verdict) {} (verdict) }
                    }
                }
            }
            (bar(&tally))
            span.muted { (tally.steps_read) " of " (count((tally.steps_read + tally.steps_unread) as usize, "step")) " read" }
        }
    }
}

fn notices(visit: &Visit, project: &Project) -> Markup {
    let status = &project.status;
    let failure = status
        .last_check
        .as_ref()
        .map(|check| &check.failure)
        .filter(|failure| !failure.is_empty());
    html! {
        @if let Some(failure) = failure {
            p.notice.failed {
                strong { "The last check of " (status.name) " failed: " } (shown(failure))
                @if !project.history.hosts.is_empty() { span.muted { " Its hosts are shown as they were before." } }
            }
        } @else if (1..visit.now_ms).contains(&status.overdue_ms) {
            p.notice.drifted {
                strong { "Checks of " (status.name) " are behind their schedule. " }
                "Last complete check: " (when(visit, status.last_complete_ms)) "."
            }
        }
        @for window in project.history.open_windows() {
            p.notice.expected {
                strong { "Window " (window.id) " of " (status.name) " is open: " (shown(&shorten(&window.reason, 200))) ". " }
                "Nobody is alerted to " (shown(&windows::describe(window))) "."
            }
        }
        @for channel in status.channels.iter().filter(|channel| !channel.problem.is_empty()) {
            p.notice.drifted {
                strong { "Alerts of " (status.name) " do not reach " (channel.name) ": " } (shown(&channel.problem))
                ". Waiting: " (channel.waiting) "."
            }
        }
    }
}

fn gaps<'a>(visit: &Visit, projects: &[&'a Project]) -> Markup {
    let of = |project: &'a Project| {
        view::unread(view::present(&project.history))
            .into_iter()
            .map(move |it| (project, it))
    };
    let mut all = Vec::from_iter(projects.iter().copied().flat_map(of));
    all.sort_by_key(|(_, missing)| std::cmp::Reverse(missing.gaps.len()));
    let most = if projects.len() > 1 {
        MAX_GAPS
    } else {
        usize::MAX
    };
    let hosts = projects
        .iter()
        .flat_map(|project| &project.history.hosts)
        .filter(|host| !host.gaps.is_empty())
        .count();
    let are_current = projects
        .iter()
        .all(|it| !matches!(it.standing(), Standing::Failed | Standing::Unchecked));
    html! {
        section #unread.card {
            h2 { "Not read" span.number { (count(hosts, "host")) } }
            @if all.is_empty() {
                p.empty { @if are_current { "Every step was read." } @else { "Nothing was missed by the checks that worked." } }
            }
            @for (project, missing) in all.iter().take(most) {
                @let example = missing.example();
                article {
                    h3 {
                        a href=(hosts_link(project, "unread", &missing.reason.to_string())) { (muster_drift::words::title(missing.reason)) }
                        span.amount { (count(missing.gaps.len(), "host")) }
                    }
                    p { span.badge.unread { "fault: " (muster_drift::words::fault(missing.reason)) } " " (shown(&example.detail)) }
                    p.muted { (shown(&example.advice)) }
                    p.muted {
                        @if projects.len() > 1 { (project.status.name) " · " }
                        (some_hosts(project, missing.gaps.iter().map(|(host, _)| host.name.as_str()), missing.gaps.len()))
                        " · first missed " (when(visit, missing.since_ms()))
                    }
                }
            }
            @if all.len() > most { footer { (all.len() - most) " more on the projects' own pages" } }
            @if let [only] = projects {
                @for warning in &only.history.warnings { footer { p { span.badge.drifted { "warning" } " " (shown(warning)) } } }
            }
        }
    }
}
