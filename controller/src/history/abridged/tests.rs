use muster_proto::{
    Change, CheckSummary, Job, Provenance, Reason, SettledStep, Shape, Step, StepResult, Tie,
    Trace, Unread, Verdict,
};
use serde_json::{Value, json};

use super::*;
use crate::history::{Reading, advance};

const HOSTS: u32 = 600;

fn package(version: u32) -> Value {
    json!({"app": {"installed_version": version.to_string()}})
}

fn file(content: u32) -> Value {
    json!({"/usr/lib/app": {"uid": 0, "sha256": format!("{content:064}")}})
}

fn changed_to(found: Value) -> StepResult {
    let trace = |name: &String| Trace {
        element: name.clone(),
        provenance: Some(Provenance::new("app", Tie::Vouched)),
        ..Trace::default()
    };
    StepResult {
        traces: found.as_object().unwrap().keys().map(trace).collect(),
        changes: vec![Change {
            attribute: "entries".into(),
            after: Some(found.to_string()),
            is_patch: true,
        }],
        ..Verdict::Changed.into()
    }
}

/// Hosts that were recorded with version 1 or 2 of a package, and with one of several files. A few are odd.
fn fleet(random: &mut fastrand::Rng) -> Manifest {
    let sets = [package(1), file(1)].map(|it| json!({"pattern": "*", "entries": it}).to_string());
    let mut manifest = Manifest {
        attribute_sets: sets.into(),
        ..Manifest::default()
    };
    for host in 0..HOSTS {
        let step = |kind: &str, attributes, own: Value| Step {
            address: format!("{kind}.all[\"{host}\"]").into(),
            host: host.to_string().into(),
            attributes,
            shape: Shape {
                kind: kind.into(),
                patch: json!({"entries": own}).to_string(),
                ..Shape::default()
            }
            .into(),
        };
        let packages = step("muster_packages", 0, package(random.u32(1..=2)));
        let mut steps = vec![packages, step("muster_glob", 1, file(random.u32(1..=3)))];
        match random.u8(..20) {
            0 => manifest.jobs.push(Job {
                steps: steps.split_off(1),
                ..Job::default()
            }),
            1 => manifest.settled.push(SettledStep {
                step: steps.pop(),
                result: Some(Unread::new(Reason::NotRecorded, "", "").into()),
            }),
            _ => {}
        }
        manifest.jobs.push(Job {
            steps,
            ..Job::default()
        });
    }
    manifest
}

/// Some hosts upgrade, and some are not read.
fn results(manifest: &Manifest, random: &mut fastrand::Rng) -> Vec<JobResult> {
    let upgraded =
        |step: &Step| changed_to([package(2), file(2)][step.attributes as usize].clone());
    let result = |(job, Job { steps, .. }): (u32, &Job)| match random.u8(..20) {
        0 => None,
        1 => Some(JobResult {
            job,
            steps: steps.iter().map(upgraded).collect(),
            ..JobResult::default()
        }),
        _ => Some(JobResult {
            job,
            is_unchanged: true,
            ..JobResult::default()
        }),
    };
    (0..).zip(&manifest.jobs).filter_map(result).collect()
}

#[test]
fn a_run_is_judged_as_with_all_its_steps() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let manifest = fleet(&mut random);
        let mut history = History::default();
        for ended_ms in 1..4 {
            let results = results(&manifest, &mut random);
            let abridged = Abridged::of(manifest.clone().into(), &results, &history);
            let whole = Abridged::of(manifest.clone().into(), &[], &history);
            assert!(abridged.omitted.len() > 100 && whole.omitted.is_empty());

            let [after, expected] = [abridged, whole].map(|steps| {
                let reading = Reading {
                    steps: &steps,
                    results: &results,
                    is_complete: true,
                    omits_readers: false,
                    recorded: None,
                };
                let summary = CheckSummary {
                    ended_ms,
                    ..CheckSummary::default()
                };
                advance(&history, summary, Some(&reading), None)
            });
            assert!(after == expected, "seed {seed}, check {ended_ms}");
            let records = after.hosts.iter().flat_map(|host| &host.differences);
            let mut votes =
                records.filter_map(|record| record.evidence.as_ref()?.provenance.as_ref());
            assert!(votes.any(|vote| vote.peers > 50), "no host was compared");
            history = after;
        }
    }
}
