//! What is behind `in_sync: false`. A step is in sync exactly when it has no finding.
//!
//! A waiver pins each `found`. So one that would be the same for another value on the host must be
//! marked partial, and then no waiver applies. What it leaves out goes into the trace, so that a
//! further change is still noticed.

use muster_proto::Finding;

use super::stored::Stored;
use super::trace::Trace;
use super::{Observed, Refreshed};
use crate::probe::audience::Source;
use crate::probe::stat::{NAMELESS, Stat};
use crate::probe::{Read, Stop};

/// Stands for a line, a file or a value that is not there.
pub(crate) const NONE: &str = "(none)";

const MAX_FINDINGS: usize = 20;
const MAX_TEXT_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Findings {
    list: Vec<Finding>,
    /// All that was found, uncut, and nothing that was expected.
    pub trace: Trace,
    /// Where these findings and the step's changes are from, beyond what any user may ask.
    pub sources: Vec<Source>,
}

impl Findings {
    pub(crate) fn add(&mut self, label: &str, expected: &str, found: &str) {
        self.push(label, expected, found, false);
    }

    /// For a `found` that describes what is on the host, and would be the same for another value.
    pub(crate) fn add_partial(&mut self, label: &str, expected: &str, found: &str) {
        self.push(label, expected, found, true);
    }

    /// For a `found` that is partial only sometimes. Cut or undecodable text always is.
    pub(crate) fn push(&mut self, label: &str, expected: &str, found: &str, is_partial: bool) {
        self.trace.add(label, found.as_bytes());
        self.push_untraced(label, expected, found, is_partial);
    }

    /// For a `found` that depends on what was fetched. The caller traces what it stands for.
    pub(crate) fn push_untraced(
        &mut self,
        label: &str,
        expected: &str,
        found: &str,
        is_partial: bool,
    ) {
        if self.list.len() == MAX_FINDINGS {
            self.list[MAX_FINDINGS - 1].is_partial = true;
            return;
        }
        let is_lossy = |text: &str| text.len() > MAX_TEXT_BYTES || text.contains('\u{fffd}');
        self.list.push(Finding {
            subject: cut(label),
            expected: cut(expected),
            found: cut(found),
            is_partial: is_partial || is_lossy(label) || is_lossy(found),
        });
    }

    pub(crate) fn compare<'a>(
        &mut self,
        label: &str,
        expected: &str,
        found: impl Into<Option<&'a str>>,
    ) {
        let found = found.into();
        if found != Some(expected) {
            self.add(label, expected, found.unwrap_or(NONE));
        }
    }

    /// For a setting that a step need not have.
    pub(crate) fn compare_if_set(&mut self, label: &str, expected: Option<&str>, found: &str) {
        if let Some(expected) = expected {
            self.compare(label, expected, found);
        }
    }

    /// Says whether something is so, in the first of two words if it is.
    pub(crate) fn compare_flag(
        &mut self,
        label: &str,
        [yes, no]: [&str; 2],
        expected: bool,
        found: bool,
    ) {
        let say = |is_so| if is_so { yes } else { no };
        self.compare(label, say(expected), say(found));
    }

    /// Compares two lists in any order.
    pub(crate) fn compare_sets(
        &mut self,
        label: &str,
        expected: impl IntoIterator<Item: AsRef<str>>,
        found: impl IntoIterator<Item: AsRef<str>>,
    ) {
        self.compare(label, &listed(expected), listed(found).as_str());
    }

    /// Compares only the first of `found`, so the finding is partial if there are more.
    pub(crate) fn compare_first<'a>(
        &mut self,
        label: &str,
        expected: &str,
        mut found: impl Iterator<Item = &'a str>,
    ) {
        let first = found.next();
        if first != Some(expected) {
            let others = Vec::from_iter(found);
            self.push(label, expected, first.unwrap_or(NONE), !others.is_empty());
            for other in others {
                self.trace.add(label, other.as_bytes());
            }
        }
    }

    /// For a part that Conn3x reads only once all before it holds: its failure hides no drift in that.
    pub(crate) fn compare_further(
        &mut self,
        label: &str,
        compare: impl FnOnce(&mut Self) -> Read<()>,
    ) -> Read<()> {
        let has_drifted = !self.is_empty();
        match compare(self) {
            Err(Stop::Unread(_)) if has_drifted => {
                self.add_partial(label, "as in the state", "(could not be read)");
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Notes that the findings so far, if there are any, quote the file at `path`.
    pub(crate) fn are_from(&mut self, path: &str) {
        if !self.is_empty() {
            self.sources.push(Source::content(path));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub(crate) fn has_partial(&self) -> bool {
        self.list.iter().any(|finding| finding.is_partial)
    }

    /// `other` is the type of what is there instead, if anything is.
    pub(crate) fn wrong_type(&mut self, path: &str, expected: &str, other: Option<&str>) {
        self.sources.push(Source::metadata(path));
        self.push(path, expected, other.unwrap_or(NONE), other.is_some());
    }

    /// Compares those of mode, owner and group that are given.
    pub(crate) fn compare_metadata(
        &mut self,
        [mode, owner, group]: [Option<&str>; 3],
        stat: &Stat,
    ) {
        if let Some(mode) =
            mode.filter(|mode| u32::from_str_radix(mode, 8) != Ok(stat.permissions()))
        {
            self.add("mode", mode, &format!("{:04o}", stat.permissions()));
        }
        for (label, expected, found, id) in [
            ("owner", owner, &stat.owner, stat.uid),
            ("group", group, &stat.group, stat.gid),
        ] {
            if let Some(expected) = expected.filter(|expected| expected != found) {
                self.push(label, expected, found, found == NAMELESS);
                self.trace.add(label, &id.to_be_bytes());
            }
        }
    }

    pub(crate) fn conclude(self, stored: Stored<'_>) -> Read<Refreshed> {
        self.conclude_with(stored, Observed::default())
    }

    /// For a kind that overwrites more than `in_sync`.
    pub(crate) fn conclude_with(
        self,
        stored: Stored<'_>,
        mut observed: Observed,
    ) -> Read<Refreshed> {
        stored.require("in_sync", Stored::flag)?;
        observed.set("in_sync", self.list.is_empty());
        Ok(Refreshed::Present(Observed {
            findings: self,
            ..observed
        }))
    }

    pub(crate) fn into_vec(self) -> Vec<Finding> {
        self.list
    }
}

/// Sorted, with commas between.
pub(crate) fn listed(members: impl IntoIterator<Item: AsRef<str>>) -> String {
    let mut members = Vec::from_iter(members.into_iter().map(|it| it.as_ref().to_owned()));
    members.sort_unstable();
    if members.is_empty() {
        NONE.to_owned()
    } else {
        members.join(", ")
    }
}

fn cut(text: &str) -> String {
    if text.len() <= MAX_TEXT_BYTES {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
    format!("{start}(cut off)")
}
