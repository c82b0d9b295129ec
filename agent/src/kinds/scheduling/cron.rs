//! `conn3x_cron`: one job in a file of its own.

use crate::kinds::shared::generated::{self, HEADING};
use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_cron",
    attributes: &["command", "in_sync", "name", "schedule", "user"],
    reads: "Its file in `/etc/cron.d`",
    tested: Tested::Real("GNU coreutils, BusyBox"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

const ENVIRONMENT: &str =
    "SHELL=/bin/sh\nPATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = format!("/etc/cron.d/{}", stored.name(generated::NAME_PUNCTUATION)?);
    let schedule = generated::single_spaced(stored.required("schedule")?);
    let user = stored.argument("user")?.unwrap_or("root");
    let command = stored.required("command")?.replace('%', r"\%");
    let expected = format!("{HEADING}\n{ENVIRONMENT}\n{schedule} {user} {command}\n");

    let mut findings = Findings::default();
    generated::compare(stored, facts, &path, &expected, &mut findings)?;
    findings.conclude(stored)
}
