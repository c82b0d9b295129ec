//! The leader's loop around the scheduler. It owns the agents' streams and the clock.
//!
//! It follows the ledger: a run is worked on because the ledger says that it is live. So a new
//! leader resumes a run with the same code that starts one.

mod committer;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_drift::contents;
use muster_proto::{
    AgentMessage, Assignment, Attempt, ControllerMessage, Hello, Job, JobResult, Manifest, Reason,
    RunOptions, RunPhase, Scope, StepResult, Unread, agent_message, controller_message,
};
use tokio::sync::{mpsc, watch};
use tonic::Status;

use crate::controller::{Controller, not_leading, now_ms};
use crate::runs::placement::Zones;
use crate::runs::scheduler::{AgentId, Command, Decision, Event, Group, RunId, Scheduler, Work};
use crate::wire::{self, Member};
use committer::Task;

const TICK: Duration = Duration::from_millis(200);
/// When it is full, agents' streams are not read, which slows them down.
const INBOX: usize = 256;

/// What is queued on it is bounded by the agent's credit.
pub(crate) type Outbox = mpsc::UnboundedSender<Result<ControllerMessage, Status>>;

#[derive(Clone)]
pub(crate) struct Handle {
    inbox: mpsc::Sender<Input>,
    /// The version of each connected agent.
    pub connected: watch::Receiver<HashMap<AgentId, String>>,
}

pub(crate) enum Input {
    Joined(Box<Member>, Hello, Outbox),
    /// The outbox tells this stream from a later one of the same agent.
    Heard(AgentId, Outbox, AgentMessage),
    Left(AgentId, Outbox),
    Committed(RunId, Vec<u32>),
}

impl Handle {
    pub(crate) async fn send(&self, input: Input) -> Result<(), Status> {
        self.inbox.send(input).await.map_err(|_| not_leading())
    }

    /// Resolves when this controller no longer leads.
    pub(crate) async fn deposed(&self) -> Status {
        self.inbox.closed().await;
        not_leading()
    }
}

struct Dispatcher<'a> {
    controller: &'a Controller,
    scheduler: Scheduler,
    runs: HashMap<RunId, Run>,
    agents: HashMap<AgentId, Agent>,
    connected: watch::Sender<HashMap<AgentId, String>>,
    committer: mpsc::UnboundedSender<Task>,
}

struct Run {
    manifest: Manifest,
    /// How many hosts have each attribute set.
    hosts_by_set: Vec<u32>,
    options: RunOptions,
    /// Of each host; empty for one that no zone takes.
    zones: Vec<String>,
    deadline_ms: Option<i64>,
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
pub(crate) async fn lead(controller: Arc<Controller>) -> Status {
    let (inbox, inputs) = mpsc::channel(INBOX);
    let (committer, tasks) = mpsc::unbounded_channel();
    let (connected, connected_view) = watch::channel(HashMap::new());
    let handle = Handle {
        inbox,
        connected: connected_view,
    };
    let (scheduler, runs, agents) = Default::default();
    let mut dispatcher = Dispatcher {
        controller: &controller,
        scheduler,
        runs,
        agents,
        connected,
        committer,
    };
    let outcome = tokio::try_join!(
        dispatcher.run(handle.clone(), inputs),
        committer::run(&controller, tasks, handle)
    );
    outcome.err().unwrap_or_else(not_leading)
}

impl Dispatcher<'_> {
    async fn run(
        &mut self,
        handle: Handle,
        mut inputs: mpsc::Receiver<Input>,
    ) -> Result<(), Status> {
        let mut ledger = self.controller.ledger.watch();
        self.follow_ledger(true).await?;
        self.controller.dispatcher.send_replace(Some(handle));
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

    async fn follow_ledger(&mut self, is_takeover: bool) -> Result<(), Status> {
        let (new, ended): (Vec<(RunId, wire::Run)>, Vec<RunId>) = {
            let runs = &self.controller.ledger.get().records.runs;
            let new = runs
                .iter()
                .filter(|(id, run)| run.is_live() && !self.runs.contains_key(id));
            let ended = self
                .runs
                .keys()
                .filter(|id| !runs.get(id).is_some_and(wire::Run::is_live));
            (
                new.map(|(&id, run)| (id, run.clone())).collect(),
                ended.copied().collect(),
            )
        };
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
            let manifest = self.controller.take_manifest(id, &record).await?;
            self.start(id, &record, manifest, is_takeover);
        }
        Ok(())
    }

    fn start(&mut self, id: RunId, record: &wire::Run, manifest: Manifest, is_inherited: bool) {
        let (summary, options) = (record.summary(), record.options.unwrap_or_default());
        tracing::info!(
            run = id,
            hosts = summary.hosts,
            answered = summary.hosts_answered,
            owner = summary.owner,
            "run started"
        );
        let all_zones = Zones::of(&self.controller.ledger.get());
        let mut groups: Vec<Group> = Vec::new();
        let mut positions: HashMap<Vec<&Scope>, usize> = HashMap::new();
        let mut zones = vec![String::new(); manifest.jobs.len()];
        for (index, host) in (0..)
            .zip(&manifest.jobs)
            .filter(|(index, _)| !record.has_result(*index))
        {
            match all_zones.place(host) {
                Ok(placed) => {
                    zones[index as usize] = placed.zone.to_owned();
                    let key = BuildHasherDefault::<DefaultHasher>::default()
                        .hash_one((&host.login, placed.zone));
                    let position = *positions.entry(placed.scopes).or_insert_with_key(|scopes| {
                        groups.push(Group {
                            scopes: scopes.iter().copied().cloned().collect(),
                            hosts: Vec::new(),
                        });
                        groups.len() - 1
                    });
                    groups[position].hosts.push((index, key));
                }
                Err(unread) => {
                    let steps = vec![unread.into(); host.steps.len()];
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
        let deadline_ms = (options.deadline_seconds > 0)
            .then(|| summary.started_ms + i64::from(options.deadline_seconds) * 1000);
        let mut hosts_by_set = vec![0; manifest.attribute_sets.len()];
        manifest
            .jobs
            .iter()
            .flat_map(sets_of)
            .for_each(|set| hosts_by_set[set as usize] += 1);
        self.runs.insert(
            id,
            Run {
                manifest,
                hosts_by_set,
                options,
                zones,
                deadline_ms,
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
                .deadline_ms
                .take_if(|deadline| now_ms() >= *deadline)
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
            Input::Heard(agent, outbox, message) if is_current(&agent, &outbox) => {
                self.hear(agent, message)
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
            Input::Committed(run, hosts) => hosts
                .into_iter()
                .for_each(|host| self.tell(Event::Committed { run, host })),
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
        let (live, over): (Vec<_>, Vec<_>) = hello
            .runs
            .into_iter()
            .partition(|run| self.runs.contains_key(run));
        let agent = Agent {
            name,
            outbox,
            runs: live.into_iter().map(|run| (run, HashSet::new())).collect(),
        };
        over.into_iter().for_each(|run| agent.end(run));
        if let Some(replaced) = self.agents.insert(id, agent) {
            _ = replaced.outbox.send(Err(Status::unavailable(
                "this agent has connected again; do two share a data folder?",
            )));
        }
        self.connected.send_modify(|connected| {
            _ = connected.insert(id, hello.version.chars().take(40).collect())
        });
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
                    self.agents
                        .get(&agent)
                        .inspect(|agent| agent.send(controller_message::Message::Release(attempt)));
                }
                Command::Commit {
                    run,
                    host,
                    decision,
                } => {
                    let mut result = self.result(&self.runs[&run], host, decision);
                    if let Some(run) = self.runs.get_mut(&run) {
                        result.contents = std::mem::take(&mut run.new_contents);
                    }
                    _ = self.committer.send(Task::Result(run, result));
                }
            }
        }
    }

    fn assign(&mut self, agent: AgentId, attempt: Attempt) {
        let (Some(agent), run) = (self.agents.get_mut(&agent), &self.runs[&attempt.run]) else {
            return;
        };
        let host = &run.manifest.jobs[attempt.host as usize];
        let sent = agent.runs.entry(attempt.run).or_default();
        let (shared, own): (Vec<_>, Vec<_>) =
            sets_of(host).partition(|&set| run.hosts_by_set[set as usize] > 1);
        let with_json = |set: u32| (set, run.manifest.attribute_sets[set as usize].clone());
        let assignment = Assignment {
            attempt: Some(attempt),
            options: Some(run.options),
            host: Some(host.clone()),
            shared_sets: shared
                .into_iter()
                .filter(|&set| sent.insert(set))
                .map(with_json)
                .collect(),
            own_sets: own.into_iter().map(with_json).collect(),
        };
        agent.send(controller_message::Message::Assignment(assignment));
    }

    fn result(&self, run: &Run, host: u32, decision: Decision) -> JobResult {
        let zone = run.zones[host as usize].clone();
        let name = |id: AgentId| {
            self.controller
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
                steps,
                failed_agent,
            } => (name(agent), failed_agent.and_then(name), steps),
            Decision::NoAgent => {
                let detail = format!(
                    "Zone {zone} had no agent for {} s.",
                    run.options.agent_grace_seconds
                );
                let advice = "Start the zone's agents; `muster status` shows which are connected. The hosts may well be up.";
                let result = StepResult::from(Unread::new(Reason::NoAgent, detail, advice));
                (
                    None,
                    None,
                    vec![result; run.manifest.jobs[host as usize].steps.len()],
                )
            }
        };
        JobResult {
            job: host,
            steps,
            agent: agent.unwrap_or_default(),
            zone,
            failed_agent: failed_agent.unwrap_or_default(),
            contents: BTreeMap::new(),
        }
    }
}

/// The attribute sets that a host's steps refer to, each once.
pub(crate) fn sets_of(host: &Job) -> impl Iterator<Item = u32> {
    HashSet::<u32>::from_iter(host.steps.iter().map(|step| step.attributes)).into_iter()
}

impl Drop for Dispatcher<'_> {
    fn drop(&mut self) {
        self.controller.dispatcher.send_replace(None);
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
