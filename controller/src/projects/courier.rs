//! Sends a channel's alerts, in order and at least once. No check waits for it.

use std::time::Duration;

use muster_link::{Backoff, random_bytes};
use muster_proto::AlertChannel;
use tokio::time::Instant;

use super::channel::Medium;
use super::post::{self, Failure};
use super::{Projects, spec};
use crate::history::Opened;
use crate::history::alerts::{self, Addressed, Alert};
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
/// How often an Alertmanager hears again of what is open. It forgets all when it restarts.
const RENEWAL: Duration = Duration::from_secs(60);

/// What a channel's task keeps from one alert to the next.
#[derive(Default)]
pub(super) struct Round {
    failing_since: Option<Instant>,
    next_renewal: Option<Instant>,
}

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
        channels: Vec::new(),
    }
}

pub(super) fn addressed(
    projects: &Projects,
    project: &str,
    alerts: Vec<Addressed>,
) -> Vec<QueuedAlert> {
    let wanted = alerts
        .into_iter()
        .filter(|(_, channels)| !channels.is_empty());
    let queue = |(alert, channels)| QueuedAlert {
        channels,
        ..queued(projects, project, alert)
    };
    wanted.map(queue).collect()
}

/// Waits for an alert, and tries until it has arrived or is given up.
pub(super) async fn send_next(
    projects: &Projects,
    project: &str,
    channel: &str,
    round: &mut Round,
) -> Result<(), Error> {
    let store = &projects.store;
    let Round {
        failing_since,
        next_renewal,
    } = round;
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
        // Afresh each time, so that a corrected address gets the alerts that wait.
        let sealed_spec = store.ledger.get().project(project)?.sealed_spec.clone();
        let channels = spec(store, project)?.channels;
        let Some(settings) = channels.into_iter().find(|it| it.name == channel) else {
            // It is being removed, and this task with it.
            _ = ledger.changed().await;
            return Ok(());
        };
        let is_changed = |ledger: &Ledger| {
            !ledger
                .project(project)
                .is_ok_and(|it| it.sealed_spec == sealed_spec)
        };
        let has_work = |ledger: &Ledger| first(ledger).is_some() || needs_catching_up(ledger);
        let woken = async {
            ledger
                .wait_for(|it| has_work(it) || is_changed(it))
                .await
                .map(drop)
        };
        let renewal = tokio::time::sleep_until(next_renewal.unwrap_or_else(Instant::now));
        tokio::select! {
            biased;
            woken = woken => woken.map_err(|_| Error::NotLeading)?,
            () = renewal, if Medium::of(&settings) == Medium::Alertmanager => {
                *next_renewal = Some(Instant::now() + RENEWAL);
                return renew(projects, project, settings).await;
            }
        }
        if is_changed(&store.ledger.get()) {
            *next_renewal = None;
            continue;
        }
        let waiting = first(&store.ledger.get());
        let Some((alert, known_problem)) = waiting else {
            return catch_up(projects, project, settings).await;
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
        let asked_for = async {
            _ = tokio::time::timeout(pause.min(LONGEST_RETRY_AFTER), ledger.wait_for(is_changed))
                .await
        };
        tokio::join!(backoff.pause(), asked_for);
    }
}

/// A failure is only logged, since the next renewal makes up for it.
async fn renew(projects: &Projects, project: &str, channel: AlertChannel) -> Result<(), Error> {
    let history = projects.history(project).await?.history;
    let (open, channel) =
        spawn_blocking(move || (alerts::still_open(&history, &channel), channel)).await?;
    let open = Vec::from_iter(
        open.into_iter()
            .map(|alert| completed(projects, project, alert)),
    );
    let name = channel.name.clone();
    if !open.is_empty()
        && let Err(failure) = post::renew(channel, open).await
    {
        tracing::warn!(
            project,
            channel = name,
            "open incidents were not renewed: {}",
            failure.problem
        );
    }
    Ok(())
}

/// Tells a channel that is new, or has missed alerts all that is still open.
async fn catch_up(projects: &Projects, project: &str, channel: AlertChannel) -> Result<(), Error> {
    let Opened {
        version, history, ..
    } = projects.history(project).await?;
    let name = channel.name.clone();
    let open = spawn_blocking(move || alerts::still_open(&history, &channel)).await?;
    let essential = |alert| QueuedAlert {
        is_essential: true,
        ..queued(projects, project, alert)
    };
    let catch_up = QueueAlerts {
        project: project.into(),
        alerts: open.into_iter().map(essential).collect(),
        channel: name,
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
                sealed: sealed.into(),
                ..QueuedAlert::default()
            });
        }
        let mut ledger = Ledger::default();
        ledger.records.projects.insert("p".into(), project);

        store.ledger.replace(ledger);

        let projects = Projects::new(store.clone(), false, None);
        for dropped in [1, 2] {
            send_next(&projects, "p", "c", &mut Round::default())
                .await
                .unwrap();
            assert!(receiver.accept().is_err());
            let outbox = &store.ledger.get().records.projects["p"].outboxes["c"];
            assert_eq!(outbox.dropped, dropped);
            assert_eq!(outbox.problem, "the stored alert is damaged");
        }
    }
}
