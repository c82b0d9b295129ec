//! `conn3x_service`: whether a systemd unit runs, is enabled and is masked.

use serde_json::Value;

use crate::kinds::shared::{Kind, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, units};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_service",
    attributes: &[
        "enabled",
        "is_enabled",
        "is_masked",
        "masked",
        "name",
        "running",
        "state",
    ],
    reads: "Whether the systemd unit runs, is enabled and is masked",
    tested: Tested::Real("systemd"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name(r":_.@\-")?;
    stored.require("running", Stored::flag)?;
    let suffix = if name.contains('.') { "" } else { ".service" };
    let unit = units::ask(facts, &format!("{name}{suffix}"))?;

    let observe = |holds: bool| {
        if unit.exists() {
            holds.into()
        } else {
            Value::Null
        }
    };
    Ok(Refreshed::from([
        ("running", observe(unit.is_running())),
        ("is_enabled", observe(unit.is_enabled())),
        ("is_masked", observe(unit.is_masked())),
    ]))
}
