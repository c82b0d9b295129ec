//! Sends a channel's alerts, in order and at least once. No check waits for it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Method;
use muster_link::{Backoff, random_bytes};
use muster_proto::AlertChannel;
use muster_state::Environment;
use muster_state::http::{self, Address, Client, Request};
use ring::hmac;
use tokio::sync::Semaphore;

use super::{Projects, slack, spec};
use crate::history::Opened;
use crate::history::alerts::{self, Alert};
use crate::store::ledger::Ledger;
use crate::store::{Error, now_ms, spawn_blocking};
use crate::wire::command::Change;
use crate::wire::{Delivery, QueueAlerts, QueuedAlert};

const FORMAT_VERSION: u32 = 1;
const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const MAX_AGE_MS: i64 = 3 * 24 * 3600 * 1000;

/// Each post holds one of the runtime's 512 blocking threads, which runs need too.
static POSTS: Semaphore = Semaphore::const_new(128);

/// Completes `alert` and seals it, since it quotes hosts' files.
pub(crate) fn queued(projects: &Projects, project: &str, alert: Alert) -> QueuedAlert {
    let id = format!("msg_{}", hex::encode(random_bytes::<12>()));
    let is_essential = alert.is_closing();
    let page = match &alert.page {
        Some(cause) => format!("/projects/{project}/causes/{cause}"),
        None => format!("/projects/{project}"),
    };
    let url = projects
        .page_url
        .as_ref()
        .map(|base| format!("{base}{page}"));
    let alert = Alert {
        format_version: FORMAT_VERSION,
        id: id.clone(),
        project: project.to_owned(),
        url,
        ..alert
    };
    let json = serde_json::to_vec(&alert).expect("an alert has only texts and numbers");
    QueuedAlert {
        id,
        is_essential,
        queued_ms: now_ms(),
        sealed: projects.store.vault.seal(json).into(),
    }
}

/// Waits for an alert, and tries until it has arrived or is given up.
pub(super) async fn send_next(
    projects: &Projects,
    project: &str,
    channel: &str,
) -> Result<(), Error> {
    let store = &projects.store;
    let needs_catching_up = |ledger: &Ledger| {
        ledger
            .project(project)
            .is_ok_and(|it| it.needs_catching_up(channel))
    };
    let first = |ledger: &Ledger| {
        let outbox = ledger.project(project).ok()?.outboxes.get(channel)?;
        Some((outbox.alerts.first()?.clone(), outbox.problem.clone()))
    };
    let mut backoff = Backoff::up_to(LONGEST_PAUSE);
    let mut ledger = store.ledger.watch();
    loop {
        let has_work = |ledger: &Ledger| first(ledger).is_some() || needs_catching_up(ledger);
        let waiting = first(
            &*ledger
                .wait_for(has_work)
                .await
                .map_err(|_| Error::NotLeading)?,
        );
        let Some((alert, known_problem)) = waiting else {
            return catch_up(projects, project, channel).await;
        };
        // Afresh each time, so that a corrected address gets the alerts that wait.
        let channels = spec(store, project)?.channels;
        let Some(settings) = channels.into_iter().find(|it| it.name == channel) else {
            return Ok(());
        };
        let id = alert.id.clone();
        let json = store.vault.open(&alert.sealed);
        let permit = POSTS.acquire().await;
        let outcome = spawn_blocking(move || {
            let _permit = permit;
            post_as_it_fits(&settings, &id, &json.ok_or_else(Failure::damaged)?)
        })
        .await?;

        let Failure {
            problem,
            is_final,
            pause,
            ..
        } = outcome.err().unwrap_or_default();
        let is_stale = !alert.is_essential && now_ms() - alert.queued_ms > MAX_AGE_MS;
        let gives_up = !problem.is_empty() && (is_final || is_stale);
        let is_done = problem.is_empty() || gives_up;
        if is_done || problem != known_problem {
            match problem.is_empty() {
                true => tracing::info!(project, channel, alert = alert.id, "alert delivered"),
                false => tracing::warn!(
                    project,
                    channel,
                    alert = alert.id,
                    gives_up,
                    "alert not delivered: {problem}"
                ),
            }
            let delivery = Delivery {
                project: project.into(),
                channel: channel.into(),
                alert: alert.id,
                problem,
                gives_up,
            };
            store.commit(Change::Delivery(delivery)).await?;
        }
        if is_done {
            return Ok(());
        }
        tokio::join!(
            backoff.pause(),
            tokio::time::sleep(pause.min(LONGEST_PAUSE))
        );
    }
}

/// Tells a channel that has missed alerts all that is still open.
async fn catch_up(projects: &Projects, project: &str, channel: &str) -> Result<(), Error> {
    let Opened {
        version, history, ..
    } = projects.history(project).await?;
    let open = spawn_blocking(move || alerts::still_open(&history)).await?;
    let essential = |alert| QueuedAlert {
        is_essential: true,
        ..queued(projects, project, alert)
    };
    let catch_up = QueueAlerts {
        project: project.into(),
        alerts: open.into_iter().map(essential).collect(),
        channel: channel.into(),
        history: version,
    };
    projects
        .store
        .commit(Change::QueueAlerts(catch_up))
        .await
        .map(drop)
}

#[derive(Default)]
struct Failure {
    /// It never quotes the address, which may be a secret.
    problem: String,
    /// This very alert can never arrive, and must not hold up the others.
    is_final: bool,
    /// A shorter alert might be taken.
    is_refusal: bool,
    /// What the receiver asked for.
    pause: Duration,
}

impl Failure {
    fn new(problem: impl Into<String>) -> Self {
        Self {
            problem: problem.into(),
            ..Self::default()
        }
    }

    fn damaged() -> Self {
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

fn post_as_it_fits(channel: &AlertChannel, id: &str, json: &[u8]) -> Result<(), Failure> {
    let alert: Alert = serde_json::from_slice(json).map_err(|_| Failure::damaged())?;
    let mut forms = Vec::from(alert.forms());
    forms.dedup();
    let mut outcome = Ok(());
    for form in &forms {
        outcome = post(channel, id, form);
        if !outcome.as_ref().is_err_and(|failure| failure.is_refusal) {
            break;
        }
    }
    outcome
}

fn post(channel: &AlertChannel, id: &str, alert: &Alert) -> Result<(), Failure> {
    let unusable = |_| Failure::new("its address cannot be used");
    let address: Address = channel.url.parse().map_err(unusable)?;
    let mut headers = vec![("content-type", "application/json".to_owned())];
    let body = if channel.is_slack {
        slack::message(alert).to_string().into_bytes()
    } else {
        let json = serde_json::to_vec(alert).expect("an alert has only texts and numbers");
        let timestamp = (now_ms() / 1000).to_string();
        let key = signing_key(&channel.secret)
            .ok_or_else(|| Failure::new("its secret cannot be decoded"))?;
        headers.push(("webhook-id", id.to_owned()));
        headers.push(("webhook-signature", sign(&key, id, &timestamp, &json)));
        headers.push(("webhook-timestamp", timestamp));
        json
    };
    let mut request = Request::new(Method::POST, &address).body(body);
    for (name, value) in headers {
        request = request.header(name, &value)?;
    }
    let client = Client::new(&Environment::default(), TIMEOUT).without_redirects();
    let response = client.send(&request)?;
    if response.status().is_success() {
        return Ok(());
    }
    Err(Failure {
        problem: format!("it answered {}", response.status()),
        is_refusal: matches!(response.status().as_u16(), 400 | 413 | 422),
        is_final: matches!(response.status().as_u16(), 413 | 422)
            || (channel.is_slack && response.status() == 400),
        pause: http::retry_after(&response).unwrap_or_default(),
    })
}

/// A secret in the form of Standard Webhooks is decoded, and any other is used as it is.
pub(super) fn signing_key(secret: &str) -> Option<Vec<u8>> {
    secret.strip_prefix("whsec_").map_or_else(
        || Some(secret.into()),
        |encoded| BASE64_STANDARD.decode(encoded).ok(),
    )
}

fn sign(key: &[u8], id: &str, timestamp: &str, body: &[u8]) -> String {
    let signed = [id.as_bytes(), timestamp.as_bytes(), body].join(&b'.');
    format!(
        "v1,{}",
        BASE64_STANDARD.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), &signed))
    )
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use muster_proto::ProjectSpec;
    use prost::Message;

    use super::*;
    use crate::store::Store;
    use crate::wire::Project;

    #[tokio::test]
    async fn a_damaged_alert_is_dropped_and_not_posted() {
        let receiver = TcpListener::bind("127.0.0.1:0").unwrap();
        receiver.set_nonblocking(true).unwrap();
        let store = Store::in_memory();
        let vault = &store.vault;
        let channels = vec![AlertChannel {
            name: "c".into(),
            url: format!("http://{}", receiver.local_addr().unwrap()),
            ..AlertChannel::default()
        }];
        let spec = ProjectSpec {
            channels,
            ..ProjectSpec::default()
        };
        let mut project = Project {
            sealed_spec: vault.seal(spec.encode_to_vec()),
            ..Project::default()
        };
        let alerts = &mut project.outboxes.entry("c".into()).or_default().alerts;
        for (id, sealed) in [
            ("unsealed", b"{}".to_vec()),
            ("cut", vault.seal(b"{".into())),
        ] {
            alerts.push(QueuedAlert {
                id: id.into(),
                queued_ms: 0,
                is_essential: false,
                sealed: sealed.into(),
            });
        }
        let mut ledger = Ledger::default();
        ledger.records.projects.insert("p".into(), project);

        store.ledger.replace(ledger);

        let projects = Projects::new(store.clone(), false, None);
        for dropped in [1, 2] {
            send_next(&projects, "p", "c").await.unwrap();
            assert!(receiver.accept().is_err());
            let outbox = &store.ledger.get().records.projects["p"].outboxes["c"];
            assert_eq!(outbox.dropped, dropped);
            assert_eq!(outbox.problem, "the stored alert is damaged");
        }
    }
}
