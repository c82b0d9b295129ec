//! Declaring projects, checking them on request, and reading their history.

use std::collections::HashSet;

use crate::access::audience::audience;
use muster_proto::projects_server::Projects;
use muster_proto::{
    Applied, ApplyRequest, Check, CheckId, CheckRequest, CheckSummary, Done, History, ListRequest,
    ProjectList, ProjectName, ProjectSpec, Trigger,
};
use prost::Message;
use tonic::{Request, Response, Status};

use super::{Services, caller};
use crate::history::alerts::Alert;
use crate::projects::{self, Definition};
use crate::store::ledger::Ledger;
use crate::store::{Error, Refusal, now_ms, spawn_blocking};
use crate::wire::command::Change;
use crate::wire::{ApplyProjects, Declaration, QueueAlerts, QueueCheck};
use muster_drift::words;

#[tonic::async_trait]
impl Projects for Services {
    async fn apply(&self, request: Request<ApplyRequest>) -> Result<Response<Applied>, Status> {
        let by = caller(&request)?.name;
        self.dispatcher.leading()?;
        let services = self.clone();
        let (changes, applied) =
            spawn_blocking(move || compare(&services, request.into_inner())).await??;
        if changes != ApplyProjects::default() {
            self.store
                .commit_by(&by, Change::ApplyProjects(changes))
                .await?;
            tracing::info!(by, created = ?applied.created, changed = ?applied.changed, removed = ?applied.removed, "projects applied");
        }
        Ok(Response::new(applied))
    }

    async fn list(&self, _: Request<ListRequest>) -> Result<Response<ProjectList>, Status> {
        self.dispatcher.leading()?;
        let projects = projects::all(&self.projects, muster_drift::Audience::Trusted)
            .await?
            .into_iter()
            .map(|(status, _)| status)
            .collect();
        Ok(Response::new(ProjectList { projects }))
    }

    async fn start_check(
        &self,
        request: Request<CheckRequest>,
    ) -> Result<Response<CheckId>, Status> {
        let by = caller(&request)?.name;
        let CheckRequest {
            project,
            is_recheck,
        } = request.into_inner();
        self.dispatcher.leading()?;
        if self.projects.history(&project).await?.hosts.is_empty() && is_recheck {
            let advice = format!("Run `muster project check {project}`");
            return Err(Status::failed_precondition(format!(
                "no check of {project} has read a host yet. {advice}"
            )));
        }
        let trigger = Trigger::Request.into();
        let check = Some(Check {
            trigger,
            by: by.clone(),
            is_recheck,
            due_ms: now_ms(),
            ..Check::default()
        });
        let change = Change::QueueCheck(QueueCheck {
            project: project.clone(),
            check,
        });
        Ok(Response::new(CheckId {
            project,
            number: self.store.commit_by(&by, change).await?,
        }))
    }

    async fn await_check(
        &self,
        request: Request<CheckId>,
    ) -> Result<Response<CheckSummary>, Status> {
        let CheckId { project, number } = request.into_inner();
        let dispatcher = self.dispatcher.leading()?;
        let mut ledger = self.store.ledger.watch();
        let has_ended = |ledger: &Ledger| {
            !ledger
                .project(&project)
                .is_ok_and(|it| it.pending.iter().any(|it| it.number == number))
        };
        tokio::select! {
            () = async { _ = ledger.wait_for(has_ended).await } => {}
            deposed = dispatcher.deposed() => return Err(deposed.into()),
        }
        let history = self.projects.history(&project).await?;
        let ended = history.checks.iter().rfind(|it| {
            it.check
                .as_ref()
                .is_some_and(|check| check.number == number)
        });
        ended
            .cloned()
            .map(Response::new)
            .ok_or_else(|| Status::not_found(format!("{project} has no check {number}")))
    }

    async fn get_history(
        &self,
        request: Request<ProjectName>,
    ) -> Result<Response<History>, Status> {
        self.dispatcher.leading()?;
        let history = self
            .projects
            .history_for(&request.get_ref().name, audience(caller(&request)?.role()))
            .await?;
        let shown = spawn_blocking(move || History::clone(&history).without_digests()).await?;
        Ok(Response::new(shown))
    }

    async fn send_test_alert(
        &self,
        request: Request<ProjectName>,
    ) -> Result<Response<Done>, Status> {
        let by = caller(&request)?.name;
        let project = request.into_inner().name;
        self.dispatcher.leading()?;
        if self
            .store
            .ledger
            .get()
            .project(&project)?
            .outboxes
            .is_empty()
        {
            return Err(Status::failed_precondition(format!(
                "{project} has no channel. Add a [[project.notify]]"
            )));
        }
        let alert = Alert {
            summary: format!("A test from {by}"),
            timestamp: words::time(now_ms()),
            ..Alert::default()
        };
        let alerts = vec![projects::queued(&self.projects, &project, alert)];
        self.store
            .commit_by(
                &by,
                Change::QueueAlerts(QueueAlerts {
                    project,
                    alerts,
                    ..QueueAlerts::default()
                }),
            )
            .await?;
        Ok(Response::new(Done {}))
    }
}

/// What `request` would change.
fn compare(services: &Services, request: ApplyRequest) -> Result<(ApplyProjects, Applied), Status> {
    let mut changes = ApplyProjects::default();
    let mut applied = Applied::default();
    let mut names = HashSet::new();
    for spec in &request.projects {
        let declaration =
            declare(services, spec).and_then(|declaration| match names.insert(&spec.name) {
                true => Ok(declaration),
                false => Err("it is declared twice".into()),
            });
        let refusal = |problem| {
            Status::invalid_argument(format!(
                "project {:?}: {problem}",
                words::shorten(&spec.name, 64)
            ))
        };
        let declaration = declaration.map_err(refusal)?;
        match projects::spec(&services.store, &spec.name) {
            Ok(present) if present == *spec => {
                applied.unchanged.push(spec.name.clone());
                continue;
            }
            Err(Error::Refused(Refusal::NoProject(_))) => applied.created.push(spec.name.clone()),
            // Settings that cannot be opened are replaced too.
            Ok(_) | Err(_) => applied.changed.push(spec.name.clone()),
        }
        changes.declared.push(declaration);
    }
    let ledger = services.store.ledger.get();
    for name in &request.remove {
        ledger.project(name)?;
    }
    let is_unwanted =
        |name: &&String| !names.contains(name) && (request.prune || request.remove.contains(name));
    changes.removed = ledger
        .records
        .projects
        .keys()
        .filter(is_unwanted)
        .cloned()
        .collect();
    applied.removed.clone_from(&changes.removed);
    Ok((changes, applied))
}

fn declare(services: &Services, spec: &ProjectSpec) -> Result<Declaration, String> {
    let Definition { schedule, .. } = Definition::new(spec).map_err(|invalid| invalid.problem)?;
    if !spec.state_command.is_empty() && !services.projects.allows_state_command {
        return Err(
            "`state-command` would run on the controllers. Start each with --allow-state-command"
                .into(),
        );
    }
    if spec
        .options
        .is_none_or(|options| options.for_plan || options.deadline_seconds == 0)
    {
        return Err("its runs need a deadline, and cannot be for a plan".into());
    }
    Ok(Declaration {
        name: spec.name.clone(),
        sealed_spec: services.store.vault.seal(spec.encode_to_vec()),
        schedule: schedule.to_string(),
        channels: spec
            .channels
            .iter()
            .map(|channel| channel.name.clone())
            .collect(),
        checks_at_once: !schedule.is_manual(),
    })
}
