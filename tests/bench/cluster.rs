//! Runs through real controllers and agents. All share the machine's cores with the hosts.

use muster_lab::state::{file, guarded};
use muster_lab::{Cluster, Lab, Machine, State, eventually};

use crate::measure::{compare, seconds, summarise};

fn state_of_files(machine: &Machine<'_>, hosts: u16, files: usize) -> State {
    machine.sh(&format!("mkdir -p /srv/f; for n in $(seq {files}); do echo $n >/srv/f/$n; done"));
    let mut state = State::default();
    for host in machine.hosts("h", hosts) {
        (1..=files)
            .for_each(|n| _ = state.add(&host, &format!("f{n}"), file(&format!("/srv/f/{n}"), &format!("{n}\n"))));
    }
    state
}

/// Saves `state`, reads it once to warm the connections, and returns a timer of further runs.
fn warm_timer<'a>(lab: &Lab, cluster: &'a Cluster<'_>, state: &State) -> impl Fn() -> f64 + use<'a> {
    let name = format!("{}.tfstate", lab.number());
    lab.append(&name, &state.to_json().to_string());
    let time = move || seconds(|| _ = cluster.run(&format!("drift {name}")).assert_ok().assert_says("the hosts match"));
    time();
    time
}

/// 500 hosts on warm connections, with the agent 150 ms from the controller each way, and next to it.
pub(crate) fn latency(lab: &Lab) {
    let site = lab.network();
    let state = state_of_files(&lab.machine().inside(&site).start(), 500, 5);
    let clusters = [150, 0].map(|delay_ms| {
        let cluster = lab.cluster(1, "");
        let (relay, program) = (format!("{}:{}", site.gateway, lab.port()), std::env::current_exe().unwrap());
        // The relay is the agent's only way to the controller.
        lab.sh(&format!("{} ip route add unreachable {}", site.wrapper().join(" "), cluster.controllers[0].1.address));
        lab.sh(&format!("{} --relay {relay} {} {delay_ms} >/dev/null 2>&1 &", program.display(), cluster.address(0)));
        (cluster.agent(&format!("agent{delay_ms}"), Some(&site), "", &format!("--controller {relay}")), cluster)
    });
    let [far, near] = clusters.each_ref().map(|(_, cluster)| warm_timer(lab, cluster, &state));
    compare(5, "s", [("150 ms each way", &far), ("no delay", &near)]);
}

/// From `kill -9` of the leader until a host is read that only a new leader can have assigned.
pub(crate) fn failover(lab: &Lab) {
    const HELD_BY_THE_AGENT: usize = 8;
    let (mut cluster, machine) = (lab.cluster(3, ""), lab.machine().start());
    let _agent = cluster.agent("a", None, "", "--allow guards --parallelism 4");
    let state = State::of(&machine.hosts("h", 60), "mark", &guarded("unless", "echo >>/tmp/reads; sleep 0.1"));
    let reads = || machine.sh("cat /tmp/reads 2>/dev/null | wc -l").parse::<usize>().unwrap();
    let mut measure = || {
        let (leader, before) = (cluster.leader(), reads());
        let run = cluster.start_drift(&state, "");
        eventually("the run is under way", || reads() > before + 10);
        let pause = seconds(|| {
            cluster.controllers[leader].0.kill();
            let at_death = reads();
            eventually("work resumes", || reads() > at_death + HELD_BY_THE_AGENT);
        });
        run().assert_clean(60);
        cluster.controllers[leader].0.start();
        cluster.wait_for("controllers", &cluster.controllers[leader].0.name, |it| it["lag"] == 0);
        pause
    };
    summarise("until work resumes", "s", (0..7).map(|_| measure()).collect());
}

/// 100,000 steps on 500 hosts with warm connections.
pub(crate) fn replication(lab: &Lab) {
    let machine = lab.machine().start();
    let (state, small) = (state_of_files(&machine, 500, 200), &state_of_files(&machine, 1, 1));
    let clusters = [3, 1].map(|size| {
        let cluster = lab.cluster(size, "--keep-runs 1");
        (cluster.agent(&format!("agent{size}"), None, "", ""), cluster)
    });
    // A small run in between expires the large one, whose manifest must then be replicated again.
    let [three, one] = clusters.each_ref().map(|(_, cluster)| {
        let time = warm_timer(lab, cluster, &state);
        move || {
            cluster.drift(small, "").assert_clean(1);
            eventually("the large run has expired", || cluster.json("runs").as_array().unwrap().len() == 1);
            time()
        }
    });
    compare(3, "s", [("three controllers", &three), ("one controller", &one)]);
}
