//! Signing in with a pass, or with a viewer's join token for someone who has no muster.

use std::sync::Arc;
use std::time::Duration;

use axum::Form;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, HeaderName, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};
use maud::{Markup, html};
use muster_link::{Token, client};
use muster_proto::enrolment_client::EnrolmentClient;
use muster_proto::{EnrolRequest, Pass, Role};
use rcgen::{KeyPair, PublicKeyData};
use serde::Deserialize;

use super::pages::layout;
use super::visit::{Answer, Problem};
use super::{App, filter};
use crate::access::pass;
use crate::store::wall_ms;
use crate::wire::Member;

const COOKIE: &str = "muster_pass";
/// How long a follower may take to hear of a viewer who has just enrolled or signed out.
pub(super) const REPLICATION_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    pass: String,
    pub next: String,
}

/// Who the request's pass belongs to, and that pass.
pub(super) fn holder(app: &App, headers: &HeaderMap) -> Answer<(Member, String)> {
    let refused = |refusal: &str| Problem(StatusCode::UNAUTHORIZED, refusal.into());
    let text = shown_pass(headers).ok_or_else(|| {
        refused("Send `Authorization: Bearer PASS`, with a pass from `muster sign-in`.")
    })?;
    Ok((verify(app, &text).map_err(refused)?.0, text))
}

fn shown_pass(headers: &HeaderMap) -> Option<String> {
    bearer(headers).or_else(|| cookie_value(headers, COOKIE))
}

fn values(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok())
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<String> {
    let mut schemes =
        values(headers, header::AUTHORIZATION).filter_map(|value| value.split_once(' '));
    let (_, text) = schemes.find(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))?;
    Some(text.trim().to_owned())
}

pub(super) fn cookie_value(headers: &HeaderMap, name: &str) -> Option<String> {
    let mut cookies = values(headers, header::COOKIE)
        .flat_map(Cookie::split_parse)
        .flatten();
    cookies
        .find(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().trim().to_owned())
}

fn verify(app: &App, text: &str) -> Result<(Member, i64), &'static str> {
    pass::verify(&app.store.vault, &app.store.ledger.get(), text, wall_ms())
}

pub(super) fn path_back_to(uri: &Uri) -> String {
    let next = uri
        .path_and_query()
        .map(|it| it.as_str())
        .filter(|next| *next != "/");
    next.map_or("/sign-in".into(), |next| {
        format!("/sign-in{}", filter::query([("next", next)]))
    })
}

pub(super) async fn form(State(app): State<Arc<App>>, Query(fields): Query<Fields>) -> Markup {
    render(&app, &fields.next, None)
}

pub(super) async fn submit(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    Form(fields): Form<Fields>,
) -> Response {
    // Mail and chat programs wrap long lines.
    let text: String = fields.pass.split_whitespace().collect();
    let pass = match text.parse::<Token>() {
        _ if is_cross_site(&headers) => Err("That form was sent from another site.".to_owned()),
        Ok(token) => enrol(&app, &token).await,
        Err(_) => Ok(text),
    };
    welcome(&app, pass, &fields.next)
}

/// Sends the holder of `pass` on to `next`; or shows the form again, with why there is none.
pub(super) fn welcome(app: &App, pass: Result<String, String>, next: &str) -> Response {
    match pass.and_then(|pass| Ok((verify(app, &pass)?, pass))) {
        Ok(((member, expires_ms), pass)) => {
            tracing::info!(name = member.name, "signed in to the web page");
            let is_local = next.starts_with('/')
                && !next.starts_with("//")
                && next.chars().all(|c| c.is_ascii_graphic() && c != '\\');
            let cookie = cookie(app, COOKIE, &pass, (expires_ms - wall_ms()) / 1000);
            (cookie, Redirect::to(if is_local { next } else { "/" })).into_response()
        }
        Err(refusal) => (StatusCode::FORBIDDEN, render(app, next, Some(&refusal))).into_response(),
    }
}

pub(super) async fn leave(State(app): State<Arc<App>>, headers: HeaderMap) -> Response {
    if is_cross_site(&headers) {
        return StatusCode::FORBIDDEN.into_response();
    }
    if let Some(text) = shown_pass(&headers)
        && let Err(failure) = end(&app, text).await
    {
        // The cookie stays, or the pass could not be ended later.
        let code = StatusCode::SERVICE_UNAVAILABLE;
        let message = format!(
            "You are still signed in: {}. Then sign out again.",
            failure.message()
        );
        return (code, layout::problem(code, &message)).into_response();
    }
    (cookie(&app, COOKIE, "", 0), Redirect::to("/sign-in")).into_response()
}

/// The leader judges the pass, since this controller may not have heard of its holder.
async fn end(app: &App, text: String) -> Result<(), tonic::Status> {
    let pass = Pass {
        text,
        ..Pass::default()
    };
    app.link
        .call(async |leader| client::cluster(leader).end_pass(pass.clone()).await)
        .await?;
    let mut ledger = app.store.ledger.watch();
    let has_ended =
        ledger.wait_for(|it| pass::verify(&app.store.vault, it, &pass.text, wall_ms()).is_err());
    _ = tokio::time::timeout(REPLICATION_TIMEOUT, has_ended).await;
    Ok(())
}

pub(super) fn is_cross_site(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    // An older browser says only where the form was.
    let host = values(headers, header::HOST).next();
    values(headers, header::ORIGIN)
        .any(|origin| origin.split_once("://").map(|(_, authority)| authority) != host)
}

pub(super) fn cookie(
    app: &App,
    name: &str,
    value: &str,
    seconds: i64,
) -> [(HeaderName, String); 1] {
    // Lax, so that a link in an alert opens signed in. No link changes anything.
    let cookie = Cookie::build((name, value))
        .same_site(SameSite::Lax)
        .http_only(true)
        .path("/");
    let cookie = cookie
        .secure(app.transport.is_secure())
        .max_age(time::Duration::seconds(seconds));
    [(header::SET_COOKIE, cookie.to_string())]
}

/// Only the token's secret is used: its addresses are a stranger's word.
async fn enrol(app: &App, token: &Token) -> Result<String, String> {
    let request = EnrolRequest {
        secret: token.secret().to_vec(),
        roles: vec![Role::Viewer.into()],
        public_key: KeyPair::generate()
            .map_err(|error| error.to_string())?
            .subject_public_key_info(),
        name: "viewer".into(),
        any_name: true,
        is_browser: true,
        ..EnrolRequest::default()
    };
    let enrolled = app
        .link
        .call(async |leader| EnrolmentClient::new(leader).enrol(request.clone()).await)
        .await;
    let id = enrolled
        .map_err(|refusal| format!("That did not work: {}.", refusal.message()))?
        .id;

    let mut ledger = app.store.ledger.watch();
    _ = tokio::time::timeout(
        REPLICATION_TIMEOUT,
        ledger.wait_for(|it| it.records.members.contains_key(&id)),
    )
    .await;
    let member = app.store.ledger.get().records.members.get(&id).cloned();
    let member =
        member.ok_or("This controller is behind the leader. Try again later, with a new token.")?;
    let expires_ms = wall_ms() + i64::from(app.certificate_lifetime_seconds) * 1000;
    Ok(pass::issue(&app.store.vault, &member, expires_ms).text)
}

pub(super) fn render(app: &App, next: &str, refusal: Option<&str>) -> Markup {
    layout::alone(
        "Sign in",
        html! {
            @if let Some(refusal) = refusal { p.notice.failed role="alert" { (refusal) } }
            @if app.provider.is_some() {
                a #provider.button.primary href={ "/sign-in/provider" (filter::query([("next", next)])) } { "Sign in with single sign-on" }
                p.muted.or { "or" }
            }
            form method="post" action="/sign-in" {
                input type="hidden" name="next" value=(next);
                label for="pass" { "Pass or viewer's token" }
                input #pass name="pass" type="password" autocomplete="off" required autofocus[app.provider.is_none()];
                button.primary[app.provider.is_none()] { "Sign in" }
            }
            p.muted { "With a credentials file, " code { "muster sign-in" } " prints a pass." }
            p.muted { "Without one, ask an admin for " code { "muster token --role viewer" } "." }
        },
    )
}
