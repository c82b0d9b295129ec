//! What is behind `in_sync: false`. A step is in sync exactly when it has no finding.

use muster_proto::{Finding, REDACTED};

use super::stored::Stored;
use super::{Observed, Refreshed};
use crate::probe::stat::Stat;
use crate::reader::Read;

/// Stands for a line, a file or a value that is not there.
pub(super) const NONE: &str = "(none)";

const MAX_FINDINGS: usize = 20;
const MAX_TEXT_BYTES: usize = 64 << 10;
/// A shorter secret, such as `on`, would blot out half of every report.
const MIN_SECRET_BYTES: usize = 4;

#[derive(Default)]
pub(super) struct Findings(Vec<Finding>);

impl Findings {
    pub(super) fn add(&mut self, subject: &str, expected: &str, found: &str) {
        if self.0.len() < MAX_FINDINGS {
            self.0.push(Finding {
                subject: subject.into(),
                expected: expected.into(),
                found: found.into(),
            });
        }
    }

    pub(super) fn compare<'a>(
        &mut self,
        subject: &str,
        expected: &str,
        found: impl Into<Option<&'a str>>,
    ) {
        let found = found.into();
        if found != Some(expected) {
            self.add(subject, expected, found.unwrap_or(NONE));
        }
    }

    pub(super) fn missing_file(&mut self, path: &str) {
        self.add(path, "a file", NONE);
    }

    /// Compares those of mode, owner and group that are given.
    pub(super) fn compare_metadata(
        &mut self,
        [mode, owner, group]: [Option<&str>; 3],
        stat: &Stat,
    ) {
        if let Some(mode) =
            mode.filter(|mode| u32::from_str_radix(mode, 8) != Ok(stat.permissions()))
        {
            self.add("mode", mode, &format!("{:04o}", stat.permissions()));
        }
        for (subject, expected, found) in
            [("owner", owner, &stat.owner), ("group", group, &stat.group)]
        {
            self.compare(subject, expected.unwrap_or(found), found.as_str());
        }
    }

    pub(super) fn conclude(self, stored: Stored<'_>) -> Read<Refreshed> {
        self.conclude_with(stored, Observed::default())
    }

    /// For a kind that overwrites more than `in_sync`.
    pub(super) fn conclude_with(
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

    /// The findings as they may leave the agent.
    pub(super) fn without(mut self, secrets: &[&str]) -> Vec<Finding> {
        for text in self
            .0
            .iter_mut()
            .flat_map(|it| [&mut it.subject, &mut it.expected, &mut it.found])
        {
            for secret in secrets
                .iter()
                .map(|it| it.trim())
                .filter(|it| it.len() >= MIN_SECRET_BYTES)
            {
                if text.contains(secret) {
                    *text = text.replace(secret, REDACTED);
                }
            }
            if text.len() > MAX_TEXT_BYTES {
                text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
                text.push_str("(cut off)");
            }
        }
        self.0
    }
}
