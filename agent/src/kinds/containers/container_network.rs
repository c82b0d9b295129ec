//! `conn3x_container_network`: a network, its driver and its subnet.

use super::engine::{self, items, text};
use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_container_network",
    attributes: &["driver", "engine", "in_sync", "name", "subnet"],
    reads: "Whether the engine has it, its driver, and its subnets if the step sets one",
    tested: Tested::Real("Docker, Podman"),
    read,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name("_.-")?;
    let mut findings = Findings::default();
    let found = engine::inspect(stored, facts, "network", name)?;
    // Both also answer to the start of an id.
    let Some((is_podman, network)) =
        found.filter(|(_, it)| it["Name"] == name || it["name"] == name)
    else {
        findings.add("network", name, NONE);
        return findings.conclude(stored);
    };
    let (driver, subnets, subnet_key) = if is_podman {
        (&network["driver"], &network["subnets"], "subnet")
    } else {
        (&network["Driver"], &network["IPAM"]["Config"], "Subnet")
    };
    findings.compare(
        "driver",
        stored.argument("driver")?.unwrap_or("bridge"),
        driver.as_str(),
    );
    if let Some(subnet) = stored.argument("subnet")? {
        findings.compare_sets(
            "subnets",
            [subnet],
            items(subnets).map(|it| text(&it[subnet_key])),
        );
    }
    findings.conclude(stored)
}
