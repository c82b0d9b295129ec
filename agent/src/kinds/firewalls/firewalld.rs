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
    ..Kind::PLAIN
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let mut items = Vec::new();
    for attribute in ["service", "port", "rich_rule", "source"] {
        items.extend(
            stored
                .argument(attribute)?
                .map(|value| (attribute.replace('_', "-"), value)),
        );
    }
    let [(what, value)] = &items[..] else {
        return Err(Stop::malformed(
            "it has not exactly one of `service`, `port`, `rich_rule` and `source`",
        ));
    };
    let (query, zone) = (
        format!("--query-{what}={value}"),
        stored.argument("zone")?.map(|it| format!("--zone={it}")),
    );
    let answers = [("runtime", None), ("permanent", Some("--permanent"))].map(|(layer, option)| {
        let words = Vec::from_iter(
            ["firewall-cmd", &query]
                .into_iter()
                .chain(zone.as_deref())
                .chain(option),
        );
        (layer, command::ask(facts, None, command::program(&words)))
    });

    let mut findings = Findings::default();
    for (layer, answer) in answers {
        let (status, output) = answer?;
        // Advice about the default zone may come first.
        match (
            status,
            String::from_utf8_lossy(output)
                .lines()
                .find(|line| matches!(*line, "yes" | "no")),
        ) {
            (0, Some("yes")) => {}
            (1, Some("no")) => findings.add(&format!("{layer} {what}"), value, NONE),
            _ => return Err(command::failure("firewall-cmd", status, output)),
        }
    }
    findings.conclude(stored)
}
