//! `conn3x_mount`: an fstab entry, and what is mounted there.

use crate::kinds::shared::generated::single_spaced;
use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested, fstab};
use crate::probe::{Facts, Read, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_mount",
    attributes: &["dump", "fstype", "in_sync", "opts", "passno", "path", "src"],
    reads: "Its entry in `/etc/fstab`, and the source and type of what is mounted",
    tested: Tested::Real("findmnt and mount"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.path()?;
    let source = stored.required("src")?;
    let fstype = stored.required("fstype")?;
    let options = stored.argument("opts")?.unwrap_or("defaults");
    let dump = stored.integer("dump")?.unwrap_or(0);
    let pass = stored.integer("passno")?.unwrap_or(0);
    let findmnt = command::program(&["findmnt", "-n", "-o", "SOURCE,FSTYPE", "-M", path]);
    let mounted = command::ask(facts, None, findmnt);

    let mut findings = Findings::default();
    let entry = format!("{source} {path} {fstype} {options} {dump} {pass}");
    fstab::compare(
        facts,
        &entry,
        |fields| fields.get(1) == Some(&path),
        &mut findings,
    )?;

    let expected = format!("{source} {fstype}");
    match mounted? {
        (0, output) => {
            let output = String::from_utf8_lossy(output);
            // A UUID or a label shows as its device.
            let is_it = matches!(Vec::from_iter(output.split_whitespace())[..],
                [live_source, live_type] if live_type == fstype && (live_source == source || source.contains('=')));
            if !is_it {
                let found = Vec::from_iter(output.lines().map(single_spaced));
                findings.add("mounted", &expected, &found.join(", under "));
            }
        }
        (1, output) if output.trim_ascii().is_empty() => findings.add("mounted", &expected, NONE),
        (status, output) => return Err(command::failure("findmnt", status, output)),
    }
    findings.conclude(stored)
}
