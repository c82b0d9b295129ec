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
    let query = format!("--query-{what}={value}");
    let zone = stored.argument("zone")?.map(|it| format!("--zone={it}"));
    let answers = [("runtime", None), ("permanent", Some("--permanent"))].map(|(layer, option)| {
        let mut words = vec!["firewall-cmd", &query];
        words.extend(zone.as_deref());
        words.extend(option);
        (layer, command::ask(facts, None, command::program(&words)))
    });

    let mut findings = Findings::default();
    for (layer, answer) in answers {
        let (status, output) = answer?;
        // Advice about the default zone may come first.
        let text = String::from_utf8_lossy(output);
        match (status, text.lines().find(|it| matches!(*it, "yes" | "no"))) {
            (0, Some("yes")) => {}
            (1, Some("no")) => findings.add(&format!("{layer} {what}"), value, NONE),
            _ => return Err(command::failure("firewall-cmd", status, output)),
        }
    }
    findings.conclude(stored)
}
