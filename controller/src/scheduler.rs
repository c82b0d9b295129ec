//! Decides which agent reads which host. Events go in and commands come out; it does no I/O.

use std::collections::{BTreeMap, HashMap, VecDeque};

pub(crate) type RunId = u64;
pub(crate) type AgentId = u64;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Event {
    Submitted { run: RunId, hosts: u32 },
    Cancelled { run: RunId },
    Credit { agent: AgentId, hosts: u32 },
    Answered { agent: AgentId, run: RunId, host: u32 },
    AgentLost { agent: AgentId },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Command {
    Assign {
        agent: AgentId,
        run: RunId,
        host: u32,
    },
    /// The answer in this event is the host's result.
    Accept,
    Finish {
        run: RunId,
    },
}

#[derive(Default)]
pub(crate) struct Scheduler {
    runs: BTreeMap<RunId, Run>,
    credit: BTreeMap<AgentId, u32>,
}

struct Run {
    queued: VecDeque<u32>,
    assigned: HashMap<u32, AgentId>,
}

impl Scheduler {
    pub(crate) fn on(&mut self, event: Event) -> Vec<Command> {
        let mut commands = Vec::new();
        match event {
            Event::Submitted { run, hosts } => {
                self.runs.insert(run, Run { queued: (0..hosts).collect(), assigned: HashMap::new() });
            }
            Event::Cancelled { run } => commands.extend(self.runs.remove(&run).map(|_| Command::Finish { run })),
            Event::Credit { agent, hosts } => {
                let credit = self.credit.entry(agent).or_default();
                *credit = credit.saturating_add(hosts);
            }
            Event::Answered { agent, run, host } => {
                if let Some(run) = self.runs.get_mut(&run).filter(|run| run.assigned.get(&host) == Some(&agent)) {
                    run.assigned.remove(&host);
                    commands.push(Command::Accept);
                }
            }
            Event::AgentLost { agent } => {
                self.credit.remove(&agent);
                for run in self.runs.values_mut() {
                    run.queued.extend(run.assigned.extract_if(|_, holder| *holder == agent).map(|(host, _)| host));
                }
            }
        }
        self.assign(&mut commands);
        let finished = self.runs.extract_if(.., |_, run| run.queued.is_empty() && run.assigned.is_empty());
        commands.extend(finished.map(|(run, _)| Command::Finish { run }));
        commands
    }

    fn assign(&mut self, commands: &mut Vec<Command>) {
        for (&agent, credit) in &mut self.credit {
            for (&id, run) in &mut self.runs {
                for host in run.queued.drain(..run.queued.len().min(*credit as usize)) {
                    *credit -= 1;
                    run.assigned.insert(host, agent);
                    commands.push(Command::Assign { agent, run: id, host });
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const HOSTS: u32 = 6;

    fn events() -> impl Strategy<Value = Event> {
        prop_oneof![
            2 => (0..3u64, 1..3u32).prop_map(|(agent, hosts)| Event::Credit { agent, hosts }),
            6 => (0..3u64, 0..HOSTS + 1).prop_map(|(agent, host)| Event::Answered { agent, run: 1, host }),
            1 => (0..3u64).prop_map(|agent| Event::AgentLost { agent }),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_host_is_accepted_once(noise in prop::collection::vec(events(), 0..60)) {
            let mut scheduler = Scheduler::default();
            scheduler.on(Event::Submitted { run: 1, hosts: HOSTS });
            let recovery = (0..3).map(|agent| Event::AgentLost { agent })
                .chain([Event::Credit { agent: 9, hosts: HOSTS }])
                .chain((0..HOSTS).map(|host| Event::Answered { agent: 9, run: 1, host }));
            let (mut accepted, mut finishes) = (Vec::new(), 0);
            for event in noise.into_iter().chain(recovery) {
                for command in scheduler.on(event) {
                    match (command, event) {
                        (Command::Accept, Event::Answered { host, .. }) => accepted.push(host),
                        (Command::Finish { .. }, _) => finishes += 1,
                        _ => {}
                    }
                }
            }
            accepted.sort_unstable();
            prop_assert_eq!(accepted, Vec::from_iter(0..HOSTS));
            prop_assert_eq!(finishes, 1);
        }
    }
}
