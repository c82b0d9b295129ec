//! The JSON API: what each page shows, under the same path and query.

use schemars::JsonSchema;
use serde::Serialize;

use super::filter::Slice;
use super::visit::{Answer, Visit};
use crate::access::view::{AuditEntry, Cluster};
use crate::history::json::{Cause, Check, Difference, Host, Project, Unread};
use crate::history::view;

/// In a project's summary. Its list of causes has them all.
const MAX_CAUSES: usize = 100;

/// An answer of the API.
#[derive(JsonSchema, Serialize)]
pub struct ApiResponse<'a> {
    pub(super) format_version: u32,
    /// True while the controller is out of touch with the leader. A failure has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) stale: Option<bool>,
    #[serde(flatten)]
    pub(super) body: Body<'a>,
}

#[derive(JsonSchema, Serialize)]
#[serde(untagged)]
pub(super) enum Body<'a> {
    /// `/projects`
    Projects {
        projects: Vec<Project<'a>>,
    },
    /// `/projects/NAME`
    Project {
        #[serde(flatten)]
        project: Box<Project<'a>>,
        warnings: &'a [String],
        cause_count: usize,
        causes: Vec<Cause<'a>>,
        unread: Vec<Unread>,
    },
    /// `/projects/NAME/causes`
    Causes {
        causes: Vec<Cause<'a>>,
        #[serde(flatten)]
        paging: Paging,
    },
    /// `/projects/NAME/causes/ID`
    Cause {
        cause: Box<Cause<'a>>,
        drift: Vec<Difference<'a>>,
        #[serde(flatten)]
        paging: Paging,
    },
    /// `/projects/NAME/differences`
    Differences {
        differences: Vec<Difference<'a>>,
        #[serde(flatten)]
        paging: Paging,
    },
    /// `/projects/NAME/hosts`
    Hosts {
        hosts: Vec<Host<'a>>,
        #[serde(flatten)]
        paging: Paging,
    },
    /// `/projects/NAME/host`
    Host(Host<'a>),
    /// `/projects/NAME/checks`
    Checks {
        checks: Vec<Check<'a>>,
        #[serde(flatten)]
        paging: Paging,
    },
    /// `/cluster`
    Cluster(Cluster<'a>),
    /// `/audit`
    Audit {
        entries: Vec<AuditEntry>,
        #[serde(flatten)]
        paging: Paging,
    },
    Failure {
        error: String,
    },
}

#[derive(JsonSchema, Serialize)]
pub(super) struct Paging {
    page: usize,
    pages: usize,
    total: usize,
}

fn list<T, J>(slice: Slice<T>, convert: impl Fn(T) -> J) -> (Vec<J>, Paging) {
    let Slice {
        items,
        page,
        pages,
        total,
    } = slice;
    (
        items.into_iter().map(convert).collect(),
        Paging { page, pages, total },
    )
}

pub(super) fn projects(visit: &Visit) -> Answer<Body<'_>> {
    let projects = visit
        .projects
        .iter()
        .map(|project| Project::of(&project.status));
    Ok(Body::Projects {
        projects: projects.collect(),
    })
}

pub(super) fn project(visit: &Visit) -> Answer<Body<'_>> {
    let project = visit.project()?;
    let mut open = project.causes();
    open.retain(|view| !view.open.is_empty());
    Ok(Body::Project {
        project: Project::of(&project.status).into(),
        warnings: &project.history.warnings,
        cause_count: open.len(),
        causes: open.iter().take(MAX_CAUSES).map(Cause::of).collect(),
        unread: view::unread(view::present(&project.history))
            .iter()
            .map(Unread::of)
            .collect(),
    })
}

pub(super) fn causes(visit: &Visit) -> Answer<Body<'_>> {
    let found = visit.filter.causes(&visit.project()?.history);
    let (causes, paging) = list(visit.filter.slice(&found), Cause::of);
    Ok(Body::Causes { causes, paging })
}

pub(super) fn cause(visit: &Visit) -> Answer<Body<'_>> {
    let view = visit.cause()?;
    let mut found = [&view.open[..], &view.past].concat();
    found.retain(|(host, _)| visit.filter.finds([&host.name, &host.zone]));
    let (drift, paging) = list(visit.filter.slice(found), |(host, record)| {
        Difference::of(view.cause, host, record)
    });
    Ok(Body::Cause {
        cause: Cause::of(&view).into(),
        drift,
        paging,
    })
}

pub(super) fn differences(visit: &Visit) -> Answer<Body<'_>> {
    let causes = visit.filter.causes(&visit.project()?.history);
    let found = Vec::from_iter(
        causes
            .iter()
            .flat_map(|view| view.open.iter().map(|open| (view.cause, *open))),
    );
    let (differences, paging) = list(visit.filter.slice(found), |(cause, (host, record))| {
        Difference::of(cause, host, record)
    });
    Ok(Body::Differences {
        differences,
        paging,
    })
}

pub(super) fn hosts(visit: &Visit) -> Answer<Body<'_>> {
    let history = &visit.project()?.history;
    let (hosts, paging) = list(visit.filter.slice(visit.filter.hosts(history)), |host| {
        Host::of(history, host)
    });
    Ok(Body::Hosts { hosts, paging })
}

pub(super) fn host(visit: &Visit) -> Answer<Body<'_>> {
    Ok(Body::Host(Host::of(
        &visit.project()?.history,
        visit.host()?,
    )))
}

pub(super) fn checks(visit: &Visit) -> Answer<Body<'_>> {
    let newest_first = visit.project()?.history.checks.iter().rev();
    let (checks, paging) = list(visit.filter.slice(newest_first), Check::of);
    Ok(Body::Checks { checks, paging })
}

pub(super) fn cluster(visit: &Visit) -> Answer<Body<'_>> {
    let status = visit
        .cluster
        .as_ref()
        .ok_or(crate::store::Error::NotLeading)?;
    Ok(Body::Cluster(Cluster::of(status)))
}

pub(super) fn audit(visit: &Visit) -> Answer<Body<'_>> {
    let (entries, paging) = list(visit.filter.slice(&visit.audit()?), AuditEntry::of);
    Ok(Body::Audit { entries, paging })
}
