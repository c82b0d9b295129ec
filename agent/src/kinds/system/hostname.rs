//! `conn3x_hostname`: the host's name, now and after a reboot.

use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, command, files};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_hostname",
    attributes: &["in_sync", "name"],
    reads: "`/etc/hostname` and the kernel's node name",
    tested: Tested::Real("uname, set with hostname"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

const PATH: &str = "/etc/hostname";

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.required("name")?;
    let live = command::ask_program(facts, &["uname", "-n"]);
    let mut findings = Findings::default();
    if let Some(first) = files::text(facts, PATH)?
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty())
    {
        findings.compare(PATH, name, first);
        findings.are_from(PATH);
    }
    findings.compare("live name", name, live?.trim());
    findings.conclude(stored)
}
