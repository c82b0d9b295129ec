//! Changes to a history that a member makes, and no check. Each takes effect at once, and reads no host.

use muster_proto::{ApprovalRequest, History, Window, WindowRequest};

use super::{Projects, courier, spec};
use crate::history::{alerts, approvals, revision, windows};
use crate::store::ledger::project_entry;
use crate::store::{self, spawn_blocking};
use crate::wire::command::Change;
use crate::wire::{Amendment, ReviseHistory};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Store(#[from] store::Error),
}

/// The next version of a history, and what the audit log is to say of it.
pub(super) struct Amended {
    /// With what has ended still in it.
    pub after: History,
    pub action: &'static str,
    pub detail: String,
    /// The differences that are to go into the baseline.
    pub accepted: Option<History>,
}

/// Commits what `change` makes of the history, if anything. That also gets the time of the change.
pub(super) async fn amend<T: Send + 'static, E: From<store::Error> + Send + 'static>(
    projects: &Projects,
    by: &str,
    project: &str,
    change: impl FnOnce(&History, i64) -> Result<(T, Option<Amended>), E> + Send + 'static,
) -> Result<T, E> {
    let store = &projects.store;
    let _revising = projects.revising(project).await;
    let before = projects.history(project).await?;
    let channels = spec(store, project)?.channels;
    let time_ms = store.clock.after(before.history.updated_ms);
    let earlier = before.history.clone();
    let (outcome, amended) = spawn_blocking(move || change(&earlier, time_ms)).await??;
    let Some(Amended {
        mut after,
        action,
        detail,
        accepted,
    }) = amended
    else {
        return Ok(outcome);
    };

    let (keep_ms, mut bundle) = (store.retention.history_ms, store.bundle());
    let prepare = move || {
        after.updated_ms = time_ms;
        let alerts = alerts::for_channels(&before.history, &mut after, &channels);
        let revision = revision::next(&before, &mut after, keep_ms, &mut bundle)?;
        let amendment = accepted.map(|accepted| Amendment {
            time_ms,
            accepted: Some(bundle.add(&accepted)),
        });
        Ok::<_, store::Error>((after, alerts, revision, amendment, bundle))
    };
    let (after, alerts, revision, amendment, bundle) = spawn_blocking(prepare).await??;
    projects
        .histories
        .expect(store, project, &revision, after)
        .await?;
    let change = ReviseHistory {
        project: project.to_owned(),
        revision: Some(revision),
        alerts: courier::addressed(projects, project, alerts),
        amendment,
        note: Some(project_entry(
            action,
            project,
            &store.vault.seal_message(&detail),
        )),
    };
    store
        .commit_bundle(by, bundle, Change::ReviseHistory(change))
        .await?;
    tracing::info!(project, by, action, "history amended");
    Ok(outcome)
}

pub(crate) async fn open_window(
    projects: &Projects,
    by: &str,
    request: WindowRequest,
) -> Result<Window, Error> {
    let (project, opener) = (request.project.clone(), by.to_owned());
    let clock_ms = projects.store.clock.now_ms();
    let open = move |before: &History, time_ms| {
        let mut after = before.clone();
        let window = windows::open(&mut after, request, &opener, time_ms, clock_ms)
            .map_err(Error::Invalid)?;
        let amended = Amended {
            after,
            action: "window.open",
            detail: format!(
                "window {}, for {}: {}",
                window.id,
                windows::describe(&window),
                window.reason
            ),
            accepted: None,
        };
        Ok((window, Some(amended)))
    };
    amend(projects, by, &project, open).await
}

/// Gives the warnings.
pub(crate) async fn approve_keys(
    projects: &Projects,
    by: &str,
    request: ApprovalRequest,
) -> Result<Vec<String>, Error> {
    let ApprovalRequest {
        project,
        keys,
        reason,
    } = request;
    let unusable = |problem| Error::Invalid(format!("the reason cannot be used: {problem}"));
    let reason = muster_baseline::parse_reason(&reason).map_err(unusable)?;
    let approve = move |before: &History, time_ms| {
        let mut after = before.clone();
        let warnings = approvals::approve(&mut after, &keys, time_ms).map_err(Error::Invalid)?;
        let each = keys.iter().map(|(host, key)| match key.as_str() {
            "" => format!("{host} withdrawn"),
            key => format!("{host} {key}"),
        });
        let amended = Amended {
            after,
            action: "key.approve",
            detail: format!("{}: {reason}", Vec::from_iter(each).join(", ")),
            accepted: None,
        };
        Ok((warnings, Some(amended)))
    };
    amend(projects, by, &project, approve).await
}
