//! What stays on record, and what a report makes of it.

use muster_proto::{DriftStatus, Period, ReportFormat, Verdict};
use prost::Message;
use serde_json::{Value, json};

use super::{Answer, HOUR_MS, Project, changed, silent};
use crate::history::report::Report;
use crate::history::{Histories, Opened};
use muster_drift::waiver::Waivers;

const DAY_MS: i64 = 24 * HOUR_MS;

fn clean(host: usize) -> Answer {
    (host, json!({"size": 0}), Verdict::Unchanged.into())
}

fn drifted(host: usize, size: i64) -> Answer {
    (host, json!({"size": 0}), changed("size", size))
}

fn down(host: usize) -> Answer {
    (host, json!({"size": 0}), silent())
}

fn report(project: &Project, start_ms: i64, end_ms: i64) -> Value {
    let Opened {
        history, journal, ..
    } = project.open();
    let report = Report::new(
        "p",
        &history,
        &journal,
        Period { start_ms, end_ms },
        project.now_ms,
    )
    .unwrap();
    serde_json::from_slice(&report.to_bytes(ReportFormat::Json)).unwrap()
}

#[test]
fn nothing_is_dropped_for_400_days_and_memory_does_not_grow() {
    let mut project = Project::default();
    let mut sizes = Vec::new();
    let mut day = |project: &mut Project| {
        project.now_ms += DAY_MS - 3 * HOUR_MS;
        for answer in [drifted(0, project.now_ms), down(0), clean(0)] {
            project.check(Some(vec![answer]), false);
        }
        sizes.push(project.history.encoded_len());
    };
    for _ in 0..400 {
        day(&mut project);
    }
    let whole = project.whole();
    let host = &whole.hosts[0];
    assert_eq!(
        [
            host.past.len(),
            host.past_gaps.len(),
            host.verdicts.len(),
            whole.causes.len()
        ],
        [400, 400, 1200, 400]
    );
    assert!(
        host.past
            .iter()
            .all(|it| it.status() == DriftStatus::Resolved)
    );
    assert!(host.past.is_sorted_by_key(|it| it.ended_ms));
    assert_eq!(
        project
            .open()
            .journal
            .latest_checks(usize::MAX)
            .unwrap()
            .len(),
        1200
    );

    // A controller that starts now builds the same index.
    project.histories = Histories::default();
    assert_eq!(project.whole(), whole);

    for _ in 0..200 {
        day(&mut project);
    }
    let kept_days = project.whole().hosts[0].past.len();
    assert!((400..480).contains(&kept_days), "{kept_days}");
    assert_eq!(project.open().journal.ended_causes().count(), kept_days);
    assert!(sizes[599] < sizes[100] * 11 / 10, "{sizes:?}");
}

#[test]
fn a_clock_that_jumps_ahead_drops_nothing() {
    let mut project = Project::default();
    for answer in [drifted(0, 1), clean(0)] {
        project.check(Some(vec![answer]), false);
    }
    project.now_ms += 3000 * DAY_MS;
    for size in 0..48 {
        project.check(Some(vec![drifted(0, size)]), false);
    }
    assert_eq!(project.whole().hosts[0].past[0].first_seen_ms, HOUR_MS);
}

#[test]
fn a_change_on_one_host_of_many_stores_a_part_or_two() {
    let mut project = Project::default();
    let fleet = |drifting: usize| {
        Vec::from_iter((0..3000).map(|host| {
            if host < drifting {
                drifted(host, 1)
            } else {
                clean(host)
            }
        }))
    };
    let parts = [50, 50, 51, 51].map(|drifting| {
        project.check(Some(fleet(drifting)), false);
        project.parts_stored
    });
    assert_eq!(parts, [32, 0, 1, 0]);
}

/// Check N ends at hour N.
#[test]
fn a_report_tells_how_things_stood_at_the_end_of_its_period() {
    let waiver = "[[waiver]]\nstep = '*'\nhosts = 'h3'\nowner = 'ana'\nreason = 'a test'\nexpires = 1970-01-01T06:30:00Z\naccept.size = 3";
    let mut project = Project {
        waivers: Waivers::parse(waiver).unwrap(),
        ..Project::default()
    };
    let accepted = (1, json!({"size": 2}), Verdict::Unchanged.into());
    for answers in [
        Some(vec![drifted(0, 1), clean(1), down(2), clean(3)]),
        Some(vec![drifted(0, 1), drifted(1, 2), down(2), clean(3)]),
        Some(vec![clean(0), drifted(1, 2), down(2), drifted(3, 3)]),
        None,
        Some(vec![
            down(0),
            drifted(1, 2),
            down(2),
            drifted(3, 3),
            clean(4),
        ]),
        Some(vec![clean(0), accepted.clone(), drifted(3, 3), clean(4)]),
        Some(vec![clean(0), accepted, drifted(3, 3), clean(4)]),
    ] {
        project.check(answers, false);
    }
    let hour = |hour| json!(format!("1970-01-01T0{hour}:00:00Z"));
    let counts = |report: &Value| {
        [
            "carried_over",
            "new",
            "resolved",
            "accepted",
            "waived",
            "open",
        ]
        .map(|name| report["severities"][1][name].as_u64().unwrap())
    };

    let early = report(&project, 2 * HOUR_MS, 6 * HOUR_MS);
    assert_eq!(counts(&early), [1, 2, 1, 0, 1, 1]);
    assert_eq!(
        early["severities"][1]["time_to_resolve"]["median_seconds"],
        7200
    );
    assert_eq!(
        (&early["acceptances"], &early["waivers"][0]["to"]),
        (&json!([]), &Value::Null)
    );
    assert_eq!(
        (&early["open"][0]["hosts"], &early["open"][1]["waived"]),
        (&json!(["h1"]), &json!(true))
    );
    assert_eq!(
        early["coverage"],
        json!({
            "checks": 4, "checks_failed": 1, "longest_pause_seconds": 7200,
            "hosts": 5, "hosts_always_read": 3, "hosts_never_read": ["h2"], "steps_read_ratio": 9.0 / 13.0,
            "failures": [{"from": hour(4), "to": hour(5), "checks": 1, "reason": "no state"}],
            "unread": [
                {"host": "h2", "cause": "unreachable", "steps": 1, "from": hour(1), "to": null},
                {"host": "h0", "cause": "unreachable", "steps": 1, "from": hour(5), "to": null},
            ],
            "host_changes": [{"time": hour(5), "change": "added", "host": "h4"}],
        })
    );

    let all = report(&project, 0, DAY_MS);
    assert_eq!(counts(&all), [0, 3, 1, 1, 0, 1]);
    assert_eq!(
        all["severities"][1]["time_to_resolve"],
        json!({"median_seconds": 7200, "p90_seconds": 14400, "longest_seconds": 14400})
    );
    assert_eq!(
        (&all["acceptances"][0]["time"], &all["waivers"][0]["to"]),
        (&hour(6), &json!("1970-01-01T06:30:00Z"))
    );
    assert_eq!(
        all["coverage"]["host_changes"][1],
        json!({"time": hour(6), "change": "retired", "host": "h2"})
    );

    let without_checks = report(&project, 3 * HOUR_MS + 1, 5 * HOUR_MS);
    assert_eq!(
        without_checks["coverage"]["hosts_never_read"],
        json!(["h0", "h1", "h2", "h3"])
    );
}
