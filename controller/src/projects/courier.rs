//! Sends a channel's alerts, in order and at least once. No check waits for it.

use std::time::Duration;

use muster_link::{Backoff, random_bytes};
use tokio::time::Instant;

use super::post::{self, Failure};
use super::{Projects, spec};
use crate::history::Opened;
use crate::history::alerts::{self, Alert};
use crate::store::ledger::Ledger;
use crate::store::{Error, spawn_blocking};
use crate::wire::command::Change;
use crate::wire::{Delivery, QueueAlerts, QueuedAlert};

const FORMAT_VERSION: u32 = 1;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);
/// A wrong clock can make any alert seem old, so none is given up before its channel has failed for this long.
const LEAST_TRYING: Duration = Duration::from_secs(3600);
const MAX_AGE_MS: i64 = 3 * 24 * 3600 * 1000;

/// With its id, its project and its link.
pub(super) fn completed(projects: &Projects, project: &str, alert: Alert) -> Alert {
    let page = match &alert.page {
        Some(cause) => format!("/projects/{project}/causes/{cause}"),
        None => format!("/projects/{project}"),
    };
    let url = projects
        .page_url
        .as_ref()
        .map(|base| format!("{base}{page}"));
    Alert {
        format_version: FORMAT_VERSION,
        id: format!("msg_{}", hex::encode(random_bytes::<12>())),
        project: project.to_owned(),
        url,
        ..alert
    }
}

/// Completes `alert` and seals it, since it quotes hosts' files.
pub(crate) fn queued(projects: &Projects, project: &str, alert: Alert) -> QueuedAlert {
    let alert = completed(projects, project, alert);
    let json = serde_json::to_vec(&alert).expect("an alert has only texts and numbers");
    QueuedAlert {
        is_essential: alert.is_closing(),
        id: alert.id,
        queued_ms: projects.store.clock.now_ms(),
        sealed: projects.store.vault.seal(json).into(),
    }
}

/// Waits for an alert, and tries until it has arrived or is given up. `failing_since` is kept from call to call.
pub(super) async fn send_next(
    projects: &Projects,
    project: &str,
    channel: &str,
    failing_since: &mut Option<Instant>,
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
        let sealed_spec = store.ledger.get().project(project)?.sealed_spec.clone();
        let channels = spec(store, project)?.channels;
        let Some(settings) = channels.into_iter().find(|it| it.name == channel) else {
            return Ok(());
        };
        if settings.is_slack {
            projects.slack_pace.turn(&settings.url).await;
        }
        let json = store.vault.open(&alert.sealed);
        let outcome = match json.and_then(|json| serde_json::from_slice(&json).ok()) {
            Some(opened) => post::alert(settings, opened).await,
            None => Err(Failure::damaged()),
        };

        let Failure {
            problem,
            is_final,
            pause,
            ..
        } = outcome.err().unwrap_or_default();
        *failing_since = (!problem.is_empty()).then(|| failing_since.unwrap_or_else(Instant::now));
        let is_stale = !alert.is_essential
            && failing_since.is_some_and(|since| since.elapsed() > LEAST_TRYING)
            && store.clock.now_ms() - alert.queued_ms > MAX_AGE_MS;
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
        let is_changed = |ledger: &Ledger| {
            !ledger
                .project(project)
                .is_ok_and(|it| it.sealed_spec == sealed_spec)
        };
        let asked_for = async {
            _ = tokio::time::timeout(pause.min(LONGEST_RETRY_AFTER), ledger.wait_for(is_changed))
                .await
        };
        tokio::join!(backoff.pause(), asked_for);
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

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use muster_proto::{AlertChannel, ProjectSpec};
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
            send_next(&projects, "p", "c", &mut None).await.unwrap();
            assert!(receiver.accept().is_err());
            let outbox = &store.ledger.get().records.projects["p"].outboxes["c"];
            assert_eq!(outbox.dropped, dropped);
            assert_eq!(outbox.problem, "the stored alert is damaged");
        }
    }
}
