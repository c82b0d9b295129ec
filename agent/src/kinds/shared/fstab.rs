//! The entries of `/etc/fstab`.

use super::Findings;
use super::generated::single_spaced;
use crate::probe::{Facts, Read, files};

const PATH: &str = "/etc/fstab";

/// Compares `expected` with the first entry whose fields pass `is_meant`.
pub(crate) fn compare(
    facts: &Facts,
    expected: &str,
    is_meant: impl Fn(&[&str]) -> bool,
    findings: &mut Findings,
) -> Read<()> {
    let is_its_entry = |line: &&str| {
        !line.trim_start().starts_with('#') && is_meant(&Vec::from_iter(line.split_whitespace()))
    };
    let fstab = files::text(facts, PATH)?;
    let entries = Vec::from_iter(fstab.lines().filter(is_its_entry).map(single_spaced));
    findings.compare_first("fstab entry", expected, entries.iter().map(String::as_str));
    if !fstab.is_empty() {
        findings.are_from(PATH);
    }
    Ok(())
}
