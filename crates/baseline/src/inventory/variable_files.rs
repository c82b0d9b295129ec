//! `group_vars` and `host_vars`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use muster_files as files;
use muster_proto::{Reason, Unread};

use super::document::Node;
use super::variables::{Layer, Source};
use super::vault::{self, Vault};

const ENDINGS: [&str; 4] = ["", ".yml", ".yaml", ".json"];
const MAX_FOLDERS: usize = 1000;

pub(super) struct VariableFiles<'a> {
    /// Those that the inventories are in.
    pub folders: Vec<PathBuf>,
    pub vault: &'a Vault,
    pub skips_vaulted: bool,
    pub warnings: Vec<String>,
    pub miscased: BTreeSet<String>,
}

impl VariableFiles<'_> {
    /// One for each folder. `kind` is `group_vars` or `host_vars`.
    pub(super) fn layers(&mut self, kind: &str, name: &str) -> Vec<Arc<Layer>> {
        let mut layers = Vec::new();
        for folder in self.folders.clone() {
            let mut layer = Layer::default();
            layer.problem = self.fill(&mut layer, &folder.join(kind), name).err();
            self.miscased.extend(layer.miscased().cloned());
            layers.push(Arc::new(layer));
        }
        layers
    }

    /// From the first file or folder in `folder` that is called `name`.
    fn fill(&mut self, layer: &mut Layer, folder: &Path, name: &str) -> Result<(), Unread> {
        let has_variables = |name: &str, is_folder: bool| {
            name.rfind('.')
                .is_none_or(|dot| !is_folder && ENDINGS.contains(&&name[dot..]))
        };
        let mut candidates = ENDINGS
            .iter()
            .map(|ending| folder.join(format!("{name}{ending}")));
        let paths = match candidates.find(|path| path.starts_with(folder) && path.exists()) {
            Some(path) if path.is_dir() => {
                below(&path, &has_variables).map_err(|error| unreadable(&path, &error))?
            }
            path => Vec::from_iter(path),
        };
        for path in paths {
            let text = files::read_settings(&path).map_err(|it| unreadable(&path, &it.into()))?;
            let source = Source {
                name: path.to_string_lossy().into(),
                was_encrypted: text.starts_with(vault::HEADER),
            };
            let Some(text) = self.decrypted(&source, text)? else {
                continue;
            };
            let entries = Node::parse(&text, &mut self.warnings).and_then(|it| it.entries());
            layer.extend(&*entries.map_err(|it| unreadable(&path, &it))?, &source);
        }
        Ok(())
    }

    /// None if it is to be skipped.
    fn decrypted(&self, source: &Source, text: String) -> Result<Option<String>, Unread> {
        if !source.was_encrypted {
            return Ok(Some(text));
        }
        match self.vault.open(&text) {
            Ok(plain) => Ok(Some(plain)),
            Err(_) if self.skips_vaulted => Ok(None),
            Err(why) => Err(Unread::new(
                Reason::Unsupported,
                format!(
                    "{} is encrypted with Ansible Vault, and {why}.",
                    source.name
                ),
                format!(
                    "{} If the file has no say in how hosts are reached, pass --skip-vaulted.",
                    vault::PASSWORD_ADVICE
                ),
            )),
        }
    }
}

fn unreadable(path: &Path, error: &anyhow::Error) -> Unread {
    Unread::new(
        Reason::Settings,
        format!(
            "The variables in {} cannot be read: {error:#}.",
            path.display()
        ),
        "Correct that file, since it could say how these hosts are reached.",
    )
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
