//! `conn3x_partition`: one partition of a disk: its place and its flags.

use super::device;
use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, Stop, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_partition",
    attributes: &[
        "device", "end", "flags", "in_sync", "label", "number", "resize", "start",
    ],
    reads: "The disk's label, and the partition's start, end and flags",
    tested: Tested::Real("parted on a loop device"),
    read,
    ..Kind::DEFAULT
};

/// parted fails on a disk without a table, and still prints its line.
const PRINT: &str = r#"
    table=$(quietly parted -m -s "$1" unit B print)
    status=$?
    printf '%s\n' "$table"
    case $table in *BYT\;*) ;; *) exit "$status" ;; esac"#;

/// Partitions are aligned, and the table takes room at each end.
const SLACK_BYTES: u64 = 2 << 20;

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.required_path("device")?;
    let number = stored
        .integer("number")?
        .ok_or_else(|| Stop::malformed("it has no `number`"))?
        .to_string();
    let table = device::ask(facts, path, "parted", PRINT, &[])?;
    let rows = Vec::from_iter(
        table
            .lines()
            .map(|line| Vec::from_iter(line.trim_end_matches(';').split(':'))),
    );
    let row =
        |is_it: &dyn Fn(&str) -> bool| rows.iter().find(|row| is_it(row[0])).map(Vec::as_slice);
    let Some(&[_, disk_size, _, _, _, label, ..]) = row(&|first| first.starts_with("/dev/")) else {
        return Err(command::nonsense("parted"));
    };

    let mut findings = Findings::default();
    findings.compare("label", stored.argument("label")?.unwrap_or("gpt"), label);
    let Some(&[_, first, last, .., flags]) = row(&|first| first == number) else {
        findings.add("partition", &number, NONE);
        return findings.conclude(stored);
    };
    for (attribute, found) in [
        ("start", bytes(first)?),
        ("end", bytes(last)?.saturating_add(1)),
    ] {
        let wanted = stored.required(attribute)?;
        let offset = offset(wanted, bytes(disk_size)?)
            .ok_or_else(|| Stop::malformed(format!("`{attribute}` is not like 10MiB or 50%")))?;
        if offset.abs_diff(found) >= SLACK_BYTES {
            findings.add(
                attribute,
                wanted,
                &format!("{}MiB", found as f64 / f64::from(1 << 20)),
            );
        }
    }
    if stored.has("flags") {
        findings.compare_sets(
            "flags",
            stored.list("flags")?,
            flags.split(',').map(str::trim).filter(|it| !it.is_empty()),
        );
    }
    findings.conclude(stored)
}

fn bytes(field: &str) -> Read<u64> {
    field
        .trim_end_matches('B')
        .parse()
        .map_err(|_| command::nonsense("parted"))
}

fn offset(text: &str, disk_size: u64) -> Option<u64> {
    match text.strip_suffix('%') {
        Some(percent) => Some(disk_size.checked_mul(percent.parse().ok()?)? / 100),
        None => device::bytes(text, &["MiB", "GiB", "TiB"], 1 << 20),
    }
}
