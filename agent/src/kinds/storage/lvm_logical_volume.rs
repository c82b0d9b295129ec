//! `conn3x_lvm_logical_volume`: a logical volume and its size.

use super::{device, lvm};
use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, Stop};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_lvm_logical_volume",
    attributes: &["force", "in_sync", "name", "size", "vg"],
    reads: "Whether the group has it, and its size",
    tested: Tested::Real("LVM on loop devices, with volumes that are not active"),
    read,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let group = stored.word("vg", "_.+-")?;
    let name = stored.name("_.+-")?;
    let size = stored.required("size")?.to_lowercase();
    let volumes = lvm::rows(facts, "lvs", group, ["lv_name", "lv_size"]);
    let [extent_size, extents] =
        lvm::rows(facts, "vgs", group, ["vg_extent_size", "vg_extent_count"])?
            .pop()
            .ok_or_else(|| Stop::failed(format!("there is no volume group {group}")))?;

    let mut findings = Findings::default();
    match volumes?.iter().find(|[found, _]| found == name) {
        None => findings.add("volume", name, NONE),
        Some(_) if size.ends_with("%free") => {}
        Some([_, found]) => {
            let expected = bytes(
                &size,
                lvm::number(&extent_size)?.max(1),
                lvm::number(&extents)?,
            )
            .ok_or_else(|| Stop::malformed("`size` is not like 10g, 50%VG or 100%FREE"))?;
            findings.compare("size in bytes", &expected.to_string(), found.as_str());
        }
    }
    findings.conclude(stored)
}

fn bytes(size: &str, extent_size: u64, extents_of_group: u64) -> Option<u64> {
    let extents = match size.strip_suffix("%vg") {
        Some(percent) => extents_of_group.checked_mul(percent.parse().ok()?)? / 100,
        None => {
            let bytes = device::bytes(size, &["b", "k", "m", "g", "t", "p"], 1)
                .or_else(|| device::bytes(size, &[""], 1 << 20))?;
            bytes.div_ceil(extent_size)
        }
    };
    extents.checked_mul(extent_size)
}
