//! The leader's work for projects: a task that checks each, and one that serves each of its channels.
//!
//! Both only follow the ledger, so a takeover is an ordinary start.

mod check;
mod courier;
mod definition;

mod schedule;
mod slack;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use muster_proto::{ChannelStatus, History, ProjectSpec, ProjectStatus};
use tokio::task::{AbortHandle, JoinSet};
use tonic::Status;

use crate::controller::{Controller, now_ms};
use crate::store::ledger::Ledger;

pub(crate) use courier::queued;
pub(crate) use definition::Definition;
pub use definition::{InvalidSetting, check_project};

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
pub(crate) async fn lead(controller: &Arc<Controller>) -> Infallible {
    let (mut tasks, mut running) = (JoinSet::new(), BTreeMap::<ProjectTask, AbortHandle>::new());
    let mut ledger = controller.ledger.watch();
    loop {
        let wanted = project_tasks(&ledger.borrow_and_update());
        running
            .extract_if(.., |key, _| !wanted.contains(key))
            .for_each(|(_, task)| task.abort());
        while tasks.try_join_next().is_some() {}
        for key in wanted {
            running
                .entry(key)
                .or_insert_with_key(|key| tasks.spawn(attend(controller.clone(), key.clone())));
        }
        _ = ledger.changed().await;
    }
}

async fn attend(controller: Arc<Controller>, (project, channel): ProjectTask) {
    loop {
        let outcome = match &channel {
            None => check::take_turn(&controller, &project).await,
            Some(channel) => courier::send_next(&controller, &project, channel).await,
        };
        if let Err(error) = outcome {
            tracing::warn!(project, channel, "trying again, since {}", error.message());
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

pub(crate) fn spec(controller: &Controller, project: &str) -> Result<ProjectSpec, Status> {
    let sealed = controller
        .ledger
        .get()
        .project(project)?
        .sealed_spec
        .clone();
    controller.vault.open_message(&sealed)
}

/// Each project as this controller knows it.
pub(crate) async fn all(
    controller: &Controller,
) -> Result<Vec<(ProjectStatus, Arc<History>)>, Status> {
    let names = Vec::from_iter(controller.ledger.get().records.projects.keys().cloned());
    let mut projects = Vec::new();
    for name in names {
        match status(controller, name).await {
            Err(removed) if removed.code() == tonic::Code::NotFound => {}
            found => projects.push(found?),
        }
    }
    Ok(projects)
}

async fn status(
    controller: &Controller,
    name: String,
) -> Result<(ProjectStatus, Arc<History>), Status> {
    let schedule = definition::schedule(&spec(controller, &name)?);
    let mut status = {
        let ledger = controller.ledger.get();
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
                .next(project.covered_ms, now_ms())
                .map_or(0, |due| due.start_ms),
            pending: project.pending.clone(),
            run: project
                .current_run()
                .and_then(|run| ledger.run(run).ok())
                .map(|run| run.summary()),
            channels: channels.collect(),
            name,
            ..ProjectStatus::default()
        }
    };
    let history = controller.histories.get(controller, &status.name).await?;
    (status.last_check, status.last_complete_ms) =
        (history.checks.last().cloned(), history.last_complete_ms);
    let first_due_ms = history
        .checks
        .first()
        .and_then(|it| it.check.as_ref())
        .or(status.pending.first())
        .map(|it| it.due_ms);
    let since_ms = Some(history.last_complete_ms)
        .filter(|&time| time > 0)
        .or(first_due_ms);
    status.overdue_ms = since_ms
        .and_then(|time| schedule.second_start_after(time))
        .unwrap_or(0);
    Ok((status, history))
}
