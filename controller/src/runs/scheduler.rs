//! Decides which agent does which job. Events go in and commands come out; it does no I/O.
//!
//! Messages may be lost with a stream, late or repeated. Each job still gets exactly one `Commit`.

mod filling;
mod opinions;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::Duration;

use muster_proto::{Attempt, Reason, Scope, StepResult};
use tokio::time::Instant;

use opinions::Opinion;

pub(crate) type RunId = u64;
pub(crate) type AgentId = u64;

/// Past this, who read which host is forgotten, which costs only warm connections.
const MAX_AFFINITIES: usize = 1 << 20;

pub(crate) enum Event {
    RunStarted {
        run: RunId,
        work: Work,
    },
    RunEnded {
        run: RunId,
    },
    AgentJoined {
        agent: AgentId,
        scope: Scope,
        slots: usize,
        holding: Vec<Attempt>,
    },
    AgentDraining {
        agent: AgentId,
    },
    AgentLost {
        agent: AgentId,
    },
    Waiting {
        agent: AgentId,
        attempt: Attempt,
    },
    Doubtful {
        agent: AgentId,
        attempt: Attempt,
    },
    Answered {
        agent: AgentId,
        attempt: Attempt,
        steps: Vec<StepResult>,
    },
    Committed {
        run: RunId,
        job: u32,
    },
    Tick {
        now: Instant,
    },
}

#[derive(Debug, PartialEq)]
pub(crate) enum Command {
    Assign {
        agent: AgentId,
        attempt: Attempt,
    },
    Release {
        agent: AgentId,
        attempt: Attempt,
    },
    Commit {
        run: RunId,
        job: u32,
        decision: Decision,
    },
}

#[derive(Debug, PartialEq)]
pub(crate) enum Decision {
    Answer {
        agent: AgentId,
        steps: Vec<StepResult>,
        /// One that read less, and why.
        failed_agent: Option<(AgentId, Reason)>,
    },
    NoAgent,
}

/// The jobs of a run that have no result yet.
pub(crate) struct Work {
    pub groups: Vec<Group>,
    pub grace: Duration,
    /// An earlier leader may have assigned its jobs.
    pub is_inherited: bool,
}

/// Jobs that the agents of the same scopes may take.
pub(crate) struct Group {
    pub scopes: Vec<Scope>,
    /// Each with a key that is the same in every run.
    pub jobs: Vec<(u32, u64)>,
}

#[derive(Default)]
pub(crate) struct Scheduler {
    runs: BTreeMap<RunId, Run>,
    agents: BTreeMap<AgentId, Agent>,
    last_readers: HashMap<u64, AgentId>,
    last_ticket: u64,
    commands: Vec<Command>,
}

struct Agent {
    scope: Scope,
    slots: usize,
    is_draining: bool,
    /// The jobs that use up its credit, in the order of their assignment.
    working: BTreeMap<u64, (RunId, u32)>,
    /// So do its answers until they are committed or bettered. That is how a slow log slows the agents,
    /// and why one that fails fast gets no more work than the others can do again.
    uncommitted: HashSet<(RunId, u32)>,
}

struct Run {
    queues: Vec<Queue>,
    jobs: HashMap<u32, Job>,
    /// How many jobs are with agents. The run with the fewest is served first.
    out: usize,
    grace: Duration,
    is_inherited: bool,
    /// Agents that have read less of a host than another did.
    blamed: HashSet<AgentId>,
    /// What agents have said that they lack, so that none is asked where it would say the same.
    lacks: HashSet<(AgentId, String)>,
}

struct Queue {
    scopes: Vec<Scope>,
    /// By the agent that read them last. Jobs that are no longer queued are skipped, not removed.
    waiting: BTreeMap<Option<AgentId>, VecDeque<u32>>,
    unserved_since: Option<Instant>,
}

struct Job {
    queue: usize,
    key: u64,
    phase: Phase,
    tries: Vec<Try>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Queued,
    Out,
    /// Its result is on the way to the log, and this agent holds a copy until it is there.
    Decided(Option<(AgentId, Attempt)>),
}

struct Try {
    agent: AgentId,
    attempt: Attempt,
    ticket: u64,
    state: State,
}

#[derive(PartialEq)]
enum State {
    Running,
    Doubtful,
    /// Provisional, while another agent may do better.
    Answered(Opinion),
    /// Its agent was lost, or told to let go. It may still answer.
    Dropped,
}

impl Try {
    fn is_live(&self) -> bool {
        matches!(self.state, State::Running | State::Doubtful)
    }
}

impl Scheduler {
    pub(crate) fn on(&mut self, event: Event) -> Vec<Command> {
        match event {
            Event::RunStarted { run, work } => self.start_run(run, work),
            Event::RunEnded { run } => self.end_run(run),
            Event::AgentJoined {
                agent,
                scope,
                slots,
                holding,
            } => self.join(agent, scope, slots, holding),
            Event::AgentDraining { agent } => {
                if let Some(agent) = self.agents.get_mut(&agent) {
                    agent.is_draining = true;
                }
            }
            Event::AgentLost { agent } => self.lose(agent),
            Event::Waiting { agent, attempt } => self.return_credit(agent, attempt),
            Event::Doubtful { agent, attempt } => self.doubt(agent, attempt),
            Event::Answered {
                agent,
                attempt,
                steps,
            } => self.answer(agent, attempt, steps),
            Event::Committed { run, job } => self.acknowledge(run, job),
            Event::Tick { now } => self.give_up_on_empty_zones(now),
        }
        std::mem::take(&mut self.commands)
    }

    fn start_run(&mut self, id: RunId, work: Work) {
        let Work {
            groups,
            grace,
            is_inherited,
        } = work;
        let mut run = Run {
            queues: Vec::new(),
            jobs: HashMap::new(),
            out: 0,
            grace,
            is_inherited,
            blamed: HashSet::new(),
            lacks: HashSet::new(),
        };
        for (queue, Group { scopes, jobs }) in groups.into_iter().enumerate() {
            let mut waiting: BTreeMap<_, VecDeque<_>> = BTreeMap::new();
            for (job, key) in jobs {
                waiting
                    .entry(self.last_readers.get(&key).copied())
                    .or_default()
                    .push_back(job);
                run.jobs.insert(
                    job,
                    Job {
                        queue,
                        key,
                        phase: Phase::Queued,
                        tries: Vec::new(),
                    },
                );
            }
            run.queues.push(Queue {
                scopes,
                waiting,
                unserved_since: None,
            });
        }
        self.runs.insert(id, run);
        self.fill_all();
    }

    fn end_run(&mut self, id: RunId) {
        self.runs.remove(&id);
        for agent in self.agents.values_mut() {
            agent.working.retain(|_, (run, _)| *run != id);
            agent.uncommitted.retain(|(run, _)| *run != id);
        }
        self.fill_all();
    }

    fn join(&mut self, agent: AgentId, scope: Scope, slots: usize, holding: Vec<Attempt>) {
        let replaced = self.drop_tries(agent);

        self.agents.insert(
            agent,
            Agent {
                scope,
                slots,
                is_draining: false,
                working: BTreeMap::new(),
                uncommitted: HashSet::new(),
            },
        );
        for attempt in holding {
            if !self.adopt(agent, attempt) {
                self.commands.push(Command::Release { agent, attempt });
            }
        }
        for (run, job) in replaced {
            self.settle(run, job);
        }
        self.fill_all();
    }

    /// Takes back an attempt from an earlier stream. False if the agent should let go of it.
    fn adopt(&mut self, agent: AgentId, attempt: Attempt) -> bool {
        let Some((run, job)) = self
            .runs
            .get(&attempt.run)
            .and_then(|run| Some((run, run.jobs.get(&attempt.host)?)))
        else {
            return false;
        };
        let earlier = job
            .tries
            .iter()
            .find(|it| it.agent == agent && it.attempt == attempt);
        let could_have_got_it = run.is_inherited
            && run.queues[job.queue]
                .scopes
                .contains(&self.agents[&agent].scope);
        match (job.phase, earlier) {
            (Phase::Decided(holder), _) => return holder == Some((agent, attempt)),
            (_, Some(earlier)) if earlier.state != State::Dropped => {}
            _ if earlier.is_some() || could_have_got_it => self.hand_over(agent, attempt),
            _ => return false,
        }
        true
    }

    /// Records that `agent` works on a job.
    fn hand_over(&mut self, agent: AgentId, attempt: Attempt) {
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        if let Some(agent) = self.agents.get_mut(&agent) {
            agent.working.insert(ticket, (attempt.run, attempt.host));
        }
        if let Some(job) = self.enter(attempt.run, attempt.host, Phase::Out) {
            job.tries.retain(|earlier| earlier.agent != agent);
            job.tries.push(Try {
                agent,
                attempt,
                ticket,
                state: State::Running,
            });
        }
    }

    fn enter(&mut self, run: RunId, job: u32, phase: Phase) -> Option<&mut Job> {
        let run = self.runs.get_mut(&run)?;
        let job = run.jobs.get_mut(&job)?;
        if job.phase == Phase::Out {
            run.out -= 1;
        }
        if phase == Phase::Out {
            run.out += 1;
        }
        job.phase = phase;
        Some(job)
    }

    fn lose(&mut self, agent: AgentId) {
        let orphans = self.drop_tries(agent);
        self.agents.remove(&agent);
        for (run, job) in orphans {
            self.settle(run, job);
        }
        self.fill_all();
    }

    fn drop_tries(&mut self, agent: AgentId) -> Vec<(RunId, u32)> {
        let mut orphans = Vec::new();
        if !self.agents.contains_key(&agent) {
            return orphans;
        }
        for (&id, run) in &mut self.runs {
            let tries = run.jobs.values_mut().flat_map(|job| &mut job.tries);
            for live in tries.filter(|it| it.agent == agent && it.is_live()) {
                live.state = State::Dropped;
                orphans.push((id, live.attempt.host));
            }
        }
        orphans.sort_unstable();
        orphans
    }

    /// An agent has a say only about what it was given, and only until that is decided.
    fn undecided_try(&mut self, agent: AgentId, attempt: Attempt) -> Option<&mut Try> {
        let job = self
            .runs
            .get_mut(&attempt.run)?
            .jobs
            .get_mut(&attempt.host)?;
        let is_decided = matches!(job.phase, Phase::Decided(_));
        job.tries
            .iter_mut()
            .find(|it| it.agent == agent && it.attempt == attempt && !is_decided)
    }

    fn free_ticket(&mut self, agent: AgentId, ticket: u64) {
        if let Some(agent) = self.agents.get_mut(&agent) {
            agent.working.remove(&ticket);
        }
    }

    fn return_credit(&mut self, agent: AgentId, attempt: Attempt) {
        if let Some(&mut Try { ticket, .. }) = self.undecided_try(agent, attempt) {
            self.free_ticket(agent, ticket);
            self.fill(agent);
        }
    }

    fn doubt(&mut self, agent: AgentId, attempt: Attempt) {
        if let Some(running) = self
            .undecided_try(agent, attempt)
            .filter(|it| it.state == State::Running)
        {
            running.state = State::Doubtful;
            self.settle(attempt.run, attempt.host);
        }
    }

    /// Puts a job that nobody has back at the head of its queue.
    fn requeue(&mut self, run: RunId, index: u32) {
        let queue = self.enter(run, index, Phase::Queued).map(|job| job.queue);
        if let Some((run, queue)) = self.runs.get_mut(&run).zip(queue) {
            run.queues[queue]
                .waiting
                .entry(None)
                .or_default()
                .push_front(index);
        }
    }

    fn acknowledge(&mut self, run: RunId, job: u32) {
        let phase = self
            .runs
            .get_mut(&run)
            .and_then(|run| run.jobs.remove(&job))
            .map(|job| job.phase);
        if let Some(Phase::Decided(Some((agent, attempt)))) = phase {
            if let Some(agent) = self.agents.get_mut(&agent) {
                agent.uncommitted.remove(&(run, job));
            }
            self.commands.push(Command::Release { agent, attempt });
            self.fill(agent);
        }
    }

    fn give_up_on_empty_zones(&mut self, now: Instant) {
        let mut abandoned = Vec::new();
        for (&id, run) in &mut self.runs {
            for queue in &mut run.queues {
                if self.agents.values().any(|agent| agent.serves(queue)) {
                    queue.unserved_since = None;
                } else if now >= *queue.unserved_since.get_or_insert(now) + run.grace {
                    abandoned.extend(
                        std::mem::take(&mut queue.waiting)
                            .into_values()
                            .flatten()
                            .map(|job| (id, job)),
                    );
                }
            }
        }
        for (run, job) in abandoned {
            if self.runs[&run].is_queued(job) {
                self.decide(run, job);
            }
        }
    }
}

impl Agent {
    fn serves(&self, queue: &Queue) -> bool {
        !self.is_draining && queue.scopes.contains(&self.scope)
    }
}

impl Run {
    fn is_queued(&self, job: u32) -> bool {
        self.jobs
            .get(&job)
            .is_some_and(|job| job.phase == Phase::Queued)
    }
}
