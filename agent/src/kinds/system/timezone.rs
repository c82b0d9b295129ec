//! `conn3x_timezone`: where `/etc/localtime` points.

use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::probe::audience::Source;
use crate::probe::stat::{self, FileType};
use crate::probe::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_timezone",
    attributes: &["in_sync", "name"],
    reads: "The target of `/etc/localtime`",
    tested: Tested::Real("Debian's tzdata"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

const PATH: &str = "/etc/localtime";

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.required("name")?;
    let mut findings = Findings::default();
    match stat::ask(facts, None, PATH.as_bytes())? {
        Some(link) if link.file_type() == FileType::Link => {
            let target = stat::link_target(facts, None, PATH.as_bytes(), &link)?;
            let target = String::from_utf8_lossy(&target);
            let zone = target.split_once("zoneinfo/").map_or(&*target, |it| it.1);
            findings.compare("time zone", name, zone);
            findings.sources.push(Source::metadata(PATH));
        }
        other => {
            let other = other.map(|it| it.file_type().describe());
            findings.wrong_type(PATH, &format!("a link to {name}"), other);
        }
    }
    findings.conclude(stored)
}
