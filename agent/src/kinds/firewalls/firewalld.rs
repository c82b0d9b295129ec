//! `conn3x_firewalld`: one item of a zone, in the running firewall and the permanent one.

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, Stop, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_firewalld",
    attributes: &[
        "confirm_after",
        "in_sync",
        "port",
        "rich_rule",
        "service",
        "source",
        "zone",
    ],
    reads: "Whether the zone has the service, port, rich rule or source, at run time and permanently",
    tested: Tested::Real("firewalld"),
    read,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let mut items = Vec::new();
    for attribute in ["service", "port", "rich_rule", "source"] {
        if let Some(value) = stored.argument(attribute)? {
            items.push((attribute.replace('_', "-"), value));
        }
    }
    let [(what, value)] = &items[..] else {
        return Err(Stop::malformed(
            "it has not exactly one of `service`, `port`, `rich_rule` and `source`",
        ));
    };
    let zone = stored.argument("zone")?.map(|it| format!("--zone={it}"));
    let answers = [("runtime", None), ("permanent", Some("--permanent"))].map(|(layer, option)| {
        let mut words = vec!["firewall-cmd"];
        words.extend(zone.as_deref());
        words.extend(option);
        (layer, has(facts, &words, what, value))
    });

    let mut findings = Findings::default();
    for (layer, is_there) in answers {
        if !is_there? {
            findings.add(&format!("{layer} {what}"), value, NONE);
        }
    }
    findings.conclude(stored)
}

/// All steps of a zone share its listing. What that lacks may be there in another spelling, or within a range.
fn has(facts: &Facts, firewall_cmd: &[&str], what: &str, value: &str) -> Read<bool> {
    let listing = command::ask_program(facts, &[firewall_cmd, &["--list-all"]].concat())?;
    let lists_it = |line: &str| match line.trim().strip_prefix(&format!("{what}s:")) {
        Some(items) => items.split_whitespace().any(|item| item == value),
        None => what == "rich-rule" && line.trim() == value,
    };
    if listing.lines().any(lists_it) {
        return Ok(true);
    }
    let query = format!("--query-{what}={value}");
    let (status, output) = command::ask(
        facts,
        None,
        command::program(&[firewall_cmd, &[&query]].concat()),
    )?;
    // Advice about the default zone may come first.
    let text = String::from_utf8_lossy(output);
    match (status, text.lines().find(|it| matches!(*it, "yes" | "no"))) {
        (0, Some("yes")) => Ok(true),
        (1, Some("no")) => Ok(false),
        _ => Err(command::failure("firewall-cmd", status, output)),
    }
}
