//! `apply`, killed.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use muster_lab::{Lab, Process};

use super::{STATE, drifted, read, shell, write};
use crate::lab;

/// The state before and after the plan `p`.
fn prepare(lab: &Lab, padding: usize) -> [String; 2] {
    let mut state = drifted(&lab.machine().start()).to_json();
    state["zz_padding"] = "x".repeat(padding).into();
    write(lab, STATE, &state);
    lab.run("plan --out p").assert_ok();
    [state.to_string(), lab.run("apply p --state-out -").stdout]
}

/// Whether the new state is in place. If it is not, whatever was left behind must not hinder another try.
#[track_caller]
fn is_applied(lab: &Lab, [before, after]: &[String; 2]) -> bool {
    let is_applied = read(lab, STATE) == *after;
    if !is_applied {
        assert!(read(lab, STATE) == *before, "the state is damaged");
        lab.run("apply p").assert_ok();
    }
    assert!(read(lab, STATE) == *after && read(lab, "terraform.tfstate.backup") == *before);
    write(lab, STATE, before);
    lab.sh("rm terraform.tfstate.backup");
    is_applied
}

#[test]
#[ignore = "needs the lab"]
fn a_kill_or_a_full_disk_at_any_write_leaves_a_whole_state() {
    let lab = lab();
    let states = prepare(&lab, 0);
    for fault in ["signal=KILL", "error=ENOSPC"] {
        let mut outcomes = Vec::new();
        for call in [
            "pwrite64",
            "fsync",
            "ftruncate",
            "?rename,?renameat,?renameat2",
            "?link,?linkat",
        ] {
            let is_interrupted = |number: &u32| {
                let command = format!(
                    "strace -o trace -e 'inject={call}:{fault}:when={number}' muster apply p"
                );
                let has_failed = shell(&lab, &command).code != 0;
                let is_interrupted = has_failed || read(&lab, "trace").contains("(INJECTED)");
                if is_interrupted {
                    outcomes.push((has_failed, is_applied(&lab, &states)));
                } else {
                    assert!(is_applied(&lab, &states));
                }
                is_interrupted
            };
            assert!(
                (1..20).contains(&(1..=20).take_while(is_interrupted).count()),
                "{call}"
            );
        }
        // One that is killed cannot say what it has done. One that lives must.
        let late = (fault == "signal=KILL", true);
        assert_eq!(BTreeSet::from_iter(outcomes), [(true, false), late].into());
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_kill_at_a_random_time_leaves_a_whole_state() {
    let lab = lab();
    let states = prepare(&lab, 500_000);
    let started = Instant::now();
    lab.run("apply p").assert_ok();
    let (duration, mut random) = (started.elapsed(), fastrand::Rng::with_seed(1));
    assert!(is_applied(&lab, &states));
    for _ in 0..30 {
        let apply = Process::start(lab.muster(&[]).args(["apply", "p"]));
        std::thread::sleep(Duration::mul_f64(duration, random.f64()));
        drop(apply);
        is_applied(&lab, &states);
    }
}
