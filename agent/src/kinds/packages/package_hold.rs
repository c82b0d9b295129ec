//! `conn3x_package_hold`: whether a package is held at its version.

use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::probe::packages::Family;
use crate::probe::{Facts, Read, Stop, command, packages};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_package_hold",
    attributes: &["in_sync", "name", "state"],
    reads: "Whether the package is among the holds or locks",
    tested: Tested::Partly {
        real: "apt-mark, zypper and dnf 4",
        stand_in: "dnf 5's locks",
    },
    read,
    is_public: true,
    ..Kind::DEFAULT
};

const LIST: &str = r#"
    find_family >/dev/null 2>&1
    case $family in
      apt) quietly apt-mark -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= showhold ;;
      dnf) quietly dnf -q --cacheonly --disablerepo='*' versionlock list ;;
      zypper) ZYPP_READONLY_HACK=1 ZYPP_LOGFILE=/dev/null quietly zypper -n -q --no-refresh locks ;;
    esac"#;

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name(".+_:@-")?;
    let is_wanted = stored.choice("state", &["held", "released"])? == "held";
    let listing = command::ask(facts, None, command::shell(&[LIST], &[]));
    let (tool, holds): (_, fn(&str, &str) -> bool) = match packages::ask_family(facts)? {
        Family::Apt => ("apt-mark", |line, name| line == name),
        Family::Dnf => ("dnf versionlock", is_dnf_lock),
        Family::Zypper => ("zypper", is_zypper_lock),
        Family::Apk => return Err(Stop::failed("Conn3x has no package_hold step for Alpine")),
    };
    let is_held = command::text(tool, listing)?
        .lines()
        .any(|line| holds(line.trim(), name));
    let mut findings = Findings::default();
    findings.compare_flag("package", ["held", "released"], is_wanted, is_held);
    findings.conclude(stored)
}

/// dnf 4 has `NAME-EPOCH:VERSION-RELEASE.*`.
fn is_dnf_lock(line: &str, name: &str) -> bool {
    let epoch = || {
        line.strip_suffix(".*")?
            .strip_prefix(name)?
            .strip_prefix('-')?
            .split_once(':')
    };
    line.strip_prefix("Package name: ") == Some(name)
        || epoch().is_some_and(|(epoch, _)| epoch.parse::<u64>().is_ok())
}

fn is_zypper_lock(line: &str, name: &str) -> bool {
    line.split('|')
        .map(str::trim)
        .skip(1)
        .take(2)
        .eq([name, "package"])
}
