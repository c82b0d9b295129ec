//! `--junit`: a test case for each step, in a suite for each host.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::sync::Arc;

use jiff::Timestamp;
use muster_drift::waiver::explain;
use muster_drift::words::{escape, shorten};
use muster_drift::{Audience, Conclusion, Delta, Outcome};
use muster_proto::Verdict;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::Report;
use super::entries::{self, MAX_LINE_CHARS, MAX_LINES};
use super::file::{Stage, UNFINISHED};

/// The suite of what is about no one host.
const OWN_SUITE: &str = "muster";
const MAX_SUBJECTS: usize = 50;

/// What hosts that share a delta would each work out again.
type Descriptions = HashMap<*const Delta, Vec<String>>;

pub(super) fn write(out: &mut dyn Write, stage: Stage<'_>, started: Timestamp) -> io::Result<()> {
    let mut suites: BTreeMap<&str, TestSuite> = BTreeMap::new();
    let mut add = |suite, name: &str, status| {
        let mut case = TestCase::new(xml(name), status);
        case.set_classname(xml(suite));
        suites
            .entry(suite)
            .or_insert_with(|| TestSuite::new(xml(suite)))
            .add_test_case(case);
    };
    match stage {
        Stage::Finished(report) => {
            let mut descriptions = Descriptions::new();
            for outcome in &report.outcomes.steps {
                add(
                    outcome.step.host_name(),
                    &outcome.step.address,
                    status(report, outcome, &mut descriptions),
                );
            }
            if let Some(warning) = report.moved() {
                add(
                    OWN_SUITE,
                    "the state stood still",
                    explained(TestCaseStatus::skipped(), &[warning]),
                );
            }
            if report.conclusion == Conclusion::Incomplete
                && report.outcomes.gaps().next().is_none()
            {
                add(
                    OWN_SUITE,
                    "a step was read",
                    explained(error(), &["The state skips every step.".into()]),
                );
            }
        }
        Stage::Unfinished => add(
            OWN_SUITE,
            "the drift check ran",
            explained(error(), &[UNFINISHED.into()]),
        ),
        Stage::Failed(failure) => add(
            OWN_SUITE,
            "the drift check ran",
            explained(error(), &[format!("{failure:#}")]),
        ),
    }
    let mut document = quick_junit::Report::new("muster drift");
    document.set_time(Timestamp::now().duration_since(started).unsigned_abs());
    document.add_test_suites(suites.into_values());
    document.serialize(out).map_err(io::Error::other)
}

fn status(
    report: &Report<'_>,
    outcome: &Outcome<'_>,
    descriptions: &mut Descriptions,
) -> TestCaseStatus {
    let mut lines = Vec::new();
    for gap in outcome.gaps.iter().take(MAX_SUBJECTS) {
        lines.push(format!(
            "Not read ({}): {}",
            gap.unread.reason(),
            gap.unread.detail
        ));
        lines.push(gap.unread.advice.clone());
    }
    let mut differences = Vec::from_iter(&outcome.differences);
    differences.sort_by_key(|difference| difference.rank());
    for difference in differences.iter().take(MAX_SUBJECTS) {
        let delta = &difference.delta;
        let note = difference
            .waiver
            .as_ref()
            .map(|note| format!(" {}", explain(note)))
            .unwrap_or_default();
        let package = difference
            .explaining_package()
            .filter(|name| difference.package() != Some(name));
        let package = package
            .map(|name| format!(" with package {name}"))
            .unwrap_or_default();
        lines.push(format!(
            "Drift: {} {}{package}.{note}",
            difference.subject(),
            entries::verb(delta)
        ));
        lines.extend_from_slice(descriptions.entry(Arc::as_ptr(delta)).or_insert_with(|| {
            delta
                .lines(Audience::Anyone)
                .iter()
                .take(MAX_LINES)
                .map(|line| shorten(&line.to_string(), MAX_LINE_CHARS))
                .collect()
        }));
    }
    let left_out = outcome.gaps.len().saturating_sub(MAX_SUBJECTS)
        + differences.len().saturating_sub(MAX_SUBJECTS);
    if left_out > 0 {
        lines.push(format!("and {left_out} more"));
    }

    if outcome
        .gaps
        .iter()
        .any(|gap| !report.excuses.cover(gap.unread.reason()))
    {
        explained(error(), &lines)
    } else if !outcome
        .differences
        .iter()
        .all(|it| report.excuses.let_pass(it))
    {
        explained(TestCaseStatus::non_success(NonSuccessKind::Failure), &lines)
    } else if outcome.verdict == Verdict::Unchanged {
        TestCaseStatus::success()
    } else if outcome.verdict == Verdict::Skipped {
        explained(
            TestCaseStatus::skipped(),
            &["The state skips this step.".into()],
        )
    } else {
        explained(TestCaseStatus::skipped(), &lines)
    }
}

fn error() -> TestCaseStatus {
    TestCaseStatus::non_success(NonSuccessKind::Error)
}

/// The first line is the message. Some readers show only the text, so that repeats it.
fn explained(mut status: TestCaseStatus, lines: &[String]) -> TestCaseStatus {
    let lines = Vec::from_iter(lines.iter().map(|line| xml(line)));
    status.set_message(lines.first().cloned().unwrap_or_default());
    status.set_description(lines.join("\n"));
    status
}

/// Spells out the characters that XML cannot hold.
fn xml(text: &str) -> String {
    escape(text)
        .replace('\u{fffe}', "\\u{fffe}")
        .replace('\u{ffff}', "\\u{ffff}")
}
