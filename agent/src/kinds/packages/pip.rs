//! `conn3x_pip`: a package in a Python venv.

use serde::Deserialize;
use serde_json::Value;

use super::language;
use crate::kinds::shared::{Kind, Refreshed, Stored, Tested};
use crate::policy::Permission;
use crate::probe::{Facts, Read, command, stat};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_pip",
    attributes: &["user", "venv"],
    shared_attributes: language::ATTRIBUTES,
    reads: "The version that the venv's pip lists; for `latest`, the one that it would install",
    tested: Tested::Real("pip, with a local index"),
    read,
    needs,
    ..Kind::DEFAULT
};

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
}

fn needs(stored: Stored<'_>) -> Vec<Permission> {
    let mut needs = vec![Permission::Programs];
    needs.extend(language::is_latest(stored).then_some(Permission::Network));
    needs
}

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    stored.required_operand("name")?;
    let name = stored.name("._-")?;
    language::conclude(stored, installed(stored, facts, name), || {
        let dry_run = [
            "install",
            "--quiet",
            "--dry-run",
            "--upgrade",
            "--no-deps",
            "--report",
            "-",
            name,
        ];
        let report: Value = pip(stored, facts, &dry_run)?
            .parse()
            .map_err(|_| command::nonsense("pip"))?;
        Ok(report["install"][0]["metadata"]["version"]
            .as_str()
            .map(str::to_owned))
    })
}

fn installed(stored: Stored<'_>, facts: &Facts, name: &str) -> Read<Option<String>> {
    let listing = pip(stored, facts, &["list", "--format=json"]);
    // This fails, as it should, where the venv may be there and is out of reach.
    let venv = stat::ask_target(
        facts,
        user(stored)?,
        format!("{}/bin", stored.required_path("venv")?).as_bytes(),
    );
    let listing = listing?;
    if venv?.is_none() || listing.trim().is_empty() {
        return Ok(None);
    }
    let packages: Vec<Package> =
        serde_json::from_str(&listing).map_err(|_| command::nonsense("pip"))?;
    let name = normalise(name);
    Ok(packages
        .into_iter()
        .find(|it| normalise(&it.name) == name)
        .map(|it| it.version))
}

fn pip(stored: Stored<'_>, facts: &Facts, arguments: &[&str]) -> Read<String> {
    let arguments = [&[stored.required_path("venv")?], arguments].concat();
    let code = command::shell(&[command::SCRATCH, include_str!("pip/run.sh")], &arguments);
    Ok(command::text("pip", command::ask(facts, user(stored)?, code))?.into_owned())
}

fn user(stored: Stored<'_>) -> Read<Option<&str>> {
    stored
        .argument("user")?
        .map(|_| stored.account("user"))
        .transpose()
}

fn normalise(name: &str) -> String {
    let parts = name.split(['-', '_', '.']).filter(|part| !part.is_empty());
    Vec::from_iter(parts).join("-").to_lowercase()
}
