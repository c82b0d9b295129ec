//! `conn3x_directory_copy`: the files of a copied directory, against their stored hashes.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::kinds::shared::{Findings, Kind, NONE, Observed, Refreshed, Stored, Tested};
use crate::probe::files::Want;
use crate::probe::stat::FileType;
use crate::probe::{Facts, Read, Stop, command, files, on_path, stat};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_directory_copy",
    attributes: &[
        "delete",
        "destination",
        "files",
        "group",
        "in_sync",
        "mode",
        "owner",
        "source",
    ],
    reads: "The hash, mode and owners of each stored file; with `delete`, every other file too",
    tested: Tested::Real("GNU coreutils and find"),
    read,
    ..Kind::DEFAULT
};

const LIST: &str = r#"cd -- "$1" && quietly find . -type f -print0"#;

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let folder = stored.required_path("destination")?.trim_end_matches('/');
    let metadata = stored.metadata(Some("0644"))?;
    stored.require("files", |stored, name| stored.map(name).map(Some))?;
    let expected = BTreeMap::from_iter(stored.map("files")?);
    if expected.keys().any(|name| {
        name.contains('\0') || name.split('/').any(|part| matches!(part, "" | "." | ".."))
    }) {
        return Err(Stop::malformed(
            "`files` has a name that is not a plain relative path",
        ));
    }
    let others = stored.is_on("delete")?.then(|| all_names(facts, folder));
    let copies = Vec::from_iter(expected.keys().map(|name| copy(facts, folder, name)));
    let mut others = others.transpose()?.unwrap_or_default();
    others.retain(|name| !expected.contains_key(name));
    let strays = Vec::from_iter(others.iter().map(|name| copy(facts, folder, name)));

    let mut findings = Findings::default();
    let mut entries = Map::new();
    for ((name, hash), copy) in expected.into_iter().zip(copies) {
        let Some((mut entry, stat)) = copy? else {
            findings.add(name, "a file", NONE);
            continue;
        };
        let mut of_metadata = Findings::default();
        of_metadata.compare_metadata(metadata, &stat);
        if !of_metadata.is_empty() {
            entry += &format!(
                " (mode {:04o}, owner {}:{})",
                stat.permissions(),
                stat.owner,
                stat.group
            );
        }
        // A saved refresh may have stored the wrong metadata.
        if entry != hash || !of_metadata.is_empty() {
            findings.add(name, hash.split(' ').next().unwrap_or(hash), &entry);
        }
        entries.insert(name.to_owned(), entry.into());
    }
    for (name, stray) in others.into_iter().zip(strays) {
        if let Some((hash, _)) = stray? {
            findings.add(name, NONE, &hash);
            entries.insert(name.to_owned(), hash.into());
        }
    }
    let mut observed = Observed::default();
    observed.set("files", Value::Object(entries));
    findings.conclude_with(stored, observed)
}

/// The hash and metadata of a regular file. Links below the folder are not followed.
fn copy(facts: &Facts, folder: &str, name: &str) -> Read<Option<(String, stat::Stat)>> {
    let file = files::file_or_other(facts, &format!("{folder}/{name}"), Want::Hash);
    let directories = name
        .match_indices('/')
        .map(|(end, _)| format!("{folder}/{}", &name[..end]));
    for directory in Vec::from_iter(directories.map(|path| stat::ask(facts, None, path.as_bytes())))
    {
        if directory?.is_none_or(|it| it.file_type() != FileType::Directory) {
            return Ok(None);
        }
    }
    match file? {
        Ok(file) if file.entry.stat.file_type() == FileType::File => {
            Ok(Some((file.hash(facts)?, file.entry.stat)))
        }
        _ => Ok(None),
    }
}

fn all_names<'a>(facts: &'a Facts, folder: &str) -> Read<Vec<&'a str>> {
    let path = format!("{folder}/");
    let listing = on_path::enter(
        facts,
        folder,
        command::long_probe(command::shell(&[LIST], &[&path])),
    );
    if stat::ask_target(facts, None, path.as_bytes())?.is_none() {
        return Ok(Vec::new());
    }
    let names = match listing? {
        (0, names) => str::from_utf8(names)
            .map_err(|_| Stop::failed(format!("a name below {folder} is not UTF-8")))?,
        (status, output) => return Err(command::failure("find", status, output)),
    };
    let mut names = Vec::from_iter(names.split('\0').filter_map(|name| name.strip_prefix("./")));
    names.sort_unstable();
    Ok(names)
}
