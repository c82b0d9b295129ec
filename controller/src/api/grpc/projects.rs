//! Checking projects on request, reading their history, and acting on it.

mod checks;
mod declaration;

use muster_drift::catalogue::Room;
use muster_drift::{Audience, words};
use muster_proto::projects_server::Projects;
use muster_proto::{
    AcceptRequest, Accepted, Applied, ApplyRequest, ApprovalRequest, Approved, BaselinePart,
    CheckId, CheckRequest, CheckSummary, Done, FilePart, FindRequest, History, HistoryRequest,
    ListRequest, ProjectList, ProjectName, RecordedFile, RecordedRequest, ReportRequest, Role,
    Window, WindowList, WindowRequest,
};
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Services, caller};
use crate::access::{grant, pass};
use crate::history::alerts::{self, Alert};
use crate::history::report::Report;
use crate::history::{Opened, hosts};
use crate::projects::{self, acceptance, amending, baseline, search};
use crate::store::ledger::Ledger;
use crate::store::{Refusal, spawn_blocking, wall_ms};
use crate::wire::command::Change;
use crate::wire::{ApplyProjects, Member, QueueAlerts};
use declaration::compare;

/// In one history. The API and reports have all.
const MAX_CHECKS: usize = 10_000;
const MAX_BASELINE_BYTES: usize = 1 << 30;
const FILE_PART_BYTES: usize = 1 << 20;

#[tonic::async_trait]
impl Projects for Services {
    async fn apply(&self, request: Request<ApplyRequest>) -> Result<Response<Applied>, Status> {
        let member = caller(&request)?;
        self.dispatcher.leading()?;
        let (services, by) = (self.clone(), member.name.clone());
        let is_dry_run = request.get_ref().is_dry_run;
        let (changes, applied) =
            spawn_blocking(move || compare(&services, &member, request.into_inner())).await??;
        if !is_dry_run && changes != ApplyProjects::default() {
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
        let visible =
            |name: &str| grant::may(&member, Role::Viewer, Some(name)).then_some(Audience::Trusted);
        let all = projects::all(&self.projects, visible).await?;
        let store = self.store.clone();
        let with_unheard = move || {
            let statuses = all.into_iter().map(|(mut status, opened)| {
                let channels = projects::spec(&store, &status.name).map(|spec| spec.channels);
                status.unheard = channels
                    .ok()
                    .map(|it| alerts::unheard(&opened.history, &it));
                status
            });
            statuses.collect()
        };
        let projects = spawn_blocking(with_unheard).await?;
        Ok(Response::new(ProjectList { projects }))
    }

    async fn start_check(
        &self,
        request: Request<CheckRequest>,
    ) -> Result<Response<CheckId>, Status> {
        self.dispatcher.leading()?;
        let member = self.actor(&request, &request.get_ref().pass)?;
        let project = request.get_ref().project.clone();
        let number = checks::queue(self, &member, request.into_inner()).await?;
        Ok(Response::new(CheckId { project, number }))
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
        let HistoryRequest {
            project,
            host,
            limit,
        } = request.into_inner();
        let Opened {
            history, journal, ..
        } = self.open(&member, &project).await?;
        let may_accept = grant::may(&member, Role::Operator, Some(&project))
            && baseline::require_held(&self.store, &project).is_ok();
        let excerpt = move || {
            let limit =
                hosts::choose(&history, limit.as_ref()).map_err(Status::invalid_argument)?;
            let is_wanted = |name: &str| {
                (host.is_empty() || name == host)
                    && limit.as_ref().is_none_or(|it| it.matches(name))
            };
            let hosts = Vec::from_iter(history.hosts.iter().filter(|it| is_wanted(&it.name)));
            let mut excerpt = journal.with_past(&history, &hosts)?;
            excerpt.warnings.extend(history.warnings.iter().cloned());
            let shown = History {
                checks: journal.latest_checks(MAX_CHECKS)?,
                last_complete_ms: history.last_complete_ms,
                tally: history.tally,
                may_accept,
                windows: history.open_windows().cloned().collect(),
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
        let project = &request.get_ref().name;
        let by = self.require(&request, Role::Runner, project)?;
        Ok(in_parts(
            baseline::export(&self.projects, &by, project).await?,
        ))
    }

    async fn import_baseline(
        &self,
        request: Request<Streaming<BaselinePart>>,
    ) -> Result<Response<Done>, Status> {
        self.dispatcher.leading()?;
        let member = caller(&request)?;
        let mut parts = request.into_inner();
        let BaselinePart {
            project,
            data: mut text,
        } = parts.message().await?.unwrap_or_default();
        declaration::require_right_to_import(&self.store, &member, &project)?;
        while let Some(part) = parts.message().await? {
            text.extend(part.data);
            if text.len() > MAX_BASELINE_BYTES {
                return Err(Status::invalid_argument(
                    "the baseline is larger than 1 GiB. Split the fleet into projects",
                ));
            }
        }
        baseline::import(&self.projects, &member.name, &project, text).await?;
        Ok(Response::new(Done {}))
    }

    async fn send_test_alert(
        &self,
        request: Request<ProjectName>,
    ) -> Result<Response<Done>, Status> {
        let by = self.require(&request, Role::Admin, &request.get_ref().name)?;
        let project = request.into_inner().name;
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

    async fn open_window(
        &self,
        request: Request<WindowRequest>,
    ) -> Result<Response<Window>, Status> {
        let by = self.require(&request, Role::Operator, &request.get_ref().project)?;
        let window = amending::open_window(&self.projects, &by, request.into_inner()).await?;
        Ok(Response::new(window))
    }

    async fn list_windows(
        &self,
        request: Request<ProjectName>,
    ) -> Result<Response<WindowList>, Status> {
        let project = &request.get_ref().name;
        self.require(&request, Role::Viewer, project)?;
        let windows = self
            .projects
            .history(project)
            .await?
            .history
            .windows
            .clone();
        Ok(Response::new(WindowList { windows }))
    }

    async fn approve_keys(
        &self,
        request: Request<ApprovalRequest>,
    ) -> Result<Response<Approved>, Status> {
        let by = self.require(&request, Role::Operator, &request.get_ref().project)?;
        let warnings = amending::approve_keys(&self.projects, &by, request.into_inner()).await?;
        Ok(Response::new(Approved { warnings }))
    }

    type FindStream = BoxStream<FilePart>;

    async fn find(
        &self,
        request: Request<FindRequest>,
    ) -> Result<Response<Self::FindStream>, Status> {
        self.dispatcher.leading()?;
        let member = caller(&request)?;
        let FindRequest {
            project,
            subjects,
            value,
            limit,
            since_ms,
        } = request.into_inner();
        let is_asked = |name: &str| {
            (project.is_empty() || project == name) && grant::may(&member, Role::Viewer, Some(name))
        };
        let all = projects::all(&self.projects, |name| {
            is_asked(name).then_some(Audience::Trusted)
        })
        .await?;
        if all.is_empty() && !project.is_empty() {
            return Err(Refusal::NoProject(project).into());
        }
        let all = Vec::from_iter(
            all.into_iter()
                .map(|(status, opened)| (status.name, opened)),
        );
        let query = search::Query {
            subjects,
            value,
            word: String::new(),
            limit,
            since_ms,
        };
        let projects = self.projects.clone();
        let find = move || {
            let answers = search::find(&projects, &all, &query, Room::ALL)?;
            Ok(in_parts(
                serde_json::to_vec(&answers).expect("they have only JSON values"),
            ))
        };
        spawn_blocking(find).await?
    }

    async fn get_recorded(
        &self,
        request: Request<RecordedRequest>,
    ) -> Result<Response<RecordedFile>, Status> {
        let by = self.require(&request, Role::Runner, &request.get_ref().project)?;
        let file = baseline::recorded_file(&self.projects, &by, request.into_inner()).await?;
        Ok(Response::new(file))
    }
}

impl Services {
    /// The caller's name, if this controller leads and the caller has that role in the project.
    fn require<T>(
        &self,
        request: &Request<T>,
        least: Role,
        project: &str,
    ) -> Result<String, Status> {
        self.dispatcher.leading()?;
        let member = caller(request)?;
        grant::require(&member, least, project)?;
        Ok(member.name)
    }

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
