//! Data folders, and the secret files in them.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::Path;

use anyhow::{Context, bail};
use tempfile::{NamedTempFile, PathPersistError, TempPath};

/// Creates `folder` if need be, and keeps other processes out until the result is dropped.
pub fn lock_folder(folder: &Path) -> anyhow::Result<File> {
    let cannot_open = || format!("the data folder {} cannot be opened", folder.display());
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .with_context(cannot_open)?;
    let handle = File::open(folder).with_context(cannot_open)?;
    match handle.try_lock() {
        Ok(()) => Ok(handle),
        Err(TryLockError::WouldBlock) => {
            bail!(
                "the data folder {} is in use by another muster process. Give each its own",
                folder.display()
            )
        }
        Err(TryLockError::Error(error)) => Err(error).with_context(cannot_open),
    }
}

/// Replaces `path` in one step, with a file that only its owner can read.
pub fn write_private(path: &Path, content: &[u8]) -> anyhow::Result<()> {
    write_private_pieces(path, &[content])
}

/// The same, for content that is in several places.
pub fn write_private_pieces(path: &Path, pieces: &[impl AsRef<[u8]>]) -> anyhow::Result<()> {
    write(path, pieces, |file| file.persist(path))
}

/// As `write_private`, but it fails if `path` exists.
pub fn create_private(path: &Path, content: &[u8]) -> anyhow::Result<()> {
    write(path, &[content], |file| file.persist_noclobber(path))
}

/// As `write_private`, for a file that exists and content that comes in pieces. It keeps the owner where it may.
pub fn rewrite_private(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let old = path.metadata()?;
    let new = NamedTempFile::new_in(folder_of(path))?;
    _ = fchown(&new, Some(old.uid()), Some(old.gid()));
    let mut writer = BufWriter::new(new);
    write(&mut writer)?;
    writer.into_inner()?.persist(path)?;
    Ok(())
}

/// For finding out before work that would be lost. A full disk still takes an empty file, so this writes to one.
pub fn ensure_writable(path: &Path) -> anyhow::Result<()> {
    const TRIAL_BYTES: usize = 32 << 10;
    let trial = NamedTempFile::new_in(folder_of(path))
        .and_then(|mut file| file.write_all(&[1; TRIAL_BYTES]));
    trial.with_context(|| cannot_write(path))
}

fn write(
    path: &Path,
    pieces: &[impl AsRef<[u8]>],
    rename: impl FnOnce(TempPath) -> Result<(), PathPersistError>,
) -> anyhow::Result<()> {
    let write = || -> io::Result<()> {
        let mut file = NamedTempFile::new_in(folder_of(path))?;
        for piece in pieces {
            file.write_all(piece.as_ref())?;
        }
        file.as_file().sync_all()?;
        rename(file.into_temp_path())?;
        File::open(folder_of(path))?.sync_all()
    };
    write().with_context(|| cannot_write(path))
}

fn cannot_write(path: &Path) -> String {
    format!("{} cannot be written", path.display())
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn only_write_replaces_a_file_and_nothing_is_left_beside_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("secret");
        create_private(&path, b"first").unwrap();
        write_private(&path, b"second").unwrap();
        assert!(create_private(&path, b"third").is_err());
        ensure_writable(&path).unwrap();
        assert!(ensure_writable(&folder.path().join("missing/secret")).is_err());

        assert_eq!(std::fs::read(&path).unwrap(), b"second");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
