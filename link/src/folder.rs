//! Data folders, and the secret files in them.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, bail};
use tempfile::NamedTempFile;

/// Creates `folder` if need be, and keeps other processes out until the result is dropped.
pub fn lock_folder(folder: &Path) -> anyhow::Result<File> {
    let cannot_open = || format!("the data folder {} cannot be opened", folder.display());
    DirBuilder::new().recursive(true).mode(0o700).create(folder).with_context(cannot_open)?;
    let handle = File::open(folder).with_context(cannot_open)?;
    match handle.try_lock() {
        Ok(()) => Ok(handle),
        Err(TryLockError::WouldBlock) => {
            bail!("the data folder {} is in use by another muster process. Give each its own", folder.display())
        }
        Err(TryLockError::Error(error)) => Err(error).with_context(cannot_open),
    }
}

/// Replaces `path` in one step, with a file that only its owner can read.
pub fn write_private(path: &Path, content: &[u8]) -> anyhow::Result<()> {
    let mut file = temporary_beside(path)?;
    let write = || {
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(folder_of(path))?.sync_all()
    };
    write().with_context(|| format!("{} cannot be written", path.display()))
}

/// A file that only its owner can read, and that can be renamed to `path`.
pub fn temporary_beside(path: &Path) -> anyhow::Result<NamedTempFile> {
    NamedTempFile::new_in(folder_of(path)).with_context(|| format!("{} cannot be written", path.display()))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
