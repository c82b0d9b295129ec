//! What package managers print, as versions under each name that a step may use.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use regex::Regex;
use rpm_version::Evr;

type Versions = HashMap<String, String>;

fn fields<const N: usize>(line: &str) -> Option<[&str; N]> {
    line.split('|').collect::<Vec<_>>().try_into().ok()
}

/// The first entry of a name counts. It is installed if the second letter of its status is `i`.
pub(super) fn dpkg(output: &str) -> Versions {
    let mut versions = Versions::new();
    for [name, architecture, status, version] in output.lines().filter_map(fields) {
        let version = if status.get(1..2) == Some("i") {
            version
        } else {
            ""
        };
        for name in [name.to_owned(), format!("{name}:{architecture}")] {
            versions.entry(name).or_insert_with(|| version.to_owned());
        }
    }
    versions
}

/// The last version before each line that names `separator`.
pub(super) fn rpm(output: &str, separator: &str) -> Vec<Option<String>> {
    let mut versions = Vec::new();
    let mut last = None;
    for line in output.lines() {
        if let Some(version) = line.strip_prefix("version ") {
            last = Some(version.to_owned());
        } else if line.contains(separator) {
            versions.push(last.take());
        }
    }
    versions
}

/// Lines start `NAME-VERSION-rN`. The first entry of a name counts.
pub(super) fn apk(output: &str) -> Versions {
    static ENTRY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^(\S+)-(\d[^-\s]*(?:-r\d+)?) ").expect("valid"));
    let mut versions = Versions::new();
    for entry in ENTRY.captures_iter(output) {
        versions
            .entry(entry[1].to_owned())
            .or_insert_with(|| entry[2].to_owned());
    }
    versions
}

pub(super) fn apt_policy(output: &str) -> Versions {
    let mut versions = Versions::new();
    let mut name = "";
    for line in output.lines() {
        if let Some(candidate) = line
            .strip_prefix("  Candidate: ")
            .filter(|it| *it != "(none)")
        {
            versions.insert(name.to_owned(), candidate.to_owned());
        } else if !line.starts_with(' ') {
            name = line.trim_end_matches(':');
        }
    }
    versions
}

/// Where architectures differ in their newest version, Conn3x stores them all, a line each.
pub(super) fn dnf(output: &str) -> Versions {
    let mut newest: HashMap<String, BTreeSet<String>> = HashMap::new();
    for [name, architecture, epoch, version, release] in output.lines().filter_map(fields) {
        for spelling in [
            name.to_owned(),
            format!("{name}.{architecture}"),
            format!("{name}-{version}"),
        ] {
            newest
                .entry(spelling)
                .or_default()
                .insert(format!("{epoch}:{version}-{release}"));
        }
    }
    newest
        .into_iter()
        .map(|(name, all)| (name, Vec::from_iter(all).join("\n")))
        .collect()
}

/// The highest edition of each name, in rpm's order.
pub(super) fn zypper(output: &str) -> Versions {
    let mut versions = Versions::new();
    for element in output.split("<solvable ").skip(1) {
        let attribute = |key: &str| Some(element.split_once(key)?.1.split_once('"')?.0);
        let Some((name, edition)) = attribute("name=\"").zip(attribute("edition=\"")) else {
            continue;
        };
        let edition = if edition.contains(':') {
            edition.to_owned()
        } else {
            format!("0:{edition}")
        };
        if versions
            .get(name)
            .is_none_or(|best| Evr::parse(best) < Evr::parse(&edition))
        {
            versions.insert(name.to_owned(), edition);
        }
    }
    versions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dpkg_counts_only_configured_packages() {
        let versions = dpkg(
            "held|amd64|hi |1.0\nlibc6|amd64|ii |2.36\nlibc6|i386|rc |2.31\nhalf|all|iF |3\n\
             dpkg-query: no packages found matching x\n",
        );
        assert_eq!(versions["held"], "1.0");
        assert_eq!(versions["libc6"], "2.36");
        assert_eq!(versions["libc6:i386"], "");
        assert_eq!(versions["half"], "");
    }

    #[test]
    fn apk_names_may_hold_digits_and_dashes() {
        let versions = apk(
            "WARNING: opening from cache repo-3.20 x: No such file or directory\n\
             tree-2.2.1-r0 x86_64 {tree} (GPL-2.0-or-later) [installed]\n\
             tree-doc-2.2.0-r0 x86_64 {tree} (GPL-2.0-or-later) [installed]\n\
             font-adobe-100dpi-1.0.4-r2 x86_64 {font-adobe-100dpi} (MIT) [installed]\n",
        );
        assert_eq!(versions["tree"], "2.2.1-r0");
        assert_eq!(versions["tree-doc"], "2.2.0-r0");
        assert_eq!(versions["font-adobe-100dpi"], "1.0.4-r2");
        assert_eq!(versions.len(), 3);
    }

    #[test]
    fn zypper_editions_are_in_rpm_order() {
        let solvable = |edition| {
            format!(r#"<solvable status="x" name="a" kind="package" edition="{edition}"/>"#)
        };
        assert_eq!(
            zypper(&["1.9-1", "1.10-1", "1.10~rc1-5"].map(solvable).concat())["a"],
            "0:1.10-1"
        );
        assert_eq!(
            zypper(&["9-1", "1:2-1"].map(solvable).concat())["a"],
            "1:2-1"
        );
    }
}
