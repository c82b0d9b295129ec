//! `group_vars` and `host_vars`.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use muster_files as files;

use super::ansible::{self, Variables};
use super::document::{Node, VAULT_HEADER};

/// A variable of muster's own: the path of an encrypted file, which could set any other.
pub(super) const VAULTED_FILE: &str = "vaulted file";

const ENDINGS: [&str; 4] = ["", ".yml", ".yaml", ".json"];
const MAX_FOLDERS: usize = 1000;

/// The variables in the first file or folder in `folder` that is called `name`.
pub(super) fn read(
    folder: &Path,
    name: &str,
    warnings: &mut Vec<String>,
) -> anyhow::Result<Variables> {
    let has_variables = |name: &str, is_folder: bool| {
        name.rfind('.')
            .is_none_or(|dot| !is_folder && ENDINGS.contains(&&name[dot..]))
    };
    let mut candidates = ENDINGS
        .iter()
        .map(|ending| folder.join(format!("{name}{ending}")));
    let paths = match candidates.find(|path| path.starts_with(folder) && path.exists()) {
        Some(path) if path.is_dir() => below(&path, &has_variables)?,
        path => Vec::from_iter(path),
    };
    let mut variables = Variables::new();
    for path in paths {
        let mut add = || {
            let text = files::read_settings(&path)?;
            if text.starts_with(VAULT_HEADER) {
                variables.insert(VAULTED_FILE.into(), Node::text(&path.to_string_lossy()));
            } else {
                let document = Node::parse(&text, warnings)?;
                ansible::extend(
                    &mut variables,
                    document
                        .entries()
                        .context("it is not a map of the form NAME: VALUE")?,
                );
            }
            anyhow::Ok(())
        };
        add().with_context(|| path.display().to_string())?;
    }
    Ok(variables)
}

/// The files in and below `folder` in Ansible's order, but for hidden ones and backups.
/// `is_wanted` gets each name, and whether it is a folder's.
pub(super) fn below(
    folder: &Path,
    is_wanted: &dyn Fn(&str, bool) -> bool,
) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut unvisited = vec![folder.to_owned()];
    let mut folders = 0;
    while let Some(path) = unvisited.pop() {
        if !path.is_dir() {
            files.push(path);
            continue;
        }
        folders += 1;
        ensure!(
            folders <= MAX_FOLDERS,
            "{} has more than {MAX_FOLDERS} folders below it",
            folder.display()
        );
        let listing = path
            .read_dir()
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut entries: Vec<PathBuf> = listing.with_context(|| path.display().to_string())?;
        entries.retain(|entry| {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            !name.starts_with('.') && !name.ends_with('~') && is_wanted(&name, entry.is_dir())
        });
        entries.sort_unstable_by(|a, b| b.cmp(a));
        unvisited.extend(entries);
    }
    Ok(files)
}
