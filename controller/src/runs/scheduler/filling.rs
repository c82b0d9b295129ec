//! Spending agents' credit: by affinity first, and fairly between runs.
//!
//! An agent has credit for twice its slots, so that its next jobs are there before it needs them.
//! Only one with a free slot takes a job that another read last, or has in its queue.

use muster_proto::Attempt;

use super::{Agent, AgentId, Command, RunId, Scheduler, State};

impl Agent {
    fn has_free_slot(&self) -> bool {
        self.working.len() < self.slots
    }

    fn has_credit(&self) -> bool {
        !self.is_draining && self.working.len() + self.uncommitted.len() < 2 * self.slots
    }
}

impl Scheduler {
    /// Assigns jobs round-robin, to free slots before any queue.
    pub(super) fn fill_all(&mut self) {
        for only_free_slots in [true, false] {
            let mut with_credit = Vec::from_iter(self.agents.keys().copied());
            while !with_credit.is_empty() {
                with_credit.retain(|&id| {
                    (!only_free_slots || self.agents[&id].has_free_slot()) && self.assign_next(id)
                });
            }
        }
        // Those who found every queue reserved for others, before the others were full.
        for id in Vec::from_iter(self.agents.keys().copied()) {
            self.fill(id);
        }
    }

    pub(super) fn fill(&mut self, agent: AgentId) {
        while self.assign_next(agent) {}
    }

    /// Gives the agent one more job, if it can take one.
    fn assign_next(&mut self, id: AgentId) -> bool {
        if !self.agents.get(&id).is_some_and(Agent::has_credit) {
            return false;
        }
        let mut runs = Vec::from_iter(self.runs.iter().map(|(&id, run)| (run.out, id)));
        runs.sort_unstable();
        let queued = runs
            .into_iter()
            .find_map(|(_, run)| Some((run, self.take_queued(id, run)?)));
        let Some((run, job)) = queued.or_else(|| self.steal(id)) else {
            return false;
        };
        self.assign(id, run, job);
        true
    }

    fn take_queued(&mut self, id: AgentId, run: RunId) -> Option<u32> {
        let agents = &self.agents;
        let run = self.runs.get_mut(&run)?;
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
                while let Some(job) = run.queues[index]
                    .waiting
                    .get_mut(&owner)
                    .and_then(|jobs| jobs.pop_front())
                {
                    if run.is_queued(job) {
                        return Some(job);
                    }
                }
                run.queues[index].waiting.remove(&owner);
            }
        }
        None
    }

    /// A job that waits for a slot at another agent, which is then told to let go of it.
    fn steal(&mut self, thief: AgentId) -> Option<(RunId, u32)> {
        let agent = Some(&self.agents[&thief]).filter(|agent| agent.has_free_slot())?;
        let is_movable = |(run, job): (RunId, u32)| {
            let run = &self.runs[&run];
            let job = &run.jobs[&job];
            agent.serves(&run.queues[job.queue])
                && job
                    .tries
                    .iter()
                    .filter(|it| it.state != State::Dropped)
                    .count()
                    == 1
        };
        let (victim, ticket, (run, job)) = self.agents.iter().find_map(|(&id, other)| {
            let mut unstarted = other
                .working
                .iter()
                .rev()
                .take(other.working.len().saturating_sub(other.slots));
            unstarted
                .find(|(_, job)| is_movable(**job))
                .map(|(&ticket, &job)| (id, ticket, job))
        })?;
        self.free_ticket(victim, ticket);
        let taken = self
            .runs
            .get_mut(&run)?
            .jobs
            .get_mut(&job)?
            .tries
            .iter_mut()
            .find(|it| it.ticket == ticket)?;
        taken.state = State::Dropped;
        self.commands.push(Command::Release {
            agent: victim,
            attempt: taken.attempt,
        });
        Some((run, job))
    }

    pub(super) fn assign(&mut self, agent: AgentId, run: RunId, job: u32) {
        let earlier = self.runs[&run].jobs[&job]
            .tries
            .iter()
            .map(|it| it.attempt.number)
            .max();
        let attempt = Attempt {
            run,
            host: job,
            number: earlier.unwrap_or(0).saturating_add(1),
        };
        self.hand_over(agent, attempt);
        self.commands.push(Command::Assign { agent, attempt });
    }
}
