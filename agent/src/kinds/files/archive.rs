//! `conn3x_archive`: whether the path that shows it was unpacked is there.

use super::findings::NONE;
use super::stored::Stored;
use super::{Findings, Kind, Refreshed, Tested};
use crate::probe::stat;
use crate::reader::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_archive",
    attributes: &["creates", "dest", "in_sync", "src"],
    reads: "Whether `creates` exists",
    tested: Tested::Real("GNU coreutils, BusyBox"),
    read,
    ..Kind::PLAIN
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.required_path("creates")?;
    let mut findings = Findings::default();
    if stat::ask_target(facts, None, path.as_bytes())?.is_none() {
        findings.add("creates", path, NONE);
    }
    findings.conclude(stored)
}
