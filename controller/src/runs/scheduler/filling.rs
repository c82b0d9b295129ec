//! Spending agents' credit: by affinity first, and fairly between runs.
//!
//! An agent has credit for twice its slots, so that its next hosts are there before it needs them.
//! Only one with a free slot takes a host that another read last, or has in its queue.

use muster_proto::Attempt;

use super::{Agent, AgentId, Command, Queue, RunId, Scheduler, State};

impl Agent {
    fn has_free_slot(&self) -> bool {
        self.working.len() < self.slots
    }

    fn has_credit(&self) -> bool {
        !self.is_draining && self.working.len() + self.uncommitted.len() < 2 * self.slots
    }
}

impl Scheduler {
    /// Deals hosts round the table, to free slots before any queue.
    pub(super) fn fill_all(&mut self) {
        for only_free_slots in [true, false] {
            let mut hungry = Vec::from_iter(self.agents.keys().copied());
            while !hungry.is_empty() {
                hungry.retain(|&id| {
                    (!only_free_slots || self.agents[&id].has_free_slot()) && self.feed(id)
                });
            }
        }
        // Those who found every queue reserved for others, before the others were full.
        Vec::from_iter(self.agents.keys().copied())
            .into_iter()
            .for_each(|id| self.fill(id));
    }

    pub(super) fn fill(&mut self, agent: AgentId) {
        while self.feed(agent) {}
    }

    /// Gives the agent one more host, if it can take one.
    fn feed(&mut self, id: AgentId) -> bool {
        if !self.agents.get(&id).is_some_and(Agent::has_credit) {
            return false;
        }
        let mut runs = Vec::from_iter(self.runs.iter().map(|(&id, run)| (run.out, id)));
        runs.sort_unstable();
        let queued = runs
            .into_iter()
            .find_map(|(_, run)| Some((run, self.take_queued(id, run)?)));
        let found = queued.or_else(|| self.take_from_another(id));
        found
            .inspect(|&(run, host)| self.assign(id, run, host))
            .is_some()
    }

    fn take_queued(&mut self, id: AgentId, run: RunId) -> Option<u32> {
        let (agents, run) = (&self.agents, self.runs.get_mut(&run)?);
        let agent = &agents[&id];
        for index in 0..run.queues.len() {
            let queue = &run.queues[index];
            if queue.waiting.is_empty() || !agent.serves(queue) {
                continue;
            }
            let may_take =
                |owner: &AgentId| match agents.get(owner).filter(|owner| owner.serves(queue)) {
                    Some(owner) => agent.has_free_slot() && !owner.has_free_slot(),
                    None => true,
                };
            let others = queue
                .waiting
                .keys()
                .flatten()
                .copied()
                .filter(may_take)
                .map(Some);
            for owner in Vec::from_iter([Some(id), None].into_iter().chain(others)) {
                while let Some(host) = run.queues[index]
                    .waiting
                    .get_mut(&owner)
                    .and_then(|hosts| hosts.pop_front())
                {
                    if run.is_queued(host) {
                        return Some(host);
                    }
                }
                run.queues[index].waiting.remove(&owner);
            }
        }
        None
    }

    /// A host that waits for a slot at another agent, which is then told to let go of it.
    fn take_from_another(&mut self, thief: AgentId) -> Option<(RunId, u32)> {
        let agent = Some(&self.agents[&thief]).filter(|agent| agent.has_free_slot())?;
        let is_movable = |(run, host): (RunId, u32)| {
            let (run, host) = (&self.runs[&run], &self.runs[&run].hosts[&host]);
            agent.serves(&run.queues[host.queue])
                && host
                    .tries
                    .iter()
                    .filter(|it| it.state != State::Dropped)
                    .count()
                    == 1
        };
        let (victim, ticket, (run, host)) = self.agents.iter().find_map(|(&id, other)| {
            let mut unstarted = other
                .working
                .iter()
                .rev()
                .take(other.working.len().saturating_sub(other.slots));
            unstarted
                .find(|(_, host)| is_movable(**host))
                .map(|(&ticket, &host)| (id, ticket, host))
        })?;
        self.free_ticket(victim, ticket);
        let taken = self
            .runs
            .get_mut(&run)?
            .hosts
            .get_mut(&host)?
            .tries
            .iter_mut()
            .find(|it| it.ticket == ticket)?;
        taken.state = State::Dropped;
        self.commands.push(Command::Release {
            agent: victim,
            attempt: taken.attempt,
        });
        Some((run, host))
    }

    pub(super) fn least_busy(&self, queue: &Queue, except: AgentId) -> Option<AgentId> {
        let candidates = self
            .agents
            .iter()
            .filter(|&(&id, agent)| id != except && agent.serves(queue));
        candidates
            .min_by_key(|(_, agent)| agent.working.len() * 1000 / agent.slots)
            .map(|(&id, _)| id)
    }

    pub(super) fn assign(&mut self, agent: AgentId, run: RunId, host: u32) {
        let earlier = self.runs[&run].hosts[&host]
            .tries
            .iter()
            .map(|it| it.attempt.number)
            .max();
        let attempt = Attempt {
            run,
            host,
            number: earlier.unwrap_or(0).saturating_add(1),
        };
        self.hand_over(agent, attempt);
        self.commands.push(Command::Assign { agent, attempt });
    }
}
