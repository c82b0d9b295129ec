//! Accepting a project's drift. It takes effect at once, reads no host, and waits for no check.

use muster_baseline::parse_reason;
use muster_proto::{AcceptRequest, Acceptance, Accepted, History};

use super::amending::{Amended, amend};
use super::{Projects, baseline};
use crate::history::accept;
use crate::store;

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
    let project = request.project.clone();
    let acceptance = Acceptance {
        by: by.to_owned(),
        reason: parse_reason(&request.reason).map_err(Error::Reason)?,
    };
    baseline::require_held(&projects.store, &project)?;
    let change = move |before: &History, time_ms| {
        let outcome = accept::accept(before, &request, acceptance, time_ms)?;
        let amended = (outcome.accepted.differences > 0).then_some(Amended {
            after: outcome.after,
            action: "drift.accept",
            detail: outcome.summary,
            accepted: Some(outcome.amendment),
        });
        Ok((outcome.accepted, amended))
    };
    amend(projects, by, &project, change).await
}
