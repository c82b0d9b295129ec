//! `conn3x_selinux_mode`: whether SELinux enforces, now and after a reboot.

use crate::kinds::shared::{Findings, Kind, Observed, Refreshed, Stored, Tested};
use crate::probe::files::Want;
use crate::probe::{Facts, Read, Stop, files};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_selinux_mode",
    attributes: &["in_sync", "mode", "reboot_required"],
    reads: "`/etc/selinux/config`, and the running mode unless SELinux is off",
    tested: Tested::Partly {
        real: "a host without SELinux",
        stand_in: "files in the format of selinuxfs",
    },
    read,
    is_public: true,
    ..Kind::DEFAULT
};

const CONFIG: &str = "/etc/selinux/config";

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let mode = stored.required("mode")?;
    let enforce = files::kernel_file(facts, &format!("{}/enforce", super::ROOT));
    let config = files::file_or_nothing(facts, CONFIG, Want::Content)?
        .ok_or_else(|| Stop::failed(format!("there is no {CONFIG}")))?;
    let config = String::from_utf8_lossy(config.whole_content(facts)?);
    let configured = config.lines().rev().find_map(|line| {
        let (key, value) = line.split_once('=')?;
        let value = value.trim();
        (key.trim() == "SELINUX" && value.chars().all(|c| c.is_ascii_alphabetic()))
            .then(|| value.to_lowercase())
    });
    let running = match enforce?.map(<[u8]>::trim_ascii) {
        Some(b"1") => Some("enforcing"),
        Some(b"0") => Some("permissive"),
        _ => None,
    };

    let mut findings = Findings::default();
    findings.compare("mode at boot", mode, configured.as_deref());
    findings.are_from(CONFIG);
    if let Some(running) = running {
        findings.compare("running mode", mode, running);
    }
    let mut observed = Observed::default();
    observed.set("reboot_required", running.is_none());
    findings.conclude_with(stored, observed)
}
