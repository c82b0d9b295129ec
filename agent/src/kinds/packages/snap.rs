//! `conn3x_snap`: a snap, its channel and its confinement.

use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_snap",
    attributes: &["channel", "classic", "in_sync", "name", "state"],
    reads: "Whether it is installed, the channel that it tracks, and whether it is classic",
    tested: Tested::Partly {
        real: "snapd without snaps",
        stand_in: "the rows of `snap list`",
    },
    read,
    is_public: true,
    ..Kind::DEFAULT
};

/// snapd stops by itself where there are no snaps.
const LIST: &str = r#"
    command -v snap >/dev/null || exit 127
    set +f
    set -- /var/lib/snapd/snaps/*.snap
    [ -e "$1" ] || [ ! -r /var/lib/snapd/snaps ] || exit 0
    require_awake snapd
    quietly snap list --unicode=never --color=never"#;

const RISKS: [&str; 4] = ["stable", "candidate", "beta", "edge"];

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name("_-")?;
    let is_wanted = !stored.is_absent()?;
    let listing = command::ask_shell(facts, "snap", &[command::AWAKE, LIST], &[])?;
    let mut rows = listing
        .lines()
        .skip(1)
        .map(|line| Vec::from_iter(line.split_whitespace()));
    let row = rows.find(|row| row.first() == Some(&name));

    let mut findings = Findings::default();
    findings.compare_flag(
        "snap",
        ["installed", "not installed"],
        is_wanted,
        row.is_some(),
    );
    if let Some(row) = row.filter(|_| is_wanted) {
        let [_, _, _, tracking, _, notes, ..] = row[..] else {
            return Err(command::nonsense("snap"));
        };
        findings.compare_if_set(
            "channel",
            stored.argument("channel")?.map(in_full).as_deref(),
            tracking,
        );
        if stored.is_on("classic")? {
            let is_classic = notes.split(',').any(|note| note == "classic");
            findings.compare_flag("confinement", ["classic", "not classic"], true, is_classic);
        }
    }
    findings.conclude(stored)
}

fn in_full(channel: &str) -> String {
    match channel.split('/').next() {
        Some(first) if RISKS.contains(&first) => format!("latest/{channel}"),
        _ if channel.contains('/') => channel.to_owned(),
        _ => format!("{channel}/stable"),
    }
}
