//! What replication costs, and how long a failover takes.

use std::time::{Duration, Instant};

use muster_lab::state::{file, guarded};
use muster_lab::{Cluster, Lab, Machine, State, eventually};

use crate::measure::{Row, Target, median, medians, seconds};

fn state_of_files(machine: &Machine<'_>, hosts: u16, files: usize) -> State {
    machine.sh(&format!(
        "mkdir -p /srv/f; for n in $(seq {files}); do echo $n >/srv/f/$n; done"
    ));
    let mut state = State::default();
    for host in machine.hosts("h", hosts) {
        (1..=files).for_each(|n| {
            _ = state.add(
                &host,
                &format!("f{n}"),
                file(&format!("/srv/f/{n}"), &format!("{n}\n")),
            )
        });
    }
    state
}

/// Saves `state`, reads it once to warm the connections, and returns a timer of further runs.
fn warm_timer<'a>(
    lab: &Lab,
    cluster: &'a Cluster<'_>,
    state: &State,
) -> impl Fn() -> f64 + use<'a> {
    let name = format!("{}.tfstate", lab.number());
    lab.append(&name, &state.to_json().to_string());
    let time = move || {
        seconds(|| {
            _ = cluster
                .run(&format!("drift {name}"))
                .assert_ok()
                .assert_says("the hosts match")
        })
    };
    time();
    time
}

pub(crate) fn failover(lab: &Lab) -> Vec<Row> {
    let [near, far] =
        [Duration::ZERO, Duration::from_millis(600)].map(|apart| failover_seconds(lab, apart));
    vec![
        Row::new(
            "From `kill -9` of the leader until work resumes",
            String::new(),
            near,
            " s",
            Target::None,
        ),
        Row::new(
            "The same 600 ms apart with 1% loss, against near",
            format!("{far:.1} s, {near:.1} s"),
            far / near,
            "x",
            Target::None,
        ),
    ]
}

/// From `kill -9` of the leader until a host is read that only a new leader can have assigned.
fn failover_seconds(lab: &Lab, round_trip: Duration) -> f64 {
    const HELD_BY_THE_AGENT: usize = 8;
    let (mut cluster, machine) = (lab.cluster(3, ""), lab.machine().start());
    if !round_trip.is_zero() {
        let networks = Vec::from_iter(cluster.controllers.iter().map(|(_, network)| network));
        lab.separate(&networks, round_trip, 0.01);
    }
    let _agent = cluster.agent(
        &format!("a{}", lab.number()),
        None,
        "",
        "--allow guards --parallelism 4",
    );
    let state = State::of(
        &machine.hosts("h", 60),
        "mark",
        &guarded("unless", "echo >>/tmp/reads; sleep 0.1"),
    );
    let reads = || {
        machine
            .sh("cat /tmp/reads 2>/dev/null | wc -l")
            .parse::<usize>()
            .unwrap()
    };
    let mut measure = || {
        let (leader, before) = (cluster.leader(), reads());
        let run = cluster.start_drift(&state, "");
        eventually("the run is under way", || reads() > before + 10);
        let killed = Instant::now();
        cluster.controllers[leader].0.kill();
        let at_death = reads();
        eventually("work resumes", || reads() > at_death + HELD_BY_THE_AGENT);
        let pause = killed.elapsed().as_secs_f64();
        run().assert_clean(60);
        cluster.controllers[leader].0.start();
        cluster.wait_for("controllers", &cluster.controllers[leader].0.name, |it| {
            it["lag"] == 0
        });
        pause
    };
    median("until work resumes", (0..7).map(|_| measure()).collect())
}

/// 100,000 steps on 500 hosts with warm connections.
pub(crate) fn replication(lab: &Lab) -> Vec<Row> {
    let machine = lab.machine().start();
    let (state, small) = (
        state_of_files(&machine, 500, 200),
        &state_of_files(&machine, 1, 1),
    );
    let clusters = [3, 1].map(|size| {
        let cluster = lab.cluster(size, "--keep-runs 1");
        (
            cluster.agent(&format!("agent{size}"), None, "", ""),
            cluster,
        )
    });
    // A small run in between expires the large one, whose manifest must then be replicated again.
    let [three, one] = clusters.each_ref().map(|(_, cluster)| {
        let time = warm_timer(lab, cluster, &state);
        move || {
            cluster.drift(small, "").assert_clean(1);
            eventually("the large run has expired", || {
                cluster.json("runs").as_array().unwrap().len() == 1
            });
            time()
        }
    });
    let times = medians(3, [("three controllers", &three), ("one controller", &one)]);
    vec![Row::ratio(
        "100,000 steps on 500 warm hosts: three controllers against one",
        times,
        Target::None,
    )]
}
