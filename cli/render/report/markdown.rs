//! `--markdown`: the report for a job's summary or a pull request's comment.
//!
//! Text from a state or a host goes only into code spans and fences, where nothing is markup and
//! nobody is mentioned.

use std::cmp::Reverse;

use muster_drift::waiver::explain;
use muster_drift::words::{count, escape, shorten};
use muster_drift::{Audience, LineKind};
use muster_proto::Severity;

use super::entries::{self, Entry, MAX_LINE_CHARS, MAX_LINES, Topic};
use super::file::{Stage, UNFINISHED};
use super::{Report, left_out, upgrades};
use crate::render::terminal::Brevity;

/// GitHub takes comments of up to 65,536 characters.
const MAX_BYTES: usize = 60_000;
const MAX_NAME_CHARS: usize = 300;
const MAX_NAMES: usize = 10;

pub(super) fn render(stage: Stage<'_>, brevity: Brevity) -> String {
    let report = match stage {
        Stage::Finished(report) => report,
        Stage::Unfinished => return format!("## The drift check has no result\n\n{UNFINISHED}\n"),
        Stage::Failed(error) => {
            return format!(
                "## The drift check failed\n\n{}",
                fence("text", [format!("{error:#}")])
            );
        }
    };
    let headline = report
        .headline()
        .map_or("Not every step was read.".into(), |(_, text)| text);
    let mut text = format!("## {}\n\n", headline.trim_end_matches('.'));
    for caveat in report.caveats() {
        text += &format!("**{caveat}**\n\n");
    }
    text += &format!("{}\n\n", report.coverage());
    text.extend(left_out(&report.state).map(|line| fence("text", [line])));
    text.extend(
        report
            .state
            .warnings
            .iter()
            .map(|line| fence("text", [line.clone()])),
    );

    // What was not read comes first, so that no cut can hide it.
    let blocks = report.unread_blocks(brevity).into_iter();
    let unread = blocks.map(|block| {
        format!(
            "### {}\n\n{}",
            block.heading(),
            fence("text", block.lines.clone())
        )
    });
    let (topics, crowds) = report.unexplained(brevity);
    let crowds = crowds.iter().map(|crowd| {
        format!(
            "### {}\n\n{}\n\n",
            span(&crowd.summary),
            spans(&crowd.hosts, brevity)
        )
    });
    let mut entries = Vec::from_iter(
        topics
            .iter()
            .flat_map(|(topic, all)| all.iter().map(move |entry| (topic, entry))),
    );
    entries.sort_by_cached_key(|(_, entry)| (entry.rank(), Reverse(entry.differences.len())));
    let changes = entries
        .into_iter()
        .map(|(topic, entry)| change(*topic, entry, brevity));

    let mut omitted = 0;
    for section in unread
        .chain(changes)
        .chain(crowds)
        .chain(upgraded(report, brevity))
        .chain(out_of_sync(report, brevity))
    {
        if brevity.verbose || text.len() + section.len() <= MAX_BYTES {
            text += &section;
        } else {
            omitted += 1;
        }
    }
    if omitted > 0 {
        text += &format!(
            "**{} left out.** `--verbose` writes all.\n\n",
            count(omitted, "section")
        );
    }
    for (sentence, command) in report.remedies() {
        text += &format!("{sentence}\n\n{}", fence("sh", [command]));
    }
    text
}

fn upgraded(report: &Report<'_>, brevity: Brevity) -> Option<String> {
    let mut lines = Vec::new();
    for (title, entry) in entries::upgrades(report.outcomes, &report.held) {
        lines.push(upgrades::summary(&title, &entry));
        let notes = entry
            .first()
            .waiver
            .iter()
            .map(explain)
            .chain(entry.brought.warnings());
        lines.extend(notes.map(|note| format!("    {note}")));
    }
    (!lines.is_empty()).then(|| format!("### Upgrades\n\n{}", fence("text", cut(lines, brevity))))
}

fn out_of_sync(report: &Report<'_>, brevity: Brevity) -> Option<String> {
    let lines = Vec::from_iter(
        report
            .out_of_sync()
            .map(|step| format!("{}: {}", step.address, step.out_of_sync)),
    );
    let heading = "### Already out of sync in the state (not counted as drift)";
    (!lines.is_empty()).then(|| format!("{heading}\n\n{}", fence("text", cut(lines, brevity))))
}

fn change(topic: Topic<'_>, entry: &Entry<'_>, brevity: Brevity) -> String {
    let first = entry.first();
    let hosts = entry.hosts();
    let remark = match entry.severity() {
        _ if first.is_waived() => " (waived)",
        Severity::High => " (high severity)",
        Severity::Medium | Severity::Low => "",
    };
    let title = span(&entry.title(topic));
    let verb = entries::verb(&first.delta);
    let mut text = format!(
        "### {title} {verb} on {}{remark}\n\n",
        count(hosts.len(), "host")
    );
    let subjects = entry.subjects(topic);
    if !subjects.is_empty() {
        text += &format!("{} on ", spans(&subjects, brevity));
    }
    text += &format!("{}\n\n", spans(&hosts, brevity));
    let mut notes = Vec::from_iter(first.waiver.iter().map(explain).chain(entry.rare_values()));
    notes.extend(entry.brought_lines(brevity));
    notes.extend(entry.notes(Audience::Anyone, brevity));
    if !notes.is_empty() {
        text += &fence("text", notes);
    }

    // A diff is coloured by its first column.
    // Lines that are public on one host would tell what a private file on another holds.
    let private = entry
        .differences
        .iter()
        .find(|difference| !difference.delta.is_public);
    let lines = private
        .unwrap_or(&first)
        .delta
        .lines(Audience::Anyone)
        .into_iter()
        .map(|line| match line.kind {
            LineKind::Statement | LineKind::Label | LineKind::Position => line.text,
            LineKind::Context => format!(" {}", line.text),
            LineKind::Removed => format!("-{}", line.text),
            LineKind::Added => format!("+{}", line.text),
            LineKind::Expected => format!("-expected {}", line.text),
            LineKind::Found => format!("+found    {}", line.text),
        });
    let lines = cut(lines.collect(), brevity);
    if lines.is_empty() {
        text
    } else {
        text + &fence("diff", lines)
    }
}

fn cut(lines: Vec<String>, brevity: Brevity) -> Vec<String> {
    let (shown, hidden) = brevity.cut(&lines, MAX_LINES);
    let shown = shown.iter().map(|line| {
        if brevity.verbose {
            line.clone()
        } else {
            shorten(line, MAX_LINE_CHARS)
        }
    });
    shown
        .chain((!hidden.is_empty()).then(|| format!("and {}", count(hidden.len(), "more line"))))
        .collect()
}

/// More backticks than `text` has in a row, and at least `least`.
fn ticks(text: &str, least: usize) -> String {
    "`".repeat(
        text.split(|c| c != '`')
            .map(|run| run.len() + 1)
            .max()
            .unwrap_or(0)
            .max(least),
    )
}

fn spans(names: &[&str], brevity: Brevity) -> String {
    let (shown, hidden) = brevity.cut(names, MAX_NAMES);
    let shown = Vec::from_iter(shown.iter().map(|name| span(name))).join(", ");
    if hidden.is_empty() {
        shown
    } else {
        format!("{shown} and {} more", hidden.len())
    }
}

fn span(text: &str) -> String {
    let text = escape(&shorten(text, MAX_NAME_CHARS));
    let ticks = ticks(&text, 1);
    if ticks.len() == 1 {
        format!("`{text}`")
    } else {
        format!("{ticks} {text} {ticks}")
    }
}

fn fence(language: &str, lines: impl IntoIterator<Item = String>) -> String {
    let body = String::from_iter(lines.into_iter().map(|line| escape(&line) + "\n"));
    let ticks = ticks(&body, 3);
    format!("{ticks}{language}\n{body}{ticks}\n\n")
}
