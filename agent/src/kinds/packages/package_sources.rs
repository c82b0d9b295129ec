//! `conn3x_package_sources`: that a host has no package sources but the wanted ones.

use crate::kinds::shared::generated::HEADING;
use crate::kinds::shared::{Findings, Kind, NONE, Observed, Refreshed, Stored, Tested};
use crate::probe::packages::Family;
use crate::probe::{Facts, Read, Stop, command, packages};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_package_sources",
    attributes: &["in_sync", "keep", "remove", "unlisted"],
    reads: "The names of the source files that are neither Conn3x's, kept, nor the distribution's",
    tested: Tested::Real("the folders of apt, dnf and zypper, and rpm"),
    read,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let kept = stored.list("keep")?;
    let removed = stored.list("remove")?;
    let listing = command::ask_shell(
        facts,
        "listing the sources",
        &[include_str!("package_sources/list.sh")],
        &[HEADING],
    );
    let family = packages::ask_family(facts)?;
    if family == Family::Apk {
        return Err(Stop::failed(
            "Conn3x has no package_sources step for Alpine",
        ));
    }
    let listing = listing?;
    let mut fields = listing.split_terminator('\0');
    let id = fields.next().unwrap_or_default().trim_matches(['"', '\'']);

    let mut findings = Findings::default();
    let mut unlisted = Vec::new();
    for &[name, heading, owner, service] in Vec::from_iter(fields).as_chunks().0 {
        let is_removed = removed.contains(&name);
        if heading == HEADING && is_removed {
            return Err(Stop::failed(format!(
                "`remove` names {name}, which Conn3x manages"
            )));
        }
        let is_distributions = match family {
            Family::Zypper => {
                name.starts_with("repo-")
                    || !service.is_empty()
                    || owner.starts_with("openSUSE-")
                    || owner.starts_with("SLE")
            }
            _ if id.is_empty() => false,
            Family::Dnf => {
                owner.starts_with(&format!("{id}-repos")) || (id, name) == ("rhel", "redhat.repo")
            }
            _ => name == format!("{id}.sources"),
        };
        let stays = heading == HEADING || kept.contains(&name) || (is_distributions && !is_removed);
        if !stays {
            findings.add("source", NONE, name);
            unlisted.push(name);
        }
    }
    let mut observed = Observed::default();
    observed.set("unlisted", unlisted);
    findings.conclude_with(stored, observed)
}
