//! What is behind `in_sync: false`. A step is in sync exactly when it has no finding.

use muster_proto::Finding;

use super::stored::Stored;
use super::{Observed, Refreshed};
use crate::probe::Read;
use crate::probe::stat::Stat;

/// Stands for a line, a file or a value that is not there.
pub(crate) const NONE: &str = "(none)";

const MAX_FINDINGS: usize = 20;
const MAX_TEXT_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Findings(Vec<Finding>);

impl Findings {
    pub(crate) fn add(&mut self, label: &str, expected: &str, found: &str) {
        if self.0.len() == MAX_FINDINGS {
            self.0[MAX_FINDINGS - 1].is_partial = true;
            return;
        }
        let [label, expected, shown] = [label, expected, found].map(cut);
        self.0.push(Finding {
            subject: label,
            expected,
            found: shown,
            is_partial: found.len() > MAX_TEXT_BYTES,
        });
    }

    /// For a `found` that describes what is on the host, and would be the same for another value.
    pub(crate) fn add_partial(&mut self, label: &str, expected: &str, found: &str) {
        self.add(label, expected, found);
        if let Some(last) = self.0.last_mut() {
            last.is_partial = true;
        }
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

    pub(crate) fn missing_file(&mut self, path: &str) {
        self.add(path, "a file", NONE);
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
            self.compare(label, expected.unwrap_or(found), found.as_str());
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
    format!(
        "{}(cut off)",
        &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
    )
}
