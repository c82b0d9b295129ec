//! Submitting, following and cancelling runs.

use std::sync::Arc;
use std::time::Duration;

use crate::access::grant::{self, project_of};
use crate::wire::Member;
use muster_drift::{Audience, PublicResults, Redactor, public_manifest};
use muster_proto::run_event::Event;
use muster_proto::runs_server::Runs;
use muster_proto::{
    Done, Job, ListRequest, Manifest, PackedManifest, Placement, Placements, Role, RunEvent, RunId,
    RunList, RunOptions, RunPhase, RunSummary, SomeResults, Submission, WatchRequest, batches,
};
use prost::Message;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Services, caller};
use crate::runs::placement::Zones;
use crate::runs::submission::start_run;
use crate::store::results::SealedBatch;
use crate::store::{Error, Refusal, Store, spawn_blocking};
use crate::wire::command::Change;
use crate::wire::{EndRun, Run};

const MAX_MANIFEST_BYTES: usize = 4 << 30;

/// An upload that stalls for this long gives its turn to the next.
const PART_TIMEOUT: Duration = Duration::from_secs(60);

/// The parts of a submission, joined.
#[derive(Default)]
struct Received {
    options: Option<RunOptions>,
    manifest: PackedManifest,
    request: Vec<u8>,
}

#[tonic::async_trait]
impl Runs for Services {
    async fn submit(
        &self,
        request: Request<Streaming<Submission>>,
    ) -> Result<Response<RunId>, Status> {
        let owner = caller(&request)?.name;
        let _permit = self.uploads.acquire().await;
        let Received {
            options,
            manifest,
            request,
        } = self.receive(request.into_inner()).await?;
        let run = Run {
            summary: Some(RunSummary {
                owner,
                is_recording: options.is_some_and(|it| it.is_recording),
                ..RunSummary::default()
            }),
            request,
            options,
            ..Run::default()
        };
        let dispatcher = self.dispatcher.leading()?;
        tokio::select! {
            id = start_run(&self.store, manifest, run) => Ok(Response::new(RunId { id: id? })),
            deposed = dispatcher.deposed() => Err(deposed.into()),
        }
    }

    type WatchStream = ReceiverStream<Result<RunEvent, Status>>;

    async fn watch(
        &self,
        request: Request<WatchRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let store = self.store.clone();
        let dispatcher = self.dispatcher.leading()?;
        let watcher = caller(&request)?;
        let audience = self.audience_of_run(&watcher, request.get_ref().run)?;
        let (events, stream) = mpsc::channel(2);
        tokio::spawn(async move {
            let failure = tokio::select! {
                relayed = relay(store, request.into_inner(), &watcher, audience, &events) => relayed.err(),
                deposed = dispatcher.deposed() => Some(deposed.into()),
                () = events.closed() => None,
            };
            if let Some(failure) = failure {
                _ = events.send(Err(failure)).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(stream)))
    }

    async fn cancel(&self, request: Request<RunId>) -> Result<Response<Done>, Status> {
        let caller = caller(&request)?;
        let run = request.get_ref().id;
        let dispatcher = self.dispatcher.leading()?;
        self.audience_of_run(&caller, run)?;
        let RunSummary { owner, project, .. } = self.store.ledger.get().run(run)?.summary();
        if !grant::may(&caller, Role::Admin, project_of(&project)) && caller.name != owner {
            return Err(Status::permission_denied(format!(
                "run {run} is {owner}'s. Only they or an admin may cancel it"
            )));
        }
        dispatcher.flush().await?;
        self.store
            .commit_by(
                &caller.name,
                Change::EndRun(EndRun {
                    run,
                    phase: RunPhase::Cancelled.into(),
                }),
            )
            .await?;
        Ok(Response::new(Done {}))
    }

    async fn list(&self, request: Request<ListRequest>) -> Result<Response<RunList>, Status> {
        let member = caller(&request)?;
        self.dispatcher.leading()?;
        let ledger = self.store.ledger.get();
        let runs = ledger
            .records
            .runs
            .values()
            .map(Run::summary)
            .filter(|run| grant::may(&member, Role::Viewer, project_of(&run.project)))
            .collect();
        Ok(Response::new(RunList { runs }))
    }

    type GetManifestStream = tokio_stream::Iter<std::vec::IntoIter<Result<Manifest, Status>>>;

    async fn get_manifest(
        &self,
        request: Request<RunId>,
    ) -> Result<Response<Self::GetManifestStream>, Status> {
        self.dispatcher.leading()?;
        let id = request.get_ref().id;
        let audience = self.audience_of_run(&caller(&request)?, id)?;
        let mut manifest = self.store.manifest(id).await?;
        if audience == Audience::Anyone {
            let results = self.store.results(id).await?;
            manifest = spawn_blocking(move || public_manifest(manifest, &results)).await?;
        }
        let parts = spawn_blocking(move || {
            Vec::from_iter(
                Redactor::of(&manifest)
                    .redact_manifest(manifest)
                    .parts()
                    .map(Ok),
            )
        })
        .await?;
        Ok(Response::new(tokio_stream::iter(parts)))
    }

    async fn place(
        &self,
        request: Request<Streaming<Submission>>,
    ) -> Result<Response<Placements>, Status> {
        let _permit = self.placements.acquire().await;
        let manifest = self.receive(request.into_inner()).await?.manifest;
        let zones = Zones::of(&self.store.ledger.get(), None);
        let place = move |job: Job| match zones.place(&job) {
            Ok(placed) => Placement {
                zone: placed.zone.to_owned(),
                reason: placed.reason,
            },
            Err(unread) => Placement {
                zone: String::new(),
                reason: format!("{}: {}", unread.reason(), unread.detail),
            },
        };
        Ok(Response::new(Placements {
            hosts: spawn_blocking(move || manifest.jobs().map(place).collect()).await?,
        }))
    }
}

impl Services {
    fn audience_of_run(&self, member: &Member, run: u64) -> Result<Audience, Refusal> {
        let project = self.store.ledger.get().run(run)?.summary().project;
        grant::audience(member, project_of(&project)).ok_or(Refusal::NoRun(run))
    }

    /// Joins the parts of a submission.
    async fn receive(&self, mut parts: Streaming<Submission>) -> Result<Received, Status> {
        self.dispatcher.leading()?;
        let mut whole = Received::default();
        let mut bytes = 0;
        let stalled = |_| Status::deadline_exceeded("the manifest stopped coming");
        while let Some(part) = tokio::time::timeout(PART_TIMEOUT, parts.message())
            .await
            .map_err(stalled)??
        {
            bytes += part.encoded_len();
            if bytes > MAX_MANIFEST_BYTES || part.request.len() > 64 {
                return Err(Status::resource_exhausted(
                    "the manifest is larger than 4 GiB. Split the run with --limit",
                ));
            }
            whole.options = whole.options.or(part.options);
            whole.request = whole.request.max(part.request);
            whole.manifest.append(part.manifest.unwrap_or_default());
            if part.is_last {
                return Ok(whole);
            }
        }
        // A run of the hosts that happened to arrive would say nothing of the others.
        Err(Status::invalid_argument(
            "the submission ended before its last part",
        ))
    }
}

async fn relay(
    store: Arc<Store>,
    request: WatchRequest,
    watcher: &Member,
    audience: Audience,
    events: &mpsc::Sender<Result<RunEvent, Status>>,
) -> Result<(), Status> {
    let send = async |event| {
        events
            .send(Ok(RunEvent { event: Some(event) }))
            .await
            .map_err(|_| Status::cancelled(""))
    };
    let mut ledger = store.ledger.watch();
    let mut summary = ledger.borrow().run(request.run)?.summary();
    let is_submitter = summary.owner == watcher.name
        && !request.request.is_empty()
        && ledger.borrow().run(request.run)?.request == request.request;
    let mut redaction = None;
    if !is_submitter {
        let manifest = store.manifest(request.run).await?;
        redaction = Some(Arc::new((Redactor::of(&manifest), manifest)));
    }
    // Only the summary after the last result says that the run has ended.
    summary.set_phase(RunPhase::Running);
    send(Event::Summary(summary)).await?;

    let mut public = (audience == Audience::Anyone).then(PublicResults::default);
    let known = store.known_results(request.run).await?;
    let mut skip = request.skip as usize;
    for position in 0.. {
        let has_news = |run: &Run| run.batches.len() > position || !run.is_live();
        let next = {
            let ledger = ledger
                .wait_for(|ledger| ledger.run(request.run).ok().is_none_or(has_news))
                .await;
            let ledger = ledger.map_err(|_| Error::NotLeading)?;
            let run = ledger.run(request.run)?;
            if position < run.batches.len() {
                Ok(SealedBatch::of(&ledger, &run.batches, position)?)
            } else {
                Err(run.summary())
            }
        };
        let batch = match next {
            Ok(batch) => batch,
            Err(summary) => return send(Event::Summary(summary)).await,
        };
        let count = batch.count;
        // A result that is skipped may hold the text that a later public one refers to.
        if skip < count || public.is_some() {
            let vault = store.vault.clone();
            let (redaction, known) = (redaction.clone(), known.clone());
            let open = move || {
                let mut results = batch.open(&vault, &known)?;
                if let Some((redactor, manifest)) = redaction.as_deref() {
                    for result in &mut results {
                        redactor.redact_result(manifest, result);
                        if let Some(public) = &mut public {
                            public.filter(manifest, result);
                        }
                    }
                }
                Ok::<_, Status>((results, public))
            };
            let results;
            (results, public) = spawn_blocking(open).await??;
            for results in batches(results.into_iter().skip(skip), Message::encoded_len) {
                send(Event::Results(SomeResults { results })).await?;
            }
        }
        skip = skip.saturating_sub(count);
    }
    Ok(())
}
