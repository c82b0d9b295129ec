//! `conn3x_container_volume`: a volume and its driver.

use super::engine;
use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_container_volume",
    attributes: &["driver", "engine", "in_sync", "name"],
    reads: "Whether the engine has it, and its driver",
    tested: Tested::Real("Docker, Podman"),
    read,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name("_.-")?;
    let driver = stored.argument("driver")?.unwrap_or("local");
    let mut findings = Findings::default();
    match engine::inspect(stored, facts, "volume", name)? {
        // Podman also answers to the start of a name.
        Some((_, volume)) if volume["Name"] == name => {
            findings.compare("driver", driver, volume["Driver"].as_str())
        }
        _ => findings.add("volume", name, NONE),
    }
    findings.conclude(stored)
}
