//! What the kinds that edit a file share. Each says whether its edit would change the text.

use super::{Findings, NONE, Refreshed, Stored, Tested, go_regexp};
use crate::probe::audience::Source;
use crate::probe::files::{self, Want};
use crate::probe::{Facts, Read};

pub(crate) const ATTRIBUTES: &[&str] = &[
    "backup",
    "backup_file",
    "backup_keep",
    "create",
    "group",
    "in_sync",
    "mode",
    "owner",
    "path",
    "validate",
];

pub(crate) const TESTED: Tested = Tested::Real("GNU coreutils, BusyBox");

#[derive(PartialEq)]
pub(crate) enum MissingFile {
    IsDrift,
    IsFineIfAbsent,
}

pub(crate) fn read(
    stored: Stored<'_>,
    facts: &Facts,
    missing_file: MissingFile,
    examine: impl FnOnce(&str, &mut Findings) -> Read<()>,
) -> Read<Refreshed> {
    let may_be_missing = missing_file == MissingFile::IsFineIfAbsent && stored.is_absent()?;
    read_at(stored, facts, stored.path()?, may_be_missing, examine)
}

/// The same for a kind whose `path` is not the file's.
pub(crate) fn read_at(
    stored: Stored<'_>,
    facts: &Facts,
    path: &str,
    may_be_missing: bool,
    examine: impl FnOnce(&str, &mut Findings) -> Read<()>,
) -> Read<Refreshed> {
    let metadata = stored.metadata(None)?;
    let mut findings = Findings::default();
    match files::file_or_nothing(facts, path, Want::Content)? {
        Some(file) => {
            let content = file.whole_content(facts)?;
            examine(&go_regexp::text(content), &mut findings)?;
            if !findings.is_empty() {
                findings.sources.push(stored.content_source(path));
            }
            trace_undecodable_lines(content, &mut findings);
            findings.compare_metadata(metadata, &file.entry.stat);
        }
        None if may_be_missing => {}
        None => findings.add(path, "a file", NONE),
    }
    findings.sources.push(Source::metadata(path));
    findings.conclude(stored)
}

/// In a finding, all bytes that are not UTF-8 look the same.
pub(crate) fn trace_undecodable_lines(content: &[u8], findings: &mut Findings) {
    if !findings.has_partial() {
        return;
    }
    for line in content.split(|&byte| byte == b'\n') {
        if std::str::from_utf8(line).is_err() {
            findings.trace.add("undecodable line", line);
        }
    }
}

/// Unlike `str::lines`, it leaves a carriage return on its line.
pub(crate) fn lines(text: &str) -> impl DoubleEndedIterator<Item = &str> + Clone {
    text.split_terminator('\n')
}

/// For edits that would add a missing one.
pub(crate) fn require_final_newline(text: &str, findings: &mut Findings) {
    if !text.is_empty() && !text.ends_with('\n') {
        findings.add("end of the file", "a newline", NONE);
    }
}
