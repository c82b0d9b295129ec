//! Windows in which changes are expected. One decides who is told of drift, and never what is recorded.

mod summary;

use std::cell::LazyCell;

use muster_baseline::parse_reason;
use muster_drift::words::{self, shorten};
use muster_drift::{HostPattern, SubjectFilter};
use muster_proto::{DifferenceRecord, History, HostRecord, Ticket, Window, WindowRequest};

use super::journal::Journal;
use super::settle::settle;
use super::{hosts, view};
use crate::store::Error;
pub use summary::{headline, lines};

const MAX_SECONDS: u32 = 7 * 24 * 3600;
const MAX_OPEN: usize = 100;
/// Of those that have ended. The events have all.
const MAX_ENDED: usize = 20;
const MAX_SUBJECTS: usize = 1000;
/// Each of a window's differences has a copy.
const MAX_TICKET_CHARS: usize = 200;

/// What a window expects.
struct Cover {
    hosts: Option<HostPattern>,
    subjects: SubjectFilter,
}

impl Cover {
    /// None if a later release no longer takes its patterns. It then expects nothing.
    fn of(window: &Window, history: &History) -> Option<Self> {
        let hosts = window
            .limit
            .as_ref()
            .map(HostPattern::of_limit)
            .transpose()
            .ok()?;
        Some(Self {
            hosts: hosts.map(|pattern| pattern.within(history.groups.as_ref())),
            subjects: SubjectFilter::parse(&window.subjects).ok()?,
        })
    }

    fn has_host(&self, host: &HostRecord) -> bool {
        self.hosts
            .as_ref()
            .is_none_or(|hosts| hosts.matches(&host.name))
    }

    /// What a package's change explains goes with that package.
    fn has(&self, history: &History, host: &HostRecord, record: &DifferenceRecord) -> bool {
        let mut packages = record.packages.iter().filter(|_| record.is_held);
        self.has_host(host)
            && (self.subjects.includes(view::subject(history, record))
                || packages.any(|name| self.subjects.includes(&format!("package:{name}"))))
    }
}

/// `now_ms` is the history's next time, and `clock_ms` the one that its end will be compared with.
pub(crate) fn open(
    history: &mut History,
    request: WindowRequest,
    by: &str,
    now_ms: i64,
    clock_ms: i64,
) -> Result<Window, String> {
    if !(1..=MAX_SECONDS).contains(&request.seconds) {
        return Err(
            "a window must end within 7 days. Give --for a shorter time, and open another then"
                .into(),
        );
    }
    if history.open_windows().count() >= MAX_OPEN {
        return Err(format!(
            "{MAX_OPEN} windows are open. Close some with --close"
        ));
    }
    if request.subjects.len() > MAX_SUBJECTS {
        return Err(format!(
            "a window has at most {MAX_SUBJECTS} subjects. Use globs"
        ));
    }
    SubjectFilter::parse(&request.subjects)?;
    hosts::choose(history, request.limit.as_ref())?;
    let window = Window {
        id: history.windows.last().map_or(0, |last| last.id) + 1,
        by: by.to_owned(),
        reason: parse_reason(&request.reason)
            .map_err(|it| format!("the reason cannot be used: {it}"))?,
        limit: request.limit,
        subjects: request.subjects,
        opened_ms: now_ms,
        ends_ms: clock_ms + i64::from(request.seconds) * 1000,
        ..Window::default()
    };
    history.windows.push(window.clone());
    Ok(window)
}

/// Such as `package:nginx on web until 2031-01-07T09:30:00Z`.
pub fn describe(window: &Window) -> String {
    let subjects = match window.subjects.as_slice() {
        [] => "any change".into(),
        subjects => words::some_of(subjects, 5),
    };
    let hosts = window
        .limit
        .as_ref()
        .map_or("all hosts", |limit| &limit.text);
    format!(
        "{subjects} on {} until {}",
        shorten(hosts, 200),
        words::time(window.ends_ms)
    )
}

/// Notes on each difference whether an open window expects it. Drift that was there before a window is not its own.
pub(super) fn mark(history: &mut History, now_ms: i64) {
    let open = Vec::from_iter(
        history
            .open_windows()
            .map(|window| (window, LazyCell::new(|| Cover::of(window, history)))),
    );
    let mut marks = Vec::new();
    for (position, host) in history.hosts.iter().enumerate() {
        for (at, record) in host.differences.iter().enumerate() {
            if !record.is_expected && (record.first_seen_ms != now_ms || open.is_empty()) {
                continue;
            }
            let own = record.ticket.as_ref().map(|ticket| ticket.window);
            let covering = open.iter().filter(|(window, cover)| {
                window.opened_ms <= record.first_seen_ms
                    && cover
                        .as_ref()
                        .is_some_and(|it| it.has(history, host, record))
            });
            let window = covering
                .map(|(window, _)| *window)
                .min_by_key(|window| Some(window.id) != own);
            let has_ended = open.iter().all(|(window, _)| Some(window.id) != own);
            let ticket = match window {
                Some(window) if Some(window.id) == own => continue,
                Some(window) => Some(ticket(window).into()),
                None => record.ticket.clone().filter(|_| has_ended),
            };
            marks.push((position, at, window.is_some(), ticket));
        }
    }
    for (position, at, is_expected, ticket) in marks {
        let record = &mut history.hosts[position].differences[at];
        record.is_expected = is_expected;
        record.ticket = ticket;
    }
}

fn ticket(window: &Window) -> Ticket {
    Ticket {
        window: window.id,
        reason: shorten(&window.reason, MAX_TICKET_CHARS),
    }
}

/// Ends the windows that the history's last check was asked to end, or began too late for. It does so even if that
/// check failed, or a broken project would keep drift quiet for ever.
pub(crate) fn close_due(history: &mut History, journal: &Journal) -> Result<(), Error> {
    let Some(check) = history.checks.last() else {
        return Ok(());
    };
    let asked = check.check.as_ref().map_or(0, |check| check.closes_window);
    let has_read_all = !check.check.as_ref().is_some_and(|it| it.is_partial());
    let is_due = |window: &&Window| {
        window.id == asked || (has_read_all && window.ends_ms <= check.started_ms)
    };
    let mut summaries = Vec::new();
    for window in history.open_windows().filter(is_due) {
        summaries.push((window.id, summary::of(window, history, journal)?));
    }
    if summaries.is_empty() {
        return Ok(());
    }
    let now_ms = history.updated_ms;
    for (id, summary) in summaries {
        if let Some(window) = history.windows.iter_mut().find(|it| it.id == id) {
            window.closed_ms = now_ms;
            window.summary = Some(summary);
        }
    }
    let ended = history
        .windows
        .iter()
        .filter(|it| it.closed_ms != 0)
        .count();
    let is_old = |window: &mut Window| ![0, now_ms].contains(&window.closed_ms);
    history
        .windows
        .extract_if(.., is_old)
        .take(ended.saturating_sub(MAX_ENDED))
        .for_each(drop);

    settle(history, None, now_ms);
    if let Some(check) = history.checks.last_mut() {
        check.tally = history.tally;
    }
    Ok(())
}
