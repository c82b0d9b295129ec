use muster_proto::{Unread, Verdict};

use super::*;

const GRACE: Duration = Duration::from_secs(30);

fn zone(name: &str) -> Scope {
    Scope {
        zone: name.into(),
        ..Scope::default()
    }
}

fn started(run: RunId, jobs: impl IntoIterator<Item = u32>, is_inherited: bool) -> Event {
    let jobs = jobs.into_iter().map(|job| (job, job.into())).collect();
    Event::RunStarted {
        run,
        work: Work {
            groups: vec![Group {
                scopes: vec![zone("eu")],
                jobs,
            }],
            grace: GRACE,
            is_inherited,
        },
    }
}

fn joined(agent: AgentId, slots: usize) -> Event {
    Event::AgentJoined {
        agent,
        scope: zone("eu"),
        slots,
        holding: Vec::new(),
    }
}

fn clean() -> Vec<StepResult> {
    vec![Verdict::Unchanged.into()]
}

fn unreachable() -> Vec<StepResult> {
    vec![Unread::new(Reason::Unreachable, "", "").into()]
}

fn assigned(commands: &[Command]) -> Vec<(AgentId, Attempt)> {
    let assignment = |command: &Command| match *command {
        Command::Assign { agent, attempt } => Some((agent, attempt)),
        _ => None,
    };
    commands.iter().filter_map(assignment).collect()
}

fn jobs_of(wanted: AgentId, commands: &[Command]) -> Vec<u32> {
    assigned(commands)
        .into_iter()
        .filter(|(agent, _)| *agent == wanted)
        .map(|(_, attempt)| attempt.host)
        .collect()
}

fn with_agents(slots: &[usize]) -> Scheduler {
    let mut scheduler = Scheduler::default();
    for (agent, &slots) in (1..).zip(slots) {
        scheduler.on(joined(agent, slots));
    }
    scheduler
}

fn finish(scheduler: &mut Scheduler, agent: AgentId, attempt: Attempt) -> Vec<Command> {
    let mut commands = scheduler.on(Event::Answered {
        agent,
        attempt,
        steps: clean(),
    });
    commands.extend(scheduler.on(Event::Committed {
        run: attempt.run,
        job: attempt.host,
    }));
    commands
}

#[test]
fn a_job_goes_back_to_the_agent_that_read_it() {
    let mut scheduler = with_agents(&[4, 4]);
    let first = scheduler.on(started(1, 0..6, false));
    assert_eq!(jobs_of(1, &first), [0, 2, 4]);
    for (agent, attempt) in assigned(&first) {
        finish(&mut scheduler, agent, attempt);
    }
    assert_eq!(
        jobs_of(1, &scheduler.on(started(2, (0..6).rev(), false))),
        [4, 2, 0]
    );
}

#[test]
fn a_fast_agent_leaves_a_slow_one_only_what_it_has_started() {
    let mut scheduler = with_agents(&[2, 2]);
    let mut pending = VecDeque::from(assigned(&scheduler.on(started(1, 0..20, false))));
    let mut read = 0;
    while let Some((agent, attempt)) = pending.pop_front() {
        if agent == 1 {
            read += 1;
            pending.extend(assigned(&finish(&mut scheduler, agent, attempt)));
        }
    }
    assert_eq!(read, 18);
}

#[test]
fn a_new_run_gets_the_next_free_credit() {
    let mut scheduler = with_agents(&[2]);
    let first = assigned(&scheduler.on(started(1, 0..100, false)));
    assert_eq!(
        (first.len(), scheduler.on(started(2, 0..100, false)).len()),
        (4, 0)
    );
    let next = first
        .into_iter()
        .flat_map(|(agent, attempt)| assigned(&finish(&mut scheduler, agent, attempt)));
    assert_eq!(next.filter(|(_, attempt)| attempt.run == 2).count(), 2);
}

#[test]
fn a_doubt_starts_the_second_try_and_a_read_blames_the_first_agent() {
    let mut scheduler = with_agents(&[1, 1]);
    let (_, first) = assigned(&scheduler.on(started(1, [0], false)))[0];
    let (other, second) = assigned(&scheduler.on(Event::Doubtful {
        agent: 1,
        attempt: first,
    }))[0];
    assert_eq!(
        scheduler.on(Event::Answered {
            agent: 1,
            attempt: first,
            steps: unreachable()
        }),
        []
    );
    let decision = Decision::Answer {
        agent: 2,
        steps: clean(),
        failed_agent: Some((1, Reason::Unreachable)),
    };
    assert_eq!(
        scheduler.on(Event::Answered {
            agent: other,
            attempt: second,
            steps: clean()
        }),
        [
            Command::Release {
                agent: 1,
                attempt: first
            },
            Command::Commit {
                run: 1,
                job: 0,
                decision
            }
        ]
    );
}

#[test]
fn a_host_that_is_slow_for_both_agents_blames_neither() {
    let mut scheduler = with_agents(&[1, 1]);
    let (_, first) = assigned(&scheduler.on(started(1, [0], false)))[0];
    let (other, second) = assigned(&scheduler.on(Event::Doubtful {
        agent: 1,
        attempt: first,
    }))[0];
    scheduler.on(Event::Doubtful {
        agent: other,
        attempt: second,
    });
    let decision = Decision::Answer {
        agent: 1,
        steps: clean(),
        failed_agent: None,
    };
    assert!(finish(&mut scheduler, 1, first).contains(&Command::Commit {
        run: 1,
        job: 0,
        decision
    }));
}

/// Runs 200 jobs, of which `broken` agents fail each at once. Gives the decisions, and how many tries there were.
fn with_broken_agents(agents: usize, broken: &[AgentId], reason: Reason) -> (Vec<Decision>, usize) {
    let mut scheduler = with_agents(&vec![2; agents]);
    let mut commands = VecDeque::from(scheduler.on(started(1, 0..200, false)));
    let (mut reading, mut decisions, mut tries) = (VecDeque::new(), Vec::new(), 0);
    loop {
        let event = match commands.pop_front() {
            Some(Command::Assign { agent, attempt }) => {
                tries += 1;
                if !broken.contains(&agent) {
                    reading.push_back((agent, attempt));
                    assert!(reading.len() <= 4 * agents, "the sound agents are flooded");
                    continue;
                }
                let steps = vec![Unread::new(reason, "the same for each", "").into()];
                Event::Answered {
                    agent,
                    attempt,
                    steps,
                }
            }
            Some(Command::Release { agent, attempt }) => {
                reading.retain(|held| *held != (agent, attempt));
                continue;
            }
            Some(Command::Commit { run, job, decision }) => {
                decisions.push(decision);
                Event::Committed { run, job }
            }
            None => match reading.pop_front() {
                Some((agent, attempt)) => Event::Answered {
                    agent,
                    attempt,
                    steps: clean(),
                },
                None => return (decisions, tries),
            },
        };
        commands.extend(scheduler.on(event));
    }
}

#[test]
fn the_work_of_broken_agents_moves_to_a_sound_one_and_they_are_named() {
    use Reason::{Dns, Forwarding, HostKey, Login, NotPermitted, Settings, Sudo};
    for reason in [
        Settings,
        NotPermitted,
        Dns,
        HostKey,
        Login,
        Forwarding,
        Sudo,
    ] {
        for (agents, broken) in [(2, &[1][..]), (3, &[1, 2])] {
            let (decisions, _) = with_broken_agents(agents, broken, reason);
            let mut named = HashSet::new();
            for decision in &decisions {
                let Decision::Answer {
                    steps,
                    failed_agent,
                    ..
                } = decision
                else {
                    panic!("no grace has run out")
                };
                assert_eq!(*steps, clean(), "{reason}");
                named.extend(*failed_agent);
            }
            assert_eq!(decisions.len(), 200);
            assert_eq!(named, broken.iter().map(|&agent| (agent, reason)).collect());
        }
    }
}

#[test]
fn what_every_agent_lacks_is_not_asked_of_each_again_and_again() {
    let (decisions, tries) = with_broken_agents(3, &[1, 2, 3], Reason::NotPermitted);
    assert_eq!(decisions.len(), 200);
    assert!(tries < 220, "{tries}");
}

#[test]
fn an_empty_zone_is_given_up_only_after_the_grace() {
    let mut scheduler = with_agents(&[1]);
    let (agent, attempt) = assigned(&scheduler.on(started(1, [0], false)))[0];
    scheduler.on(Event::AgentLost { agent: 1 });
    let now = Instant::now();
    assert_eq!(scheduler.on(Event::Tick { now }), []);
    assert_eq!(
        scheduler.on(Event::Tick { now: now + GRACE }),
        [
            Command::Release { agent, attempt },
            Command::Commit {
                run: 1,
                job: 0,
                decision: Decision::NoAgent
            }
        ]
    );
}

#[test]
fn an_agent_cannot_answer_for_or_claim_what_it_was_not_given() {
    for (is_inherited, scope) in [(false, zone("eu")), (true, zone("us"))] {
        let mut scheduler = with_agents(&[1]);
        let (_, attempt) = assigned(&scheduler.on(started(1, [0], is_inherited)))[0];
        let claim = Event::AgentJoined {
            agent: 2,
            scope,
            slots: 1,
            holding: vec![attempt],
        };
        assert_eq!(
            scheduler.on(claim),
            [Command::Release { agent: 2, attempt }]
        );
        assert_eq!(
            scheduler.on(Event::Answered {
                agent: 2,
                attempt,
                steps: clean()
            }),
            []
        );
    }
}

/// Simulated agents behind streams that delay, repeat and lose messages, and a log that lags.
struct Simulation {
    random: fastrand::Rng,
    scheduler: Scheduler,
    agents: [SimulatedAgent; 3],
    uncommitted: Vec<(u32, Decision)>,
    committed: BTreeMap<u32, Decision>,
}

#[derive(Default)]
struct SimulatedAgent {
    is_connected: bool,
    holding: BTreeMap<u32, Attempt>,
    inbox: VecDeque<Command>,
    outbox: VecDeque<(u8, Attempt)>,
}

const JOBS: u32 = 24;

impl Simulation {
    /// Every fourth job's host is dead, and agent 0 also cannot reach those after them.
    fn outcome(agent: AgentId, job: u32) -> Vec<StepResult> {
        if job.is_multiple_of(4) || (agent == 0 && job % 4 == 1) {
            unreachable()
        } else {
            clean()
        }
    }

    fn tell(&mut self, event: Event) {
        for command in self.scheduler.on(event) {
            match command {
                Command::Commit { job, decision, .. } => self.uncommitted.push((job, decision)),
                Command::Assign { agent, .. } | Command::Release { agent, .. } => {
                    self.agents[agent as usize].inbox.push_back(command);
                }
            }
        }
    }

    fn step(&mut self, with_faults: bool) {
        let id = self.random.u64(0..3);
        let agent = &mut self.agents[id as usize];
        match self.random.u8(0..if with_faults { 44 } else { 40 }) {
            0..4 if !agent.is_connected => {
                (agent.is_connected, agent.inbox, agent.outbox) =
                    (true, VecDeque::new(), VecDeque::new());
                let holding = agent.holding.values().copied().collect();
                self.tell(Event::AgentJoined {
                    agent: id,
                    scope: zone("eu"),
                    slots: 2,
                    holding,
                });
            }
            4..16 => match agent.inbox.pop_front().filter(|_| agent.is_connected) {
                Some(Command::Assign { attempt, .. }) => {
                    _ = agent.holding.insert(attempt.host, attempt)
                }
                Some(Command::Release { attempt, .. }) => {
                    agent.holding.retain(|_, held| *held != attempt)
                }
                _ => {}
            },
            // Any of the three messages, about any job that it holds, any number of times.
            16..24 => agent.outbox.extend(
                self.random
                    .choice(agent.holding.values())
                    .map(|&it| (self.random.u8(0..4), it)),
            ),
            24..36 => match agent.outbox.pop_front().filter(|_| agent.is_connected) {
                Some((0, attempt)) => self.tell(Event::Waiting { agent: id, attempt }),
                Some((1, attempt)) => self.tell(Event::Doubtful { agent: id, attempt }),
                Some((_, attempt)) => self.tell(Event::Answered {
                    agent: id,
                    attempt,
                    steps: Self::outcome(id, attempt.host),
                }),
                None => {}
            },
            36..40 => {
                if let Some((job, decision)) = self.uncommitted.pop() {
                    assert!(
                        self.committed.insert(job, decision).is_none(),
                        "job {job} has two results"
                    );
                    self.tell(Event::Committed { run: 1, job });
                }
            }
            // The stream breaks unnoticed; or noticed; or the agent is killed.
            fault @ 40..43 => {
                agent.is_connected = false;
                agent.holding.retain(|_, _| fault < 42);
                if fault > 40 {
                    self.tell(Event::AgentLost { agent: id });
                }
            }
            43 if self.random.u8(0..8) == 0 => self.change_leader(),
            _ => {}
        }
    }

    fn change_leader(&mut self) {
        self.scheduler = Scheduler::default();
        self.uncommitted.clear();
        self.agents
            .iter_mut()
            .for_each(|agent| agent.is_connected = false);
        self.tell(started(
            1,
            Vec::from_iter((0..JOBS).filter(|job| !self.committed.contains_key(job))),
            true,
        ));
    }
}

#[test]
fn every_job_gets_exactly_one_result_whatever_happens_to_messages() {
    for seed in 0..500 {
        let mut simulation = Simulation {
            random: fastrand::Rng::with_seed(seed),
            scheduler: Scheduler::default(),
            agents: Default::default(),
            uncommitted: Vec::new(),
            committed: BTreeMap::new(),
        };
        simulation.tell(started(1, 0..JOBS, false));
        let stormy_steps = simulation.random.usize(0..1500);
        for step in 0..stormy_steps + 100_000 {
            simulation.step(step < stormy_steps);
            if simulation.committed.len() == JOBS as usize {
                break;
            }
        }
        assert_eq!(
            (simulation.committed.len(), simulation.uncommitted.len()),
            (JOBS as usize, 0),
            "seed {seed}"
        );
        for (job, decision) in simulation.committed {
            let Decision::Answer { agent, steps, .. } = decision else {
                panic!("seed {seed}: no grace has run out")
            };
            assert_eq!(steps, Simulation::outcome(agent, job), "seed {seed}");
        }
    }
}
