//! `conn3x_timer`: a systemd timer and the service that it starts.

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested, generated};
use crate::probe::{Facts, Read, units};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_timer",
    attributes: &[
        "command",
        "description",
        "in_sync",
        "name",
        "on_calendar",
        "persistent",
        "user",
    ],
    reads: "Its two unit files; whether the timer is active, enabled and reloaded",
    tested: Tested::Real("systemd"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name(generated::NAME_PUNCTUATION)?;
    let description = stored
        .argument("description")?
        .map_or(format!("{name} (managed by Conn3x)"), str::to_owned);
    let heading = format!("[Unit]\nDescription={}\n", description.replace('%', "%%"));
    let user = stored.argument("user")?.unwrap_or("root");
    let command = stored.required("command")?.replace('%', "%%");
    let calendar = stored.required("on_calendar")?;
    let persistent = stored.is_on("persistent")?;
    let service = format!("{heading}\n[Service]\nType=oneshot\nUser={user}\nExecStart={command}\n");
    let timer = format!(
        "{heading}\n[Timer]\nOnCalendar={calendar}\nPersistent={persistent}\n\n[Install]\nWantedBy=timers.target\n"
    );

    let mut findings = Findings::default();
    let unit = units::ask(facts, &format!("{name}.timer"));
    let compared = [("service", service), ("timer", timer)].map(|(ending, expected)| {
        let path = format!("/etc/systemd/system/{name}.{ending}");
        generated::compare(stored, facts, &path, &expected, &mut findings)
    });
    for file in compared {
        file?;
    }
    let unit = unit?;
    if !unit.exists() {
        findings.add("timer", "a unit that systemd knows", NONE);
        return findings.conclude(stored);
    }
    if !unit.is_running() {
        findings.add("timer", "active", unit.active_state);
    }
    if !unit.is_enabled() {
        findings.add("timer", "enabled", unit.file_state);
    }
    if unit.needs_reload {
        let found = "in need of a daemon-reload";
        findings.add_partial("timer", "loaded as it is on disk", found);
    }
    findings.conclude(stored)
}
