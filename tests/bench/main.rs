//! Benchmarks in the lab, printed as one table. Whatever a row compares is measured in turn, in the same run.
//!
//! `tests/benchmark` runs all; `tests/benchmark NAME...` those with these names.
//! `MUSTER_BINARY` is the absolute path of another build to measure.

mod baselines;
mod central;
mod cluster;
mod evidence;
mod fleet;
mod floor;
mod hosts;
mod links;
mod measure;
mod peers;
mod relay;
mod scale;
#[path = "../demo/server.rs"]
mod server;
mod simulated;

use muster_lab::Lab;

use measure::Row;

type Benchmark = fn(&Lab) -> Vec<Row>;

const BENCHMARKS: [(&str, Benchmark); 20] = [
    ("script", peers::script),
    ("cpu", peers::cpu),
    ("peers", peers::pyinfra_and_ansible),
    ("steps", hosts::more_steps),
    ("bastion", links::bastion),
    ("far-controller", links::far_controller),
    ("round-trips", links::round_trips),
    ("black-holes", hosts::black_holes),
    ("connections", hosts::connections),
    ("failing", scale::failing_at_once),
    ("scale", scale::two_million_instances),
    ("aide", baselines::against_aide),
    ("like-hosts", baselines::like_hosts),
    ("entries", baselines::more_entries),
    ("recording", baselines::recording),
    ("evidence", evidence::growing_logs),
    ("project", central::three_controllers),
    ("history", central::year_of_history),
    ("failover", cluster::failover),
    ("replication", cluster::replication),
];

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        // The lab's own programs, which must run on its network.
        ["--relay", listen, target, delay_ms] => {
            relay::serve(listen, target, delay_ms.parse().unwrap())
        }
        ["--floor", port, mode] => floor::serve(port.parse().unwrap(), mode == "warm"),
        ["--hosts"] => simulated::hosts(),
        ["--agents", ref tokens @ ..] => simulated::agents(tokens),
        ["--fleet-agents", ref tokens @ ..] => central::agents(tokens),
        ["--recording-agent", token] => simulated::recording_agent(token),
        // `cargo test --all-targets` starts benchmarks too, but without this flag.
        ref words if words.contains(&"--bench") => run(&Vec::from_iter(
            words.iter().copied().filter(|it| *it != "--bench"),
        )),
        _ => {}
    }
}

fn run(names: &[&str]) {
    let known = BENCHMARKS.map(|(name, _)| name);
    assert!(
        names.iter().all(|name| known.contains(name)),
        "the benchmarks are {}",
        known.join(", ")
    );
    let other_build = std::env::var_os("MUSTER_BINARY");
    if other_build.is_some() {
        muster_lab::schema::excuse_other_build();
    }
    let binary = other_build.unwrap_or(env!("CARGO_BIN_EXE_muster").into());
    let mut rows = Vec::new();
    for (name, benchmark) in BENCHMARKS
        .iter()
        .filter(|(name, _)| names.is_empty() || names.contains(name))
    {
        eprintln!("{name}");
        rows.extend(
            benchmark(&Lab::new(&binary))
                .into_iter()
                .inspect(|row| eprintln!("  {row}")),
        );
    }
    println!("\n| Case | Measured | Result | Target | Met |\n| --- | --- | ---: | ---: | --- |");
    rows.iter().for_each(|row| println!("{row}"));
}

/// Starts this program in the lab, through `wrapper`. It ends with the lab.
fn start_own(lab: &Lab, wrapper: &[&str], arguments: &str) {
    let program = std::env::current_exe().unwrap();
    lab.sh(&format!(
        "ulimit -n $(ulimit -Hn); {} '{}' {arguments} >>own.log 2>&1 &",
        wrapper.join(" "),
        program.display()
    ));
}
