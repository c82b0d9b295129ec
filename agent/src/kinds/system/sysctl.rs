//! `conn3x_sysctl`: a kernel setting, now and after a reboot.

use crate::kinds::shared::generated::{self, HEADING, single_spaced};
use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::probe::audience::Source;
use crate::probe::{Facts, Read, Stop, files};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_sysctl",
    attributes: &["in_sync", "name", "value"],
    reads: "Its file in `/etc/sysctl.d`, and the live value under `/proc/sys`",
    tested: Tested::Real("the kernel, set with sysctl"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name("_.-+@:/")?;
    let value = single_spaced(stored.text("value")?.unwrap_or_default());
    let live_path =
        live_path(name).ok_or_else(|| Stop::malformed("`name` leads out of /proc/sys"))?;
    let live = files::kernel_file(facts, &live_path);

    let mut findings = Findings::default();
    let path = format!("/etc/sysctl.d/90-conn3x-{}.conf", name.replace('/', "_"));
    let expected = format!("{HEADING}\n{name} = {value}\n");
    generated::compare(stored, facts, &path, &expected, &mut findings)?;
    let live = live?.ok_or_else(|| Stop::failed(format!("the kernel has no setting {name}")))?;
    let live = single_spaced(&String::from_utf8_lossy(live));
    if live != value {
        findings.add("live value", &value, &live);
        findings.sources.push(Source::content(live_path));
    }
    findings.conclude(stored)
}

/// The file that `sysctl` reads. Where a dot comes first, a slash stands for a dot within a name.
fn live_path(name: &str) -> Option<String> {
    let parts: Vec<String> = match name.chars().find(|c| matches!(c, '.' | '/')) {
        Some('/') => name.split('/').map(str::to_owned).collect(),
        _ => name.split('.').map(|part| part.replace('/', ".")).collect(),
    };
    parts
        .iter()
        .all(|part| part != "..")
        .then(|| format!("/proc/sys/{}", parts.join("/")))
}
