//! Package managers: installed versions, and the candidates in the host's present index.

mod listings;

use std::collections::HashMap;

use super::script::Script;
use super::{Facts, Failure, Printed, Probe, Read, Record, Stop, Tool, command, split_line};

/// An rpm query format for a version as Conn3x stores it.
pub(crate) const RPM_VERSION: &str = r"version %{EPOCHNUM}:%{VERSION}-%{RELEASE}\n";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Query {
    Installed,
    /// The installed package that provides a name. Only rpm is asked.
    Provider,
    Candidate {
        repositories: Vec<String>,
        release: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Family {
    Apt,
    Dnf,
    Zypper,
    Apk,
}

impl Family {
    fn parse(name: &[u8]) -> Option<Self> {
        match name {
            b"apt" => Some(Self::Apt),
            b"dnf" => Some(Self::Dnf),
            b"zypper" => Some(Self::Zypper),
            b"apk" => Some(Self::Apk),
            _ => None,
        }
    }

    pub(crate) fn uses_rpm(self) -> bool {
        matches!(self, Self::Dnf | Self::Zypper)
    }
}

/// The host's family, and the version that `query` finds for `name`.
pub(crate) fn ask(facts: &Facts, query: Query, name: &str) -> Read<(Family, Option<String>)> {
    let record = facts.ask(&Probe::new(Tool::Packages(query), name))?;
    let (family, version) = split_line(
        record
            .as_ref()
            .map_err(|reason| Stop::explained(reason, reason))?,
    );
    let family = Family::parse(family).ok_or_else(|| Stop::failed(NO_FAMILY))?;
    Ok((
        family,
        (!version.is_empty()).then(|| String::from_utf8_lossy(version).into_owned()),
    ))
}

pub(crate) fn ask_family(facts: &Facts) -> Read<Family> {
    let name = command::ask(facts, None, b"find_family 2>/dev/null".into())?.1;
    Family::parse(name.trim_ascii()).ok_or_else(|| Stop::failed(NO_FAMILY))
}

const NO_FAMILY: &str =
    "/etc/os-release is unreadable, or names no system with apt, dnf, zypper or apk";

pub(super) fn script(script: &mut Script, names: &[&[u8]], query: &Query, separator: &str) {
    // rpm does not say which name a line answers, so a name that no package has follows each.
    let rpm = |script: &mut Script, options: &str| {
        script.code(format!(
            "dnf | zypper) rpm -q{options} --qf '{RPM_VERSION}' --"
        ));
        for name in names {
            script.arguments([name]).code(format!(" {separator}"));
        }
        script.code(" ;;\n");
    };
    script
        .code("set --")
        .arguments(names)
        .code("\nfind_family\ncase $family in\n");
    match query {
        Query::Installed => {
            // dpkg lists itself unless its database is lost, in which case it reports no error.
            script.code(r"apt) dpkg-query -W -f '${Package}|${Architecture}|${db:Status-Abbrev}|${Version}\n'");
            script.code(" -- dpkg \"$@\" ;;\napk) apk list --no-network -I \"$@\" ;;\n");
            rpm(script, "");
        }
        Query::Provider => rpm(script, " --whatprovides"),
        Query::Candidate {
            repositories,
            release,
        } => {
            script
                // As root it would write its caches anew.
                .code("apt) apt_has_index && apt-cache -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=")
                .arguments(release.iter().flat_map(|release| ["-t", release]));
            script.code(" policy -- \"$@\" ;;\ndnf) dnf_has_cache && dnf -q --cacheonly");
            // It would leave out a repository without an index, and not say so.
            script.code(" --setopt=skip_if_unavailable=0 '--setopt=*.skip_if_unavailable=0'");
            script.arguments(repositories.iter().map(|id| format!("--enablerepo={id}")));
            script.code(r" repoquery --latest-limit 1 --qf '%{name}|%{arch}|%{epoch}|%{version}|%{release}\n'");
            script.code(" \"$@\" ;;\n");
            script.code("zypper) zypper_has_index && zypper_search \"$@\" ;;\n");
            script.code("apk) apk list --no-network \"$@\" ;;\n");
        }
    }
    script.code("esac 2>&1");
}

pub(super) fn split(
    printed: Printed<'_>,
    names: &[&[u8]],
    query: &Query,
) -> Result<Vec<Record>, Failure> {
    let (family_name, output) = split_line(printed.output);
    let family = Family::parse(family_name).ok_or_else(|| Failure::Tool(NO_FAMILY.into()))?;
    let printed = Printed { output, ..printed };
    let text = String::from_utf8_lossy(output);
    let by_name = |versions: HashMap<String, String>| {
        let version = |name: &&[u8]| {
            versions
                .get(String::from_utf8_lossy(name).as_ref())
                .cloned()
        };
        names.iter().map(version).collect()
    };
    let expect = |tool: &str, worked: bool| match printed.status {
        127 => Err(printed.failure(tool)),
        _ if worked => Ok(()),
        _ => Err(Failure::Tool(printed.complaint(tool))),
    };

    const ZYPPER_FOUND_NOTHING: u8 = 104;
    let versions: Vec<Option<String>> = match (query, family) {
        (Query::Provider, Family::Apt | Family::Apk) => vec![None; names.len()],
        (Query::Installed | Query::Provider, Family::Dnf | Family::Zypper) => {
            // With a broken database rpm says "not installed" too, after an error.
            expect("rpm", !text.lines().any(|line| line.starts_with("error:")))?;
            listings::rpm(&text, printed.separator)
        }
        (Query::Installed, Family::Apt) => {
            expect(
                "dpkg-query",
                printed.status <= 1 && text.lines().any(|line| line.starts_with("dpkg|")),
            )?;
            by_name(listings::dpkg(&text))
        }
        (_, Family::Apk) => {
            // It only warns of a repository without an index.
            let lacks_index = *query != Query::Installed && text.contains("WARNING: ");
            expect("apk", printed.status == 0 && !lacks_index)?;
            by_name(listings::apk(&text))
        }
        (Query::Candidate { .. }, Family::Apt) => {
            expect("apt-cache", printed.status == 0)?;
            by_name(listings::apt_policy(&text))
        }
        (Query::Candidate { .. }, Family::Dnf) => {
            expect("dnf", printed.status == 0)?;
            by_name(listings::dnf(&text))
        }
        (Query::Candidate { .. }, Family::Zypper) => {
            expect("zypper", matches!(printed.status, 0 | ZYPPER_FOUND_NOTHING))?;
            by_name(listings::zypper(&text))
        }
    };
    let record = |version: Option<String>| {
        Ok([family_name, b"\n", version.unwrap_or_default().as_bytes()].concat())
    };
    Ok(versions.into_iter().map(record).collect())
}
