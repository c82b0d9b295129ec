//! `conn3x_sudoers`: one rule in a file of its own.

use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested, generated};
use crate::probe::audience::Source;
use crate::probe::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_sudoers",
    attributes: &[
        "commands",
        "group",
        "host",
        "in_sync",
        "name",
        "nopassword",
        "runas",
        "user",
    ],
    reads: "Its file in `/etc/sudoers.d`, with mode and owner",
    tested: Tested::Real("files that visudo accepts"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

const HEADING: &str = "# Written by Conn3x; changes here are put back on the next apply.";

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = format!(
        "/etc/sudoers.d/{}",
        stored.name(generated::NAME_PUNCTUATION)?
    );
    let who = match stored.argument("user")? {
        Some(user) => user.to_owned(),
        None => format!("%{}", stored.required("group")?),
    };
    let host = stored.argument("host")?.unwrap_or("ALL");
    let runas = stored.argument("runas")?.unwrap_or("ALL");
    let tag = if stored.is_on("nopassword")? {
        "NOPASSWD: "
    } else {
        ""
    };
    let commands = Vec::from_iter(stored.list("commands")?.into_iter().map(escape)).join(", ");
    let expected = format!("{HEADING}\n{who} {host}=({runas}) {tag}{commands}\n");

    let mut findings = Findings::default();
    if let Some(stat) = generated::compare(stored, facts, &path, &expected, &mut findings)? {
        findings.compare_metadata([Some("0440"), Some("root"), None], &stat);
        findings.sources.push(Source::metadata(path));
    }
    findings.conclude(stored)
}

fn escape(command: &str) -> String {
    command
        .chars()
        .flat_map(|c| r"\,:=".contains(c).then_some('\\').into_iter().chain([c]))
        .collect()
}
