//! A local state file under OpenTofu's `fcntl` lock.
//!
//! The lock ends as soon as this process closes any descriptor of the file, so nothing else may open it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use crate::error::Problem;
use muster_files as files;
use rustix::fs::{FallocateFlags, FlockOperation, fallocate, fcntl_lock};
use rustix::io::Errno;

use super::lock::{Attempt, LockInfo};
use crate::text::MAX_BYTES;

/// In place of the opening brace, this makes OpenTofu refuse a file. An empty one it would take for a new state.
const SPOILER: &[u8] = b"!";

pub(super) struct LocalFile {
    /// With links resolved.
    path: PathBuf,
    file: File,
    lock_info: Option<PathBuf>,
}

impl LocalFile {
    pub(super) fn open(path: &Path, lock: Option<&LockInfo>) -> Result<Attempt<Self>, Problem> {
        let file =
            File::options()
                .read(true)
                .write(true)
                .open(path)
                .map_err(|error| match error.kind() {
                    io::ErrorKind::NotFound => Problem::Other(
                        "no such file. If the state has moved, name it with --state".into(),
                    ),
                    _ => Problem::Other(format!(
                        "cannot be opened for writing: {error}. Use --state-out to write a copy"
                    )),
                })?;
        let mut local = Self {
            path: path.canonicalize()?,
            file,
            lock_info: None,
        };
        let Some(lock) = lock else {
            return Ok(Attempt::Taken(local));
        };
        let lock_info = hidden_beside(path, "lock.info");
        let is_free = match fcntl_lock(&local.file, FlockOperation::NonBlockingLockExclusive) {
            // A holder may have put another file in its place since it was opened.
            Ok(()) => local.file.metadata()?.ino() == path.metadata()?.ino(),
            Err(Errno::AGAIN | Errno::ACCESS) => false,
            Err(error) => {
                return Err(Problem::Other(format!(
                    "cannot be locked: {error}. Pass --lock=false to go without"
                )));
            }
        };
        if !is_free {
            return Ok(Attempt::HeldBy(LockInfo::parse(
                &fs::read(lock_info).unwrap_or_default(),
            )));
        }
        let written =
            create_afresh(&lock_info).and_then(|file| file.write_all_at(&lock.to_json(), 0));
        // First, so that a file that got no content is removed too.
        local.lock_info = Some(lock_info.clone());
        written.map_err(|error| {
            Problem::Other(format!(
                "cannot be locked: {} cannot be written: {error}",
                lock_info.display()
            ))
        })?;
        Ok(Attempt::Taken(local))
    }

    pub(super) fn read(&self) -> io::Result<Vec<u8>> {
        files::read_open(&self.file, MAX_BYTES)
    }

    /// Writing in place could leave half a state. A plain rename would leave an OpenTofu that waits
    /// for the lock with the old inode, to read stale values from and to write its own into.
    ///
    /// So a whole stand-in takes the name while the original is rewritten, and then gives it back.
    /// Whichever of the two lacks the name is spoilt, so that a process that has it open stops.
    pub(super) fn replace(&self, content: &[u8]) -> io::Result<()> {
        let [stand_in_path, original_path] =
            ["muster-new", "muster-old"].map(|it| hidden_beside(&self.path, it));
        let folder = File::open(self.path.parent().unwrap_or(Path::new("/")))?;
        let prepare = || {
            self.reserve(content.len())?;
            let stand_in = create_afresh(&stand_in_path)?;
            let original = self.file.metadata()?;
            if self.lock_info.is_some() {
                fcntl_lock(&stand_in, FlockOperation::NonBlockingLockExclusive)?;
            }
            // These count only if the stand-in is left in place, and few may give a file away.
            _ = fchown(&stand_in, Some(original.uid()), Some(original.gid()));
            stand_in.set_permissions(original.permissions())?;
            stand_in.write_all_at(content, 0)?;
            stand_in.sync_all()?;
            _ = fs::remove_file(&original_path);
            fs::hard_link(&self.path, &original_path)?;
            fs::rename(&stand_in_path, &self.path)?;
            // A name that may not last is taken back, so that an error means the old state.
            if let Err(error) = folder.sync_all()
                && fs::rename(&original_path, &self.path).is_ok()
            {
                _ = stand_in.write_all_at(SPOILER, 0);
                return Err(error);
            }
            io::Result::Ok(stand_in)
        };
        let give_back = |stand_in: File| {
            let (first, rest) = content.split_at(SPOILER.len());
            self.file.write_all_at(SPOILER, 0)?;
            self.file.write_all_at(rest, first.len() as u64)?;
            self.file.set_len(content.len() as u64)?;
            self.file.sync_all()?;
            self.file.write_all_at(first, 0)?;
            self.file.sync_all()?;

            fs::rename(&original_path, &self.path)?;
            folder.sync_all()?;
            stand_in.write_all_at(SPOILER, 0)
        };
        // Once the stand-in has the name, the new state is in place whatever else fails.
        let outcome = prepare().map(|stand_in| _ = give_back(stand_in));
        for path in [&stand_in_path, &original_path] {
            _ = fs::remove_file(path);
        }
        outcome
    }

    /// Makes sure of room for the original to grow, where the file system can.
    fn reserve(&self, bytes: usize) -> io::Result<()> {
        match fallocate(&self.file, FallocateFlags::KEEP_SIZE, 0, bytes as u64) {
            Err(error @ (Errno::NOSPC | Errno::DQUOT)) => Err(error.into()),
            _ => Ok(()),
        }
    }
}

impl Drop for LocalFile {
    fn drop(&mut self) {
        self.lock_info
            .iter()
            .for_each(|path| _ = fs::remove_file(path));
    }
}

/// `.NAME.ending`, as OpenTofu names a state's lock information.
fn hidden_beside(path: &Path, ending: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.with_file_name(format!(
        ".{}.{ending}",
        name.strip_prefix('.').unwrap_or(&name)
    ))
}

/// Replaces what a killed process left, and follows no link.
fn create_afresh(path: &Path) -> io::Result<File> {
    _ = fs::remove_file(path);
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
}
