//! What the kinds share whose packages come from an index on the network.

use crate::kinds::shared::{Refreshed, Stored};
use crate::probe::Read;

pub(super) const STATES: &[&str] = &["present", "latest", "absent"];

pub(super) const ATTRIBUTES: &[&str] = &[
    "installed_version",
    "latest_version",
    "name",
    "state",
    "version",
];

pub(super) fn is_latest(stored: Stored<'_>) -> bool {
    matches!(stored.text("state"), Ok(Some("latest")))
}

/// `ask_latest` is called only for a step that follows the latest version.
pub(super) fn conclude(
    stored: Stored<'_>,
    installed: Read<Option<String>>,
    ask_latest: impl FnOnce() -> Read<Option<String>>,
) -> Read<Refreshed> {
    stored.require("installed_version", Stored::text)?;
    let may_be_installed = !matches!(installed, Ok(None));
    let latest = (stored.choice("state", STATES)? == "latest" && may_be_installed).then(ask_latest);
    let installed = installed?;
    let latest = latest.transpose()?.map(|newer| newer.or(installed.clone()));
    Ok([
        ("installed_version", installed.into()),
        ("latest_version", latest.into()),
    ]
    .into())
}
