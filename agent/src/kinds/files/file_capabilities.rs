//! `conn3x_file_capabilities`: a file's whole set of capabilities.

use std::collections::{BTreeMap, BTreeSet};

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::probe::audience::Source;
use crate::probe::{Facts, Read, Stop, stat, xattrs};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_file_capabilities",
    attributes: &["capabilities", "in_sync", "path"],
    reads: "All capabilities of the file",
    tested: Tested::Real("capabilities set with setcap"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.path()?;
    let wanted = normalise(&stored.list("capabilities")?.join(" ")).ok_or_else(|| {
        Stop::malformed("`capabilities` has a clause that is not like cap_a,cap_b=ep")
    })?;
    let text = xattrs::ask_field(facts, path, "capabilities", &["getcap"]);
    let mut findings = Findings::default();
    findings.sources.push(Source::metadata(path));
    if stat::ask_target(facts, None, path.as_bytes())?.is_none() {
        if !wanted.is_empty() {
            findings.add(path, "a file", NONE);
        }
        return findings.conclude(stored);
    }
    let text = text?;
    let found = normalise(text.strip_prefix(path).unwrap_or(&text))
        .ok_or_else(|| Stop::failed(format!("{path} has capabilities of an unknown form")))?;
    findings.compare_sets("capabilities", wanted, found);
    findings.conclude(stored)
}

/// A clause for each capability, with its flags in order.
fn normalise(clauses: &str) -> Option<Vec<String>> {
    let mut flags_by_name: BTreeMap<&str, BTreeSet<char>> = BTreeMap::new();
    for clause in clauses
        .split_whitespace()
        .filter(|it| *it != "=" && !it.starts_with("[rootid="))
    {
        let (names, flags) = clause.split_once(['=', '+'])?;
        for name in names.split(',') {
            if !name.starts_with("cap_") || !flags.chars().all(|flag| "eip".contains(flag)) {
                return None;
            }
            let own = flags_by_name.entry(name).or_default();
            if clause.contains('=') {
                own.clear();
            }
            own.extend(flags.chars());
        }
    }
    flags_by_name.retain(|_, flags| !flags.is_empty());
    let clause = |(name, flags)| format!("{name}={}", String::from_iter::<BTreeSet<char>>(flags));
    Some(flags_by_name.into_iter().map(clause).collect())
}
