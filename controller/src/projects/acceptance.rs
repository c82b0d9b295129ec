//! Accepting a project's drift. It takes effect at once, reads no host, and waits for no check.

use muster_baseline::parse_reason;
use muster_proto::{AcceptRequest, Acceptance, Accepted};

use super::{Projects, baseline, queued};
use crate::history::{accept, alerts, revision};
use crate::store::{self, spawn_blocking};
use crate::wire::command::Change;
use crate::wire::{Amendment, ReviseHistory};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the reason cannot be used: {0}")]
    Reason(String),
    #[error(transparent)]
    Refused(#[from] accept::Refusal),
    #[error(transparent)]
    Baseline(#[from] baseline::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
}

pub(crate) async fn accept(
    projects: &Projects,
    by: &str,
    request: AcceptRequest,
) -> Result<Accepted, Error> {
    let store = &projects.store;
    let project = request.project.clone();
    let acceptance = Acceptance {
        by: by.to_owned(),
        reason: parse_reason(&request.reason).map_err(Error::Reason)?,
    };
    baseline::require_held(store, &project)?;

    let _revising = projects.revising(&project).await;
    let before = projects.history(&project).await?;
    let keep_ms = store.retention.history_ms;
    let (mut bundle, vault) = (store.bundle(), store.vault.clone());
    let time_ms = store.clock.after(before.history.updated_ms);
    let prepare = move || {
        let mut outcome = accept::accept(&before.history, &request, acceptance, time_ms)?;
        if outcome.accepted.differences == 0 {
            return Ok::<_, Error>((outcome.accepted, None));
        }
        let alerts = alerts::between(&before.history, &mut outcome.after);
        let revision = revision::next(&before, &mut outcome.after, keep_ms, &mut bundle)?;
        let change = ReviseHistory {
            project: request.project,
            amendment: Some(Amendment {
                time_ms,
                accepted: Some(bundle.add(&outcome.amendment)),
            }),
            revision: None,
            alerts: Vec::new(),
            sealed_summary: vault.seal_message(&outcome.summary),
        };
        Ok((
            outcome.accepted,
            Some((change, revision, outcome.after, alerts, bundle)),
        ))
    };
    let (accepted, prepared) = spawn_blocking(prepare).await??;
    if let Some((mut change, revision, after, alerts, bundle)) = prepared {
        projects
            .histories
            .expect(store, &project, &revision, after)
            .await?;
        change.revision = Some(revision);
        change.alerts = alerts
            .into_iter()
            .map(|alert| queued(projects, &project, alert))
            .collect();
        store
            .commit_bundle(by, bundle, Change::ReviseHistory(change))
            .await?;
        tracing::info!(
            project,
            by,
            differences = accepted.differences,
            "drift accepted"
        );
    }
    Ok(accepted)
}
