//! Which package a changed subject belongs to, and whether its host vouches for it.

mod accounts;
mod files;

use std::collections::{BTreeSet, HashMap, HashSet};

use muster_proto::{Provenance, Tie};
use serde_json::Value;

use super::changed::{Changed, ancestors};
use super::database::Database;

pub(super) struct Judge<'a> {
    database: &'a Database<'a>,
    /// Those that are installed, at another version than was recorded.
    changed_packages: BTreeSet<&'a str>,
    /// Those among them that were not installed.
    new_packages: BTreeSet<&'a str>,
    /// The names of new files and units, without their directories.
    new_names: HashSet<&'a str>,
    /// For each new file that a package vouches for, that package, by the file's path without its numbers.
    successors: HashMap<String, String>,
}

/// The paths that packages must be asked about for a subject's sake.
pub(super) fn paths_to_look_up(subject: &Changed) -> Vec<String> {
    let mut paths = Vec::new();
    match subject.class {
        _ if !subject.is_recorded => {}
        "file" => {
            paths.push(subject.name.clone());
            if subject.is_removed() {
                paths.extend(ancestors(&subject.name).map(str::to_owned));
            }
        }
        "unit" if subject.is_added() => paths.push(unit_file(&subject.name)),
        _ => {}
    }
    paths
}

fn unit_file(unit: &str) -> String {
    format!("/lib/systemd/system/{unit}")
}

fn version(package: &Value) -> Option<&str> {
    package["installed_version"].as_str()
}

impl<'a> Judge<'a> {
    pub(super) fn new(subjects: &'a [Changed], database: &'a Database<'a>) -> Self {
        let recorded = || subjects.iter().filter(|subject| subject.is_recorded);
        let has_new_version = |it: &&Changed| {
            let is_installed = version(&it.after).is_some() && it.after["status"].is_null();
            it.class == "package" && is_installed && version(&it.after) != version(&it.before)
        };
        let packages = || recorded().filter(has_new_version);
        let added = || recorded().filter(|it| it.is_added() && matches!(it.class, "file" | "unit"));
        let shipped = added().filter(|it| it.after["type"] != "link");
        let mut judge = Self {
            database,
            changed_packages: packages().map(Changed::package_name).collect(),
            new_packages: packages()
                .filter(|it| it.is_added())
                .map(Changed::package_name)
                .collect(),
            new_names: shipped
                .filter_map(|it| it.name.rsplit('/').next())
                .collect(),
            successors: HashMap::new(),
        };
        judge.successors = added()
            .filter_map(|file| judge.as_successor(file))
            .collect();
        judge
    }

    pub(super) fn provenance(&self, subject: &Changed) -> Option<Provenance> {
        let vouched = |package| Provenance::new(package, Tie::Vouched);
        match subject.class {
            _ if !subject.is_recorded => None,
            "file" => self.of_file(subject),
            "package" => self.reason_for(subject).map(vouched),
            "unit" if subject.is_added() => self.of_content(&unit_file(&subject.name), None),
            "user" | "group" if subject.is_added() => {
                accounts::maker(subject, self.database).map(vouched)
            }
            _ => None,
        }
    }

    /// For a package that was upgraded, itself. For a new one, another that changed and needs it.
    fn reason_for<'s>(&'s self, package: &'s Changed) -> Option<&'s str> {
        let name = package.package_name();
        if !self.changed_packages.contains(name) {
            return None;
        }
        if let Some(before) = version(&package.before) {
            return is_upgrade(before, version(&package.after)?, self.database.is_dpkg)
                .then_some(name);
        }
        let all = &self.database.dependencies;
        let own = all.iter().find(|it| it.package == name)?;
        let needing = all
            .iter()
            .filter(|it| it.package != name && !it.needs.is_disjoint(&own.provides));
        let needing = needing
            .map(|it| it.package)
            .filter(|it| self.changed_packages.contains(it));
        needing.min_by_key(|it| (self.new_packages.contains(it), *it))
    }
}

/// Each side may have several versions, such as those of kernels.
fn is_upgrade(before: &str, after: &str, is_dpkg: bool) -> bool {
    let sides = [before, after].map(|versions| versions.split(", "));
    if is_dpkg {
        let [before, after] = sides.map(|all| {
            all.filter_map(|it| it.parse::<debversion::Version>().ok())
                .max()
        });
        before.is_some() && after > before
    } else {
        let [before, after] = sides.map(|all| all.map(rpm_version::Evr::parse).max());
        after > before
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    #[ignore = "needs dpkg"]
    fn an_upgrade_is_what_dpkg_calls_one() {
        let versions = [
            "1.0",
            "1.0-1",
            "1.0~rc1-1",
            "1.0+20230101-1",
            "1.0.1-1",
            "1.0a-1",
            "1:0.9-1",
            "2.36-9+deb12u9",
            "2.36-9+deb12u14",
            "3.0.17-1~deb12u2",
            "1.0-1ubuntu0.1",
            "1.0-1.1",
            "20230311123456789012345-1",
        ];
        for before in versions {
            for after in versions {
                let dpkg = Command::new("dpkg")
                    .args(["--compare-versions", after, "gt", before])
                    .status();
                assert_eq!(
                    super::is_upgrade(before, after, true),
                    dpkg.unwrap().success(),
                    "{before} to {after}"
                );
            }
        }
    }
}
