//! `--junit`: a test case for each step, in a suite for each host.

use std::io::{self, Write};

use jiff::Timestamp;
use muster_controller::Outcome;
use muster_controller::waiver::explain;
use muster_proto::Verdict;

use super::drift::{self, MAX_LINE_CHARS, MAX_LINES};
use super::{Report, group_by};
use crate::render::terminal::{escape, shorten};

const FAILURE: &str = "failure";
const ERROR: &str = "error";
const SKIPPED: &str = "skipped";

struct Case<'a> {
    suite: &'a str,
    name: &'a str,
    /// None if it passed.
    result: Option<Fault>,
}

struct Fault {
    element: &'static str,
    message: String,
    /// Some readers show only these, so they repeat the message.
    lines: Vec<String>,
}

pub(super) fn write(
    out: &mut dyn Write,
    outcome: Result<&Report<'_>, &anyhow::Error>,
    started: Timestamp,
) -> io::Result<()> {
    let own = |name, element, message: String| Case {
        suite: "muster",
        name,
        result: fault(element, message, []),
    };
    let cases: Vec<Case<'_>> = match outcome {
        Ok(report) => {
            let steps = report
                .plan
                .outcomes
                .iter()
                .map(|outcome| case(report, outcome));
            steps
                .chain(
                    report
                        .moved()
                        .map(|warning| own("the state stood still", SKIPPED, warning)),
                )
                .collect()
        }
        Err(error) => vec![own("the drift check ran", ERROR, format!("{error:#}"))],
    };
    let seconds = Timestamp::now().duration_since(started).as_secs_f64();
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(
        out,
        r#"<testsuites name="muster drift" {} time="{seconds:.3}">"#,
        totals(&Vec::from_iter(&cases))
    )?;
    for (suite, cases) in group_by(&cases, |case| case.suite) {
        let suite = xml(suite);
        writeln!(out, r#"  <testsuite name="{suite}" {}>"#, totals(&cases))?;
        for case in cases {
            write!(
                out,
                r#"    <testcase classname="{suite}" name="{}""#,
                xml(case.name)
            )?;
            let Some(Fault {
                element,
                message,
                lines,
            }) = &case.result
            else {
                writeln!(out, "/>")?;
                continue;
            };
            let text =
                Vec::from_iter([message].into_iter().chain(lines).map(|line| xml(line))).join("\n");
            writeln!(
                out,
                r#"><{element} message="{}">{text}</{element}></testcase>"#,
                xml(message)
            )?;
        }
        writeln!(out, "  </testsuite>")?;
    }
    writeln!(out, "</testsuites>")
}

fn fault(
    element: &'static str,
    message: String,
    lines: impl IntoIterator<Item = String>,
) -> Option<Fault> {
    Some(Fault {
        element,
        message,
        lines: lines.into_iter().collect(),
    })
}

fn case<'a>(report: &Report<'_>, outcome: &Outcome<'a>) -> Case<'a> {
    let result = match (&outcome.unread, outcome.verdict) {
        (Some(unread), _) => {
            let element = if report.excuses(unread.reason()) {
                SKIPPED
            } else {
                ERROR
            };
            let message = format!("Not read ({}): {}", unread.reason(), unread.detail);
            fault(element, message, [unread.advice.clone()])
        }
        (None, Verdict::Unchanged) => None,
        (None, Verdict::Skipped) => fault(SKIPPED, "The state skips this step.".into(), []),
        (None, _) => {
            let lines = outcome
                .describe()
                .lines
                .into_iter()
                .take(MAX_LINES)
                .map(|it| shorten(&it.text, MAX_LINE_CHARS));
            let note = report
                .note(outcome)
                .map(|note| format!(" {}", explain(note)))
                .unwrap_or_default();
            let message = format!("Drift: {}.{note}", drift::word(outcome));
            fault(
                if report.is_waived(outcome) {
                    SKIPPED
                } else {
                    FAILURE
                },
                message,
                lines,
            )
        }
    };
    Case {
        suite: outcome.step.host_name(),
        name: &outcome.step.address,
        result,
    }
}

fn totals(cases: &[&Case<'_>]) -> String {
    let with = |element| {
        cases
            .iter()
            .filter(|case| case.result.as_ref().is_some_and(|it| it.element == element))
            .count()
    };
    format!(
        r#"tests="{}" failures="{}" errors="{}" skipped="{}""#,
        cases.len(),
        with(FAILURE),
        with(ERROR),
        with(SKIPPED)
    )
}

/// For text and attributes alike. `escape` has spelt out the control characters, which XML cannot hold.
fn xml(text: &str) -> String {
    let text = escape(text)
        .replace('\u{fffe}', "\\u{fffe}")
        .replace('\u{ffff}', "\\u{ffff}");
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
