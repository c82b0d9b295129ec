//! The JSON API: what each page shows, under the same path and query.

use axum::response::Response;
use muster_drift::catalogue::{self, Room};
use schemars::JsonSchema;
use serde::Serialize;

use super::filter::Slice;
use super::visit::{Answer, Visit};
use crate::access::view::{AuditEntry, Cluster};
use crate::history::json::{Cause, Check, Difference, Host, Outlier, Project, Unread, Window};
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
    /// `/projects/NAME/outliers`
    Outliers {
        outliers: Vec<Outlier<'a>>,
        /// With those that are not kept, since 500 are rarer.
        outlier_count: u32,
        #[serde(flatten)]
        paging: Paging,
    },
    /// `/projects/NAME/windows`
    Windows {
        windows: Vec<Window<'a>>,
    },
    /// `/find`
    Found {
        answers: Vec<catalogue::Answer>,
    },
    /// `POST /projects/NAME/accept`
    Accepted {
        accepted: u32,
        host_count: u32,
        /// Open differences that were not chosen.
        left: u32,
        warnings: Vec<String>,
    },
    /// `POST /projects/NAME/recheck`
    Queued {
        check: u64,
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

impl Paging {
    fn of<T>(slice: &Slice<T>) -> Self {
        Self {
            page: slice.page,
            pages: slice.pages,
            total: slice.total,
        }
    }
}

fn list<'a, T, J>(slice: &'a Slice<T>, convert: impl Fn(&'a T) -> J) -> (Vec<J>, Paging) {
    (slice.items.iter().map(convert).collect(), Paging::of(slice))
}

pub(super) fn projects(visit: &Visit) -> Answer<Response> {
    let projects = visit
        .projects
        .iter()
        .map(|project| Project::of(&project.status));
    visit.json(Body::Projects {
        projects: projects.collect(),
    })
}

pub(super) fn project(visit: &Visit) -> Answer<Response> {
    let project = visit.project()?;
    let open = project.causes();
    visit.json(Body::Project {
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

pub(super) fn causes(visit: &Visit) -> Answer<Response> {
    visit.filter.with_causes(visit.project()?, true, |found| {
        let (causes, paging) = list(&found, Cause::of);
        visit.json(Body::Causes { causes, paging })
    })
}

pub(super) fn cause(visit: &Visit) -> Answer<Response> {
    visit.with_cause(|view| {
        let mut found = [&view.open[..], &view.past].concat();
        found.retain(|(host, _)| visit.filter.finds([&host.name, &host.zone]));
        let found = visit.filter.slice(found);
        let (drift, paging) = list(&found, |(host, record)| {
            Difference::of(view.cause, host, record)
        });
        visit.json(Body::Cause {
            cause: Cause::of(view).into(),
            drift,
            paging,
        })
    })
}

pub(super) fn differences(visit: &Visit) -> Answer<Response> {
    let causes = visit.filter.open_causes(visit.project()?);
    let found = Vec::from_iter(
        causes
            .iter()
            .flat_map(|view| view.open.iter().map(|open| (view.cause, *open))),
    );
    let found = visit.filter.slice(found);
    let (differences, paging) = list(&found, |(cause, (host, record))| {
        Difference::of(cause, host, record)
    });
    visit.json(Body::Differences {
        differences,
        paging,
    })
}

pub(super) fn hosts(visit: &Visit) -> Answer<Response> {
    let project = visit.project()?;
    let found = visit.filter.slice(visit.filter.hosts(&project.history));
    let excerpt = project.journal.with_past(&project.history, &found.items)?;
    let hosts = excerpt
        .hosts
        .iter()
        .map(|host| Host::of(&excerpt, host))
        .collect();
    visit.json(Body::Hosts {
        hosts,
        paging: Paging::of(&found),
    })
}

pub(super) fn host(visit: &Visit) -> Answer<Response> {
    visit.with_host(|excerpt, host| visit.json(Body::Host(Host::of(excerpt, host))))
}

pub(super) fn checks(visit: &Visit) -> Answer<Response> {
    let found = visit.checks()?;
    let (checks, paging) = list(&found, Check::of);
    visit.json(Body::Checks { checks, paging })
}

pub(super) fn outliers(visit: &Visit) -> Answer<Response> {
    let all = visit.outliers(visit.project()?)?;
    let found = visit.filter.outliers(&all.outliers);
    let (outliers, paging) = list(&found, |record| Outlier::of(record));
    visit.json(Body::Outliers {
        outliers,
        outlier_count: all.total,
        paging,
    })
}

pub(super) fn windows(visit: &Visit) -> Answer<Response> {
    let windows = visit
        .project()?
        .history
        .windows
        .iter()
        .rev()
        .map(Window::of)
        .collect();
    visit.json(Body::Windows { windows })
}

pub(super) fn find(visit: &Visit) -> Answer<Response> {
    let room = Room {
        matches: 1000,
        host_names: 200_000,
        ..Room::ALL
    };
    let answers = visit.find(room)?;
    visit.json(Body::Found { answers })
}

pub(super) fn cluster(visit: &Visit) -> Answer<Response> {
    let status = visit
        .cluster
        .as_ref()
        .ok_or(crate::store::Error::NotLeading)?;
    visit.json(Body::Cluster(Cluster::of(status)))
}

pub(super) fn audit(visit: &Visit) -> Answer<Response> {
    let (entries, paging) = list(&visit.audit()?, AuditEntry::of);
    visit.json(Body::Audit { entries, paging })
}
