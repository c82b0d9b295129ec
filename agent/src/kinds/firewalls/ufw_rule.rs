//! `conn3x_ufw_rule`: one of the rules that ufw lists as added.

use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, Stop, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_ufw_rule",
    attributes: &["action", "confirm_after", "from", "in_sync", "port"],
    reads: "Whether `ufw show added` lists the rule",
    tested: Tested::Real("ufw"),
    read,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let action = stored.required("action")?;
    let port = stored.required("port")?;
    let number = port.split('/').next().unwrap_or(port);
    let expected = match stored.argument("from")? {
        Some(from) => format!(
            "ufw {action} from {from} to any port {}",
            port.replace('/', " proto ")
        ),
        None => format!("ufw {action} {port}"),
    };
    let listing = command::ask_program(facts, &["ufw", "show", "added"])?;
    if listing.trim().is_empty() {
        return Err(Stop::failed(
            "ufw printed nothing, not even that it has no rules",
        ));
    }

    let mut findings = Findings::default();
    let rules = listing.lines().map(str::trim);
    if !rules.clone().any(|rule| rule == expected) {
        let of_port = rules.filter(|rule| rule.split([' ', '/']).any(|word| word == number));
        findings.compare_first("rule", &expected, of_port);
    }
    findings.conclude(stored)
}
