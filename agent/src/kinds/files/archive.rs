//! `conn3x_archive`: whether the path that shows it was unpacked is there.

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::probe::audience::Source;
use crate::probe::{Facts, Read, stat};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_archive",
    attributes: &["creates", "dest", "in_sync", "src"],
    reads: "Whether `creates` exists",
    tested: Tested::Real("GNU coreutils, BusyBox"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.required_path("creates")?;
    let mut findings = Findings::default();
    if stat::ask_target(facts, None, path.as_bytes())?.is_none() {
        findings.add("creates", path, NONE);
        findings.sources.push(Source::metadata(path));
    }
    findings.conclude(stored)
}
