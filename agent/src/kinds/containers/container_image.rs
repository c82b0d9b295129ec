//! `conn3x_container_image`: whether the engine has an image. No registry is asked.

use super::engine;
use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_container_image",
    attributes: &["engine", "in_sync", "name", "tag"],
    reads: "Whether the engine has it",
    tested: Tested::Real("Docker, Podman"),
    read,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let mut name = stored.required("name")?.to_owned();
    if let Some(tag) = stored.argument("tag")? {
        name += &format!(":{tag}");
    }
    let mut findings = Findings::default();
    if engine::inspect(stored, facts, "image", &name)?.is_none() {
        findings.add("image", &name, NONE);
    }
    findings.conclude(stored)
}
