//! The leader's work for projects: a task that checks each, and one that serves each of its channels.
//!
//! Both only follow the ledger, so a takeover is an ordinary start.

pub(crate) mod acceptance;
pub(crate) mod amending;
pub(crate) mod baseline;
mod channel;
mod check;
mod courier;
mod definition;
mod inventory;
mod post;
mod schedule;
pub(crate) mod search;
pub(crate) mod settings;
mod slack;
mod watchdog;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use muster_drift::Audience;
use muster_proto::{ChannelStatus, ProjectSpec, ProjectStatus};
use tokio::sync::OwnedMutexGuard;
use tokio::task::{AbortHandle, JoinSet};

use crate::history::{Histories, Opened, revision};
use crate::store::ledger::Ledger;
use crate::store::{Error, JUMP_MS, Refusal, Store, migrate, spawn_blocking};
use crate::wire::ReviseHistory;
use crate::wire::command::Change;

pub(crate) use courier::queued;
pub(crate) use definition::{Definition, MAX_PROJECTS_BYTES};
pub use definition::{InvalidSetting, check_project, check_size};
pub(crate) use watchdog::Watchdog;

pub(crate) struct Projects {
    store: Arc<Store>,
    histories: Histories,
    catalogues: search::Catalogues,
    /// Held from reading a project's history until its next version is committed.
    revisers: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    pub allows_state_command: bool,
    slack_pace: slack::Pace,
    /// Where people open the web page, without a closing slash.
    page_url: Option<String>,
}

impl Projects {
    pub(crate) fn new(
        store: Arc<Store>,
        allows_state_command: bool,
        page_url: Option<&str>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store,
            histories: Histories::default(),
            catalogues: search::Catalogues::default(),
            revisers: Mutex::default(),
            slack_pace: slack::Pace::default(),
            allows_state_command,
            page_url: page_url.map(|url| url.trim_end_matches('/').to_owned()),
        })
    }

    pub(crate) async fn history(&self, project: &str) -> Result<Opened, Error> {
        self.history_for(project, Audience::Trusted).await
    }

    pub(crate) async fn history_for(
        &self,
        project: &str,
        audience: Audience,
    ) -> Result<Opened, Error> {
        self.histories.get(&self.store, project, audience).await
    }

    async fn revising(&self, project: &str) -> OwnedMutexGuard<()> {
        let lock = {
            let mut revisers = self.revisers.lock().unwrap_or_else(PoisonError::into_inner);
            revisers.retain(|_, lock| Arc::strong_count(lock) > 1);
            revisers.entry(project.to_owned()).or_default().clone()
        };
        lock.lock_owned().await
    }

    /// Opens each history as soon as it changes, so that no visitor has to wait for that.
    pub(crate) async fn keep_open(self: &Arc<Self>) -> Infallible {
        let mut ledger = self.store.ledger.watch();
        let mut opened = HashMap::new();
        loop {
            let versions = HashMap::<_, _>::from_iter(
                ledger
                    .borrow_and_update()
                    .records
                    .projects
                    .iter()
                    .map(|(name, it)| (name.clone(), it.history.clone())),
            );
            for (name, _) in versions
                .iter()
                .filter(|(name, version)| opened.get(*name) != Some(*version))
            {
                // Whoever asks for it is told.
                _ = self.history(name).await;
                search::refresh(self, name).await;
            }
            opened = versions;
            _ = ledger.changed().await;
        }
    }

    /// Converts the histories that an earlier format stored whole. A leader does this before anything else.
    pub(crate) async fn migrate(&self) -> Result<(), Error> {
        let projects = self.store.ledger.get().records.projects.clone();
        for (project, _) in projects
            .into_iter()
            .filter(|(_, it)| migrate::has_whole_history(it))
        {
            let whole = match self.history(&project).await {
                // Its own checks and pages say so, and the others go on.
                Err(Error::CannotUnseal) => continue,
                opened => opened?,
            };
            let keep_ms = self.store.retention.history_ms;
            let mut bundle = self.store.bundle();
            let (revision, bundle) =
                spawn_blocking(move || (revision::converted(&whole, keep_ms, &mut bundle), bundle))
                    .await?;

            let change = ReviseHistory {
                project: project.clone(),
                revision: Some(revision?),
                ..ReviseHistory::default()
            };
            self.store
                .commit_bundle("", bundle, Change::ReviseHistory(change))
                .await?;
            tracing::info!(project, "converted its history");
        }
        Ok(())
    }
}

/// A project, and one of its channels for a task that sends alerts.
type ProjectTask = (String, Option<String>);

fn project_tasks(ledger: &Ledger) -> BTreeSet<ProjectTask> {
    let mut project_tasks = BTreeSet::new();
    for (name, project) in &ledger.records.projects {
        project_tasks.insert((name.clone(), None));
        project_tasks.extend(
            project
                .outboxes
                .keys()
                .map(|channel| (name.clone(), Some(channel.clone()))),
        );
    }
    project_tasks
}

/// Its tasks end when it is dropped.
pub(crate) async fn lead(projects: &Arc<Projects>) -> Infallible {
    let mut tasks = JoinSet::new();
    let mut running = BTreeMap::<ProjectTask, AbortHandle>::new();
    let mut ledger = projects.store.ledger.watch();
    loop {
        let wanted = project_tasks(&ledger.borrow_and_update());
        for (_, task) in running.extract_if(.., |key, _| !wanted.contains(key)) {
            task.abort();
        }
        while tasks.try_join_next().is_some() {}
        for key in wanted {
            running
                .entry(key)
                .or_insert_with_key(|key| tasks.spawn(run_task(projects.clone(), key.clone())));
        }
        _ = ledger.changed().await;
    }
}

async fn run_task(projects: Arc<Projects>, (project, channel): ProjectTask) {
    let mut round = courier::Round::default();
    loop {
        let outcome = match &channel {
            None => check::run_next(&projects, &project).await,
            Some(channel) => courier::send_next(&projects, &project, channel, &mut round).await,
        };
        if let Err(error) = outcome {
            tracing::warn!(project, channel, "trying again, since {error}");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

pub(crate) fn spec(store: &Store, project: &str) -> Result<ProjectSpec, Error> {
    let sealed = store.ledger.get().project(project)?.sealed_spec.clone();
    store.vault.open_message(&sealed)
}

/// Each project for which `audience` has an answer, as this controller knows it.
pub(crate) async fn all(
    projects: &Projects,
    audience: impl Fn(&str) -> Option<Audience>,
) -> Result<Vec<(ProjectStatus, Opened)>, Error> {
    let names = Vec::from_iter(projects.store.ledger.get().records.projects.keys().cloned());
    let mut all = Vec::new();
    for name in names {
        let Some(audience) = audience(&name) else {
            continue;
        };
        match status(projects, name, audience).await {
            Err(Error::Refused(Refusal::NoProject(_))) => {}
            found => all.push(found?),
        }
    }
    Ok(all)
}

async fn status(
    projects: &Projects,
    name: String,
    audience: Audience,
) -> Result<(ProjectStatus, Opened), Error> {
    let spec = spec(&projects.store, &name)?;
    let schedule = definition::schedule(&spec);
    let now_ms = projects.store.clock.now_ms();
    let mut status = {
        let ledger = projects.store.ledger.get();
        let project = ledger.project(&name)?;
        let channels = project.outboxes.iter().map(|(name, outbox)| ChannelStatus {
            name: name.clone(),
            waiting: outbox.alerts.len() as u32,
            delivered: outbox.delivered,
            dropped: outbox.dropped,
            problem: outbox.problem.clone(),
        });
        ProjectStatus {
            schedule: project.schedule.clone(),
            next_check_ms: schedule
                .next(project.covered_ms, now_ms)
                .map_or(0, |due| due.start_ms),
            pending: project.pending.clone(),
            run: project
                .current_run()
                .and_then(|run| ledger.run(run).ok())
                .map(|run| run.summary()),
            channels: channels.collect(),
            holds_baseline: spec.baseline.is_some(),
            name,
            ..ProjectStatus::default()
        }
    };
    let opened = projects.history_for(&status.name, audience).await?;
    let history = &opened.history;
    status.tally = history.tally;
    status.last_check = history.checks.last().cloned();
    status.last_complete_ms = history.last_complete_ms;
    let first_due_ms = history
        .checks
        .first()
        .and_then(|it| it.check.as_ref())
        .or(status.pending.first())
        .map(|it| it.due_ms);
    let since_ms = Some(history.last_complete_ms)
        .filter(|&time| time > 0)
        .or(first_due_ms);
    // A history that a wrong clock has taken ahead stays there, but a check's start is by the clock.
    let last_start_ms = history.checks.last().map(|check| check.started_ms);
    let since_ms = since_ms
        .filter(|&time| time < now_ms + JUMP_MS)
        .or(last_start_ms);
    status.overdue_ms = since_ms
        .and_then(|time| schedule.second_start_after(time))
        .unwrap_or(0);
    Ok((status, opened))
}
