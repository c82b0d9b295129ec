//! A file that a report goes to.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, bail};

const OWNER_ONLY: u32 = 0o600;

pub(crate) struct ReportFile {
    /// The flag and its value.
    name: String,
    file: File,
}

/// Whether writing to `path` would replace `other`.
pub(crate) fn is_same_file(path: &Path, other: &Path) -> bool {
    let other = if other == Path::new("-") {
        Path::new("/dev/stdin")
    } else {
        other
    };
    let identity = |path: &Path| {
        path.metadata()
            .ok()
            .filter(|it| it.is_file())
            .map(|it| (it.dev(), it.ino()))
    };
    path == other || identity(path).is_some_and(|file| Some(file) == identity(other))
}

impl ReportFile {
    /// Leaves the file's content alone until there is a report to replace it.
    pub(crate) fn open(flag: &str, path: &Path, inputs: &[&Path]) -> anyhow::Result<Self> {
        let name = format!("{flag} {}", path.display());
        if inputs.iter().any(|input| is_same_file(path, input)) {
            bail!("{name} is the file that this command reads. Name another file");
        }
        let file = File::options()
            .append(true)
            .create(true)
            .mode(OWNER_ONLY)
            .open(path);
        Ok(Self {
            file: file.with_context(|| format!("{name} cannot be written"))?,
            name,
        })
    }

    pub(crate) fn replace(
        self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let replace = || {
            // A pipe or a terminal has neither a length nor a mode of ours to set.
            if self.file.metadata()?.is_file() {
                self.file
                    .set_permissions(Permissions::from_mode(OWNER_ONLY))?;
                self.file.set_len(0)?;
            }
            let mut writer = BufWriter::new(&self.file);
            write(&mut writer)?;
            writer.flush()
        };
        replace().with_context(|| format!("{} cannot be written", self.name))
    }
}
