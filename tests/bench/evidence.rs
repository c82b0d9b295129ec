//! What asking why costs: on a host as its logs grow, and in the command as a fleet upgrades.

use muster_drift::Outcomes;
use muster_lab::Lab;
use muster_proto::{
    Change, Job, JobResult, Manifest, Provenance, Shape, Step, StepResult, Tie, Trace, Verdict,
};
use serde_json::{Value, json};

use crate::baselines::{kibibytes_on_the_wire, record, watch_trees};
use crate::measure::{Row, Target, medians, seconds};

/// Every line is one that could be a lead, which is the most work.
const FILL_LOGS: &str = r#"cd /var/log; time=$(date -d @$(stat -c %Z /srv/conf) '+%F %T')
fill() { seq 99999999 | sed "s|.*|$time $2|" | head -c "$size" >"$1"; }
fill auth.log 'lab sudo: ops : PWD=/ ; USER=root ; COMMAND=/bin/echo &'
fill dpkg.log 'upgrade package&:all 1 2'"#;

pub(crate) fn growing_logs(lab: &Lab) -> Vec<Row> {
    watch_trees(lab, &["/srv"]);
    let _machines = [
        ("clean", ""),
        ("small", ""),
        ("full", "10M"),
        ("huge", "1G"),
    ]
    .map(|(name, size)| {
        let machines = [lab.machine().setup("touch /srv/conf").start()];
        record(lab, &machines, name);
        if name != "clean" {
            machines[0].sh("echo more >/srv/conf");
        }
        if !size.is_empty() {
            machines[0].sh(&format!("size={size}; {FILL_LOGS}"));
        }
        machines
    });
    let check = |name: &str, words: &str| {
        seconds(|| _ = lab.run(&format!("drift {name}")).assert_says(words))
    };
    let [clean, small, full, huge] = medians(
        9,
        [
            ("clean", &|| check("clean", "No drift")),
            ("drifted", &|| check("small", "changed at")),
            ("drifted, logs of 10 MiB", &|| check("full", "ops ran")),
            ("drifted, logs of 1 GiB", &|| check("huge", "ops ran")),
        ],
    );
    let [clean_bytes, huge_bytes] =
        ["drift clean", "drift huge"].map(|it| kibibytes_on_the_wire(lab, it));
    let [few, many] = [1_000, 10_000].map(patch_day);
    let judge = |(manifest, results): &(Manifest, Vec<JobResult>)| {
        seconds(|| {
            assert!(
                Outcomes::assemble(manifest, results)
                    .differences()
                    .all(|it| it.is_of_upgrade())
            )
        })
    };
    vec![
        Row::ratio(
            "One changed file, against a clean host",
            [small, clean],
            Target::None,
        ),
        Row::ratio(
            "Two logs of 1 GiB, against 10 MiB",
            [huge, full],
            Target::AtMost(1.2),
        ),
        Row::new(
            "On the wire with those logs, beyond a clean check",
            format!("{huge_bytes:.1} KiB against {clean_bytes:.1} KiB"),
            huge_bytes - clean_bytes,
            " KiB",
            Target::None,
        ),
        Row::ratio(
            "Judging an upgrade of 100 files on 10,000 simulated hosts, against 1,000",
            medians(
                5,
                [
                    ("10,000 hosts", &|| judge(&many)),
                    ("1,000 hosts", &|| judge(&few)),
                ],
            ),
            Target::AtMost(12.0),
        ),
    ]
}

fn patch_day(hosts: u32) -> (Manifest, Vec<JobResult>) {
    let package = |version: u32| json!({"app": {"installed_version": version.to_string()}});
    let files = |version: u32| {
        let file = |number| {
            (
                format!("/usr/lib/app/{number}"),
                json!({"uid": 0, "sha256": format!("{version}{number:063}")}),
            )
        };
        Value::from_iter((0..100).map(file))
    };
    let answers = [package(2), files(2)].map(|found| {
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
    });
    let job = |host: u32| {
        let step = |(attributes, kind): (u32, &str)| Step {
            address: format!("{kind}.all[\"{host}\"]").into(),
            host: host.to_string().into(),
            attributes,
            shape: Shape {
                kind: kind.into(),
                ..Shape::default()
            }
            .into(),
        };
        Job {
            steps: [(0, "muster_packages"), (1, "muster_glob")]
                .map(step)
                .into(),
            ..Job::default()
        }
    };
    let manifest = Manifest {
        attribute_sets: [package(1), files(1)]
            .map(|it| json!({"pattern": "*", "entries": it}).to_string())
            .into(),
        jobs: (0..hosts).map(job).collect(),
        ..Manifest::default()
    };
    let result = |job| JobResult {
        job,
        steps: answers.to_vec(),
        ..JobResult::default()
    };
    (manifest, (0..hosts).map(result).collect())
}
