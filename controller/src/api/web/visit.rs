//! One request of someone who is signed in. Pages and API calls get their data only through it.

use std::collections::HashMap;
use std::sync::Arc;

use crate::access::audience::audience;
use crate::history::json::FORMAT_VERSION;
use axum::Json;
use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{RawPathParams, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use maud::Markup;
use muster_proto::{AuditEntry, ClusterStatus, History, HostRecord, ProjectStatus, Role, Tally};

use super::api::{ApiResponse, Body};
use super::filter::Filter;
use super::{App, pages, sign_in};
use crate::history::view::{self, CauseView, Standing};
use crate::projects;
use crate::store::ledger::Shared;
use crate::store::{self, now_ms, spawn_blocking};
use crate::wire::Member;

#[derive(Default)]
pub(super) struct Visit {
    pub member: Member,
    pub projects: Vec<Project>,
    /// None while this controller is out of touch with the leader, and may be behind.
    pub cluster: Option<Arc<ClusterStatus>>,
    pub path: String,
    pub parameters: HashMap<String, String>,
    pub filter: Filter,
    pub now_ms: i64,
    pub ledger: Shared,
}

pub(super) struct Project {
    pub status: ProjectStatus,
    pub history: Arc<History>,
}

#[derive(Debug)]
pub(super) struct Problem(pub StatusCode, pub String);

pub(super) type Answer<T> = Result<T, Problem>;

impl Problem {
    pub(super) fn not_found(message: impl Into<String>) -> Self {
        Self(StatusCode::NOT_FOUND, message.into())
    }
}

impl From<store::Error> for Problem {
    fn from(error: store::Error) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl Project {
    pub(super) fn standing(&self) -> Standing {
        Standing::of(self.status.last_check.as_ref())
    }

    pub(super) fn tally(&self) -> Tally {
        self.status
            .last_check
            .as_ref()
            .and_then(|check| check.tally)
            .unwrap_or_default()
    }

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

    pub(super) fn cause(&self) -> Answer<CauseView<'_>> {
        let id = self.parameters.get("cause").map(String::as_str);
        let cause = self
            .project()?
            .causes()
            .into_iter()
            .find(|group| Some(group.id) == id);
        cause.ok_or_else(|| {
            Problem::not_found(
                "There is no such cause. Drift is forgotten some time after it ends.",
            )
        })
    }

    pub(super) fn host(&self) -> Answer<&HostRecord> {
        self.project()?
            .history
            .host(&self.filter.name)
            .ok_or_else(|| Problem::not_found("There is no host of that name."))
    }

    pub(super) fn is_admin(&self) -> bool {
        self.member.role() == Role::Admin
    }

    /// The entries that match the search, newest first.
    pub(super) fn audit(&self) -> Answer<Vec<AuditEntry>> {
        if !self.is_admin() {
            return Err(Problem(
                StatusCode::FORBIDDEN,
                "Only admins may read the audit log.".into(),
            ));
        }
        let mut entries = self.ledger.get().records.audit.clone();
        entries.retain(|entry| {
            self.filter
                .finds([&entry.by, &entry.action, &entry.subject])
        });
        entries.reverse();
        Ok(entries)
    }
}

type Parameters = Result<RawPathParams, RawPathParamsRejection>;

/// Checks the sign-in, and then calls `respond` where it holds up no heartbeat.
async fn visit(
    app: &App,
    (headers, uri, parameters): (HeaderMap, &Uri, Parameters),
    respond: impl FnOnce(Visit) -> Response + Send + 'static,
) -> Answer<Response> {
    let member = sign_in::holder(app, &headers)
        .map_err(|refusal| Problem(StatusCode::UNAUTHORIZED, refusal.into()))?;
    let permit = app.renderings.clone().acquire_owned().await;
    let projects = projects::all(&app.projects, audience(member.role()))
        .await?
        .into_iter()
        .map(|(status, history)| Project { status, history });
    let visit = Visit {
        member,
        projects: projects.collect(),
        cluster: app.cluster.borrow().clone(),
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
        now_ms: now_ms(),
        ledger: app.store.ledger.clone(),
    };
    let rendering = spawn_blocking(move || {
        let _permit = permit;
        respond(visit)
    });
    Ok(rendering.await?)
}

pub(super) fn page(render: fn(&Visit) -> Answer<Markup>) -> MethodRouter<Arc<App>> {
    let failure =
        |Problem(code, message)| (code, pages::layout::problem(code, &message)).into_response();
    get(
        move |State(app): State<Arc<App>>, headers: HeaderMap, uri: Uri, parameters: Parameters| async move {
            let respond =
                move |visit| render(&visit).map_or_else(failure, IntoResponse::into_response);
            match visit(&app, (headers, &uri, parameters), respond).await {
                Err(Problem(StatusCode::UNAUTHORIZED, _)) => {
                    Redirect::to(&sign_in::path_back_to(&uri)).into_response()
                }
                response => response.unwrap_or_else(failure),
            }
        },
    )
}

pub(super) fn json(answer: fn(&Visit) -> Answer<Body<'_>>) -> MethodRouter<Arc<App>> {
    fn response(stale: Option<bool>, body: Body<'_>) -> Response {
        Json(ApiResponse {
            format_version: FORMAT_VERSION,
            stale,
            body,
        })
        .into_response()
    }
    let failure = |Problem(code, error)| {
        let challenge =
            (code == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (code, challenge, response(None, Body::Failure { error })).into_response()
    };
    get(
        move |State(app): State<Arc<App>>, headers: HeaderMap, uri: Uri, parameters: Parameters| async move {
            let respond = move |visit: Visit| {
                let stale = Some(visit.cluster.is_none());
                answer(&visit).map_or_else(failure, |body| response(stale, body))
            };
            visit(&app, (headers, &uri, parameters), respond)
                .await
                .unwrap_or_else(failure)
        },
    )
}
