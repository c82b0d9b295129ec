//! Benchmarks in the lab. Each is a ratio of two things measured in turn, in the same run.
//!
//! `cargo bench` runs all; `cargo bench -- NAME` those whose name contains NAME.

mod fleet;
mod measure;
mod state_size;

use muster_lab::Lab;

const BENCHMARKS: [(&str, fn(&Lab)); 3] =
    [("openssh", fleet::against_openssh), ("dead-hosts", fleet::dead_hosts), ("state-size", state_size::growth)];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    // `cargo test --all-targets` starts benchmarks too, but without this flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return;
    }
    let filter = arguments.iter().find(|argument| !argument.starts_with('-'));
    for (name, benchmark) in BENCHMARKS {
        if filter.is_none_or(|filter| name.contains(filter.as_str())) {
            println!("\n{name}");
            benchmark(&Lab::new(env!("CARGO_BIN_EXE_muster")));
        }
    }
}
