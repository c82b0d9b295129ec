//! The JSON API: what each page shows, under the same path and query.

use serde_json::{Value, json};

use super::filter::Slice;
use super::visit::{Answer, Problem, Visit};
use crate::view::{self, CauseView, UnreadView};

/// In a project's summary. Its list of causes has them all.
const MAX_CAUSES: usize = 100;

fn list<T>(name: &str, slice: Slice<T>, to_json: impl Fn(T) -> Value) -> Value {
    let items = Value::from_iter(slice.items.into_iter().map(to_json));
    json!({name: items, "page": slice.page, "pages": slice.pages, "total": slice.total})
}

pub(super) fn projects(visit: &Visit) -> Answer<Value> {
    Ok(
        json!({"projects": Value::from_iter(visit.projects.iter().map(|project| view::project_json(&project.status)))}),
    )
}

pub(super) fn project(visit: &Visit) -> Answer<Value> {
    let project = visit.project()?;
    let mut document = view::project_json(&project.status);
    let causes = project.causes();
    let open = Vec::from_iter(causes.iter().filter(|group| !group.open.is_empty()));
    document["warnings"] = project.history.warnings.clone().into();
    document["cause_count"] = open.len().into();
    document["causes"] = open
        .into_iter()
        .take(MAX_CAUSES)
        .map(CauseView::to_json)
        .collect();
    document["unread"] = view::missing(view::present(&project.history))
        .iter()
        .map(UnreadView::to_json)
        .collect();
    Ok(document)
}

pub(super) fn causes(visit: &Visit) -> Answer<Value> {
    Ok(list(
        "causes",
        visit
            .filter
            .slice(visit.filter.causes(&visit.project()?.history)),
        |it| it.to_json(),
    ))
}

pub(super) fn cause(visit: &Visit) -> Answer<Value> {
    let group = visit.cause()?;
    let drifts = group
        .open
        .iter()
        .chain(&group.past)
        .filter(|(host, _)| visit.filter.finds([&host.name, &host.zone]));
    let mut document = list(
        "drift",
        visit.filter.slice(Vec::from_iter(drifts)),
        |(host, drift)| {
            let mut drift = view::drift_json(drift);
            drift["host"] = host.name.as_str().into();
            drift
        },
    );
    document["cause"] = group.to_json();
    Ok(document)
}

pub(super) fn hosts(visit: &Visit) -> Answer<Value> {
    Ok(list(
        "hosts",
        visit
            .filter
            .slice(visit.filter.hosts(&visit.project()?.history)),
        view::host_json,
    ))
}

pub(super) fn host(visit: &Visit) -> Answer<Value> {
    visit.host().map(view::host_json)
}

pub(super) fn checks(visit: &Visit) -> Answer<Value> {
    Ok(list(
        "checks",
        visit
            .filter
            .slice(visit.project()?.history.checks.iter().rev()),
        view::check_json,
    ))
}

pub(super) fn cluster(visit: &Visit) -> Answer<Value> {
    let status = visit.cluster.as_ref();
    status
        .map(|status| view::cluster_json(status))
        .ok_or_else(|| Problem::from(crate::controller::not_leading()))
}

pub(super) fn audit(visit: &Visit) -> Answer<Value> {
    Ok(list(
        "entries",
        visit.filter.slice(&visit.audit()?),
        view::audit_json,
    ))
}
