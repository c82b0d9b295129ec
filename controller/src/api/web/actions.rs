//! What the page and its API can change: accepting drift, and asking for a recheck.
//!
//! Both go to the leader with the member's pass, and the leader decides.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use muster_drift::HostPattern;
use muster_link::client;
use muster_proto::{AcceptRequest, Accepted, CheckRequest, Choice};
use serde::Deserialize;
use tonic::{Code, Status};

use super::api::Body;
use super::visit::{Answer, Problem, respond};
use super::{App, pages, sign_in};
use crate::access::pass;
use crate::store::ledger::Ledger;

/// A form that came from this site's own page.
struct Form {
    pass: String,
    fields: Vec<(String, String)>,
}

/// The body of `POST /api/v1/projects/NAME/accept`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Call {
    reason: String,
    as_of: u64,
    all: bool,
    causes: Vec<String>,
    subjects: Vec<String>,
    except: Vec<String>,
    upgrades: bool,
    limit: Option<String>,
    window: u64,
    hosts: Option<Vec<String>>,
}

fn invalid(message: impl Into<String>) -> Problem {
    Problem(StatusCode::BAD_REQUEST, message.into())
}

impl From<Status> for Problem {
    fn from(status: Status) -> Self {
        let code = match status.code() {
            Code::InvalidArgument => StatusCode::BAD_REQUEST,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Aborted | Code::FailedPrecondition => StatusCode::CONFLICT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(code, format!("That did not work: {}.", status.message()))
    }
}

impl Form {
    fn verify(app: &App, headers: &HeaderMap, body: &[u8]) -> Answer<Self> {
        let ended = |_| {
            Problem(
                StatusCode::FORBIDDEN,
                "Your sign-in has ended. Sign in, and try again.".into(),
            )
        };
        let (_, pass) = sign_in::holder(app, headers).map_err(ended)?;
        let form = Self {
            pass,
            fields: form_urlencoded::parse(body).into_owned().collect(),
        };
        if sign_in::is_cross_site(headers)
            || !pass::is_form_token(&app.store.vault, &form.pass, form.field("token"))
        {
            return Err(Problem(StatusCode::FORBIDDEN, "That form was sent from another site, or from before you signed in. Load the page again.".into()));
        }
        Ok(form)
    }

    fn field(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    fn all(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        let values = self.fields.iter().filter(|(key, _)| key == name);
        Vec::from_iter(values.map(|(_, value)| value.as_str())).into_iter()
    }
}

/// A browser sends its cookie along with any site's request, so that does not count here.
fn bearer(app: &App, headers: &HeaderMap) -> Answer<String> {
    let missing = || {
        Problem(
            StatusCode::UNAUTHORIZED,
            "Send `Authorization: Bearer PASS`, with a pass from `muster sign-in`.".into(),
        )
    };
    sign_in::bearer(headers).ok_or_else(missing)?;
    Ok(sign_in::holder(app, headers)?.1)
}

pub(super) async fn accept_form(
    State(app): State<Arc<App>>,
    Path(project): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let act = async {
        let form = Form::verify(&app, &headers, &body).map_err(Problem::into_page)?;
        let cause = form.field("cause");
        let as_of = form
            .field("as_of")
            .parse()
            .ok()
            .filter(|number| *number > 0);
        let Some(as_of) = as_of.filter(|_| cause.chars().all(|c| c.is_ascii_hexdigit())) else {
            return Err(
                invalid("That form lacks what it was about. Load the page again.").into_page(),
            );
        };
        let back = format!("/projects/{}/causes/{cause}", path_segment(&project));
        let refuse = |Problem(code, message)| {
            (code, pages::layout::refusal(&message, &back)).into_response()
        };
        let mut hosts = Vec::new();
        if form.field("scope") != "all" {
            hosts.extend(form.all("host").map(str::to_owned));
            if hosts.is_empty() {
                return Err(refuse(invalid(
                    "No host is ticked. Tick some, or accept it on all.",
                )));
            }
        }
        let choice = Choice {
            causes: vec![cause.to_owned()],
            hosts,
            ..Choice::default()
        };
        let request = AcceptRequest {
            project: project.clone(),
            choice: Some(choice),
            reason: form.field("reason").to_owned(),
            as_of,
            pass: form.pass.clone(),
        };
        accept(&app, request).await.map_err(refuse)?;
        Ok(Redirect::to(&back))
    };
    act.await.into_response()
}

pub(super) async fn accept_call(
    State(app): State<Arc<App>>,
    Path(project): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let act = async {
        let pass = bearer(&app, &headers)?;
        let call: Call = serde_json::from_slice(&body)
            .map_err(|error| invalid(format!("The body cannot be used: {error}.")))?;
        let request = AcceptRequest {
            project,
            reason: call.reason.clone(),
            as_of: call.as_of,
            choice: Some(call.into_choice()?),
            pass,
        };
        let Accepted {
            differences,
            hosts,
            left,
            warnings,
        } = accept(&app, request).await?;
        Ok(respond(
            Some(false),
            Body::Accepted {
                accepted: differences,
                host_count: hosts,
                left,
                warnings,
            },
        ))
    };
    act.await.unwrap_or_else(Problem::into_json)
}

impl Call {
    /// A list that came out empty in a script must not mean all.
    fn into_choice(self) -> Answer<Choice> {
        if self.hosts.as_ref().is_some_and(Vec::is_empty) {
            return Err(invalid("`hosts` is empty."));
        }
        if !(self.all || self.upgrades || self.window != 0)
            && self.causes.is_empty()
            && self.subjects.is_empty()
        {
            return Err(invalid(
                "Say what to accept, with `causes`, `subjects`, `upgrades`, `window` or `all`.",
            ));
        }
        let limit: Option<HostPattern> = self
            .limit
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(|problem| invalid(format!("`limit`: {problem}.")))?;
        Ok(Choice {
            upgrades: self.upgrades,
            packages: Vec::new(),
            causes: self.causes,
            subjects: self.subjects,
            except: self.except,
            limit: limit.as_ref().map(HostPattern::to_limit),
            window: self.window,
            hosts: self.hosts.unwrap_or_default(),
        })
    }
}

pub(super) async fn recheck_form(
    State(app): State<Arc<App>>,
    Path(project): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let act = async {
        let form = Form::verify(&app, &headers, &body)?;
        recheck(&app, &project, form.pass).await?;
        Ok(Redirect::to(&format!("/projects/{}", path_segment(&project))).into_response())
    };
    act.await.unwrap_or_else(Problem::into_page)
}

pub(super) async fn recheck_call(
    State(app): State<Arc<App>>,
    Path(project): Path<String>,
    headers: HeaderMap,
) -> Response {
    let act = async {
        let check = recheck(&app, &project, bearer(&app, &headers)?).await?;
        Ok(respond(Some(false), Body::Queued { check }))
    };
    act.await.unwrap_or_else(Problem::into_json)
}

fn path_segment(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

async fn accept(app: &App, request: AcceptRequest) -> Answer<Accepted> {
    let version = |ledger: &Ledger| {
        ledger
            .project(&request.project)
            .ok()
            .map(|it| it.history.clone())
    };
    let before = version(&app.store.ledger.get());
    let accepted = app
        .link
        .change("muster project history", async |leader| {
            client::projects(leader).accept(request.clone()).await
        })
        .await?;
    if accepted.differences > 0 {
        catch_up(app, |ledger| version(ledger) != before).await;
    }
    Ok(accepted)
}

async fn recheck(app: &App, project: &str, pass: String) -> Answer<u64> {
    let request = CheckRequest {
        project: project.to_owned(),
        is_recheck: true,
        pass,
        ..CheckRequest::default()
    };
    let id = app
        .link
        .call(async |leader| client::projects(leader).start_check(request.clone()).await)
        .await?;
    catch_up(app, |ledger| ledger.records.last_check >= id.number).await;
    Ok(id.number)
}

/// So that the next page of a follower shows what was done.
async fn catch_up(app: &App, has_heard: impl Fn(&Ledger) -> bool) {
    let mut ledger = app.store.ledger.watch();
    _ = tokio::time::timeout(sign_in::REPLICATION_TIMEOUT, ledger.wait_for(has_heard)).await;
}
