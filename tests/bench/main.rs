//! Benchmarks in the lab. Each is a ratio of two things measured in turn, in the same run.
//!
//! `cargo bench` runs all; `cargo bench -- NAME` those whose name contains NAME.
//! `MUSTER_BINARY` is the absolute path of another build to measure.

mod cluster;
mod fleet;
mod measure;
mod relay;
mod state_size;

use muster_lab::Lab;

type Benchmark = fn(&Lab);

const BENCHMARKS: [(&str, Benchmark); 6] = [
    ("openssh", fleet::against_openssh),
    ("dead-hosts", fleet::dead_hosts),
    ("state-size", state_size::growth),
    ("latency", cluster::latency),
    ("failover", cluster::failover),
    ("replication", cluster::replication),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [flag, port, target, delay_ms] = arguments.as_slice()
        && flag == "--relay"
    {
        return relay::serve(port, target, delay_ms.parse().unwrap());
    }
    // `cargo test --all-targets` starts benchmarks too, but without this flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return;
    }
    let filter = arguments.iter().find(|argument| !argument.starts_with('-'));
    for (name, benchmark) in BENCHMARKS {
        if filter.is_none_or(|filter| name.contains(filter.as_str())) {
            println!("\n{name}");
            benchmark(&Lab::new(std::env::var_os("MUSTER_BINARY").unwrap_or(env!("CARGO_BIN_EXE_muster").into())));
        }
    }
}
