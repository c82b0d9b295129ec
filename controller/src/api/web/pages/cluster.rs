//! Controllers, agents, and the audit log.

use std::collections::BTreeMap;

use maud::{Markup, html};
use muster_proto::{ClusterStatus, MemberStatus, Role};

use super::layout::frame;
use super::parts::{filters, results, search_box, shown, when};
use crate::access;
use crate::api::web::visit::{Answer, Visit};

fn with_role(visit: &Visit, role: Role) -> impl Iterator<Item = &MemberStatus> {
    visit
        .cluster
        .iter()
        .flat_map(|status| &status.members)
        .filter(move |member| member.role() == role)
}

fn zone(agent: &MemberStatus) -> &str {
    agent.scope.as_ref().map_or("", |scope| &scope.zone)
}

fn presence(member: &MemberStatus) -> Markup {
    html! {
        @if member.connected { span.badge.clean { "connected" } } @else { span.badge.failed { "down" } }
        @if !member.problem.is_empty() { " " (member.problem) }
    }
}

pub(super) fn summary(visit: &Visit) -> Markup {
    let mut groups = BTreeMap::from([(None, Vec::from_iter(with_role(visit, Role::Controller)))]);
    with_role(visit, Role::Agent)
        .for_each(|agent| groups.entry(Some(zone(agent))).or_default().push(agent));
    html! {
        section #cluster.card {
            h2 { a href="/cluster" { "Agents and controllers" } }
            @if visit.cluster.is_none() { p.empty { "Only a leader knows who is connected." } } @else {
                ul.rows { @for (zone, members) in &groups {
                    @let up = members.iter().filter(|member| member.connected).count();
                    li {
                        span.dot.(if up == members.len() { "clean" } else if up > 0 { "drifted" } else { "failed" }) {}
                        @if let Some(zone) = zone { "Agents in " strong { (zone) } } @else { "Controllers" }
                        span.amount { (up) " of " (members.len()) " connected" }
                    }
                } }
                @if groups.len() == 1 { p.empty { "No agent is enrolled, so no host can be read." } }
            }
        }
    }
}

fn controllers(visit: &Visit, status: &ClusterStatus) -> Markup {
    html! {
        section.card { div.scroll { table {
            thead { tr { th { "Controller" } th { "State" } th { "Part" } th { "Address" } th { "Entries behind" } } }
            tbody { @for member in with_role(visit, Role::Controller) { tr {
                td.name { (member.name) }
                td { (presence(member)) }
                td { (access::view::part(status, member)) }
                td { code { (member.address) } }
                td { @if let Some(lag) = member.lag { (lag) } }
            } } }
        } } }
    }
}

pub(in crate::api::web) fn members(visit: &Visit) -> Answer<Markup> {
    let is_found = |agent: &&MemberStatus| {
        visit.filter.finds(
            [&agent.name]
                .into_iter()
                .chain(agent.scope.iter().map(|it| &it.zone)),
        )
    };
    let mut agents = Vec::from_iter(with_role(visit, Role::Agent).filter(is_found));
    agents.sort_by_key(|agent| (agent.connected, zone(agent), &agent.name));
    let row = |agent: &&MemberStatus| {
        html! {
            td.name { (agent.name) }
            td { (presence(agent)) }
            td { (zone(agent)) }
            td.wide { (agent.scope.as_ref().map(access::view::reach).unwrap_or_default()) }
            td.muted { (shown(&agent.version)) }
        }
    };
    Ok(frame(
        visit,
        None,
        "Cluster",
        html! {
            h1 { "Cluster" }
            @if let Some(status) = &visit.cluster {
                @if status.rotating { p.notice.waived { "The certificate authority is being rotated." } }
                (controllers(visit, status))
                (filters(search_box(visit, "Search agents and zones")))
                (results(visit, "agent", &["Agent", "State", "Zone", "Reaches", "Version"], visit.filter.slice(agents), row))
            }
        },
    ))
}

pub(in crate::api::web) fn audit(visit: &Visit) -> Answer<Markup> {
    let entries = visit.audit()?;
    Ok(frame(
        visit,
        None,
        "Audit log",
        html! {
            h1 { "Audit log" }
            (filters(search_box(visit, "Search members, actions and subjects")))
            (results(visit, "event", &["When", "Who", "Did", "What"], entries, |entry| html! {
                td { (when(visit, entry.time_ms)) }
                td.name { (shown(&entry.by)) }
                td { code { (entry.action) } }
                td.wide {
                    (shown(&entry.subject))
                    @if !entry.changes.is_empty() {
                        details { summary { "What changed" } pre.diff { @for line in &entry.changes { span { (shown(line)) } } } }
                    }
                }
            }))
        },
    ))
}
