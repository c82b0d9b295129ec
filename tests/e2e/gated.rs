//! A fleet whose run stops halfway until the test lets it go on, and that notes every read.

use muster_lab::state::guarded;
use muster_lab::{Cluster, Machine, Run, State, eventually};

use crate::{hostname, missing};

pub(crate) const AGENT_FLAGS: &str = "--allow guards --parallelism 4";
const HOSTS: u16 = 40;
/// This many hosts, the first to be read, pass the gate while it is shut.
const QUICK: usize = 12;
const QUICK_HOSTS: &str = "awk '!seen[$0]++' /tmp/reads | head -n 12";

pub(crate) struct GatedFleet<'a> {
    machine: Machine<'a>,
    pub state: State,
}

impl<'a> GatedFleet<'a> {
    pub(crate) fn new(machine: Machine<'a>) -> Self {
        let mut state = State::default();
        for (position, host) in machine.hosts("h", HOSTS).iter().enumerate() {
            let guard = format!(
                "echo {position} >>/tmp/reads; {QUICK_HOSTS} | grep -qx {position} || until [ -e /tmp/open ]; do sleep 0.2; done"
            );
            state.add(host, "gate", guarded("unless", &guard));
            state.add(
                host,
                "f",
                if position % 7 == 0 {
                    missing()
                } else {
                    hostname()
                },
            );
        }
        Self { machine, state }
    }

    pub(crate) fn open(&self) {
        self.machine.sh("touch /tmp/open");
    }

    /// Starts a run, and returns when the quick hosts' results are committed.
    pub(crate) fn start(&self, cluster: &Cluster<'_>, flags: &str) -> impl FnOnce() -> Run + use<> {
        self.machine.sh("rm -f /tmp/open /tmp/reads");
        let run = cluster.start_drift(&self.state, &format!("--read-timeout 5m {flags}"));
        eventually("the run is halfway", || {
            let runs = cluster.json("runs");
            runs.as_array()
                .and_then(|runs| runs.last())
                .is_some_and(|run| run["phase"] == "running" && run["hosts_answered"] == QUICK)
        });
        self.machine.sh("cp /tmp/reads /tmp/halfway");
        run
    }

    /// Asserts the report of an undisturbed run, and that at most `in_flight` hosts were read twice.
    #[track_caller]
    pub(crate) fn assert_whole(&self, run: &Run, in_flight: usize) {
        run.assert_finds(&Vec::from_iter(
            (1..=HOSTS).step_by(7).map(|n| format!("f@h{n} gone")),
        ));
        run.assert_says("Read 80 of 80 steps on 40 of 40 hosts")
            .assert_never_says("Warning");
        let [quick, halfway, reads] =
            [QUICK_HOSTS, "cat /tmp/halfway", "cat /tmp/reads"].map(|it| self.machine.sh(it));
        let mut later_reads = reads.lines().skip(halfway.lines().count());
        assert!(
            !later_reads.any(|host| quick.lines().any(|it| it == host)),
            "a finished host was read again: {reads}"
        );
        assert!(
            reads.lines().count() <= usize::from(HOSTS) + in_flight,
            "{reads}"
        );
    }
}
