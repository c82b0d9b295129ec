//! A window of expected changes, and what it came to.

use muster_proto::{HostList, WindowSummary};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Time, time};

#[derive(JsonSchema, Serialize)]
pub struct Window<'a> {
    id: u64,
    by: &'a str,
    reason: &'a str,
    /// Null: all hosts.
    limit: Option<&'a str>,
    /// Empty: all.
    subjects: &'a [String],
    opened: Time,
    ends: Time,
    /// Null while it is open, as is the next.
    closed: Time,
    summary: Option<Summary<'a>>,
}

#[derive(JsonSchema, Serialize)]
struct Summary<'a> {
    host_count: u32,
    changed: Hosts<'a>,
    /// Read at its end, and without a change.
    missed: Hosts<'a>,
    /// Not read at its end.
    unread: Hosts<'a>,
    /// Changed otherwise than most.
    differing: Hosts<'a>,
    /// The widest first.
    changes: Vec<WindowChange<'a>>,
    changes_omitted: u32,
    /// Its differences that were neither accepted nor put back.
    left: u32,
}

#[derive(JsonSchema, Serialize)]
struct WindowChange<'a> {
    cause: &'a str,
    headline: &'a str,
    #[serde(flatten)]
    hosts: Hosts<'a>,
}

#[derive(JsonSchema, Serialize)]
struct Hosts<'a> {
    host_count: u32,
    /// The first 1,000; of one change, 20.
    hosts: &'a [String],
}

impl<'a> Window<'a> {
    pub fn of(window: &'a muster_proto::Window) -> Self {
        Self {
            id: window.id,
            by: &window.by,
            reason: &window.reason,
            limit: window.limit.as_ref().map(|limit| limit.text.as_str()),
            subjects: &window.subjects,
            opened: time(window.opened_ms),
            ends: time(window.ends_ms),
            closed: time(window.closed_ms),
            summary: window.summary.as_ref().map(Summary::of),
        }
    }
}

impl<'a> Summary<'a> {
    fn of(summary: &'a WindowSummary) -> Self {
        let changes = summary.changes.iter().map(|change| WindowChange {
            cause: &change.cause,
            headline: &change.headline,
            hosts: Hosts::of(change.hosts.as_ref()),
        });
        Self {
            host_count: summary.host_count,
            changed: Hosts::of(summary.changed.as_ref()),
            missed: Hosts::of(summary.missed.as_ref()),
            unread: Hosts::of(summary.unread.as_ref()),
            differing: Hosts::of(summary.differing.as_ref()),
            changes: changes.collect(),
            changes_omitted: summary.changes_omitted,
            left: summary.left,
        }
    }
}

impl<'a> Hosts<'a> {
    fn of(list: Option<&'a HostList>) -> Self {
        Self {
            host_count: list.map_or(0, |list| list.count),
            hosts: list.map_or(&[], |list| &list.names),
        }
    }
}
