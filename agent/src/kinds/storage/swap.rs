//! `conn3x_swap`: a swap file or device, now and after a reboot.

use super::device;
use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested, fstab};
use crate::probe::audience::Source;
use crate::probe::stat::FileType;
use crate::probe::{Facts, Read, Stop, files, stat, xattrs};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_swap",
    attributes: &["in_sync", "path", "priority", "size"],
    reads: "Its entry in `/etc/fstab`, whether it is on and at what priority, and the file's size",
    tested: Tested::Real("mkswap and swapon"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.path()?;
    let priority = stored.integer("priority")?.map(|it| it.to_string());
    let options = priority
        .as_ref()
        .map_or("defaults".to_owned(), |it| format!("pri={it}"));
    let swaps = files::kernel_file(facts, "/proc/swaps");
    let resolved = files::resolved(facts, path);
    let file = stat::ask(facts, None, path.as_bytes());

    let mut findings = Findings::default();
    let is_meant = |fields: &[&str]| matches!(fields, [source, _, "swap", ..] if *source == path);
    fstab::compare(
        facts,
        &format!("{path} none swap {options} 0 0"),
        is_meant,
        &mut findings,
    )?;
    let resolved = resolved?;
    let swaps = String::from_utf8_lossy(swaps?.unwrap_or_default());
    let live_priority = swaps.lines().find_map(|line| {
        let mut fields = line.split_whitespace();
        (xattrs::unescape(fields.next()?.as_bytes()) == resolved.as_bytes())
            .then(|| fields.next_back())?
    });
    match live_priority {
        Some(found) => findings.compare_if_set("priority", priority.as_deref(), found),
        None => findings.add("swap", "on", "off"),
    }
    if let Some(size) = stored.argument("size")? {
        let bytes = device::bytes(size, &["M", "G"], 1 << 20)
            .ok_or_else(|| Stop::malformed("`size` is not like 512M or 2G"))?;
        match file? {
            Some(file) if file.file_type() == FileType::File => findings.compare(
                "size in bytes",
                &bytes.to_string(),
                file.size.to_string().as_str(),
            ),
            other => findings.wrong_type(path, "a file", other.map(|it| it.file_type().describe())),
        }
        findings.sources.push(Source::metadata(path));
    }
    findings.conclude(stored)
}
