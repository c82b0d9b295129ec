//! The JSON API: what each page shows, under the same path and query.

use serde::Serialize;
use serde_json::{Value, json};

use super::filter::Slice;
use super::visit::{Answer, Problem, Visit};
use crate::access;
use crate::history::json::{Cause, Check, Difference, Host, Project, Unread};
use crate::history::view;

/// In a project's summary. Its list of causes has them all.
const MAX_CAUSES: usize = 100;

fn list<T, J: Serialize>(name: &str, slice: Slice<T>, to_json: impl Fn(T) -> J) -> Value {
    let items = Vec::from_iter(slice.items.into_iter().map(to_json));
    json!({name: items, "page": slice.page, "pages": slice.pages, "total": slice.total})
}

pub(super) fn projects(visit: &Visit) -> Answer<Value> {
    Ok(
        json!({"projects": Vec::from_iter(visit.projects.iter().map(|project| Project::of(&project.status)))}),
    )
}

pub(super) fn project(visit: &Visit) -> Answer<Value> {
    let project = visit.project()?;
    let mut document = json!(Project::of(&project.status));
    let causes = project.causes();
    let open = Vec::from_iter(causes.iter().filter(|group| !group.open.is_empty()));
    document["warnings"] = project.history.warnings.clone().into();
    document["cause_count"] = open.len().into();
    document["causes"] = json!(Vec::from_iter(
        open.into_iter().take(MAX_CAUSES).map(Cause::of)
    ));
    document["unread"] = json!(Vec::from_iter(
        view::unread(view::present(&project.history))
            .iter()
            .map(Unread::of)
    ));
    Ok(document)
}

pub(super) fn causes(visit: &Visit) -> Answer<Value> {
    Ok(list(
        "causes",
        visit
            .filter
            .slice(visit.filter.causes(&visit.project()?.history)),
        |it| Cause::of(&it),
    ))
}

pub(super) fn cause(visit: &Visit) -> Answer<Value> {
    let history = &visit.project()?.history;
    let group = visit.cause()?;
    let records = group
        .open
        .iter()
        .chain(&group.past)
        .filter(|(host, _)| visit.filter.finds([&host.name, &host.zone]));
    let slice = visit.filter.slice(Vec::from_iter(records));
    let mut document = list("drift", slice, |(host, record)| {
        Difference::of(history, host, record)
    });
    document["cause"] = json!(Cause::of(&group));
    Ok(document)
}

pub(super) fn differences(visit: &Visit) -> Answer<Value> {
    let history = &visit.project()?.history;
    let causes = visit.filter.causes(history);
    let slice = visit
        .filter
        .slice(Vec::from_iter(causes.iter().flat_map(|group| &group.open)));
    Ok(list("differences", slice, |(host, record)| {
        Difference::of(history, host, record)
    }))
}

pub(super) fn hosts(visit: &Visit) -> Answer<Value> {
    let history = &visit.project()?.history;
    Ok(list(
        "hosts",
        visit.filter.slice(visit.filter.hosts(history)),
        |host| Host::of(history, host),
    ))
}

pub(super) fn host(visit: &Visit) -> Answer<Value> {
    Ok(json!(Host::of(&visit.project()?.history, visit.host()?)))
}

pub(super) fn checks(visit: &Visit) -> Answer<Value> {
    Ok(list(
        "checks",
        visit
            .filter
            .slice(visit.project()?.history.checks.iter().rev()),
        Check::of,
    ))
}

pub(super) fn cluster(visit: &Visit) -> Answer<Value> {
    let status = visit
        .cluster
        .as_ref()
        .ok_or_else(|| Problem::from(crate::controller::not_leading()))?;
    Ok(access::view::cluster_json(status))
}

pub(super) fn audit(visit: &Visit) -> Answer<Value> {
    Ok(list(
        "entries",
        visit.filter.slice(&visit.audit()?),
        access::view::audit_json,
    ))
}
