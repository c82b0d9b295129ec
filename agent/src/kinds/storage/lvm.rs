//! LVM's reports. Each is one listing for all steps.

use crate::probe::{Facts, Read, command};

/// It takes no lock, and writes no backup or hint.
const REPORT: &str = r#"
    quietly lvm "$1" --readonly --config 'backup/backup=0 backup/archive=0 devices/hints="none"' \
      --noheadings --units b --nosuffix --separator '|' -o "$2""#;

/// The rows of `report` for one volume group, with these columns.
pub(super) fn rows<const N: usize>(
    facts: &Facts,
    report: &str,
    group: &str,
    columns: [&str; N],
) -> Read<Vec<[String; N]>> {
    let columns = format!("vg_name,{}", columns.join(","));
    let listing = command::ask_shell(
        facts,
        "lvm",
        &[command::REQUIRE_ROOT, REPORT],
        &[report, &columns],
    )?;
    let rows = listing
        .lines()
        .filter_map(|line| line.trim().strip_prefix(group)?.strip_prefix('|'));
    let split = |row: &str| Vec::from_iter(row.splitn(N, '|').map(str::to_owned)).try_into();
    rows.map(|row| split(row).map_err(|_| command::nonsense("lvm")))
        .collect()
}

pub(super) fn number(column: &str) -> Read<u64> {
    column.parse().map_err(|_| command::nonsense("lvm"))
}
