//! Decides which agent reads which host. Events go in and commands come out; it does no I/O.
//!
//! Messages may be lost with a stream, late or repeated. Each host still gets exactly one `Commit`.

mod filling;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use muster_proto::{Attempt, Reason, Scope, StepResult};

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
        host: u32,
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
        host: u32,
        decision: Decision,
    },
}

#[derive(Debug, PartialEq)]
pub(crate) enum Decision {
    Answer {
        agent: AgentId,
        steps: Vec<StepResult>,
        failed_agent: Option<AgentId>,
    },
    NoAgent,
}

/// The hosts of a run that have no result yet.
pub(crate) struct Work {
    pub groups: Vec<Group>,
    pub grace: Duration,
    /// An earlier leader may have assigned its hosts.
    pub is_inherited: bool,
}

/// Hosts that the agents of the same scopes may take.
pub(crate) struct Group {
    pub scopes: Vec<Scope>,
    /// Each with a key that is the same in every run.
    pub hosts: Vec<(u32, u64)>,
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
    /// The hosts that use up its credit, in the order of their assignment.
    working: BTreeMap<u64, (RunId, u32)>,
    /// So do its answers until they are committed, which is how a slow log slows the agents.
    uncommitted: HashSet<(RunId, u32)>,
}

struct Run {
    queues: Vec<Queue>,
    hosts: HashMap<u32, Host>,
    /// How many hosts are with agents. The run with the fewest is served first.
    out: usize,
    grace: Duration,
    is_inherited: bool,
}

struct Queue {
    scopes: Vec<Scope>,
    /// By the agent that read them last. Hosts that are no longer queued are skipped, not removed.
    waiting: BTreeMap<Option<AgentId>, VecDeque<u32>>,
    unserved_since: Option<Instant>,
}

struct Host {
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
    /// Provisional, until another agent has tried.
    Unreachable(Vec<StepResult>),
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
                _ = self
                    .agents
                    .entry(agent)
                    .and_modify(|it| it.is_draining = true)
            }
            Event::AgentLost { agent } => self.lose(agent),
            Event::Waiting { agent, attempt } => self.return_credit(agent, attempt),
            Event::Doubtful { agent, attempt } => self.doubt(agent, attempt),
            Event::Answered {
                agent,
                attempt,
                steps,
            } => self.answer(agent, attempt, steps),
            Event::Committed { run, host } => self.acknowledge(run, host),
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
            hosts: HashMap::new(),
            out: 0,
            grace,
            is_inherited,
        };
        for (queue, Group { scopes, hosts }) in groups.into_iter().enumerate() {
            let mut waiting: BTreeMap<_, VecDeque<_>> = BTreeMap::new();
            for (host, key) in hosts {
                waiting
                    .entry(self.last_readers.get(&key).copied())
                    .or_default()
                    .push_back(host);
                run.hosts.insert(
                    host,
                    Host {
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
        let (working, uncommitted) = Default::default();
        self.agents.insert(
            agent,
            Agent {
                scope,
                slots,
                is_draining: false,
                working,
                uncommitted,
            },
        );
        for attempt in holding {
            if !self.adopt(agent, attempt) {
                self.commands.push(Command::Release { agent, attempt });
            }
        }
        replaced
            .into_iter()
            .for_each(|(run, host)| self.settle(run, host));
        self.fill_all();
    }

    /// Takes back an attempt from an earlier stream. False if the agent should let go of it.
    fn adopt(&mut self, agent: AgentId, attempt: Attempt) -> bool {
        let Some((run, host)) = self
            .runs
            .get(&attempt.run)
            .and_then(|run| Some((run, run.hosts.get(&attempt.host)?)))
        else {
            return false;
        };
        let earlier = host
            .tries
            .iter()
            .find(|it| it.agent == agent && it.attempt == attempt);
        let could_have_got_it = run.is_inherited
            && run.queues[host.queue]
                .scopes
                .contains(&self.agents[&agent].scope);
        match (host.phase, earlier) {
            (Phase::Decided(holder), _) => return holder == Some((agent, attempt)),
            (_, Some(earlier)) if earlier.state != State::Dropped => {}
            _ if earlier.is_some() || could_have_got_it => self.hand_over(agent, attempt),
            _ => return false,
        }
        true
    }

    /// Records that `agent` works on a host.
    fn hand_over(&mut self, agent: AgentId, attempt: Attempt) {
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        self.agents
            .entry(agent)
            .and_modify(|agent| _ = agent.working.insert(ticket, (attempt.run, attempt.host)));
        if let Some(host) = self.enter(attempt.run, attempt.host, Phase::Out) {
            host.tries.retain(|earlier| earlier.agent != agent);
            host.tries.push(Try {
                agent,
                attempt,
                ticket,
                state: State::Running,
            });
        }
    }

    fn enter(&mut self, run: RunId, host: u32, phase: Phase) -> Option<&mut Host> {
        let run = self.runs.get_mut(&run)?;
        let host = run.hosts.get_mut(&host)?;
        run.out =
            run.out + usize::from(phase == Phase::Out) - usize::from(host.phase == Phase::Out);
        host.phase = phase;
        Some(host)
    }

    fn lose(&mut self, agent: AgentId) {
        let orphans = self.drop_tries(agent);
        self.agents.remove(&agent);
        orphans
            .into_iter()
            .for_each(|(run, host)| self.settle(run, host));
        self.fill_all();
    }

    fn drop_tries(&mut self, agent: AgentId) -> Vec<(RunId, u32)> {
        let mut orphans = Vec::new();
        for (&id, run) in self
            .runs
            .iter_mut()
            .filter(|_| self.agents.contains_key(&agent))
        {
            let tries = run.hosts.values_mut().flat_map(|host| &mut host.tries);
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
        let host = self
            .runs
            .get_mut(&attempt.run)?
            .hosts
            .get_mut(&attempt.host)?;
        let is_decided = matches!(host.phase, Phase::Decided(_));
        host.tries
            .iter_mut()
            .find(|it| it.agent == agent && it.attempt == attempt && !is_decided)
    }

    fn free_ticket(&mut self, agent: AgentId, ticket: u64) {
        self.agents
            .entry(agent)
            .and_modify(|agent| _ = agent.working.remove(&ticket));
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

    fn answer(&mut self, agent: AgentId, attempt: Attempt, steps: Vec<StepResult>) {
        let Some(answered) = self.undecided_try(agent, attempt) else {
            return;
        };
        let ticket = answered.ticket;
        if steps.iter().any(|step| {
            step.unread
                .as_ref()
                .is_some_and(|unread| unread.reason() == Reason::Unreachable)
        }) {
            answered.state = State::Unreachable(steps);
            self.free_ticket(agent, ticket);
            self.settle(attempt.run, attempt.host);
        } else {
            self.decide(attempt.run, attempt.host, Some((agent, attempt, steps)));
        }
        self.fill(agent);
    }

    /// Works out what an undecided host needs next: a second opinion, a verdict, or the queue.
    fn settle(&mut self, run: RunId, index: u32) {
        let host = self.runs.get(&run).and_then(|run| run.hosts.get(&index));
        let Some(host) = host.filter(|host| !matches!(host.phase, Phase::Decided(_))) else {
            return;
        };
        let marker = host.tries.iter().find_map(|it| match &it.state {
            State::Unreachable(steps) => Some((it.agent, it.attempt, steps.clone())),
            _ => None,
        });
        let opinions: Vec<&Try> = host
            .tries
            .iter()
            .filter(|it| it.state != State::Dropped)
            .collect();
        let is_live = opinions.iter().any(|it| it.is_live());
        let second = match opinions[..] {
            [only] if only.state != State::Running => {
                self.least_busy(&self.runs[&run].queues[host.queue], only.agent)
            }
            _ => None,
        };
        match (second, marker) {
            (Some(second), _) => self.assign(second, run, index),
            _ if is_live => {}
            (None, Some(marker)) => self.decide(run, index, Some(marker)),
            (None, None) => {
                let queue = self.enter(run, index, Phase::Queued).map(|host| host.queue);
                if let Some((run, queue)) = self.runs.get_mut(&run).zip(queue) {
                    run.queues[queue]
                        .waiting
                        .entry(None)
                        .or_default()
                        .push_front(index);
                }
            }
        }
    }

    fn decide(
        &mut self,
        run: RunId,
        index: u32,
        answer: Option<(AgentId, Attempt, Vec<StepResult>)>,
    ) {
        let winner = answer.as_ref().map(|&(agent, attempt, _)| (agent, attempt));
        let Some(host) = self.enter(run, index, Phase::Decided(winner)) else {
            return;
        };
        let (key, tries) = (host.key, std::mem::take(&mut host.tries));
        // A host that kept both agents waiting is slow, which is neither one's fault.
        let was_prompt = tries
            .iter()
            .any(|it| Some((it.agent, it.attempt)) == winner && it.state == State::Running);
        let mut failed_agent = None;
        for Try {
            agent,
            attempt,
            ticket,
            state,
        } in tries
        {
            self.free_ticket(agent, ticket);
            if Some((agent, attempt)) != winner {
                let has_failed = matches!(state, State::Unreachable(_))
                    || (state == State::Doubtful && was_prompt);
                failed_agent = failed_agent.or(has_failed.then_some(agent));
                self.commands.push(Command::Release { agent, attempt });
                self.fill(agent);
            }
        }
        let decision = answer.map_or(Decision::NoAgent, |(agent, _, steps)| {
            if self.last_readers.len() >= MAX_AFFINITIES {
                self.last_readers.clear();
            }
            self.last_readers.insert(key, agent);
            self.agents
                .entry(agent)
                .and_modify(|agent| _ = agent.uncommitted.insert((run, index)));
            let was_read = steps.iter().any(|step| step.unread.is_none());
            Decision::Answer {
                agent,
                steps,
                failed_agent: failed_agent.filter(|_| was_read),
            }
        });
        self.commands.push(Command::Commit {
            run,
            host: index,
            decision,
        });
    }

    fn acknowledge(&mut self, run: RunId, host: u32) {
        let phase = self
            .runs
            .get_mut(&run)
            .and_then(|run| run.hosts.remove(&host))
            .map(|host| host.phase);
        if let Some(Phase::Decided(Some((agent, attempt)))) = phase {
            self.agents
                .entry(agent)
                .and_modify(|agent| _ = agent.uncommitted.remove(&(run, host)));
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
                            .map(|host| (id, host)),
                    );
                }
            }
        }
        for (run, host) in abandoned {
            if self.runs[&run].is_queued(host) {
                self.decide(run, host, None);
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
    fn is_queued(&self, host: u32) -> bool {
        self.hosts
            .get(&host)
            .is_some_and(|host| host.phase == Phase::Queued)
    }
}
