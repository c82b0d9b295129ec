//! `conn3x_service`: whether a systemd unit runs, is enabled and is masked.

use serde_json::Value;

use super::stored::Stored;
use super::{Kind, Refreshed};
use crate::probe::units;
use crate::reader::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_service",
    attributes: &["enabled", "is_enabled", "is_masked", "masked", "name", "running", "state"],
    read,
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name(r":_.@\-")?;
    stored.require("running", Stored::flag)?;
    let suffix = if name.contains('.') { "" } else { ".service" };
    let unit = units::ask(facts, &format!("{name}{suffix}"))?;

    let observe = |holds: bool| if unit.load_state == "not-found" { Value::Null } else { holds.into() };
    Ok(Refreshed::from([
        ("running", observe(matches!(unit.active_state, "active" | "activating" | "reloading"))),
        ("is_enabled", observe(unit.file_state.starts_with("enabled"))),
        ("is_masked", observe(unit.load_state == "masked" || unit.file_state.starts_with("masked"))),
    ]))
}
