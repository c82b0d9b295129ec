//! The browser's way to the identity provider, and back.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use muster_drift::words::{escape, shorten};
use muster_link::client;
use serde::{Deserialize, Serialize};

use super::App;
use super::sign_in::{self, Fields, REPLICATION_TIMEOUT};
use crate::access::pass;
use crate::access::provider::{Attempt, Provider};
use crate::store::{spawn_blocking, wall_ms};

const COOKIE: &str = "muster_sign_in";
/// How long someone may take at the provider.
const ATTEMPT_SECONDS: i64 = 600;
/// A cookie holds 4 KiB.
const MAX_NEXT_BYTES: usize = 1500;
const MAX_PROBLEM_CHARS: usize = 400;

/// What the cookie holds, sealed. It ties the provider's answer to the browser that asked.
#[derive(Deserialize, Serialize)]
struct Pending {
    attempt: Attempt,
    next: String,
    expires_ms: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Callback {
    code: String,
    state: String,
    error: String,
}

pub(super) async fn begin(
    State(app): State<Arc<App>>,
    Query(Fields { next, .. }): Query<Fields>,
) -> Response {
    let (url, attempt) = match ask(&app, Provider::begin).await {
        Ok(begun) => begun,
        Err(problem) => {
            return (
                StatusCode::BAD_GATEWAY,
                sign_in::render(&app, &next, Some(&problem)),
            )
                .into_response();
        }
    };
    let next = if next.len() <= MAX_NEXT_BYTES {
        next
    } else {
        String::new()
    };
    let pending = Pending {
        attempt,
        next,
        expires_ms: wall_ms() + ATTEMPT_SECONDS * 1000,
    };
    let sealed = app
        .store
        .vault
        .seal(serde_json::to_vec(&pending).expect("it has only texts and numbers"));
    let cookie = sign_in::cookie(
        &app,
        COOKIE,
        &BASE64_URL_SAFE_NO_PAD.encode(sealed),
        ATTEMPT_SECONDS,
    );
    (cookie, Redirect::to(url.as_str())).into_response()
}

pub(super) async fn finish(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    Query(callback): Query<Callback>,
) -> Response {
    let open = || {
        let sealed = BASE64_URL_SAFE_NO_PAD
            .decode(sign_in::cookie_value(&headers, COOKIE)?)
            .ok()?;
        serde_json::from_slice::<Pending>(&app.store.vault.open(&sealed)?).ok()
    };
    let Some(Pending { attempt, next, .. }) =
        open().filter(|it| it.attempt.state == callback.state && wall_ms() < it.expires_ms)
    else {
        let refusal = "That sign-in did not begin in this browser and at this address, or it took too long. Try again.";
        return sign_in::welcome(&app, Err(refusal.into()), "");
    };
    let pass = pass_for(&app, attempt, callback).await;
    (
        AppendHeaders(sign_in::cookie(&app, COOKIE, "", 0)),
        sign_in::welcome(&app, pass, &next),
    )
        .into_response()
}

async fn pass_for(app: &App, attempt: Attempt, callback: Callback) -> Result<String, String> {
    if !callback.error.is_empty() {
        return Err(format!(
            "The provider refused: {}.",
            shorten(&escape(&callback.error), MAX_PROBLEM_CHARS)
        ));
    }
    let person = ask(app, move |provider| provider.finish(attempt, callback.code)).await?;
    let signed_in = app
        .link
        .call(async |leader| client::cluster(leader).sign_in(person.clone()).await);
    let pass = signed_in
        .await
        .map_err(|refusal| format!("That did not work: {}.", refusal.message()))?
        .text;
    let mut ledger = app.store.ledger.watch();
    let is_known = ledger.wait_for(|it| {
        pass::verify(&app.store.vault, it, &pass, wall_ms())
            .is_ok_and(|(member, _)| member.grants == person.grants)
    });
    _ = tokio::time::timeout(REPLICATION_TIMEOUT, is_known).await;
    Ok(pass)
}

/// Anyone can have this called, so only so many wait for the provider.
async fn ask<T: Send + 'static>(
    app: &App,
    question: impl FnOnce(&Provider) -> anyhow::Result<T> + Send + 'static,
) -> Result<T, String> {
    let provider = app
        .provider
        .clone()
        .ok_or("This controller has no single sign-on.")?;
    let permit = app
        .sign_ins
        .clone()
        .try_acquire_owned()
        .map_err(|_| "Too many sign-ins wait for the provider. Try again in a moment.")?;
    let answer = spawn_blocking(move || {
        let _permit = permit;
        question(&provider)
    });
    answer
        .await
        .map_err(|error| error.to_string())?
        .map_err(|error| {
            let problem = shorten(&escape(&format!("{error:#}")), MAX_PROBLEM_CHARS);
            tracing::warn!("single sign-on failed: {problem}");
            format!("Single sign-on failed: {problem}. A pass from `muster sign-in` still works.")
        })
}
