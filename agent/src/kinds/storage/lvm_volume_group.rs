//! `conn3x_lvm_volume_group`: a volume group, and that it has the step's devices.

use super::{device, lvm};
use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_lvm_volume_group",
    attributes: &["force", "in_sync", "name", "pvs"],
    reads: "Whether the group has each of `pvs`",
    tested: Tested::Real("LVM on loop devices"),
    read,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name("_.+-")?;
    let devices = Vec::from_iter(
        stored
            .list("pvs")?
            .into_iter()
            .map(|path| (path, device::numbers(facts, path))),
    );
    let members = lvm::rows(facts, "pvs", name, ["pv_major", "pv_minor"])?;
    let mut findings = Findings::default();
    if members.is_empty() {
        findings.add("volume group", name, NONE);
        return findings.conclude(stored);
    }
    for (path, numbers) in devices {
        if !numbers?
            .is_some_and(|(major, minor)| members.contains(&[major.to_string(), minor.to_string()]))
        {
            findings.add("member", path, NONE);
        }
    }
    findings.conclude(stored)
}
