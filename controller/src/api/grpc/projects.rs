//! Checking projects on request, reading their history, and acting on it.

mod declaration;

use muster_drift::{Audience, words};
use muster_proto::projects_server::Projects;
use muster_proto::{
    AcceptRequest, Accepted, Applied, ApplyRequest, BaselinePart, Check, CheckId, CheckRequest,
    CheckSummary, Done, FilePart, History, HistoryRequest, ListRequest, ProjectList, ProjectName,
    ReportRequest, Role, Trigger,
};
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Services, caller};
use crate::access::{grant, pass};
use crate::history::Opened;
use crate::history::alerts::Alert;
use crate::history::report::Report;
use crate::projects::{self, acceptance, baseline};
use crate::store::ledger::Ledger;
use crate::store::{Refusal, spawn_blocking, wall_ms};
use crate::wire::command::Change;
use crate::wire::{ApplyProjects, Member, QueueAlerts, QueueCheck};
use declaration::compare;

/// In one history. The API and reports have all.
const MAX_CHECKS: usize = 10_000;
const MAX_BASELINE_BYTES: usize = 1 << 30;
const FILE_PART_BYTES: usize = 1 << 20;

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

    async fn list(&self, request: Request<ListRequest>) -> Result<Response<ProjectList>, Status> {
        let member = caller(&request)?;
        self.dispatcher.leading()?;
        let projects = projects::all(&self.projects, |name| {
            grant::may(&member, Role::Viewer, Some(name)).then_some(Audience::Trusted)
        })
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
        self.dispatcher.leading()?;
        let member = self.actor(&request, &request.get_ref().pass)?;
        let CheckRequest {
            project,
            is_recheck,
            ..
        } = request.into_inner();
        grant::require(&member, Role::Runner, &project)?;
        let by = member.name;
        if self
            .projects
            .history(&project)
            .await?
            .history
            .hosts
            .is_empty()
            && is_recheck
        {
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
            due_ms: self.store.clock.now_ms(),
            ..Check::default()
        });
        let change = Change::QueueCheck(QueueCheck {
            project: project.clone(),
            check,
            rewinds: false,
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
        let member = caller(&request)?;
        let CheckId { project, number } = request.into_inner();
        grant::require(&member, Role::Viewer, &project)?;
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
        let history = self.projects.history(&project).await?.history;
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
        request: Request<HistoryRequest>,
    ) -> Result<Response<History>, Status> {
        let member = caller(&request)?;
        let HistoryRequest { project, host } = request.into_inner();
        let Opened {
            history, journal, ..
        } = self.open(&member, &project).await?;
        let may_accept = grant::may(&member, Role::Operator, Some(&project))
            && baseline::require_held(&self.store, &project).is_ok();
        let excerpt = move || {
            let hosts = Vec::from_iter(
                history
                    .hosts
                    .iter()
                    .filter(|it| host.is_empty() || it.name == host),
            );
            let mut excerpt = journal.with_past(&history, &hosts)?;
            excerpt.warnings.extend(history.warnings.iter().cloned());
            let shown = History {
                checks: journal.latest_checks(MAX_CHECKS)?,
                last_complete_ms: history.last_complete_ms,
                tally: history.tally,
                may_accept,
                ..excerpt
            };
            Ok(Response::new(shown.without_digests()))
        };
        spawn_blocking(excerpt).await?
    }

    async fn accept(&self, request: Request<AcceptRequest>) -> Result<Response<Accepted>, Status> {
        self.dispatcher.leading()?;
        let member = self.actor(&request, &request.get_ref().pass)?;
        let request = request.into_inner();
        grant::require(&member, Role::Operator, &request.project)?;
        Ok(Response::new(
            acceptance::accept(&self.projects, &member.name, request).await?,
        ))
    }

    type GetReportStream = BoxStream<FilePart>;

    async fn get_report(
        &self,
        request: Request<ReportRequest>,
    ) -> Result<Response<Self::GetReportStream>, Status> {
        let member = caller(&request)?;
        let request = request.into_inner();
        let Opened {
            history, journal, ..
        } = self.open(&member, &request.project).await?;
        let render = move || {
            let report = Report::new(
                &request.project,
                &history,
                &journal,
                request.period.unwrap_or_default(),
                wall_ms(),
            )?;
            Ok(in_parts(report.to_bytes(request.format())))
        };
        spawn_blocking(render).await?
    }

    type ExportBaselineStream = BoxStream<FilePart>;

    async fn export_baseline(
        &self,
        request: Request<ProjectName>,
    ) -> Result<Response<Self::ExportBaselineStream>, Status> {
        self.dispatcher.leading()?;
        let member = caller(&request)?;
        let project = request.into_inner().name;
        grant::require(&member, Role::Runner, &project)?;
        Ok(in_parts(
            baseline::export(&self.projects, &member.name, &project).await?,
        ))
    }

    async fn import_baseline(
        &self,
        request: Request<Streaming<BaselinePart>>,
    ) -> Result<Response<Done>, Status> {
        self.dispatcher.leading()?;
        let by = caller(&request)?.name;
        let mut parts = request.into_inner();
        let BaselinePart {
            project,
            data: mut text,
        } = parts.message().await?.unwrap_or_default();
        while let Some(part) = parts.message().await? {
            text.extend(part.data);
            if text.len() > MAX_BASELINE_BYTES {
                return Err(Status::invalid_argument(
                    "the baseline is larger than 1 GiB. Split the fleet into projects",
                ));
            }
        }
        baseline::import(&self.projects, &by, &project, text).await?;
        Ok(Response::new(Done {}))
    }

    async fn send_test_alert(
        &self,
        request: Request<ProjectName>,
    ) -> Result<Response<Done>, Status> {
        let member = caller(&request)?;
        let project = request.into_inner().name;
        grant::require(&member, Role::Admin, &project)?;
        let by = member.name;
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
            timestamp: words::time(wall_ms()),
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

impl Services {
    /// The member on whose behalf a call is made: the caller, or the holder of the `pass` that a controller sends along.
    fn actor<T>(&self, request: &Request<T>, pass: &str) -> Result<Member, Status> {
        let caller = caller(request)?;
        if caller.role() != Role::Controller {
            return Ok(caller);
        }
        let holder = pass::verify(&self.store.vault, &self.store.ledger.get(), pass, wall_ms());
        holder
            .map(|(member, _)| member)
            .map_err(Status::permission_denied)
    }

    async fn open(&self, member: &Member, project: &str) -> Result<Opened, Status> {
        self.dispatcher.leading()?;
        let audience = grant::audience(member, Some(project))
            .ok_or_else(|| Refusal::NoProject(project.to_owned()))?;
        Ok(self.projects.history_for(project, audience).await?)
    }
}

fn in_parts(bytes: Vec<u8>) -> Response<BoxStream<FilePart>> {
    let starts = (0..bytes.len()).step_by(FILE_PART_BYTES);
    let parts = starts.map(move |start| {
        Ok(FilePart {
            data: bytes[start..bytes.len().min(start + FILE_PART_BYTES)].to_vec(),
        })
    });
    Response::new(Box::pin(tokio_stream::iter(parts)))
}
