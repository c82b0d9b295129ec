//! What `muster find` has found.

use muster_drift::catalogue::{Answer, Change, Match};
use muster_drift::words::{shorten, some_of_total, time};

use super::terminal::{BOLD, Brevity, DIM, PLAIN, Page, RED, YELLOW, count};

const MAX_ROWS: usize = 50;
const MAX_VALUE_CHARS: usize = 300;

pub(crate) fn page(answers: &[Answer], since_ms: Option<i64>, brevity: Brevity) -> Page {
    let mut page = Page::default();
    if answers.is_empty() {
        page.line(PLAIN, "There is no project that you may see.");
    }
    for answer in answers {
        let found = match since_ms {
            Some(since_ms) => format!(
                "{} since {}",
                count(answer.changes.len(), "change"),
                time(since_ms)
            ),
            None => count(answer.matches.len(), "finding"),
        };
        let project = answer
            .project
            .as_ref()
            .map(|name| format!("{name}: "))
            .unwrap_or_default();
        page.heading(format!(
            "{project}{found} among {}.",
            count(answer.host_count, "host")
        ));
        page.line(DIM, answer.age());
        let hidden = write_matches(&mut page, &answer.matches, brevity)
            + write_changes(&mut page, &answer.changes, brevity);
        if hidden > 0 {
            page.line(DIM, format!("And {hidden} more; --verbose lists them."));
        }
        if answer.truncated {
            page.line(YELLOW, "There are more than one answer holds. Narrow it with --subject, --value or --limit.");
        }
        if !answer.not_covered.is_empty() {
            page.gap();
        }
        for gap in &answer.not_covered {
            let hosts = names(&gap.hosts, gap.host_count, brevity);
            page.line(
                RED,
                format!(
                    "{} ({}): {hosts}",
                    gap.reason.title(),
                    count(gap.host_count, "host")
                ),
            );
        }
    }
    page
}

fn names(hosts: &[String], total: usize, brevity: Brevity) -> String {
    let (shown, _) = brevity.cut(hosts, 10);
    some_of_total(hosts, total, shown.len())
}

/// Gives how many it has left out.
fn write_matches(page: &mut Page, matches: &[Match], brevity: Brevity) -> usize {
    let (shown, hidden) = brevity.cut(matches, MAX_ROWS);
    for same_subject in shown.chunk_by(|a, b| a.subject == b.subject) {
        page.gap();
        page.line(BOLD, &same_subject[0].subject);
        for found in same_subject {
            let values = shorten(&found.describe(), MAX_VALUE_CHARS);
            match found.drifted {
                true => page.line(YELLOW, format!("  {values} (drifted)")),
                false => page.line(PLAIN, format!("  {values}")),
            }
            let hosts = names(&found.hosts, found.host_count, brevity);
            page.line(
                DIM,
                format!("    {}: {hosts}", count(found.host_count, "host")),
            );
        }
    }
    hidden.len()
}

fn write_changes(page: &mut Page, changes: &[Change], brevity: Brevity) -> usize {
    let (shown, hidden) = brevity.cut(changes, MAX_ROWS);
    let row = |change: &Change| {
        let ticket = change
            .ticket
            .as_ref()
            .map(|it| format!(" [{it}]"))
            .unwrap_or_default();
        let status = match &change.ended {
            Some(ended) => format!("{} {ended}", change.status),
            None => change.status.clone(),
        };
        [
            change.first_seen.clone(),
            change.host.clone(),
            format!("{} {}", change.subject, change.change),
            status,
            shorten(&change.describe(), MAX_VALUE_CHARS) + &ticket,
        ]
    };
    page.section("The latest first", shown.iter().map(row));
    hidden.len()
}
