//! A file that a report goes to.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use jiff::Timestamp;

use super::{Report, json, junit, markdown};
use crate::destination::{self, Content};
use crate::render::terminal::Brevity;

const OWNER_ONLY: u32 = 0o600;

/// What a report file says until it has a result.
pub(super) const UNFINISHED: &str =
    "The check has not finished: it is still running, or it was killed.";

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Json,
    Markdown(Brevity),
    JUnit,
}

/// How far a check has come.
#[derive(Clone, Copy)]
pub(crate) enum Stage<'a> {
    Unfinished,
    Failed(&'a anyhow::Error),
    Finished(&'a Report<'a>),
}

pub(crate) struct ReportFile {
    /// The flag and its value.
    name: String,
    format: Format,
    started: Timestamp,
    sink: Sink,
}

enum Sink {
    /// A pipe, a device or this command's own output, where nothing can be taken back.
    Stream(File),
    /// With links resolved.
    Renamed(PathBuf),
    /// A file that is mounted by itself, or whose folder cannot be written.
    InPlace(File),
}

impl Format {
    pub(crate) fn flag(self) -> &'static str {
        match self {
            Self::Json => "--report",
            Self::Markdown(_) => "--markdown",
            Self::JUnit => "--junit",
        }
    }

    fn content(self) -> Content<'static> {
        match self {
            Self::Json => Content::JsonReport,
            Self::Markdown(_) => Content::MarkdownReport,
            Self::JUnit => Content::JUnitReport,
        }
    }

    fn write(self, out: &mut dyn Write, stage: Stage<'_>, started: Timestamp) -> io::Result<()> {
        match self {
            Self::Json => json::write(out, stage, started),
            Self::Markdown(brevity) => out.write_all(markdown::render(stage, brevity).as_bytes()),
            Self::JUnit => junit::write(out, stage, started),
        }
    }
}

impl ReportFile {
    /// Replaces an earlier report at once, since a check that is killed has no later chance.
    pub(crate) fn begin(format: Format, path: &Path, inputs: &[PathBuf]) -> anyhow::Result<Self> {
        let started = Timestamp::now();
        let name = format!("{} {}", format.flag(), path.display());
        let sink = match own_output(path) {
            Some(stream) => Sink::Stream(stream),
            None => {
                destination::check(format.flag(), path, format.content(), inputs)?;
                Sink::open(path, |out| format.write(out, Stage::Unfinished, started))
                    .with_context(|| format!("{name} cannot be written"))?
            }
        };
        Ok(Self {
            name,
            format,
            started,
            sink,
        })
    }

    pub(crate) fn finish(&self, stage: Stage<'_>) -> anyhow::Result<()> {
        self.sink
            .write(|out| self.format.write(out, stage, self.started))
            .with_context(|| format!("{} cannot be written", self.name))
    }
}

impl Sink {
    fn open(path: &Path, first: impl Fn(&mut dyn Write) -> io::Result<()>) -> io::Result<Self> {
        let file = File::options()
            .append(true)
            .create(true)
            .mode(OWNER_ONLY)
            .open(path)?;
        if !file.metadata()?.is_file() {
            return Ok(Self::Stream(file));
        }
        // Whoever passed a descriptor, as in /dev/fd/3, would not see a file that took the name.
        if !path.starts_with("/dev/fd")
            && let Ok(renamed) = path.canonicalize().map(Self::Renamed)
            && renamed.write(&first).is_ok()
        {
            return Ok(renamed);
        }
        file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
        let in_place = Self::InPlace(file);
        in_place.write(first)?;
        Ok(in_place)
    }

    fn write(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        match self {
            Self::Stream(file) => {
                let mut writer = BufWriter::new(file);
                write(&mut writer)?;
                writer.flush()
            }
            Self::Renamed(path) => muster_files::rewrite_private(path, write),
            Self::InPlace(file) => {
                let mut bytes = Vec::new();
                write(&mut bytes)?;
                file.set_len(0)?;
                (&*file).write_all(&bytes)
            }
        }
    }
}

/// Standard output or error, if `path` is a device's name for one that goes to a file, such as a job's log.
fn own_output(path: &Path) -> Option<File> {
    if !path.starts_with("/dev") && !path.starts_with("/proc") {
        return None;
    }
    let named = path.metadata().ok().filter(|it| it.is_file())?;
    let if_named = |descriptor: BorrowedFd<'_>| {
        let file = File::from(descriptor.try_clone_to_owned().ok()?);
        let own = file.metadata().ok()?;
        ((own.dev(), own.ino()) == (named.dev(), named.ino())).then_some(file)
    };
    if_named(io::stdout().as_fd()).or_else(|| if_named(io::stderr().as_fd()))
}
