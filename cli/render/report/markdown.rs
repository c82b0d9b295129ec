//! `--markdown`: the report for a job's summary or a pull request's comment.
//!
//! Text from a state or a host goes only into code spans and fences, where nothing is markup and
//! nobody is mentioned.

use muster_controller::waiver::explain;
use muster_controller::{Outcome, Tone};

use super::drift::{self, MAX_LINE_CHARS, MAX_LINES};
use super::{Report, hosts, left_out, remedy};
use crate::render::terminal::{Brevity, count, escape, shorten};

/// GitHub takes comments of up to 65,536 characters.
const MAX_BYTES: usize = 60_000;
const MAX_NAME_CHARS: usize = 300;

pub(super) fn render(outcome: Result<&Report<'_>, &anyhow::Error>, brevity: Brevity) -> String {
    let report = match outcome {
        Ok(report) => report,
        Err(error) => {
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
    let notes = report
        .caveats()
        .into_iter()
        .map(|caveat| format!("**{caveat}**"));
    text.extend(
        notes
            .chain([report.coverage()])
            .chain(left_out(&report.state))
            .map(|line| line + "\n\n"),
    );

    // What was not read comes first, so that no cut can hide it.
    let mut sections = Vec::from_iter(report.unread_blocks(brevity).into_iter().map(|block| {
        let label = if report.excuses(block.cause) {
            "Warning"
        } else {
            "Error"
        };
        format!(
            "### {label}: {}\n\n{}",
            block.title,
            fence("text", block.lines)
        )
    }));
    let variants = drift::by_step(report.plan)
        .into_iter()
        .flat_map(|outcomes| drift::variants(report, &outcomes));
    let mut variants = Vec::from_iter(variants);
    variants.sort_by_key(|alike| (report.is_waived(alike[0]), std::cmp::Reverse(alike.len())));
    sections.extend(variants.iter().map(|alike| change(report, alike, brevity)));
    let recorded = Vec::from_iter(
        report
            .out_of_sync()
            .map(|it| format!("{}: {}", it.step.address, it.step.out_of_sync)),
    );
    if !recorded.is_empty() {
        let lines = fence("text", cut(recorded, brevity));
        sections.push(format!(
            "### Already out of sync in the state (not counted as drift)\n\n{lines}"
        ));
    }

    let mut omitted = 0;
    for section in sections {
        match brevity.verbose || text.len() + section.len() <= MAX_BYTES {
            true => text += &section,
            false => omitted += 1,
        }
    }
    if omitted > 0 {
        text += &format!(
            "**{} left out.** `--verbose` writes all.\n\n",
            count(omitted, "section")
        );
    }
    for (sentence, command) in remedy::remedies(report.unwaived().map(|outcome| outcome.step)) {
        text += &format!("{sentence}\n\n{}", fence("sh", [command]));
    }
    text
}

fn change(report: &Report<'_>, alike: &[&Outcome<'_>], brevity: Brevity) -> String {
    let (first, names) = (alike[0], hosts(alike));
    let address = if alike.len() == 1 {
        first.step.address.clone()
    } else {
        first.step.shared_address()
    };
    let waived = if report.is_waived(first) {
        " (waived)"
    } else {
        ""
    };
    let mut text = format!(
        "### {} {} on {}{waived}\n\n",
        span(&address),
        drift::word(first),
        count(names.len(), "host")
    );
    let (shown, hidden) = brevity.cut(&names, 10);
    text += &Vec::from_iter(shown.iter().map(|name| span(name))).join(", ");
    if !hidden.is_empty() {
        text += &format!(" and {} more", hidden.len());
    }
    text += "\n\n";
    text.extend(
        report
            .note(first)
            .map(|note| fence("text", [explain(note)])),
    );

    let lines = first.describe().lines.into_iter().map(|line| {
        match (line.tone, line.text.strip_prefix("  ")) {
            // A diff is coloured by its first column.
            (Tone::Removed, Some(rest)) if !rest.starts_with('-') => format!("-{rest}"),
            (Tone::Added, Some(rest)) if !rest.starts_with('+') => format!("+{rest}"),
            (_, rest) => rest.unwrap_or(&line.text).to_owned(),
        }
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
