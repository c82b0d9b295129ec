//! One try at telling a channel, or a project's heartbeat.

mod alertmanager;
pub(super) mod email;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Method;
use muster_proto::AlertChannel;
use muster_state::Environment;
use muster_state::http::{self, Address, Client, Request, secret_headers};
use ring::hmac;
use tokio::sync::Semaphore;

use super::channel::{Medium, signing_key};
use super::slack;
use crate::history::alerts::Alert;
use crate::store::{spawn_blocking, wall_ms};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Each request holds one of the runtime's 512 blocking threads, which runs need too.
static REQUESTS: Semaphore = Semaphore::const_new(128);

async fn in_turn(
    request: impl FnOnce() -> Result<(), Failure> + Send + 'static,
) -> Result<(), Failure> {
    let permit = REQUESTS.acquire().await;
    let outcome = spawn_blocking(move || {
        let _permit = permit;
        request()
    });
    outcome
        .await
        .map_err(|error| Failure::new(error.to_string()))?
}

pub(super) async fn alert(channel: AlertChannel, alert: Alert) -> Result<(), Failure> {
    in_turn(move || post_as_it_fits(&channel, alert)).await
}

/// Tells an Alertmanager that these incidents are still open.
pub(super) async fn renew(channel: AlertChannel, open: Vec<Alert>) -> Result<(), Failure> {
    in_turn(move || alertmanager::post(&channel, &open)).await
}

/// Tells a service that alerts by itself once this stops. So a failure is only logged.
pub(super) async fn heartbeat(project: String, url: String) {
    let fetch = move || {
        let response = client().send(&Request::new(Method::GET, &address(&url)?))?;
        match response.status() {
            status if status.is_success() => Ok(()),
            status => Err(Failure::new(format!("it answered {status}"))),
        }
    };
    if let Err(failure) = in_turn(fetch).await {
        tracing::warn!(
            project,
            "the heartbeat was not delivered: {}",
            failure.problem
        );
    }
}

fn client() -> Client {
    Client::new(&Environment::default(), TIMEOUT).without_redirects()
}

fn address(url: &str) -> Result<Address, Failure> {
    url.parse()
        .map_err(|_| Failure::new("its address cannot be used"))
}

#[derive(Default)]
pub(super) struct Failure {
    /// It never quotes the address, which may be a secret.
    pub problem: String,
    /// This very alert can never arrive, and must not hold up the others.
    pub is_final: bool,
    /// A shorter alert might be taken.
    is_refusal: bool,
    /// What the receiver asked for.
    pub pause: Duration,
}

impl Failure {
    fn new(problem: impl Into<String>) -> Self {
        Self {
            problem: problem.into(),
            ..Self::default()
        }
    }

    pub(super) fn damaged() -> Self {
        Self {
            is_final: true,
            ..Self::new("the stored alert is damaged")
        }
    }
}

impl From<http::Failure> for Failure {
    fn from(failure: http::Failure) -> Self {
        Self::new(match failure {
            http::Failure::TimedOut => format!("no answer in {} s", TIMEOUT.as_secs()),
            other => format!("it cannot be reached: {other}"),
        })
    }
}

fn post_as_it_fits(channel: &AlertChannel, alert: Alert) -> Result<(), Failure> {
    let mut forms = Vec::from(alert.forms());
    forms.dedup();
    let mut outcome = Ok(());
    for form in &forms {
        outcome = post(channel, form);
        if !outcome.as_ref().is_err_and(|failure| failure.is_refusal) {
            break;
        }
    }
    outcome
}

fn post(channel: &AlertChannel, alert: &Alert) -> Result<(), Failure> {
    match Medium::of(channel) {
        Medium::Webhook => post_signed(channel, alert),
        Medium::Slack => post_json(
            channel,
            &channel.url,
            slack::message(alert).to_string().into(),
            Vec::new(),
        ),
        Medium::Alertmanager => alertmanager::post(channel, std::slice::from_ref(alert)),
        Medium::Email(settings) => email::send(&channel.url, settings, alert),
    }
}

fn post_signed(channel: &AlertChannel, alert: &Alert) -> Result<(), Failure> {
    let json = serde_json::to_vec(alert).expect("an alert has only texts and numbers");
    let timestamp = (wall_ms() / 1000).to_string();
    let key =
        signing_key(&channel.secret).ok_or_else(|| Failure::new("its secret cannot be decoded"))?;
    let signature = (!key.is_empty()).then(|| sign(&key, &alert.id, &timestamp, &json));
    let mut headers = vec![
        ("webhook-id", alert.id.clone()),
        ("webhook-timestamp", timestamp),
    ];
    headers.extend(signature.map(|signature| ("webhook-signature", signature)));
    post_json(channel, &channel.url, json, headers)
}

fn post_json(
    channel: &AlertChannel,
    url: &str,
    json: Vec<u8>,
    headers: Vec<(&'static str, String)>,
) -> Result<(), Failure> {
    let mut request = Request::new(Method::POST, &address(url)?)
        .headers(secret_headers(&channel.headers).map_err(Failure::new)?)
        .header("content-type", "application/json")?
        .body(json);
    for (name, value) in headers {
        request = request.header(name, &value)?;
    }
    let client = if channel.is_slack {
        client().reading_up_to(slack::MAX_ANSWER_BYTES)
    } else {
        client()
    };
    let response = client.send(&request)?;
    if response.status().is_success() {
        return Ok(());
    }
    let mut problem = format!("it answered {}", response.status());
    if let Some(reason) = slack::reason(response.body()) {
        problem = format!("{problem}: {reason}");
    }
    Err(Failure {
        problem,
        is_refusal: matches!(response.status().as_u16(), 400 | 413 | 422),
        is_final: matches!(response.status().as_u16(), 413 | 422)
            || (channel.is_slack && response.status() == 400),
        pause: http::retry_after(&response).unwrap_or_default(),
    })
}

fn sign(key: &[u8], id: &str, timestamp: &str, body: &[u8]) -> String {
    let signed = [id.as_bytes(), timestamp.as_bytes(), body].join(&b'.');
    format!(
        "v1,{}",
        BASE64_STANDARD.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), &signed))
    )
}
