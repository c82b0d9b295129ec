//! Telling an agent's fault from a host's: asking another agent, and taking the best answer.

use std::cmp::Reverse;

use muster_proto::{Attempt, Reason, StepResult};

use super::{
    AgentId, Command, Decision, Job, MAX_AFFINITIES, Phase, Run, RunId, Scheduler, State, Try,
};

/// How many agents without blame try a host that keeps them waiting, and one that fails at once; and how many in all.
const SILENT_TRIES: usize = 2;
const QUICK_TRIES: usize = 3;
const MAX_TRIES: usize = 4;

/// An agent's answer.
#[derive(PartialEq)]
pub(super) struct Opinion {
    steps: Vec<StepResult>,
    steps_read: usize,
    /// Of what it did not read, that which says most about the host.
    failure: Option<(Suspect, Reason, String)>,
    /// The host did not keep it waiting.
    was_prompt: bool,
}

/// Whose fault a failure may be, from the one that says least about the host.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suspect {
    /// Its files, limits or policy.
    Agent,
    Network,
    /// The host's side of a login, or the agent's.
    Either,
}

impl Opinion {
    fn of(steps: Vec<StepResult>, was_prompt: bool) -> Self {
        let unread = || steps.iter().filter_map(|step| step.unread.as_ref());
        let suspicious = unread().filter_map(|unread| {
            let suspect = match unread.reason() {
                Reason::Settings | Reason::NotPermitted => Suspect::Agent,
                Reason::Unreachable | Reason::Dns => Suspect::Network,
                Reason::HostKey | Reason::Login | Reason::Forwarding | Reason::Sudo => {
                    Suspect::Either
                }
                _ => return None,
            };
            Some((suspect, unread))
        });
        let telling = suspicious.max_by_key(|(suspect, _)| *suspect);
        Self {
            failure: telling
                .map(|(suspect, unread)| (suspect, unread.reason(), unread.detail.clone())),
            steps_read: steps.len() - unread().count(),
            steps,
            was_prompt,
        }
    }

    /// What the agent itself lacks.
    fn lack(&self) -> Option<&String> {
        let (suspect, _, detail) = self.failure.as_ref()?;
        (*suspect == Suspect::Agent).then_some(detail)
    }

    fn reason(&self) -> Option<Reason> {
        self.failure.as_ref().map(|&(_, reason, _)| reason)
    }

    fn merit(&self) -> impl Ord + use<> {
        let suspect = self.failure.as_ref().map(|&(suspect, ..)| suspect);
        (self.steps_read, suspect.is_none(), suspect)
    }
}

impl Try {
    fn opinion(&self) -> Option<&Opinion> {
        match &self.state {
            State::Answered(opinion) => Some(opinion),
            _ => None,
        }
    }

    /// Why its agent is to blame, now that another has answered with `best`.
    fn fault(&self, best: &Opinion) -> Option<Reason> {
        match &self.state {
            State::Answered(own) if own.steps_read < best.steps_read => own.reason(),
            // A host that kept both agents waiting is slow, which is neither one's fault.
            State::Doubtful if best.was_prompt && best.steps_read > 0 => Some(Reason::Unreachable),
            _ => None,
        }
    }
}

impl Scheduler {
    pub(super) fn answer(&mut self, id: AgentId, attempt: Attempt, steps: Vec<StepResult>) {
        let Some(answered) = self.undecided_try(id, attempt) else {
            return;
        };
        let opinion = Opinion::of(steps, answered.state == State::Running);
        let (is_final, lack) = (opinion.failure.is_none(), opinion.lack().cloned());
        answered.state = State::Answered(opinion);
        let ticket = answered.ticket;
        if let Some(agent) = self.agents.get_mut(&id)
            && agent.working.remove(&ticket).is_some()
        {
            agent.uncommitted.insert((attempt.run, attempt.host));
        }
        if let Some((run, lack)) = self.runs.get_mut(&attempt.run).zip(lack) {
            run.lacks.insert((id, lack));
        }
        if is_final {
            self.decide(attempt.run, attempt.host);
        } else {
            self.settle(attempt.run, attempt.host);
        }
        self.fill(id);
    }

    /// Works out what an undecided job needs next: another opinion, a verdict, or the queue.
    pub(super) fn settle(&mut self, id: RunId, index: u32) {
        let Some(run) = self.runs.get(&id) else {
            return;
        };
        let Some(job) = run
            .jobs
            .get(&index)
            .filter(|job| !matches!(job.phase, Phase::Decided(_)))
        else {
            return;
        };
        if let Some(next) = self.next_to_ask(run, job) {
            self.assign(next, id, index);
        } else if job.tries.iter().any(Try::is_live) {
            // Its answer is awaited.
        } else if job.tries.iter().any(|it| it.opinion().is_some()) {
            self.decide(id, index);
        } else {
            self.requeue(id, index);
        }
    }

    /// None unless all who have tried have failed or are in doubt, and another may do better.
    fn next_to_ask(&self, run: &Run, job: &Job) -> Option<AgentId> {
        let tries = Vec::from_iter(job.tries.iter().filter(|it| it.state != State::Dropped));
        let is_silent = |it: &&Try| {
            it.opinion()
                .is_none_or(|it| it.reason() == Some(Reason::Unreachable))
        };
        let limit = if tries.iter().any(is_silent) {
            SILENT_TRIES
        } else {
            QUICK_TRIES
        };
        let blameless = tries.iter().filter(|it| !run.blamed.contains(&it.agent));
        if tries.is_empty()
            || tries.len() >= MAX_TRIES
            || blameless.count() >= limit
            || tries.iter().any(|it| it.state == State::Running)
        {
            return None;
        }
        let would_fail_alike = |agent: AgentId| {
            let mut lacks = tries.iter().filter_map(|it| it.opinion()?.lack());
            lacks.any(|lack| run.lacks.contains(&(agent, lack.clone())))
        };
        let candidates = self.agents.iter().filter(|&(&id, agent)| {
            agent.serves(&run.queues[job.queue])
                && tries.iter().all(|it| it.agent != id)
                && !would_fail_alike(id)
        });
        candidates
            .min_by_key(|(id, agent)| {
                (
                    run.blamed.contains(id),
                    agent.working.len() * 1000 / agent.slots,
                )
            })
            .map(|(&id, _)| id)
    }

    /// By the best answer so far. Without any, the job has had no agent.
    pub(super) fn decide(&mut self, run: RunId, index: u32) {
        let Some(job) = self.enter(run, index, Phase::Decided(None)) else {
            return;
        };
        let key = job.key;
        let mut others = std::mem::take(&mut job.tries);
        let merits = others
            .iter()
            .enumerate()
            .filter_map(|(at, it)| Some((it.opinion()?.merit(), Reverse(at))));
        let best = merits.max().map(|(_, Reverse(at))| others.remove(at));
        job.phase = Phase::Decided(best.as_ref().map(|it| (it.agent, it.attempt)));

        let decision = match best {
            Some(Try {
                agent,
                state: State::Answered(opinion),
                ..
            }) => {
                let faults = Vec::from_iter(
                    others
                        .iter()
                        .filter_map(|it| Some((it.agent, it.fault(&opinion)?))),
                );
                if let Some(run) = self.runs.get_mut(&run) {
                    run.blamed.extend(faults.iter().map(|&(agent, _)| agent));
                }
                if self.last_readers.len() >= MAX_AFFINITIES {
                    self.last_readers.clear();
                }
                self.last_readers.insert(key, agent);
                if let Some(agent) = self.agents.get_mut(&agent) {
                    agent.uncommitted.insert((run, index));
                }
                Decision::Answer {
                    agent,
                    steps: opinion.steps,
                    failed_agent: faults.first().copied(),
                }
            }
            _ => Decision::NoAgent,
        };
        for other in &others {
            if let Some(agent) = self.agents.get_mut(&other.agent) {
                agent.working.remove(&other.ticket);
                agent.uncommitted.remove(&(run, index));
            }
            self.commands.push(Command::Release {
                agent: other.agent,
                attempt: other.attempt,
            });
        }
        for other in others {
            self.fill(other.agent);
        }
        self.commands.push(Command::Commit {
            run,
            job: index,
            decision,
        });
    }
}
