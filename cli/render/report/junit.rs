//! `--junit`: a test case for each step, in a suite for each host.

use std::collections::HashMap;
use std::io::{self, Cursor, Write};
use std::sync::Arc;

use jiff::Timestamp;
use muster_drift::waiver::explain;
use muster_drift::words::{count, escape, shorten};
use muster_drift::{Audience, Conclusion, Delta, Difference, Outcome};
use muster_proto::Verdict;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::Report;
use super::entries::{self, MAX_LINE_CHARS, MAX_LINES};
use super::file::{Stage, UNFINISHED};
use crate::render::group_by;

/// The suite of what is about no one host.
const OWN_SUITE: &str = "muster";
const MAX_SUBJECTS: usize = 50;
/// GitLab takes a file of under 30 MB.
const MAX_BYTES: usize = 25_000_000;
const MAX_STEPS: usize = 200_000;

/// What hosts that share a delta would each work out again.
type Descriptions = HashMap<*const Delta, Vec<String>>;

/// In the order in which they keep their own cases, where not all can.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Status {
    Failure,
    Error,
    Skipped,
    Passed,
}

#[derive(Clone, Copy)]
enum Case<'a> {
    Step(&'a Report<'a>, &'a Outcome<'a>),
    Own(&'a OwnCase),
}

/// One that is about the check as a whole.
struct OwnCase {
    name: String,
    status: Status,
    message: String,
}

pub(super) fn write(out: &mut dyn Write, stage: Stage<'_>, started: Timestamp) -> io::Result<()> {
    let mut steps = Vec::new();
    if let Stage::Finished(report) = stage {
        let outcomes = report.outcomes.steps.iter();
        steps.extend(outcomes.map(|it| Case::Step(report, it)));
    }
    let mut buffer = vec![0; MAX_BYTES];
    let mut shown = steps.len().min(MAX_STEPS);
    loop {
        if shown < steps.len() {
            steps.sort_by_key(|it| (it.status(), it.worst_rank()));
        }
        let (listed, rest) = steps.split_at(shown);
        let mut own = own_cases(stage);
        own.extend(summed_up(rest));
        let cases = listed.iter().copied().chain(own.iter().map(Case::Own));
        let mut xml = Cursor::new(buffer.as_mut_slice());
        match write_cases(&mut xml, cases.collect(), started) {
            Ok(()) => return out.write_all(&xml.get_ref()[..xml.position() as usize]),
            Err(_full) if shown > 0 => shown /= 2,
            Err(error) => return Err(error),
        }
    }
}

/// One case for all steps of each status. `steps` are in the order of that.
fn summed_up(steps: &[Case<'_>]) -> impl Iterator<Item = OwnCase> {
    steps
        .chunk_by(|a, b| a.status() == b.status())
        .map(|alike| {
            let status = alike[0].status();
            let did = match status {
                Status::Failure => "drifted",
                Status::Error => "not read",
                Status::Skipped => "skipped",
                Status::Passed => "unchanged",
            };
            OwnCase {
                name: format!("{} {did}", count(alike.len(), "more step")),
                status,
                message: "This file has no room for them. The JSON report has all.".into(),
            }
        })
}

fn write_cases(out: &mut dyn Write, cases: Vec<Case<'_>>, started: Timestamp) -> io::Result<()> {
    let totals = counts(&cases);
    let seconds = Timestamp::now().duration_since(started).as_secs_f64().abs();

    let mut descriptions = Descriptions::new();
    let mut writer = Writer::new_with_indent(out, b' ', 4);
    writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    writer
        .create_element("testsuites")
        .with_attribute(("name", "muster drift"))
        .with_attributes(totals.iter().map(|(name, count)| (*name, count.as_str())))
        .with_attribute(("time", format!("{seconds:.3}").as_str()))
        .write_inner_content(|writer| {
            group_by(cases, Case::suite)
                .into_iter()
                .try_for_each(|(name, cases)| write_suite(writer, name, &cases, &mut descriptions))
        })?;
    writer.write_indent()
}

fn own_cases(stage: Stage<'_>) -> Vec<OwnCase> {
    let case = |name: &str, status, message| OwnCase {
        name: name.to_owned(),
        status,
        message,
    };
    let not_run = |message| vec![case("the drift check ran", Status::Error, message)];
    let report = match stage {
        Stage::Finished(report) => report,
        Stage::Unfinished => return not_run(UNFINISHED.into()),
        Stage::Failed(failure) => return not_run(format!("{failure:#}")),
    };
    let moved = report.moved();
    let mut cases =
        Vec::from_iter(moved.map(|it| case("the state stood still", Status::Skipped, it)));
    if report.conclusion == Conclusion::Incomplete && report.outcomes.gaps().next().is_none() {
        let message = "The state skips every step.".into();
        cases.push(case("a step was read", Status::Error, message));
    }
    cases
}

fn counts(cases: &[Case<'_>]) -> [(&'static str, String); 4] {
    let count = |status| cases.iter().filter(|it| it.status() == status).count();
    [
        ("tests", cases.len()),
        ("skipped", count(Status::Skipped)),
        ("failures", count(Status::Failure)),
        ("errors", count(Status::Error)),
    ]
    .map(|(name, count)| (name, count.to_string()))
}

fn write_suite(
    writer: &mut Writer<&mut dyn Write>,
    name: &str,
    cases: &[Case<'_>],
    descriptions: &mut Descriptions,
) -> io::Result<()> {
    let counts = counts(cases);
    writer
        .create_element("testsuite")
        .with_attribute(("name", xml(name).as_str()))
        .with_attributes(counts.iter().map(|(name, count)| (*name, count.as_str())))
        .write_inner_content(|writer| {
            cases
                .iter()
                .try_for_each(|it| it.write(writer, descriptions))
        })
        .map(drop)
}

impl<'a> Case<'a> {
    fn suite(&self) -> &'a str {
        match self {
            Self::Step(_, outcome) => outcome.step.host_name(),
            Self::Own(_) => OWN_SUITE,
        }
    }

    fn worst_rank(&self) -> Option<impl Ord + use<>> {
        match self {
            Self::Step(_, outcome) => outcome.differences.iter().map(Difference::rank).min(),
            Self::Own(_) => None,
        }
    }

    fn status(&self) -> Status {
        let (Report { excuses, .. }, outcome) = match self {
            Self::Step(report, outcome) => (report, outcome),
            Self::Own(own) => return own.status,
        };
        if outcome
            .gaps
            .iter()
            .any(|gap| !excuses.cover(gap.unread.reason()))
        {
            Status::Error
        } else if !outcome.differences.iter().all(|it| excuses.let_pass(it)) {
            Status::Failure
        } else if outcome.verdict == Verdict::Unchanged {
            Status::Passed
        } else {
            Status::Skipped
        }
    }

    fn write(
        &self,
        writer: &mut Writer<&mut dyn Write>,
        descriptions: &mut Descriptions,
    ) -> io::Result<()> {
        let (name, lines) = match self {
            Self::Step(_, outcome) => (
                outcome.step.address.as_str(),
                describe(outcome, descriptions),
            ),
            Self::Own(own) => (own.name.as_str(), vec![own.message.clone()]),
        };
        let case = writer
            .create_element("testcase")
            .with_attribute(("name", xml(name).as_str()))
            .with_attribute(("classname", xml(self.suite()).as_str()));
        let tag = match self.status() {
            Status::Passed => return case.write_empty().map(drop),
            Status::Skipped => "skipped",
            Status::Failure => "failure",
            Status::Error => "error",
        };
        let lines = Vec::from_iter(lines.iter().map(|line| xml(line)));
        // The first line is the message. Some readers show only the text, so that repeats it.
        case.write_inner_content(|writer| {
            writer
                .create_element(tag)
                .with_attribute(("message", lines.first().map_or("", String::as_str)))
                .write_text_content(BytesText::new(&lines.join("\n")))
                .map(drop)
        })
        .map(drop)
    }
}

fn describe(outcome: &Outcome<'_>, descriptions: &mut Descriptions) -> Vec<String> {
    if outcome.verdict == Verdict::Skipped {
        return vec!["The state skips this step.".into()];
    }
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
    lines
}

/// Spells out the characters that XML cannot hold.
fn xml(text: &str) -> String {
    escape(text)
        .replace('\u{fffe}', "\\u{fffe}")
        .replace('\u{ffff}', "\\u{ffff}")
}
