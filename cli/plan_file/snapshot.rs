//! The files of a configuration, as they were when a plan was made.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use muster_files as files;
use walkdir::{DirEntry, WalkDir};

/// Not every file: the folder also holds keys, states and reports.
const ENDINGS: [&str; 14] = [
    ".tf",
    ".tf.json",
    ".tofu",
    ".tofu.json",
    ".hcl",
    ".tfvars",
    ".tfvars.json",
    ".tftpl",
    ".tpl",
    ".tmpl",
    ".j2",
    ".ini",
    ".yaml",
    ".yml",
];
const MAX_ENTRIES: usize = 200_000;
const MAX_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Snapshot {
    pub(crate) folder: PathBuf,
    pub(crate) files: BTreeMap<String, Vec<u8>>,
}

impl Snapshot {
    pub(crate) fn take(folder: &Path) -> anyhow::Result<Self> {
        let unusable = || {
            format!(
                "the configuration folder {} cannot be used",
                folder.display()
            )
        };
        let files = read_files(folder).with_context(unusable)?;
        Ok(Self {
            folder: std::path::absolute(folder).with_context(unusable)?,
            files,
        })
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// Each file that differs in `later`, and how.
    pub(crate) fn differences(&self, later: &Self) -> Vec<String> {
        let paths: BTreeSet<&str> = self.paths().chain(later.paths()).collect();
        let difference = |path: &str| match (self.files.get(path), later.files.get(path)) {
            (None, _) => Some(format!("{path} is new")),
            (_, None) => Some(format!("{path} is gone")),
            (before, after) => (before != after).then(|| format!("{path} differs")),
        };
        paths.into_iter().filter_map(difference).collect()
    }
}

fn read_files(folder: &Path) -> anyhow::Result<BTreeMap<String, Vec<u8>>> {
    let is_hidden_folder = |entry: &DirEntry| {
        entry.file_type().is_dir() && entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let is_configuration = |path: &Path| {
        ENDINGS.iter().any(|ending| {
            path.to_string_lossy()
                .to_ascii_lowercase()
                .ends_with(ending)
        })
    };
    let mut files = BTreeMap::new();
    let mut bytes = 0;
    let entries = WalkDir::new(folder)
        .follow_links(true)
        .min_depth(1)
        .into_iter();
    for (count, entry) in entries
        .filter_entry(|entry| !is_hidden_folder(entry))
        .enumerate()
    {
        if count == MAX_ENTRIES || bytes > MAX_BYTES {
            bail!(
                "it has over {MAX_ENTRIES} entries or {} MiB of configuration. Name a narrower one",
                MAX_BYTES >> 20
            );
        }
        let entry = match entry {
            // A link that leads nowhere, or in a circle.
            Err(error)
                if error.depth() > 0
                    && error
                        .path()
                        .is_some_and(|it| !it.exists() || error.loop_ancestor().is_some()) =>
            {
                continue;
            }
            entry => entry?,
        };
        if entry.file_type().is_file() && is_configuration(entry.path()) {
            let content = files::read(entry.path(), MAX_BYTES);
            let content = content.with_context(|| entry.path().display().to_string())?;
            bytes += content.len() as u64;
            files.insert(
                entry
                    .path()
                    .strip_prefix(folder)?
                    .to_string_lossy()
                    .into_owned(),
                content,
            );
        }
    }
    if files.is_empty() {
        bail!(
            "it holds no .tf or .hcl file. Name the folder that Conn3x runs in with --config-dir"
        );
    }
    Ok(files)
}
