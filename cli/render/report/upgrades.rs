//! Upgrades in a terminal, a line each.

use muster_drift::Audience;
use muster_drift::waiver::explain;
use muster_drift::words::{count, shorten};
use muster_proto::Severity;

use super::entries::{Entry, MAX_LINE_CHARS};
use crate::render::terminal::{Brevity, CYAN, DIM, PLAIN, Page, YELLOW};

const MAX_UPGRADES: usize = 15;
const MAX_NAMED_HOSTS: usize = 3;

/// `missed` names the few hosts that an upgrade has passed over.
pub(super) fn write(
    page: &mut Page,
    upgrades: &[(String, Entry<'_>)],
    brevity: Brevity,
    missed: impl Fn(&Entry<'_>) -> Option<String>,
) {
    let Some((_, first)) = upgrades.first() else {
        return;
    };
    page.heading("Upgrades");
    let (shown, hidden) = brevity.cut(upgrades, MAX_UPGRADES);
    for (title, entry) in shown {
        let parts = [summary(title, entry)].into_iter().chain(missed(entry));
        write_upgrade(page, &Vec::from_iter(parts).join("; "), entry, brevity);
    }
    if !hidden.is_empty() {
        let unconfirmed = match hidden
            .iter()
            .filter(|(_, entry)| entry.brought.is_unconfirmed)
            .count()
        {
            0 => String::new(),
            number => format!(", {number} with too few peers to check against"),
        };
        let rest = count(hidden.len(), "more upgrade");
        page.line(
            DIM,
            format!("  and {rest}{unconfirmed}; --verbose lists all"),
        );
    }
    // They were most likely all made by one command.
    if !brevity.verbose {
        for note in first.notes(Audience::Trusted, brevity) {
            page.line(DIM, format!("  {}", shorten(&note, MAX_LINE_CHARS)));
        }
    }
}

/// Such as "openssl 3.0.15 to 3.0.17 on 212 hosts, 41 files".
pub(super) fn summary(title: &str, entry: &Entry<'_>) -> String {
    let hosts = match entry.hosts() {
        few if few.len() <= MAX_NAMED_HOSTS => few.join(", "),
        many => count(many.len(), "host"),
    };
    let amounts = entry
        .brought
        .amounts()
        .map(|amounts| format!(", {amounts}"));
    format!("{title} on {hosts}{}", amounts.unwrap_or_default())
}

fn write_upgrade(page: &mut Page, summary: &str, entry: &Entry<'_>, brevity: Brevity) {
    let first = entry.first();
    let (style, remark) = match entry.severity() {
        _ if first.is_waived() => (CYAN, ""),
        Severity::High => (YELLOW, "  (high severity)"),
        Severity::Medium | Severity::Low => (PLAIN, ""),
    };
    page.line(style, format!("  ~ {summary}{remark}"));
    let mut details = Vec::from_iter(first.waiver.as_ref().map(explain));
    details.extend(entry.brought.warnings());
    if brevity.verbose {
        details.push(entry.hosts().join(", "));
        details.extend(entry.brought.subjects.iter().map(ToString::to_string));
        details.extend(entry.notes(Audience::Trusted, brevity));
        details.push(format!("cause {}", first.delta.cause));
    }
    for detail in details {
        page.line(DIM, format!("      {detail}"));
    }
}
