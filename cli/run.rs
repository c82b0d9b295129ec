//! Submitting a run and following it to its end, through any change of leader.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::bail;
use muster_link::{Backoff, Link, client, is_transient, random_bytes};
use muster_proto::run_event::Event;
use muster_proto::{
    JobResult, Manifest, Placement, RunId, RunOptions, RunPhase, Submission, WatchRequest,
};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::args::{Reading, Remote};
use crate::client::{open, refusal};
use crate::render::progress::Progress;
use crate::render::terminal;
use crate::signals::Interruption;

/// How long a run is waited for without a leader: enough for every controller to restart.
const MAX_OUTAGE: Duration = Duration::from_secs(30);
/// How long Ctrl-C waits for the cluster to confirm.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);

/// How long Ctrl-C waits for a submission.
const LAST_CHANCE: Duration = Duration::from_secs(1);
const NOTICE_AFTER: Duration = Duration::from_secs(20);

/// Sees each result as it comes, and may stop the run.
pub(crate) type Observer<'a> = &'a dyn Fn(&JobResult) -> ControlFlow<()>;

pub(crate) const UNOBSERVED: Observer<'_> = &|_| ControlFlow::Continue(());

/// Runs `manifest` in this process, or on the cluster that `remote` names.
pub(crate) async fn read_hosts(
    manifest: &Manifest,
    reading: &Reading,
    remote: &Remote,
    options: RunOptions,
    observer: Observer<'_>,
) -> anyhow::Result<Vec<JobResult>> {
    Reader::open(reading, remote)
        .await?
        .read(manifest, options, observer)
        .await
}

/// A cluster, or a controller and an agent in this process, for one run after another.
pub(crate) struct Reader {
    link: Link,
    agent: JoinSet<Result<(), Status>>,
    /// A signal between two runs is left to the caller, who has results to report.
    _interruption: Interruption,
}

impl Reader {
    pub(crate) async fn open(reading: &Reading, remote: &Remote) -> anyhow::Result<Self> {
        let mut agent = JoinSet::new();
        let link = match &remote.credentials {
            Some(credentials) => {
                if reading.sets_up_an_agent() {
                    terminal::warning(
                        "A cluster's agents have their own --identity, --known-hosts, --allow and --parallelism; these are ignored.",
                    );
                }
                open(credentials)?
            }
            None => {
                let link = Link::in_process(muster_controller::in_process().await);
                let (agent_link, settings) = (link.clone(), reading.agent_settings());
                agent.spawn(async move {
                    muster_agent::work(&agent_link, settings, std::future::pending()).await
                });
                link
            }
        };
        Ok(Self {
            link,
            agent,
            _interruption: Interruption::listen(),
        })
    }

    pub(crate) async fn read(
        &mut self,
        manifest: &Manifest,
        options: RunOptions,
        observer: Observer<'_>,
    ) -> anyhow::Result<Vec<JobResult>> {
        let submit_and_follow = async {
            let request = random_bytes::<16>().to_vec();
            let Some(run) = submit_patiently(&self.link, manifest, options, &request).await? else {
                return Ok(Vec::new());
            };
            let watch = WatchRequest {
                run: run.id,
                skip: 0,
                request,
            };
            follow(&self.link, watch, OnSignal::Cancel, observer).await
        };
        tokio::select! {
            results = submit_and_follow => results,
            Some(ended) = self.agent.join_next() => bail!("the agent stopped unexpectedly ({ended:?}); please report this bug"),
        }
    }
}

/// None if a signal came first.
async fn submit_patiently(
    link: &Link,
    manifest: &Manifest,
    options: RunOptions,
    request: &[u8],
) -> anyhow::Result<Option<RunId>> {
    let mut interruption = Interruption::listen();
    // A run that is about to start is better cancelled than left behind.
    let interrupted = async {
        interruption.wait().await;
        tokio::time::sleep(LAST_CHANCE).await;
    };
    let notice = async {
        tokio::time::sleep(NOTICE_AFTER).await;
        terminal::warning(
            "The cluster has not taken the run yet. It waits while 64 others are under way.",
        );
        std::future::pending().await
    };
    tokio::select! {
        run = submit(link, manifest, options, request) => run.map(Some),
        () = interrupted => {
            terminal::warning("The run was not confirmed. If it has started all the same, `muster runs` lists it.");
            Ok(None)
        }
        never = notice => never,
    }
}

/// Makes `call` with the manifest's parts, each of which is copied only once the last has gone.
async fn upload<T>(
    manifest: &Manifest,
    first: Submission,
    call: impl AsyncFnOnce(ReceiverStream<Submission>) -> T,
) -> T {
    let (sender, receiver) = mpsc::channel(2);
    let send_all = async move {
        let parts = manifest.parts().map(|part| Submission {
            manifest: Some(part),
            ..Submission::default()
        });
        let last = Submission {
            is_last: true,
            ..Submission::default()
        };
        for submission in [first].into_iter().chain(parts).chain([last]) {
            if sender.send(submission).await.is_err() {
                break;
            }
        }
        drop(sender);
        std::future::pending().await
    };
    tokio::select! {
        answer = call(ReceiverStream::new(receiver)) => answer,
        never = send_all => never,
    }
}

pub(crate) async fn submit(
    link: &Link,
    manifest: &Manifest,
    options: RunOptions,
    request: &[u8],
) -> anyhow::Result<RunId> {
    let first = Submission {
        options: Some(options),
        request: request.into(),
        ..Submission::default()
    };
    link.change("muster runs", async |leader| {
        upload(manifest, first.clone(), async |parts| {
            client::runs(leader).submit(parts).await
        })
        .await
    })
    .await
    .map_err(refusal)
}

pub(crate) async fn placements(link: &Link, manifest: &Manifest) -> anyhow::Result<Vec<Placement>> {
    let route_only = |host: &muster_proto::Job| muster_proto::Job {
        steps: Vec::new(),
        ..host.clone()
    };
    let routes = Manifest {
        jobs: manifest.jobs.iter().map(route_only).collect(),
        ..Manifest::default()
    };
    let placed = link.call(async |leader| {
        upload(&routes, Submission::default(), async |parts| {
            client::runs(leader).place(parts).await
        })
        .await
    });
    Ok(placed.await.map_err(refusal)?.hosts)
}

pub(crate) async fn cancel(link: &Link, run: RunId) -> anyhow::Result<()> {
    link.call(async |leader| client::runs(leader).cancel(run).await)
        .await
        .map(drop)
        .map_err(refusal)
}

/// What a signal does to a run that is being followed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnSignal {
    Cancel,
    /// It is someone else's.
    Leave,
}

/// The run's results. They are only some if it was stopped, or the cluster was lost.
pub(crate) async fn follow(
    link: &Link,
    watch: WatchRequest,
    on_signal: OnSignal,
    observer: Observer<'_>,
) -> anyhow::Result<Vec<JobResult>> {
    let run = RunId { id: watch.run };
    let mut follower = Follower {
        link,
        run,
        request: watch.request,
        observer,
        results: Vec::new(),
        progress: Progress::default(),
        last_contact: Instant::now(),
    };
    let interruption = async {
        Interruption::listen().wait().await;
        if on_signal == OnSignal::Cancel {
            // Then the run ends, and the following with it, long before the time is up.
            let confirmed = async {
                cancel(link, run).await.ok()?;
                std::future::pending::<Option<()>>().await
            };
            _ = tokio::time::timeout(CANCEL_TIMEOUT, confirmed).await;
        }
    };
    let outcome = tokio::select! {
        outcome = follower.until_the_end() => outcome,
        () = interruption => Ok(RunPhase::Running),
    };
    drop(follower.progress);
    let reattach = format!(
        "Run {0} may still go on: `muster runs {0}` follows it.",
        run.id
    );
    match outcome {
        Ok(RunPhase::Complete | RunPhase::Cancelled) => {}
        Ok(RunPhase::PastDeadline) => terminal::warning("The run was stopped at its --deadline."),
        Ok(RunPhase::Running) => terminal::warning(&reattach),
        Err(error) if is_transient(&error) => terminal::warning(&format!(
            "Gave up waiting, since {}. {reattach}",
            error.message()
        )),
        Err(error) => return Err(refusal(error)),
    }
    Ok(follower.results)
}

struct Follower<'a> {
    link: &'a Link,
    run: RunId,
    /// That of the submission, if it was ours.
    request: Vec<u8>,
    observer: Observer<'a>,
    results: Vec<JobResult>,
    progress: Progress,
    last_contact: Instant,
}

impl Follower<'_> {
    async fn until_the_end(&mut self) -> Result<RunPhase, Status> {
        let mut backoff = Backoff::up_to(Duration::from_millis(500));
        loop {
            match self.watch().await {
                Err(error) if is_transient(&error) && self.last_contact.elapsed() < MAX_OUTAGE => {
                    self.link.forget_leader().await;
                    backoff.pause().await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Results come in the log's order, which every leader agrees on, so a count says where to go on.
    async fn watch(&mut self) -> Result<RunPhase, Status> {
        let request = WatchRequest {
            run: self.run.id,
            skip: self.results.len() as u32,
            request: self.request.clone(),
        };
        let mut events = client::runs(self.link.leader().await?)
            .watch(request)
            .await?
            .into_inner();
        loop {
            let event = events.message().await;
            self.last_contact = Instant::now();
            match event?
                .ok_or_else(|| Status::unavailable("the controller ended the stream"))?
                .event
            {
                Some(Event::Summary(summary)) if summary.phase() != RunPhase::Running => {
                    return Ok(summary.phase());
                }
                Some(Event::Summary(summary)) => self.progress.expect(&summary),
                Some(Event::Results(some)) => {
                    let flow = self.take(some.results);
                    if flow.is_break() {
                        return Ok(self.cancel().await);
                    }
                }
                None => {}
            }
        }
    }

    async fn cancel(&self) -> RunPhase {
        match tokio::time::timeout(CANCEL_TIMEOUT, cancel(self.link, self.run)).await {
            Ok(Ok(())) => RunPhase::Cancelled,
            _ => RunPhase::Running,
        }
    }

    /// Breaks once the observer has seen enough.
    fn take(&mut self, results: Vec<JobResult>) -> ControlFlow<()> {
        for mut result in results {
            self.progress.add(&result);
            let flow = (self.observer)(&result);
            result.share_answers();
            self.results.push(result);
            flow?;
        }
        ControlFlow::Continue(())
    }
}
