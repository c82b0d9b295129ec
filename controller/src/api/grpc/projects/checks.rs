//! Queues the checks that members ask for.

use muster_drift::HostPattern;
use muster_proto::{Check, CheckRequest, History, HostLimit, Role, Trigger};
use tonic::Status;

use crate::access::grant;
use crate::api::grpc::Services;
use crate::wire::command::Change;
use crate::wire::{Member, QueueCheck};

/// Gives the check's number.
pub(super) async fn queue(
    services: &Services,
    member: &Member,
    request: CheckRequest,
) -> Result<u64, Status> {
    let CheckRequest {
        project,
        is_recheck,
        mut limit,
        may_retire,
        closes_window,
        ..
    } = request;
    let does_more_than_read = may_retire != 0 || closes_window != 0;
    grant::require(
        member,
        if does_more_than_read {
            Role::Operator
        } else {
            Role::Runner
        },
        &project,
    )?;
    let history = services.projects.history(&project).await?.history;
    if is_recheck && history.hosts.is_empty() {
        return Err(Status::failed_precondition(format!(
            "no check of {project} has read a host yet. Run `muster project check {project}`"
        )));
    }
    if closes_window != 0 {
        limit = hosts_of_window(&history, &project, closes_window)?;
    }
    limit
        .iter()
        .try_for_each(|it| HostPattern::of_limit(it).map(drop))
        .map_err(Status::invalid_argument)?;

    let store = &services.store;
    let check = Check {
        trigger: Trigger::Request.into(),
        by: member.name.clone(),
        is_recheck: is_recheck && closes_window == 0,
        due_ms: store.clock.now_ms(),
        sealed_limit: limit
            .map(|it| store.vault.seal_message(&it))
            .unwrap_or_default(),
        may_retire,
        closes_window,
        ..Check::default()
    };
    let change = Change::QueueCheck(QueueCheck {
        project,
        check: Some(check),
        rewinds: false,
    });
    Ok(store.commit_by(&member.name, change).await?)
}

fn hosts_of_window(history: &History, project: &str, id: u64) -> Result<Option<HostLimit>, Status> {
    let window = history.open_windows().find(|window| window.id == id);
    let none = || {
        format!("{project} has no open window {id}. `muster project expect {project}` lists them")
    };
    Ok(window
        .ok_or_else(|| Status::failed_precondition(none()))?
        .limit
        .clone())
}
