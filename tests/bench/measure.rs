//! Timing contenders in turn, and the rows of the table.

use std::fmt;
use std::time::{Duration, Instant};

/// Starts once the machine is quiet: hosts go on closing one reader's sessions after it has exited.
pub(crate) fn seconds(work: impl FnOnce()) -> f64 {
    wait_for_quiet();
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// How long all cores together have been busy, and idle, in seconds.
pub(crate) fn core_seconds() -> [f64; 2] {
    let counters = std::fs::read_to_string("/proc/stat").unwrap();
    let mut seconds = counters
        .split_whitespace()
        .skip(1)
        .map(|hundredths| hundredths.parse::<f64>().unwrap() / 100.0);
    [seconds.by_ref().take(3).sum(), seconds.next().unwrap()]
}

/// How long all cores are busy for `work`, and for what hosts do after it.
pub(crate) fn busy_seconds(work: impl FnOnce() -> f64) -> f64 {
    wait_for_quiet();
    let [before, _] = core_seconds();
    work();
    wait_for_quiet();
    core_seconds()[0] - before
}

/// The CPU time that a running process has had, without that of its children.
pub(crate) fn process_seconds(process: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let after_name = status.rsplit(')').next().unwrap().split_whitespace();
    let user_and_system = after_name.skip(11).take(2);
    user_and_system
        .map(|hundredths| hundredths.parse::<f64>().unwrap() / 100.0)
        .sum()
}

fn wait_for_quiet() {
    let is_quiet = |_| {
        let [before, _] = core_seconds();
        std::thread::sleep(Duration::from_millis(200));
        core_seconds()[0] - before < 0.065
    };
    if !(0..150).any(is_quiet) {
        eprintln!("  Something else keeps this machine busy, which spoils the next reading.");
    }
}

/// Takes `runs` readings of each, or `MUSTER_BENCH_RUNS`, in turn, and returns their medians.
pub(crate) fn medians<const N: usize>(
    runs: usize,
    contenders: [(&str, &dyn Fn() -> f64); N],
) -> [f64; N] {
    let runs = std::env::var("MUSTER_BENCH_RUNS").map_or(runs, |runs| runs.parse().unwrap());
    let readings = Vec::from_iter((0..runs).map(|_| contenders.map(|(_, measure)| measure())));
    std::array::from_fn(|side| {
        median(
            contenders[side].0,
            readings.iter().map(|round| round[side]).collect(),
        )
    })
}

/// Also prints the range.
pub(crate) fn median(name: &str, mut readings: Vec<f64>) -> f64 {
    readings.sort_by(f64::total_cmp);
    let (runs, median) = (readings.len(), readings[readings.len() / 2]);
    eprintln!(
        "  {name:<36} {median:8.2}  ({:.2} to {:.2}, {runs} runs)",
        readings[0],
        readings[runs - 1]
    );
    median
}

/// The most memory that a running process has had, in MB.
pub(crate) fn peak_memory(process: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    kibibytes.unwrap().parse::<f64>().unwrap() * 1.024e-3
}

#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

pub(crate) struct Row {
    case: String,
    measured: String,
    result: f64,
    unit: &'static str,
    target: Target,
}

impl Row {
    pub(crate) fn new(
        case: &str,
        measured: String,
        result: f64,
        unit: &'static str,
        target: Target,
    ) -> Self {
        Self {
            case: case.to_owned(),
            measured,
            result,
            unit,
            target,
        }
    }

    /// How many times as large the first is as the second.
    pub(crate) fn megabytes(case: &str, [first, second]: [f64; 2], most: f64) -> Self {
        Self::new(
            case,
            format!("{first:.0} MB against {second:.0} MB"),
            first / second,
            "x",
            Target::AtMost(most),
        )
    }

    /// How many times as long the first took as the second.
    pub(crate) fn ratio(case: &str, [first, second]: [f64; 2], target: Target) -> Self {
        Self::new(
            case,
            format!("{first:.2} s against {second:.2} s"),
            first / second,
            "x",
            target,
        )
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            case,
            measured,
            result,
            unit,
            target,
        } = self;
        let verdict = |is_met| if is_met { "yes" } else { "**no**" };
        let (target, is_met) = match *target {
            Target::AtLeast(least) => {
                (format!("at least {least}{unit}"), verdict(*result >= least))
            }
            Target::AtMost(most) => (format!("at most {most}{unit}"), verdict(*result <= most)),
            Target::None => (String::new(), ""),
        };
        let digits = if *result < 10.0 {
            2
        } else {
            usize::from(*result < 100.0)
        };
        write!(
            f,
            "| {case} | {measured} | {result:.digits$}{unit} | {target} | {is_met} |"
        )
    }
}
