//! `conn3x_repository`: a package source and its signing key.

use crate::kinds::shared::generated::{self, HEADING};
use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::probe::packages::{self, Family};
use crate::probe::{Facts, Read, Stop};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_repository",
    attributes: &[
        "components",
        "in_sync",
        "key",
        "name",
        "priority",
        "suites",
        "url",
    ],
    reads: "Its source file and key file, in the layout of the host's family",
    tested: Tested::Real("files that apt, dnf and zypper accept"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let family = packages::ask_family(facts);
    // Only apt has suites, so this guess mostly saves a round.
    let likely = if stored.list("suites")?.is_empty() {
        Family::Dnf
    } else {
        Family::Apt
    };
    let mut findings = Findings::default();
    let compared = expected_files(stored, *family.as_ref().unwrap_or(&likely))?
        .map(|(path, text)| generated::compare(stored, facts, &path, &text, &mut findings));
    family?;
    for file in compared {
        file?;
    }
    findings.conclude(stored)
}

/// The path and the text of the source file and of the key file.
fn expected_files(stored: Stored<'_>, family: Family) -> Read<[(String, String); 2]> {
    let name = stored.name(generated::NAME_PUNCTUATION)?;
    let url = stored.required("url")?;
    let key = stored.required("key")?.to_owned();
    let (folder, refresh, format) = match family {
        Family::Apt => {
            let key_path = format!("/etc/apt/keyrings/conn3x-{name}.asc");
            let source = format!(
                "{HEADING}\nTypes: deb\nURIs: {url}\n{}Signed-By: {key_path}\n",
                suites(stored)?
            );
            return Ok([
                (format!("/etc/apt/sources.list.d/{name}.sources"), source),
                (key_path, key),
            ]);
        }
        Family::Dnf => ("/etc/yum.repos.d", "", ""),
        Family::Zypper => ("/etc/zypp/repos.d", "autorefresh=1\n", "type=rpm-md\n"),
        Family::Apk => return Err(Stop::failed("Conn3x has no repository step for Alpine")),
    };
    let key_path = format!("/etc/pki/rpm-gpg/RPM-GPG-KEY-conn3x-{name}");
    let priority = stored
        .integer("priority")?
        .map(|priority| format!("priority={priority}\n"))
        .unwrap_or_default();
    let source = format!(
        "{HEADING}\n[{name}]\nname={name}\nbaseurl={url}\nenabled=1\n{refresh}gpgcheck=1\ngpgkey=file://{key_path}\n{format}{priority}"
    );
    Ok([(format!("{folder}/{name}.repo"), source), (key_path, key)])
}

/// A suite that ends in a slash is a flat repository, which has no components.
fn suites(stored: Stored<'_>) -> Read<String> {
    let suites = stored.list("suites")?;
    let components = stored.list("components")?;
    let components = match (suites.first(), components.as_slice()) {
        (Some(suite), _) if suite.ends_with('/') => String::new(),
        (_, []) => "Components: main\n".to_owned(),
        _ => format!("Components: {}\n", components.join(" ")),
    };
    Ok(format!("Suites: {}\n{components}", suites.join(" ")))
}
