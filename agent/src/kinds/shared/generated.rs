//! What the kinds share whose files Conn3x writes whole. The text is rebuilt from the step.

use super::{Findings, NONE, Stored, sha256};
use crate::probe::audience::Source;
use crate::probe::files::{self, Want};
use crate::probe::stat::Stat;
use crate::probe::{Facts, Read};

pub(crate) const HEADING: &str = "# Managed by Conn3x.";

/// What a name may hold, besides letters and digits, that becomes part of a file's name.
pub(crate) const NAME_PUNCTUATION: &str = "_.-+@:";

/// Compares the file at `path` with `expected`, and gives its metadata. Only a file that differs is fetched.
pub(crate) fn compare(
    stored: Stored<'_>,
    facts: &Facts,
    path: &str,
    expected: &str,
    findings: &mut Findings,
) -> Read<Option<Stat>> {
    let Some(file) = files::file_or_nothing(facts, path, Want::Hash)? else {
        findings.add(path, "a file", NONE);
        findings.sources.push(Source::metadata(path));
        return Ok(None);
    };
    let hash = file.hash(facts)?;
    if hash != sha256(expected.as_bytes()) {
        let content = if stored.shows_findings(facts) {
            file.content_to_show(facts)?
        } else {
            None
        };
        match content {
            Some(content) => {
                findings.push_untraced(path, expected, &String::from_utf8_lossy(content), false);
            }
            None => {
                let expected = "the text that Conn3x writes";
                findings.push_untraced(path, expected, "another (not fetched)", true);
            }
        }
        findings.trace.add(path, hash.as_bytes());
        findings.sources.push(Source::content(path));
    }
    Ok(Some(file.entry.stat))
}

/// The words of `text` with one space between them.
pub(crate) fn single_spaced(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
