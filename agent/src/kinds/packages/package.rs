//! `conn3x_package`: the installed version, the index's candidate, and a local source's version.

use crate::kinds::shared::{Kind, Observed, Refreshed, Stored, Tested};
use crate::probe::audience::Source;
use crate::probe::files::{self, Found, Want};
use crate::probe::packages::{self, Family, Query, RPM_VERSION};
use crate::probe::script::Script;
use crate::probe::{Facts, Read, Stop, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_package",
    attributes: &[
        "enable_repositories",
        "install_recommends",
        "installed_version",
        "latest_version",
        "name",
        "source",
        "source_version",
        "state",
        "target_release",
        "version",
    ],
    reads: "The installed version; the candidate for `latest`; the version of `source`",
    tested: Tested::Partly {
        real: "Debian's dpkg, apt, rpm, dnf 4 and 5, and zypper",
        stand_in: "`apk list`",
    },
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name(".+_:@-")?;
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Err(Stop::malformed(
            "`name` does not start with a letter or a digit",
        ));
    }
    let state = stored.text("state")?.unwrap_or("present");
    if !matches!(state, "present" | "latest" | "absent") {
        return Err(Stop::malformed("`state` is not present, latest or absent"));
    }
    let was_installed = stored.require("installed_version", Stored::text)?.is_some();
    let repositories = Vec::from_iter(
        stored
            .list("enable_repositories")?
            .into_iter()
            .map(str::to_owned),
    );
    let release = stored.argument("target_release")?.map(str::to_owned);
    let source = stored
        .optional_path("source")?
        .filter(|_| state != "absent");
    let needs_dnf = !repositories.is_empty();
    let needs_apt = release.is_some();

    let installed = installed(facts, name, was_installed);
    let query = Query::Candidate {
        repositories,
        release,
    };
    let candidate = (state == "latest").then(|| candidate(stored, facts, name, query));
    let source = source.map(|path| files::file(facts, path, Want::Metadata));

    let (family, installed) = installed?;
    if (needs_dnf && family != Family::Dnf) || (needs_apt && family != Family::Apt) {
        return Err(Stop::failed(
            "`enable_repositories` needs dnf and `target_release` apt, and the host has another",
        ));
    }
    let mut observed = Observed::default();
    let source_version = match source.transpose()? {
        Some(Found::File(file)) => {
            let version = source_version(facts, family, &file.entry)?;
            if stored.text("source_version")? != Some(&version) {
                observed.quote(Source::content(stored.required_path("source")?));
            }
            Some(version)
        }
        _ => None,
    };
    observed.set("installed_version", installed);
    observed.set("latest_version", candidate.transpose()?.flatten());
    observed.set("source_version", source_version);
    Ok(Refreshed::Present(observed))
}

fn installed(facts: &Facts, name: &str, was_installed: bool) -> Read<(Family, Option<String>)> {
    let by_name = packages::ask(facts, Query::Installed, name);
    match by_name {
        Ok((family, None)) if family.uses_rpm() => packages::ask(facts, Query::Provider, name),
        // Most likely still missing, so save the round that the second question would take.
        Err(Stop::Waiting) if !was_installed => {
            packages::ask(facts, Query::Provider, name).and(by_name)
        }
        _ => by_name,
    }
}

fn candidate(stored: Stored<'_>, facts: &Facts, name: &str, query: Query) -> Read<Option<String>> {
    let before = stored.text("latest_version")?;
    let (family, mut found) = packages::ask(facts, query.clone(), name)?;
    // apt leaves the host's own architecture out of its headings.
    if let (Family::Apt, None, Some((bare, _))) = (family, &found, name.split_once(':')) {
        found = packages::ask(facts, query, bare)?.1;
    }
    match (found, before) {
        // Conn3x would have fetched the index here, so its absence says nothing of the package.
        (None, Some(_)) if family != Family::Apt => Err(Stop::failed(format!(
            "the host's package index has no {name}; muster never updates an index, so update it there"
        ))),
        // dnf 5 prints several architectures' versions with nothing between them.
        (Some(found), Some(before)) if found.replace('\n', "") == before => {
            Ok(Some(before.to_owned()))
        }
        (found, _) => Ok(found),
    }
}

fn source_version(facts: &Facts, family: Family, source: &files::Entry) -> Read<String> {
    let (tool, code) = match family {
        Family::Apt => (
            "dpkg-deb",
            r"dpkg-deb -W --showformat='version ${Version}\n' -- ".to_owned(),
        ),
        // On standard input, since rpm would expand a `*` or `%` in a name.
        Family::Dnf | Family::Zypper => (
            "rpm",
            format!("rpm -qp --nomanifest --qf '{RPM_VERSION}' - <"),
        ),
        Family::Apk => return Err(Stop::failed("`source` is not available on Alpine")),
    };
    let query = Script::default().code(code).quoted(&source.path).finish();
    let output = command::ask_output(facts, source.user.as_deref(), tool, query)?;
    let output = String::from_utf8_lossy(output);
    let version = output
        .lines()
        .find_map(|line| line.strip_prefix("version "));
    version
        .map(str::to_owned)
        .ok_or_else(|| Stop::failed(format!("{tool} found no version in the source")))
}
