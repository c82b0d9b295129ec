//! How a project stands, and how it came to.

use muster_controller::history::view::{self, CauseView, Standing, Status, UnreadView};
use muster_controller::history::windows;
use muster_drift::HostPattern;
use muster_drift::waiver::explain;
use muster_drift::words::{count, shorten, time};
use muster_proto::{History, HostRecord, LineTone, Severity, Window};

use super::terminal::{BOLD, Brevity, CYAN, DIM, GREEN, PLAIN, Page, RED, YELLOW};

const MAX_OPEN: usize = 30;
const MAX_ENDED: usize = 10;
const MAX_VERDICTS: usize = 20;
const MAX_LINES: usize = 20;
const MAX_WAIVERS: usize = 3;

/// For all hosts, or `only` one.
pub(crate) fn page(
    project: &str,
    limit: Option<&HostPattern>,
    history: &History,
    only: Option<&HostRecord>,
    brevity: Brevity,
) -> Page {
    let hosts = only.map_or(&history.hosts[..], std::slice::from_ref);
    let mut page = Page::default();
    let title = limit.map_or(project.to_owned(), |limit| {
        format!("{project}, only {limit}")
    });
    write_headline(&mut page, &title, history);
    for window in &history.windows {
        let Window { id, reason, .. } = window;
        page.line(
            CYAN,
            format!(
                "Window {id} ({reason}) expects {}.",
                windows::describe(window)
            ),
        );
    }
    if let Some(host) = only {
        write_host(&mut page, host, brevity);
    }
    write_causes(&mut page, &view::causes(history, hosts.iter()), brevity);
    for unread in view::unread(hosts.iter()) {
        write_unread(&mut page, &unread, brevity);
    }
    let last = history
        .checks
        .last()
        .and_then(|summary| summary.check.as_ref());
    let has_drift = hosts.iter().any(|host| !host.differences.is_empty());
    if let Some(check) = last.filter(|_| history.may_accept && has_drift) {
        page.gap();
        page.line(PLAIN, "To accept a cause as it is shown here:");
        page.line(
            PLAIN,
            format!(
                "  muster project accept {project} --as-of {} --cause ID --reason TEXT",
                check.number
            ),
        );
    }
    page
}

fn write_headline(page: &mut Page, project: &str, history: &History) {
    let last = history.checks.last();
    let standing = Standing::now(last, history.tally);
    let tally = history.tally.unwrap_or_default();
    let style = match standing {
        Standing::Clean => GREEN.bold(),
        Standing::Drifted => YELLOW.bold(),
        Standing::Unchecked => BOLD,
        _ => RED.bold(),
    };
    page.line(style, format!("{project}: {}.", standing.headline(&tally)));
    let Some(last) = last else { return };
    let check = last.check.clone().unwrap_or_default();
    let ended = format!(
        "{} {} ended at {}",
        if check.is_recheck { "Recheck" } else { "Check" },
        check.number,
        time(last.ended_ms)
    );
    match check.runs.last().filter(|_| last.failure.is_empty()) {
        Some(run) => page.line(
            DIM,
            format!(
                "{ended}, on serial {}. `muster runs {run}` has its report.",
                last.serial
            ),
        ),
        None => page.line(PLAIN, format!("{ended}: {}.", last.failure)),
    }
    if ![0, last.ended_ms].contains(&history.last_complete_ms) {
        page.line(
            DIM,
            format!(
                "The last complete check ended at {}.",
                time(history.last_complete_ms)
            ),
        );
    }
}

fn write_host(page: &mut Page, host: &HostRecord, brevity: Brevity) {
    let last_read = if host.last_read_ms == 0 {
        "never".into()
    } else {
        time(host.last_read_ms)
    };
    let title = format!(
        "{} is {}. Last good read: {last_read}",
        host.name,
        host.verdict()
    );
    let turns = Vec::from_iter(host.verdicts.iter().rev());
    let (shown, hidden) = brevity.cut(&turns, MAX_VERDICTS);
    page.section(
        &title,
        shown
            .iter()
            .map(|turn| [time(turn.time_ms), turn.verdict().to_string()]),
    );
    if !hidden.is_empty() {
        page.line(
            DIM,
            format!("  and {} older; --verbose lists all", hidden.len()),
        );
    }
}

fn write_causes(page: &mut Page, causes: &[CauseView<'_>], brevity: Brevity) {
    let open = Vec::from_iter(
        causes
            .iter()
            .filter(|group| !group.open.is_empty() && !group.is_held()),
    );
    let (shown, hidden) = brevity.cut(&open, MAX_OPEN);
    if !shown.is_empty() {
        page.heading("Open drift");
    }
    for group in shown {
        let severity = if group.cause.severity() == Severity::High {
            "  (high severity)"
        } else {
            ""
        };
        let names = group.host_names();
        let style = if matches!(group.status(), Status::Waived | Status::Expected) {
            CYAN
        } else {
            YELLOW
        };
        page.line(
            style,
            format!(
                "  {:6}  {} on {}{severity}",
                group.status().to_string(),
                group.headline(),
                count(names.len(), "host")
            ),
        );
        page.line(
            DIM,
            format!(
                "      {}, first seen {}, cause {}",
                group.cause.step,
                time(group.first_seen_ms()),
                group.id
            ),
        );
        page.line(DIM, format!("      {}", brevity.names(&names)));
        let unconfirmed = group
            .open
            .iter()
            .filter(|(_, drift)| drift.is_unconfirmed)
            .count();
        if unconfirmed > 0 {
            page.line(
                DIM,
                format!("      {unconfirmed} of these could not be read since"),
            );
        }
        for note in brevity.cut(&group.waivers(), MAX_WAIVERS).0 {
            page.line(CYAN, format!("      {}", explain(note)));
        }
        let (lines, cut) = brevity.cut(&group.cause.lines, MAX_LINES);
        for line in lines {
            let style = match line.tone() {
                LineTone::Plain | LineTone::Context => PLAIN,
                LineTone::Removed => RED,
                LineTone::Added => GREEN,
                LineTone::Position => CYAN,
            };
            page.line(style, format!("      {}", line.text));
        }
        if let Some(rare) = group.rare_values() {
            page.line(YELLOW, format!("      {rare}"));
        }
        for note in group.notes() {
            page.line(PLAIN, format!("      {note}"));
        }
        if let omitted @ 1.. = cut.len() + group.cause.lines_omitted as usize {
            page.line(DIM, format!("      and {}", count(omitted, "more line")));
        }
    }
    if !hidden.is_empty() {
        page.line(
            DIM,
            format!(
                "  and {}; --verbose lists all",
                count(hidden.len(), "more cause")
            ),
        );
    }

    // A cause that lasts on some hosts may have ended on others.
    let ended = causes.iter().flat_map(|group| {
        group
            .past
            .iter()
            .filter(|(_, drift)| !drift.is_held)
            .map(move |(host, drift)| (group, host, drift))
    });
    let ended = crate::render::group_by(ended, |(group, _, drift)| {
        (-drift.ended_ms, Status::of(drift), group.id)
    });
    let rows = Vec::from_iter(
        ended
            .into_iter()
            .map(|((newest_first, status, _), members)| {
                let names =
                    crate::render::distinct(members.iter().map(|(_, host, _)| host.name.as_str()));
                [
                    time(-newest_first),
                    status.to_string(),
                    shorten(&members[0].0.headline(), 100),
                    brevity.names(&names),
                    view::acceptance(members[0].2).unwrap_or_default(),
                ]
            }),
    );
    let (shown, hidden) = brevity.cut(&rows, MAX_ENDED);
    page.section("Ended drift", shown.iter().cloned());
    if !hidden.is_empty() {
        page.line(
            DIM,
            format!("  and {} older; --verbose lists all", hidden.len()),
        );
    }
}

fn write_unread(page: &mut Page, unread: &UnreadView<'_>, brevity: Brevity) {
    let names = Vec::from_iter(unread.gaps.iter().map(|(host, _)| host.name.as_str()));
    let example = unread.example();
    page.gap();
    page.line(
        RED.bold(),
        format!(
            "Not read: {}, on {}",
            muster_drift::words::title(unread.reason),
            count(names.len(), "host")
        ),
    );
    page.line(
        PLAIN,
        format!(
            "  {}; first missed {}",
            brevity.names(&names),
            time(unread.since_ms())
        ),
    );
    page.line(PLAIN, format!("  {}", example.detail));
    page.line(PLAIN, format!("  {}", example.advice));
}
