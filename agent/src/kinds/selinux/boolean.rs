//! `conn3x_selinux_boolean`: a boolean's running value.

use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, Stop, files};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_selinux_boolean",
    attributes: &["in_sync", "name", "value"],
    reads: "Its running value under `/sys/fs/selinux`",
    tested: Tested::StandIn("files in the format of selinuxfs"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name("_")?;
    let path = format!("{}/booleans/{name}", super::ROOT);
    let values = files::kernel_file(facts, &path);
    super::require_enabled(facts)?;
    let values =
        values?.ok_or_else(|| Stop::failed(format!("the SELinux policy has no boolean {name}")))?;
    // The second number is the value that is pending.
    let found = match String::from_utf8_lossy(values).split_whitespace().next() {
        Some("0") => "off",
        Some("1") => "on",
        _ => {
            return Err(Stop::failed(format!(
                "the SELinux boolean {name} is neither 0 nor 1"
            )));
        }
    };
    let mut findings = Findings::default();
    let expected = if stored.is_on("value")? { "on" } else { "off" };
    findings.compare("live value", expected, found);
    findings.are_from(&path);
    findings.conclude(stored)
}
