//! The simulated hosts, and the truth about what agents have read on them.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_agent::{ReadJobs, Slot};
use muster_lab::state::file;
use muster_lab::{Host, State};
use muster_proto::{Attributes, Job, Reason, StepResult, Unread, Verdict};

use crate::machine::elapsed;

const HOSTS: usize = 10;
const SILENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Clean,
    Dead,
    /// Its one file is deleted at this time.
    Drifts(Duration),
}

pub(crate) struct Fleet {
    pub hosts: Vec<(String, Fate)>,
    /// The run, the host and the verdict of each read.
    reads: Mutex<BTreeSet<(u64, String, Verdict)>>,
}

/// One agent's part in one run.
pub(crate) struct Reader {
    pub fleet: Arc<Fleet>,
    pub run: u64,
    pub lacks_its_key: bool,
}

impl Fleet {
    /// All drift comes before `until`.
    pub(crate) fn new(random: &mut fastrand::Rng, until: Duration) -> Self {
        let host = |number| {
            let fate = match number {
                0 => Fate::Dead,
                1..4 => Fate::Clean,
                _ => Fate::Drifts(until.mul_f64(random.f64())),
            };
            (format!("h{number}"), fate)
        };
        Self {
            hosts: (0..HOSTS).map(host).collect(),
            reads: Mutex::default(),
        }
    }

    /// Each host has a file of its own, so that its drift has an alert of its own.
    pub(crate) fn state(&self) -> State {
        let mut state = State::default();
        for (port, (name, _)) in (1..).zip(&self.hosts) {
            state.add(
                &Host::new(name, "127.0.0.1", port),
                name,
                file(&format!("/etc/{name}"), ""),
            );
        }
        state
    }

    fn fate(&self, host: &str) -> Fate {
        self.hosts.iter().find(|(name, _)| name == host).unwrap().1
    }

    pub(crate) fn was_read(&self, run: u64, host: &str, verdict: Verdict) -> bool {
        self.reads
            .lock()
            .unwrap()
            .contains(&(run, host.to_owned(), verdict))
    }
}

impl ReadJobs for Reader {
    async fn read(&self, job: &Job, _: &[Arc<Attributes>], mut slot: Slot) -> Vec<StepResult> {
        if self.lacks_its_key {
            return vec![Unread::new(Reason::Settings, "There is no key.", "").into()];
        }
        let host = job.steps[0].host_name();
        let verdict = match self.fleet.fate(host) {
            Fate::Dead => {
                slot.patiently(tokio::time::sleep(SILENCE)).await;
                return vec![Unread::new(Reason::Unreachable, "Nothing answered.", "").into()];
            }
            Fate::Drifts(at) if at <= elapsed() => Verdict::Gone,
            _ => Verdict::Unchanged,
        };
        tokio::time::sleep(Duration::from_millis(fastrand::u64(20..2000))).await;
        self.fleet
            .reads
            .lock()
            .unwrap()
            .insert((self.run, host.to_owned(), verdict));
        vec![verdict.into()]
    }
}
