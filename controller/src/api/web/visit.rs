//! One request of someone who is signed in. Pages and API calls get their data only through it, and it has only the
//! projects that its member may see.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{RawPathParams, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use muster_drift::HostPattern;
use muster_drift::catalogue::{self, Room};
use muster_proto::{AuditEntry, ClusterStatus, History, HostRecord, ProjectStatus, Role, Tally};

use super::api::{ApiResponse, Body};
use super::filter::{Filter, Slice};
use super::{App, pages, sign_in};
use crate::access::{self, grant, pass};
use crate::history::journal::Journal;
use crate::history::json::FORMAT_VERSION;
use crate::history::report::parse_since;
use crate::history::view::{self, CauseView, Standing};
use crate::projects::{self, Projects, search};
use crate::store::{self, Store, spawn_blocking, wall_ms};
use crate::wire::{Member, Outliers};

pub(super) struct Visit {
    pub member: Member,
    /// What its forms must send along.
    pub form_token: String,
    pub projects: Vec<Project>,
    /// None while this controller is out of touch with the leader, and may be behind.
    pub cluster: Option<Arc<ClusterStatus>>,
    pub path: String,
    pub parameters: HashMap<String, String>,
    pub filter: Filter,
    pub now_ms: i64,
    store: Arc<Store>,
    all_projects: Arc<Projects>,
}

pub(super) struct Project {
    pub status: ProjectStatus,
    pub history: Arc<History>,
    pub journal: Journal,
}

#[derive(Debug)]
pub(super) struct Problem(pub StatusCode, pub String);

pub(super) type Answer<T> = Result<T, Problem>;

impl Problem {
    pub(super) fn not_found(message: impl Into<String>) -> Self {
        Self(StatusCode::NOT_FOUND, message.into())
    }

    pub(super) fn into_page(self) -> Response {
        let Self(code, message) = self;
        (code, pages::layout::problem(code, &message)).into_response()
    }

    pub(super) fn into_json(self) -> Response {
        let Self(code, error) = self;
        let challenge =
            (code == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (code, challenge, respond(None, Body::Failure { error })).into_response()
    }
}

impl From<store::Error> for Problem {
    fn from(error: store::Error) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl Project {
    pub(super) fn standing(&self) -> Standing {
        Standing::now(self.status.last_check.as_ref(), self.status.tally)
    }

    pub(super) fn tally(&self) -> Tally {
        self.status.tally.unwrap_or_default()
    }

    /// Those that are open.
    pub(super) fn causes(&self) -> Vec<CauseView<'_>> {
        view::causes(&self.history, self.history.hosts.iter())
    }
}

impl Visit {
    pub(super) fn project(&self) -> Answer<&Project> {
        let name = self.parameters.get("project");
        let project = self
            .projects
            .iter()
            .find(|project| Some(&project.status.name) == name);
        project.ok_or_else(|| Problem::not_found("There is no such project."))
    }

    /// Calls `show` with the cause that the path names, open or ended, and with all its past.
    pub(super) fn with_cause<T>(
        &self,
        show: impl FnOnce(&CauseView<'_>) -> Answer<T>,
    ) -> Answer<T> {
        let Project {
            history, journal, ..
        } = self.project()?;
        let id = self.parameters.get("cause").map_or("", String::as_str);
        let ended = journal.past_of_cause(id)?;
        let open = Vec::from_iter(history.hosts.iter().flat_map(|host| {
            host.differences
                .iter()
                .filter(|it| it.cause == id)
                .map(move |record| (host, record))
        }));
        let mut past = Vec::from_iter(
            ended
                .hosts
                .iter()
                .flat_map(|host| host.past.iter().map(move |record| (host, record))),
        );
        past.sort_by_key(|(host, _)| &host.name);
        let cause = history
            .causes
            .get(id)
            .or(ended.causes.get(id))
            .filter(|_| !(open.is_empty() && past.is_empty()));
        let cause = cause.ok_or_else(|| {
            Problem::not_found(
                "There is no such cause. Drift is forgotten some time after it ends.",
            )
        })?;
        show(&CauseView {
            id,
            cause,
            open,
            past,
            ending: None,
        })
    }

    /// The host that the query names, with all its past, in a history of its own.
    pub(super) fn with_host<T>(
        &self,
        show: impl FnOnce(&History, &HostRecord) -> Answer<T>,
    ) -> Answer<T> {
        let Project {
            history, journal, ..
        } = self.project()?;
        let host = history
            .host(&self.filter.name)
            .ok_or_else(|| Problem::not_found("There is no host of that name."))?;
        let excerpt = journal.with_past(history, &[host])?;
        show(&excerpt, &excerpt.hosts[0])
    }

    /// Newest first.
    pub(super) fn checks(&self) -> Answer<Slice<muster_proto::CheckSummary>> {
        let journal = &self.project()?.journal;
        let sizes = Vec::from_iter(journal.pages().map(|page| page.count as usize));
        Ok(self
            .filter
            .slice_from_end(&sizes, |position| journal.checks(position))?)
    }

    pub(super) fn outliers(&self, project: &Project) -> Answer<Outliers> {
        let sealed = {
            let ledger = self.store.ledger.get();
            let held = ledger
                .project(&project.status.name)
                .ok()
                .and_then(|it| it.baseline());
            let blob = held
                .filter(|_| project.status.holds_baseline)
                .and_then(|it| it.outliers.as_ref());
            ledger.sealed(blob).map_err(store::Error::from)?
        };
        Ok(self.store.vault.join(&sealed)?)
    }

    /// The answers to the search in the query, for the project that it names or for all.
    pub(super) fn find(&self, room: Room) -> Answer<Vec<catalogue::Answer>> {
        let typed = &self.filter.search;
        let bad = |key: &str, problem: String| {
            Problem(StatusCode::BAD_REQUEST, format!("`{key}`: {problem}."))
        };
        let limit = (!typed.limit.is_empty()).then(|| typed.limit.parse::<HostPattern>());
        let since_ms = (!typed.since.is_empty()).then(|| parse_since(&typed.since, self.now_ms));
        let query = search::Query {
            subjects: typed.subjects.clone(),
            value: typed.value.clone(),
            word: self.filter.q.clone(),
            limit: limit
                .transpose()
                .map_err(|it| bad("limit", it))?
                .map(|it| it.to_limit()),
            since_ms: since_ms.transpose().map_err(|it| bad("since", it))?,
        };
        let names = self.projects.iter().map(|project| &project.status.name);
        let mut all = Vec::new();
        for name in names.filter(|name| typed.project.is_empty() || **name == typed.project) {
            // This runs on a thread that may block.
            let opened =
                tokio::runtime::Handle::current().block_on(self.all_projects.history(name))?;
            all.push((name.clone(), opened));
        }
        if all.is_empty() && !typed.project.is_empty() {
            return Err(Problem::not_found("There is no such project."));
        }
        search::find(&self.all_projects, &all, &query, room).map_err(|error| match error {
            search::Error::Store(error) => error.into(),
            other => Problem(
                StatusCode::BAD_REQUEST,
                format!("That search cannot be used: {other}."),
            ),
        })
    }

    pub(super) fn may(&self, least: Role, project: &Project) -> bool {
        grant::may(&self.member, least, Some(&project.status.name))
    }

    pub(super) fn is_admin(&self) -> bool {
        grant::may_somewhere(&self.member, Role::Admin)
    }

    /// The entries that match the search, newest first.
    pub(super) fn audit(&self) -> Answer<Slice<AuditEntry>> {
        if !self.is_admin() {
            return Err(Problem(
                StatusCode::FORBIDDEN,
                "Only admins may read the audit log.".into(),
            ));
        }
        let audit = self.store.audit()?;
        let found = |part| {
            let mut entries = audit.part(part)?;
            entries.retain(|entry| {
                grant::may(&self.member, Role::Admin, grant::project_of(&entry.project))
                    && self.filter.finds(
                        [&entry.by, &entry.action, &entry.subject]
                            .into_iter()
                            .chain(&entry.changes),
                    )
            });
            Ok::<_, store::Error>(entries)
        };
        let mut sizes = audit.sizes();
        if !self.filter.q.is_empty() || !grant::may(&self.member, Role::Admin, None) {
            sizes = (0..sizes.len())
                .map(|part| found(part).map(|it| it.len()))
                .collect::<Result<_, _>>()?;
        }
        Ok(self.filter.slice_from_end(&sizes, found)?)
    }

    pub(super) fn json(&self, body: Body<'_>) -> Answer<Response> {
        Ok(respond(Some(self.cluster.is_none()), body))
    }
}

pub(super) fn respond(stale: Option<bool>, body: Body<'_>) -> Response {
    Json(ApiResponse {
        format_version: FORMAT_VERSION,
        stale,
        body,
    })
    .into_response()
}

type Parameters = Result<RawPathParams, RawPathParamsRejection>;

/// Checks the sign-in, and then calls `answer` where it holds up no heartbeat.
async fn visit(
    app: &App,
    (headers, uri, parameters): (HeaderMap, &Uri, Parameters),
    answer: impl FnOnce(&Visit) -> Answer<Response> + Send + 'static,
) -> Answer<Response> {
    let (member, pass) = sign_in::holder(app, &headers)?;
    let permit = app.renderings.clone().acquire_owned().await;
    let projects =
        projects::all(&app.projects, |name| grant::audience(&member, Some(name))).await?;
    let projects = projects.into_iter().map(|(status, opened)| Project {
        status,
        history: opened.history,
        journal: opened.journal,
    });
    let mut cluster = app.cluster.borrow().clone();
    if let Some(status) = cluster
        .as_mut()
        .filter(|_| !grant::may(&member, Role::Viewer, None))
    {
        access::view::withhold_runs(Arc::make_mut(status));
    }
    let visit = Visit {
        member,
        form_token: pass::form_token(&app.store.vault, &pass),
        projects: projects.collect(),
        cluster,
        path: uri.path().to_owned(),
        parameters: parameters
            .iter()
            .flatten()
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect(),
        filter: Filter::parse(
            uri.query().unwrap_or_default(),
            uri.path().starts_with("/api/"),
        )?,
        now_ms: wall_ms(),
        store: app.store.clone(),
        all_projects: app.projects.clone(),
    };
    let rendering = spawn_blocking(move || {
        let _permit = permit;
        answer(&visit)
    });
    rendering.await?
}

pub(super) fn page<T: IntoResponse + 'static>(
    render: fn(&Visit) -> Answer<T>,
) -> MethodRouter<Arc<App>> {
    get(
        move |State(app): State<Arc<App>>, headers: HeaderMap, uri: Uri, parameters: Parameters| async move {
            let answer = move |visit: &Visit| render(visit).map(IntoResponse::into_response);
            match visit(&app, (headers, &uri, parameters), answer).await {
                Err(Problem(StatusCode::UNAUTHORIZED, _)) => {
                    Redirect::to(&sign_in::path_back_to(&uri)).into_response()
                }
                response => response.unwrap_or_else(Problem::into_page),
            }
        },
    )
}

pub(super) fn json(answer: fn(&Visit) -> Answer<Response>) -> MethodRouter<Arc<App>> {
    get(
        move |State(app): State<Arc<App>>, headers: HeaderMap, uri: Uri, parameters: Parameters| async move {
            visit(&app, (headers, &uri, parameters), answer)
                .await
                .unwrap_or_else(Problem::into_json)
        },
    )
}
