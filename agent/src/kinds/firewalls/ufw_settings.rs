//! `conn3x_ufw_settings`: whether ufw is on, its default policies and its logging.

use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, Stop, command, files};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_ufw_settings",
    attributes: &[
        "confirm_after",
        "default_incoming",
        "default_outgoing",
        "default_routed",
        "enabled",
        "in_sync",
        "logging",
    ],
    reads: "Those that the step sets of: whether it is on, its default policies, its logging",
    tested: Tested::Real("ufw"),
    read,
    ..Kind::DEFAULT
};

const DEFAULTS: &str = "/etc/default/ufw";

const POLICIES: [(&str, &str); 3] = [
    ("incoming", "DEFAULT_INPUT_POLICY"),
    ("outgoing", "DEFAULT_OUTPUT_POLICY"),
    ("routed", "DEFAULT_FORWARD_POLICY"),
];

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let enabled = stored
        .flag("enabled")?
        .map(|is_wanted| (is_wanted, command::ask_program(facts, &["ufw", "status"])));
    let settings = files::text(facts, "/etc/ufw/ufw.conf");
    let defaults = files::text(facts, DEFAULTS)?;
    let settings = settings?;

    let mut findings = Findings::default();
    for (direction, variable) in POLICIES {
        let found = match assignment(&defaults, variable) {
            Some("ACCEPT") => "allow",
            Some("DROP") => "deny",
            Some("REJECT") => "reject",
            _ => {
                return Err(Stop::failed(format!(
                    "{DEFAULTS} has no {variable} of ACCEPT, DROP or REJECT"
                )));
            }
        };
        findings.compare_if_set(
            &format!("default {direction}"),
            stored.argument(&format!("default_{direction}"))?,
            found,
        );
    }
    if let Some((is_wanted, status)) = enabled {
        let is_enabled = status?.lines().next() == Some("Status: active")
            && assignment(&settings, "ENABLED") == Some("yes");
        findings.compare_flag("firewall", ["enabled", "disabled"], is_wanted, is_enabled);
    }
    match (
        stored.argument("logging")?,
        assignment(&settings, "LOGLEVEL"),
    ) {
        (None, _) => {}
        (Some("on"), Some(level)) if !matches!(level, "" | "off") => {}
        (Some(wanted), level) => findings.compare("logging", wanted, level),
    }
    findings.conclude(stored)
}

/// The last one that is a line by itself.
fn assignment<'a>(text: &'a str, variable: &str) -> Option<&'a str> {
    let values = text
        .lines()
        .rev()
        .filter_map(|line| line.trim().strip_prefix(variable)?.strip_prefix('='));
    values
        .map(|value| value.trim_matches('"'))
        .find(|value| value.chars().all(|c| c.is_ascii_alphabetic()))
}
