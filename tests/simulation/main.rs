//! A whole cluster in one thread, from a seed: the real controllers and agents, on a simulated network and with
//! simulated clocks and hosts. `tests/simulate` runs it at length, and docs/testing.md describes it.

mod faults;
mod fleet;
mod machine;
mod members;
mod receiver;
mod scenario;
mod user;

use std::process::{Command, Output};
use std::sync::Mutex;

const TEST: &str = "the_cluster_keeps_its_promises_through_any_faults";
const DEFAULT_SEEDS: u64 = 24;
/// It stops after this many.
const DEFAULT_FAILURES: u64 = 5;

fn number_in(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(
        text.parse()
            .unwrap_or_else(|_| panic!("{variable} must be a number")),
    )
}

/// A seed has a process to itself, since it takes over the clock and the random numbers.
fn run_apart(seed: u64) -> Output {
    Command::new(std::env::current_exe().unwrap())
        .args(["--exact", TEST, "--nocapture"])
        .env("MUSTER_SEED", seed.to_string())
        .env("RAYON_NUM_THREADS", "1")
        .output()
        .unwrap()
}

#[test]
fn the_cluster_keeps_its_promises_through_any_faults() {
    if let Some(seed) = number_in("MUSTER_SEED") {
        return scenario::play(seed);
    }
    let first = number_in("MUSTER_FIRST_SEED").unwrap_or(0);
    let count = number_in("MUSTER_SEEDS").unwrap_or(DEFAULT_SEEDS);
    let (seeds, failures) = (Mutex::new(first..first + count), Mutex::new(Vec::new()));
    let most_failures = number_in("MUSTER_FAILURES").unwrap_or(DEFAULT_FAILURES) as usize;
    let next_seed = || {
        let goes_on = failures.lock().unwrap().len() < most_failures;
        seeds.lock().unwrap().next().filter(|_| goes_on)
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    let output = run_apart(seed);
                    if !output.status.success() {
                        println!(
                            "seed {seed}: {}",
                            String::from_utf8_lossy(&output.stderr).trim()
                        );
                        failures.lock().unwrap().push(seed);
                    } else if (seed + 1) % 500 == 0 {
                        println!("seed {seed} holds");
                    }
                }
            });
        }
    });
    let failures = failures.into_inner().unwrap();
    assert!(
        failures.is_empty(),
        "seeds {failures:?} fail. `tests/simulate --seed N` shows one's log"
    );
}

#[test]
fn a_seed_plays_the_same_each_time() {
    let [first, second] = [(); 2].map(|()| {
        let output = String::from_utf8(run_apart(1).stdout).unwrap();
        Vec::from_iter(
            output
                .lines()
                .filter(|line| line.contains(scenario::STORY))
                .map(str::to_owned),
        )
    });
    assert!(first.len() > 20, "{first:?}");
    assert_eq!(first, second);
}
