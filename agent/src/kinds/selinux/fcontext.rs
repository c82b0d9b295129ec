//! `conn3x_selinux_fcontext`: a local file context rule. The labels on files are not read.

use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_selinux_fcontext",
    attributes: &["in_sync", "setype", "target"],
    reads: "The type of the local rule for `target`",
    tested: Tested::Partly {
        real: "semanage on a policy store",
        stand_in: "the presence of selinuxfs",
    },
    read,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let target = stored.required("target")?;
    let setype = stored.required("setype")?;
    let listing = command::ask_program(facts, &["semanage", "fcontext", "-l", "-C"]);
    super::require_enabled(facts)?;
    let listing = listing?;
    let found = listing.lines().filter_map(|line| {
        let mut fields = line.split_whitespace();
        fields.next().filter(|pattern| *pattern == target)?;
        fields.next_back()?.split(':').nth(2)
    });
    let mut findings = Findings::default();
    findings.compare_first("type", setype, found);
    findings.conclude(stored)
}
