//! `conn3x_filesystem`: the type of file system on a device, and with `resize` that it fills it.

use super::device;
use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_filesystem",
    attributes: &[
        "device",
        "earlier_revisions",
        "force",
        "in_sync",
        "opts",
        "resize",
        "type",
    ],
    reads: "Its type; with `resize`, its size against the device's",
    tested: Tested::Real("blkid, e2fsprogs and xfsprogs on loop devices"),
    read,
    ..Kind::DEFAULT
};

/// With status 2 and no complaint, blkid found nothing.
const PROBE: &str = r#"
    answer=$(quietly blkid -p -o value -s TYPE "$1")
    status=$?
    printf %s "$answer"
    [ "$status$answer" = 2 ] || exit "$status""#;

const SIZES: &str = r#"
    printf 'Device = ' && quietly blockdev --getsize64 "$1" && case $2 in
      xfs) quietly xfs_db -r -c 'sb 0' -c 'print dblocks blocksize' "$1" ;;
      *) quietly env BLKID_FILE=/dev/null dumpe2fs -h "$1" ;;
    esac"#;

const SLACK_BYTES: u64 = 32 << 20;

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.required_path("device")?;
    let kind = stored.required("type")?;
    let sizes = stored
        .is_on("resize")?
        .then(|| device::ask(facts, path, "the query of its size", SIZES, &[kind]));
    let found = device::ask(facts, path, "blkid", PROBE, &[])?;

    let mut findings = Findings::default();
    findings.compare(
        "type",
        kind,
        Some(found.as_str()).filter(|it| !it.is_empty()),
    );
    if let Some(sizes) = sizes.filter(|_| findings.is_empty()) {
        let (of_device, own) =
            parse_sizes(&sizes?).ok_or_else(|| command::nonsense("the query of its size"))?;
        if of_device.saturating_sub(own) >= SLACK_BYTES {
            findings.add(
                "size in bytes",
                &format!("about {of_device}, the device's"),
                &own.to_string(),
            );
        }
    }
    findings.conclude(stored)
}

/// The bytes of the device and of the file system.
fn parse_sizes(text: &str) -> Option<(u64, u64)> {
    let number = |keys: &[&str]| -> Option<u64> {
        let mut fields = text.lines().filter_map(|line| line.split_once([':', '=']));
        fields
            .find(|(key, _)| keys.contains(&key.trim()))?
            .1
            .trim()
            .parse()
            .ok()
    };
    let own =
        number(&["Block count", "dblocks"])?.checked_mul(number(&["Block size", "blocksize"])?)?;
    Some((number(&["Device"])?, own))
}
