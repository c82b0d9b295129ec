//! What is behind `in_sync: false`. A step is in sync exactly when it has no finding.
//!
//! A waiver pins each `found`. So one that would be the same for another value on the host must be
//! marked partial, and then no waiver applies.

use muster_proto::Finding;

use super::stored::Stored;
use super::{Observed, Refreshed};
use crate::probe::Read;
use crate::probe::stat::{NAMELESS, Stat};

/// Stands for a line, a file or a value that is not there.
pub(crate) const NONE: &str = "(none)";

const MAX_FINDINGS: usize = 20;
const MAX_TEXT_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Findings(Vec<Finding>);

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
        if self.0.len() == MAX_FINDINGS {
            self.0[MAX_FINDINGS - 1].is_partial = true;
            return;
        }
        let is_lossy = |text: &str| text.len() > MAX_TEXT_BYTES || text.contains('\u{fffd}');
        self.0.push(Finding {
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

    /// Compares only the first of `found`, so the finding is partial if there are more.
    pub(crate) fn compare_first<'a>(
        &mut self,
        label: &str,
        expected: &str,
        mut found: impl Iterator<Item = &'a str>,
    ) {
        let first = found.next();
        if first != Some(expected) {
            self.push(
                label,
                expected,
                first.unwrap_or(NONE),
                found.next().is_some(),
            );
        }
    }

    /// `other` is the type of what is there instead, if anything is.
    pub(crate) fn wrong_type(&mut self, path: &str, expected: &str, other: Option<&str>) {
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
        for (label, expected, found) in
            [("owner", owner, &stat.owner), ("group", group, &stat.group)]
        {
            if let Some(expected) = expected.filter(|expected| expected != found) {
                self.push(label, expected, found, found == NAMELESS);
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
        observed.set("in_sync", self.0.is_empty());
        Ok(Refreshed::Present(Observed {
            findings: self,
            ..observed
        }))
    }

    pub(crate) fn into_vec(self) -> Vec<Finding> {
        self.0
    }
}

fn cut(text: &str) -> String {
    if text.len() <= MAX_TEXT_BYTES {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
    format!("{start}(cut off)")
}
