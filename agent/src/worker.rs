//! The agent's side of its stream to the leader: jobs come down, and results go up.
//!
//! Its work outlives the stream. It holds each result until that is committed, and tells the next
//! leader what it holds.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use muster_drift::contents;
use muster_link::{Backoff, Batches, Link, client, is_disowned, is_transient};
use muster_proto::agent_message::Message;
use muster_proto::agents_client::AgentsClient;
use muster_proto::{
    AgentMessage, AgentMessages, Answer, Assignment, Attempt, Attributes, Done, Hello,
    MAX_MESSAGE_BYTES, Reason, RunOptions, Step, StepResult, Unread, controller_message,
};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_stream::StreamExt;
use tonic::Status;
use tonic::transport::Channel;

use crate::job::{ReadJobs, Run};
use crate::settings::Settings;
use crate::slot::{Slot, Stage};
use crate::ssh::Pool;

const MAX_RECONNECT_PAUSE: Duration = Duration::from_secs(5);
/// After this long a draining agent leaves what it has not finished to the others.
const MAX_DRAIN: Duration = Duration::from_secs(60);

/// Does jobs for the cluster. Once `drain` resolves it takes no more, finishes those that it
/// has, and returns. An error means that the cluster will not have this agent.
pub async fn work(
    link: &Link,
    settings: Settings,
    drain: impl Future<Output = ()>,
) -> Result<(), Status> {
    let pool = Arc::new(Pool::new(settings.max_idle, settings.max_age));
    let sweep = async {
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            pool.sweep();
        }
    };
    let (settings, connections) = (Arc::new(settings), pool.clone());
    let parallelism = settings.parallelism;
    let begin_run = move |_, options| Run::new(options, connections.clone(), settings.clone());
    tokio::select! {
        outcome = work_with(link, parallelism, begin_run, drain) => outcome,
        never = sweep => never,
    }
}

/// As `work`, with whatever reads hosts. `begin_run` gets each run's id.
pub async fn work_with<R: ReadJobs>(
    link: &Link,
    parallelism: NonZeroU16,
    begin_run: impl Fn(u64, RunOptions) -> R + Send + Sync + 'static,
    drain: impl Future<Output = ()>,
) -> Result<(), Status> {
    let (updates, inbox) = mpsc::unbounded_channel();
    let (draining, is_draining) = watch::channel(false);
    let mut worker = Worker {
        parallelism,
        slots: Arc::new(Semaphore::new(parallelism.get().into())),
        begin_run: Box::new(begin_run),
        runs: HashMap::new(),
        last_in_line: oneshot::channel().1,
        updates,
        inbox,
    };
    let drained_long_enough = async {
        drain.await;
        tracing::info!("draining");
        draining.send_replace(true);
        tokio::time::sleep(MAX_DRAIN).await;
    };
    tokio::select! {
        outcome = worker.stay_connected(link, is_draining) => outcome,
        () = drained_long_enough => Ok(()),
    }
}

struct Worker<R> {
    parallelism: NonZeroU16,
    slots: Arc<Semaphore>,
    begin_run: Box<dyn Fn(u64, RunOptions) -> R + Send + Sync>,
    runs: HashMap<u64, RunInProgress<R>>,
    /// Jobs start in the order of their assignment, since the controller takes back the last ones.
    last_in_line: oneshot::Receiver<()>,
    /// What jobs' tasks have to tell: at most three messages for each job that is held.
    updates: mpsc::UnboundedSender<Message>,
    inbox: mpsc::UnboundedReceiver<Message>,
}

struct RunInProgress<R> {
    run: Arc<R>,
    shared_sets: HashMap<u32, Arc<Attributes>>,
    jobs: HashMap<u32, HeldJob>,
    /// The references of the long texts that this stream has carried.
    sent_contents: HashSet<String>,
}

struct HeldJob {
    attempt: Attempt,
    answer: Option<Answer>,
    /// Dropping it stops the read.
    _task: JoinSet<()>,
}

impl<R: ReadJobs> Worker<R> {
    async fn stay_connected(
        &mut self,
        link: &Link,
        mut is_draining: watch::Receiver<bool>,
    ) -> Result<(), Status> {
        let mut backoff = Backoff::up_to(MAX_RECONNECT_PAUSE);
        loop {
            let started = Instant::now();
            let is_idle = self.held().next().is_none();
            let leader = tokio::select! {
                leader = link.leader() => leader,
                Ok(_) = is_draining.wait_for(|is_draining| *is_draining), if is_idle => return Ok(()),
            };
            let failure = match leader {
                Ok(channel) => match self
                    .stream(client::agents(link, channel), is_draining.clone())
                    .await
                {
                    Err(error) if is_transient(&error) => error,
                    outcome => return outcome,
                },
                Err(error) if is_disowned(&error) => return Err(error),
                Err(error) => error,
            };
            tracing::warn!("no leader to work for: {}", failure.message());
            link.forget_leader().await;
            // The search for a leader paces itself. This is for a stream that fails at once, again and again.
            if started.elapsed() > MAX_RECONNECT_PAUSE {
                backoff = Backoff::up_to(MAX_RECONNECT_PAUSE);
            }
            backoff.pause().await;
        }
    }

    fn held(&self) -> impl Iterator<Item = &HeldJob> {
        self.runs.values().flat_map(|run| run.jobs.values())
    }

    /// Returns without an error only when drained.
    async fn stream(
        &mut self,
        mut client: AgentsClient<Channel>,
        mut is_draining: watch::Receiver<bool>,
    ) -> Result<(), Status> {
        let (outbox, outgoing) = mpsc::unbounded_channel();
        // When the stream is gone, we learn it from the other direction.
        let send = |message| {
            _ = outbox.send(AgentMessage {
                message: Some(message),
            })
        };
        send(Message::Hello(Hello {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            parallelism: self.parallelism.get().into(),
            holding: self.held().map(|held| held.attempt).collect(),
            runs: self.runs.keys().copied().collect(),
        }));
        for run in self.runs.values_mut() {
            run.sent_contents.clear();
            for answer in run.jobs.values().filter_map(|held| held.answer.clone()) {
                let answer = with_unsent_contents(answer, &mut run.sent_contents);
                send(Message::Answer(answer));
            }
        }

        let outgoing = Batches::new(outgoing, prost::Message::encoded_len);
        let mut incoming = client
            .work(outgoing.map(|messages| AgentMessages { messages }))
            .await?
            .into_inner();
        tracing::info!("connected to the leader");
        let mut has_said_drain = false;
        while !has_said_drain || self.held().next().is_some() {
            tokio::select! {
                batch = incoming.message() => {
                    let batch = batch?.ok_or_else(|| Status::unavailable("the controller ended the stream"))?;
                    for message in batch.messages.into_iter().filter_map(|it| it.message) {
                        self.handle(message);
                    }
                }
                Some(update) = self.inbox.recv() => {
                    if let Some(message) = self.record(update) {
                        send(message);
                    }
                }
                Ok(_) = is_draining.wait_for(|is_draining| *is_draining), if !has_said_drain => {
                    has_said_drain = true;
                    send(Message::Drain(Done {}));
                }
            }
        }
        Ok(())
    }

    fn handle(&mut self, message: controller_message::Message) {
        match message {
            controller_message::Message::Assignment(assignment) => self.start(assignment),
            controller_message::Message::Release(attempt) => {
                if let Some(run) = self
                    .runs
                    .get_mut(&attempt.run)
                    .filter(|run| run.holds(attempt))
                {
                    run.jobs.remove(&attempt.host);
                }
            }
            controller_message::Message::End(run) => _ = self.runs.remove(&run.id),
        }
    }

    /// Keeps a copy of an answer. One about a job that was released meanwhile goes no further.
    fn record(&mut self, update: Message) -> Option<Message> {
        let Message::Answer(answer) = update else {
            return Some(update);
        };
        let attempt = answer.attempt?;
        let run = self
            .runs
            .get_mut(&attempt.run)
            .filter(|run| run.holds(attempt))?;
        run.jobs.get_mut(&attempt.host)?.answer = Some(answer.clone());
        let answer = with_unsent_contents(answer, &mut run.sent_contents);
        Some(Message::Answer(answer))
    }

    fn start(&mut self, assignment: Assignment) {
        let attempt = assignment.attempt.unwrap_or_default();
        let job = assignment.host.unwrap_or_default();
        let progress = self
            .runs
            .entry(attempt.run)
            .or_insert_with(|| RunInProgress {
                run: Arc::new((self.begin_run)(
                    attempt.run,
                    assignment.options.unwrap_or_default(),
                )),
                shared_sets: HashMap::new(),
                jobs: HashMap::new(),
                sent_contents: HashSet::new(),
            });
        let parse = |(index, json): (u32, String)| {
            Some((index, Arc::new(serde_json::from_str(&json).ok()?)))
        };
        progress
            .shared_sets
            .extend(assignment.shared_sets.into_iter().filter_map(parse));
        let own_sets: HashMap<_, _> = assignment.own_sets.into_iter().filter_map(parse).collect();
        let set = |index| {
            own_sets
                .get(index)
                .or(progress.shared_sets.get(index))
                .cloned()
        };
        let attributes: Option<Vec<_>> =
            job.steps.iter().map(|step| set(&step.attributes)).collect();

        let run = progress.run.clone();
        let updates = self.updates.clone();
        let observer = self.updates.clone();
        let mut slot = Slot::of(&self.slots, move |stage| {
            _ = observer.send(match stage {
                Stage::Waiting => Message::Waiting(attempt),
                Stage::Doubtful => Message::Doubtful(attempt),
            });
        });
        let (turn, turn_over) = oneshot::channel();
        let one_ahead = std::mem::replace(&mut self.last_in_line, turn_over);
        let mut task = JoinSet::new();
        task.spawn(async move {
            _ = one_ahead.await;
            slot.hold().await;
            drop(turn);
            let count = job.steps.len();
            let mut reading = JoinSet::new();
            reading.spawn(async move {
                let steps = run.read(&job, &attributes?, slot).await;
                Some(answer(attempt, &job.steps, steps))
            });
            // Even a panic must end in an answer, or the run would wait for its deadline.
            let answer = reading.join_next().await.and_then(|joined| joined.ok()?);
            let answer = answer.and_then(within_limit);
            let failure = || Answer {
                attempt: Some(attempt),
                steps: vec![internal_error(); count],
                contents: Vec::new(),
            };
            _ = updates.send(Message::Answer(answer.unwrap_or_else(failure)));
        });
        progress.jobs.insert(
            attempt.host,
            HeldJob {
                attempt,
                answer: None,
                _task: task,
            },
        );
    }
}

impl<R> RunInProgress<R> {
    fn holds(&self, attempt: Attempt) -> bool {
        self.jobs
            .get(&attempt.host)
            .is_some_and(|held| held.attempt == attempt)
    }
}

fn answer(attempt: Attempt, steps: &[Step], mut results: Vec<StepResult>) -> Answer {
    let mut texts = HashMap::new();
    for (step, result) in steps.iter().zip(&mut results) {
        texts.extend(contents::extract(step, result));
    }
    Answer {
        attempt: Some(attempt),
        steps: results,
        contents: texts.into_values().collect(),
    }
}

/// Evidence goes first, since it must not cost a verdict.
fn within_limit(mut answer: Answer) -> Option<Answer> {
    let fits = |answer: &Answer| prost::Message::encoded_len(answer) < MAX_MESSAGE_BYTES * 3 / 4;
    if !fits(&answer) {
        for result in &mut answer.steps {
            result.traces.clear();
            result.leads.clear();
        }
    }
    fits(&answer).then_some(answer)
}

fn with_unsent_contents(mut answer: Answer, sent: &mut HashSet<String>) -> Answer {
    answer
        .contents
        .retain(|text| sent.insert(contents::reference(text)));
    answer
}

fn internal_error() -> StepResult {
    Unread::new(
        Reason::ReadFailed,
        "The agent failed on this host.",
        "This is a bug in muster; please report it.",
    )
    .into()
}
