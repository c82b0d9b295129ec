//! Timing two contenders in turn.

use std::time::Instant;

pub(crate) fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// Takes `runs` readings of each, alternating, and prints their medians and how those relate.
pub(crate) fn compare(runs: usize, unit: &str, contenders: [(&str, &dyn Fn() -> f64); 2]) {
    let readings: Vec<[f64; 2]> = (0..runs).map(|_| contenders.map(|(_, measure)| measure())).collect();
    let medians =
        [0, 1].map(|side| summarise(contenders[side].0, unit, readings.iter().map(|pair| pair[side]).collect()));
    println!("  ratio {:.2}, difference {:+.2} {unit}", medians[0] / medians[1], medians[0] - medians[1]);
}

/// Prints the median and the range, and returns the median.
pub(crate) fn summarise(name: &str, unit: &str, mut readings: Vec<f64>) -> f64 {
    readings.sort_by(f64::total_cmp);
    let (runs, median) = (readings.len(), readings[readings.len() / 2]);
    println!("  {name:<44} {median:8.2} {unit}  ({:.2} to {:.2}, {runs} runs)", readings[0], readings[runs - 1]);
    median
}
