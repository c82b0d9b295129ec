//! The leader's loop around the scheduler. It owns the agents' streams and the clock.
//!
//! It follows the ledger: a run is worked on because the ledger says that it is live. So a new
//! leader resumes a run with the same code that starts one.

mod committer;
mod presence;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use muster_drift::contents;
use muster_proto::{
    AgentMessage, Assignment, Attempt, ControllerMessage, Hello, Job, JobResult, PackedManifest,
    Reason, RunOptions, RunPhase, Scope, StepResult, Unread, agent_message, controller_message,
};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use crate::runs::placement::Zones;
use crate::runs::scheduler::{AgentId, Command, Decision, Event, Group, RunId, Scheduler, Work};
use crate::store::{Error, Store};
use crate::wire::{self, Member};
use committer::Task;
pub(crate) use presence::Presence;

const TICK: Duration = Duration::from_millis(200);
/// When it is full, agents' streams are not read, which slows them down.
const INBOX: usize = 256;

/// What is queued on it is bounded by the agent's credit.
pub(crate) type Outbox = mpsc::UnboundedSender<Result<ControllerMessage, Hangup>>;

/// Why an agent's stream is ended.
pub(crate) enum Hangup {
    /// By a later stream of the same agent.
    Replaced,
    NotLeading,
    /// What the agent sent could not be received.
    Broken(Box<dyn std::error::Error + Send + Sync>),
}

/// The dispatcher's handle, which is there while this controller leads.
#[derive(Clone, Default)]
pub(crate) struct Current(watch::Sender<Option<Handle>>);

impl Current {
    pub(crate) fn leading(&self) -> Result<Handle, Error> {
        self.0.borrow().clone().ok_or(Error::NotLeading)
    }

    pub(crate) async fn started(&self) {
        _ = self.0.subscribe().wait_for(Option::is_some).await;
    }
}

#[derive(Clone)]
pub(crate) struct Handle {
    inbox: mpsc::Sender<Input>,
    pub connected: watch::Receiver<HashMap<AgentId, Presence>>,
}

pub(crate) enum Input {
    Joined(Box<Member>, Hello, Outbox),
    /// The outbox tells this stream from a later one of the same agent.
    Heard(AgentId, Outbox, Vec<AgentMessage>),
    Left(AgentId, Outbox),
    Committed(RunId, Vec<u32>),
    Flush(oneshot::Sender<()>),
}

impl Handle {
    pub(crate) async fn send(&self, input: Input) -> Result<(), Error> {
        self.inbox.send(input).await.map_err(|_| Error::NotLeading)
    }

    /// Returns once the results that have arrived are committed.
    pub(crate) async fn flush(&self) -> Result<(), Error> {
        let (answer, answered) = oneshot::channel();
        self.send(Input::Flush(answer)).await?;
        answered.await.map_err(|_| Error::NotLeading)
    }

    /// Resolves when this controller no longer leads.
    pub(crate) async fn deposed(&self) -> Error {
        self.inbox.closed().await;
        Error::NotLeading
    }
}

struct Dispatcher<'a> {
    store: &'a Store,
    current: &'a Current,
    scheduler: Scheduler,
    runs: HashMap<RunId, Run>,
    agents: HashMap<AgentId, Agent>,
    connected: watch::Sender<HashMap<AgentId, Presence>>,
    committer: mpsc::UnboundedSender<Task>,
}

struct Run {
    manifest: PackedManifest,
    /// How many jobs have each attribute set.
    jobs_by_set: Vec<u32>,
    /// Of each job.
    step_counts: Vec<usize>,
    options: RunOptions,
    is_of_check: bool,
    /// Of each job; empty for one that no zone takes.
    zones: Vec<String>,
    deadline: Option<Instant>,
    /// The references of the long texts that agents have sent.
    known_contents: HashSet<String>,
    /// Those of the texts that are yet to be committed. They go with the next result.
    new_contents: BTreeMap<String, String>,
}

struct Agent {
    name: String,
    outbox: Outbox,
    /// For each run that it knows of, the shared attribute sets that this stream has carried.
    runs: HashMap<RunId, HashSet<u32>>,
}

/// Leads until a commit fails, or the future is dropped.
pub(crate) async fn lead(store: &Store, current: &Current) -> Error {
    let (inbox, inputs) = mpsc::channel(INBOX);
    let (committer, tasks) = mpsc::unbounded_channel();
    let (connected, connected_view) = watch::channel(HashMap::new());
    let handle = Handle {
        inbox,
        connected: connected_view,
    };

    let mut dispatcher = Dispatcher {
        store,
        current,
        scheduler: Scheduler::default(),
        runs: HashMap::new(),
        agents: HashMap::new(),
        connected,
        committer,
    };
    let outcome = tokio::try_join!(
        dispatcher.run(handle.clone(), inputs),
        committer::run(store, tasks, handle)
    );
    outcome.err().unwrap_or(Error::NotLeading)
}

impl Dispatcher<'_> {
    async fn run(
        &mut self,
        handle: Handle,
        mut inputs: mpsc::Receiver<Input>,
    ) -> Result<(), Error> {
        let mut ledger = self.store.ledger.watch();
        self.follow_ledger(true).await?;
        self.current.0.send_replace(Some(handle));
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Some(input) = inputs.recv() => self.take(input),
                Ok(()) = ledger.changed() => self.follow_ledger(false).await?,
                _ = ticks.tick() => self.tick(),
            }
        }
    }

    async fn follow_ledger(&mut self, is_takeover: bool) -> Result<(), Error> {
        let new: Vec<(RunId, wire::Run)>;
        let ended: Vec<RunId>;
        {
            let runs = &self.store.ledger.get().records.runs;
            let unknown = runs
                .iter()
                .filter(|(id, run)| run.is_live() && !self.runs.contains_key(id));
            new = unknown.map(|(&id, run)| (id, run.clone())).collect();
            let has_ended = |id: &RunId| !runs.get(id).is_some_and(wire::Run::is_live);
            ended = self.runs.keys().copied().filter(has_ended).collect();
        }
        for run in ended {
            tracing::info!(run, "run ended");
            self.runs.remove(&run);
            for agent in self.agents.values_mut() {
                if agent.runs.remove(&run).is_some() {
                    agent.end(run);
                }
            }
            self.tell(Event::RunEnded { run });
            _ = self.committer.send(Task::Expire);
        }
        for (id, record) in new {
            let manifest = self.store.take_manifest(id, &record).await?;
            self.start(id, &record, manifest, is_takeover);
        }
        Ok(())
    }

    fn start(
        &mut self,
        id: RunId,
        record: &wire::Run,
        manifest: PackedManifest,
        is_inherited: bool,
    ) {
        let summary = record.summary();
        let options = record.options.unwrap_or_default();
        tracing::info!(
            run = id,
            hosts = summary.hosts,
            answered = summary.hosts_answered,
            owner = summary.owner,
            "run started"
        );
        let all_zones = Zones::of(&self.store.ledger.get(), record.reach.as_ref());
        let mut groups: Vec<Group> = Vec::new();
        let mut positions: HashMap<Vec<&Scope>, usize> = HashMap::new();
        let mut zones = vec![String::new(); manifest.job_count()];
        let mut jobs_by_set = vec![0; manifest.rest.attribute_sets.len()];
        let mut step_counts = Vec::with_capacity(manifest.job_count());
        for (index, job) in (0..).zip(manifest.jobs()) {
            step_counts.push(job.steps.len());
            for set in sets_of(&job) {
                jobs_by_set[set as usize] += 1;
            }
            if record.has_result(index) {
                continue;
            }
            match all_zones.place(&job) {
                Ok(placed) => {
                    zones[index as usize] = placed.zone.to_owned();
                    let key = BuildHasherDefault::<DefaultHasher>::default()
                        .hash_one((&job.login, placed.zone));
                    let position = *positions.entry(placed.scopes).or_insert_with_key(|scopes| {
                        groups.push(Group {
                            scopes: scopes.iter().copied().cloned().collect(),
                            jobs: Vec::new(),
                        });
                        groups.len() - 1
                    });
                    groups[position].jobs.push((index, key));
                }
                Err(unread) => {
                    let steps = vec![unread.into(); job.steps.len()];
                    _ = self.committer.send(Task::Result(
                        id,
                        JobResult {
                            job: index,
                            steps,
                            ..JobResult::default()
                        },
                    ));
                }
            }
        }
        let mut allowed = Duration::from_secs(options.deadline_seconds.into());
        if is_inherited {
            // This goes by two machines' clocks, of which one may be wrong. So half is always left.
            let spent_ms = self.store.clock.now_ms() - summary.started_ms;
            allowed -= Duration::from_millis(spent_ms.try_into().unwrap_or(0)).min(allowed / 2);
        }
        let deadline = (options.deadline_seconds > 0).then(|| Instant::now() + allowed);
        self.runs.insert(
            id,
            Run {
                manifest,
                jobs_by_set,
                step_counts,
                options,
                is_of_check: record.check != 0,
                zones,
                deadline,
                known_contents: HashSet::new(),
                new_contents: BTreeMap::new(),
            },
        );
        let grace = Duration::from_secs(options.agent_grace_seconds.into());
        self.tell(Event::RunStarted {
            run: id,
            work: Work {
                groups,
                grace,
                is_inherited,
            },
        });
    }

    fn tick(&mut self) {
        self.tell(Event::Tick {
            now: Instant::now(),
        });
        for (&id, run) in &mut self.runs {
            if run
                .deadline
                .take_if(|deadline| Instant::now() >= *deadline)
                .is_some()
            {
                _ = self.committer.send(Task::End(id, RunPhase::PastDeadline));
            }
        }
    }

    fn take(&mut self, input: Input) {
        let is_current = |agent, outbox: &Outbox| {
            self.agents
                .get(agent)
                .is_some_and(|it| it.outbox.same_channel(outbox))
        };
        match input {
            Input::Joined(member, hello, outbox) => self.welcome(*member, hello, outbox),
            Input::Heard(agent, outbox, messages) if is_current(&agent, &outbox) => {
                for message in messages {
                    self.hear(agent, message);
                }
            }
            Input::Left(agent, outbox) if is_current(&agent, &outbox) => {
                tracing::info!(
                    agent = self.agents.remove(&agent).map(|agent| agent.name),
                    "agent left"
                );
                self.connected
                    .send_modify(|connected| _ = connected.remove(&agent));
                self.tell(Event::AgentLost { agent });
            }
            Input::Heard(..) | Input::Left(..) => {}
            Input::Flush(answer) => _ = self.committer.send(Task::Flush(answer)),
            Input::Committed(run, jobs) => {
                for job in jobs {
                    self.tell(Event::Committed { run, job });
                }
            }
        }
    }

    fn welcome(&mut self, member: Member, hello: Hello, outbox: Outbox) {
        let Member {
            id, name, scope, ..
        } = member;
        let scope = scope.unwrap_or_default();
        tracing::info!(
            agent = name,
            zone = scope.zone,
            holding = hello.holding.len(),
            "agent joined"
        );
        let presence = Presence::of(&hello);
        let (live, over): (Vec<_>, Vec<_>) = hello
            .runs
            .into_iter()
            .partition(|run| self.runs.contains_key(run));
        let agent = Agent {
            name,
            outbox,
            runs: live.into_iter().map(|run| (run, HashSet::new())).collect(),
        };
        for run in over {
            agent.end(run);
        }
        if let Some(replaced) = self.agents.insert(id, agent) {
            _ = replaced.outbox.send(Err(Hangup::Replaced));
        }
        self.connected
            .send_modify(|connected| _ = connected.insert(id, presence));
        let slots = hello.parallelism.clamp(1, u16::MAX.into()) as usize;
        self.tell(Event::AgentJoined {
            agent: id,
            scope,
            slots,
            holding: hello.holding,
        });
    }

    fn hear(&mut self, agent: AgentId, message: AgentMessage) {
        use agent_message::Message;
        let event = match message.message {
            Some(Message::Answer(answer)) => {
                let attempt = answer.attempt.unwrap_or_default();
                if let Some(run) = self.runs.get_mut(&attempt.run) {
                    run.take_contents(answer.contents);
                }
                Event::Answered {
                    agent,
                    attempt,
                    steps: answer.steps,
                }
            }
            Some(Message::Waiting(attempt)) => Event::Waiting { agent, attempt },
            Some(Message::Doubtful(attempt)) => Event::Doubtful { agent, attempt },
            Some(Message::Drain(_)) => Event::AgentDraining { agent },
            Some(Message::Hello(_)) | None => return,
        };
        self.tell(event);
    }

    fn tell(&mut self, event: Event) {
        for command in self.scheduler.on(event) {
            match command {
                Command::Assign { agent, attempt } => self.assign(agent, attempt),
                Command::Release { agent, attempt } => {
                    if let Some(agent) = self.agents.get(&agent) {
                        agent.send(controller_message::Message::Release(attempt));
                    }
                }
                Command::Commit { run, job, decision } => {
                    self.connected
                        .send_if_modified(|connected| presence::note(connected, run, &decision));
                    let mut result = self.result(&self.runs[&run], job, decision);
                    if let Some(run) = self.runs.get_mut(&run) {
                        result.contents = std::mem::take(&mut run.new_contents);
                        if run.is_of_check {
                            result.condense(run.step_counts[job as usize]);
                        }
                    }
                    _ = self.committer.send(Task::Result(run, result));
                }
            }
        }
    }

    fn assign(&mut self, agent: AgentId, attempt: Attempt) {
        let Some(agent) = self.agents.get_mut(&agent) else {
            return;
        };
        let run = &self.runs[&attempt.run];
        let job = run.manifest.job(attempt.host);
        let sent = agent.runs.entry(attempt.run).or_default();
        let (shared, own): (Vec<_>, Vec<_>) =
            sets_of(&job).partition(|&set| run.jobs_by_set[set as usize] > 1);
        let with_json = |set: u32| (set, run.manifest.rest.attribute_sets[set as usize].clone());
        let assignment = Assignment {
            attempt: Some(attempt),
            options: Some(run.options),
            host: Some(job),
            shared_sets: shared
                .into_iter()
                .filter(|&set| sent.insert(set))
                .map(with_json)
                .collect(),
            own_sets: own.into_iter().map(with_json).collect(),
        };
        agent.send(controller_message::Message::Assignment(assignment));
    }

    fn result(&self, run: &Run, job: u32, decision: Decision) -> JobResult {
        let zone = run.zones[job as usize].clone();
        let name = |id: AgentId| {
            self.store
                .ledger
                .get()
                .records
                .members
                .get(&id)
                .map(|member| member.name.clone())
        };
        let (agent, failed_agent, steps) = match decision {
            Decision::Answer {
                agent,
                mut steps,
                failed_agent,
            } => {
                let agent = name(agent);
                if let Some(agent) = agent.as_ref().filter(|_| self.store.raft.is_some()) {
                    name_the_agent(agent, &mut steps);
                }
                (agent, failed_agent, steps)
            }
            Decision::NoAgent => {
                let detail = format!(
                    "Zone {zone} had no agent for {} s.",
                    run.options.agent_grace_seconds
                );
                let advice = "Start the zone's agents; `muster status` shows which are connected. The hosts may well be up.";
                let result = StepResult::from(Unread::new(Reason::NoAgent, detail, advice));
                (None, None, vec![result; run.step_counts[job as usize]])
            }
        };
        JobResult {
            job,
            steps,
            agent: agent.unwrap_or_default(),
            zone,
            failed_agent: failed_agent
                .and_then(|(id, _)| name(id))
                .unwrap_or_default(),
            failed_reason: failed_agent.map(|(_, reason)| reason.into()),
            ..JobResult::default()
        }
    }
}

/// A file or a limit that is at fault is on one machine of many, so the reader must be told which.
fn name_the_agent(agent: &str, steps: &mut [StepResult]) {
    for unread in steps.iter_mut().filter_map(|step| step.unread.as_mut()) {
        if unread.reason() == Reason::Settings {
            unread.detail = format!("On agent {agent}: {}", unread.detail);
        }
    }
}

/// The attribute sets that a job's steps refer to, each once.
pub(crate) fn sets_of(job: &Job) -> impl Iterator<Item = u32> {
    HashSet::<u32>::from_iter(job.steps.iter().map(|step| step.attributes)).into_iter()
}

impl Drop for Dispatcher<'_> {
    fn drop(&mut self) {
        self.current.0.send_replace(None);
    }
}

impl Run {
    /// The references are made here, so that no agent can put its text in the place of another's.
    fn take_contents(&mut self, texts: Vec<String>) {
        for text in texts {
            let reference = contents::reference(&text);
            if self.known_contents.insert(reference.clone()) {
                self.new_contents.insert(reference, text);
            }
        }
    }
}

impl Agent {
    fn send(&self, message: controller_message::Message) {
        _ = self.outbox.send(Ok(ControllerMessage {
            message: Some(message),
        }));
    }

    fn end(&self, id: RunId) {
        self.send(controller_message::Message::End(muster_proto::RunId { id }));
    }
}
