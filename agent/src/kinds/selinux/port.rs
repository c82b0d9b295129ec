//! `conn3x_selinux_port`: a local port rule. On a host without SELinux it is in sync.

use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_selinux_port",
    attributes: &["in_sync", "port", "protocol", "setype"],
    reads: "The type of the local rule for exactly that port or range; nothing where SELinux is off",
    tested: Tested::Partly {
        real: "semanage on a policy store",
        stand_in: "`selinuxenabled` saying yes",
    },
    read,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let port = stored.required("port")?;
    let setype = stored.required("setype")?;
    let protocol = stored.argument("protocol")?.unwrap_or("tcp");
    let mut findings = Findings::default();
    match command::ask(facts, None, command::program(&["selinuxenabled"]))? {
        (0, _) => {}
        (127, _) => return findings.conclude(stored),
        (1, output) if output.trim_ascii().is_empty() => return findings.conclude(stored),
        (status, output) => return Err(command::failure("selinuxenabled", status, output)),
    }
    let listing = command::ask_program(facts, &["semanage", "port", "-l", "-C"])?;
    let found = listing.lines().filter_map(|line| {
        let mut fields = line
            .split([' ', '\t', ','])
            .filter(|field| !field.is_empty());
        let found = fields.next()?;
        (fields.next()? == protocol && fields.any(|listed| listed == port)).then_some(found)
    });
    findings.compare_first("type", setype, found);
    findings.conclude(stored)
}
