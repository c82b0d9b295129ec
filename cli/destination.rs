//! Whether a command may write to a path.
//!
//! A command cannot know every state, key and settings file that other commands read. So it replaces
//! only what it recognises as an earlier output of the same kind.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use muster_state::{Source, StateFile};

/// Enough to tell every kind but a state.
const HEAD_BYTES: u64 = 256;

/// How the Markdown reports of all releases start.
const MARKDOWN_HEADINGS: [&str; 5] = [
    "## Drift found in ",
    "## No drift: ",
    "## Not every step was read\n",
    "## Nothing was read: ",
    "## The drift check ",
];

#[derive(Clone, Copy)]
pub(crate) enum Content<'a> {
    JsonReport,
    MarkdownReport,
    JUnitReport,
    Plan,
    ClusterBackup,
    Baseline,
    /// `STATE.backup`, which by convention holds whatever state was there last.
    DefaultBackup,
    /// A copy of the state `current`, or of `next`, which follows it.
    State {
        current: &'a StateFile,
        next: &'a StateFile,
    },
}

/// `name` is the flag that gave `path`, and `inputs` are the other files of this command.
pub(crate) fn check(
    name: &str,
    path: &Path,
    content: Content<'_>,
    inputs: &[PathBuf],
) -> anyhow::Result<()> {
    let name = format!("{name} {}", path.display());
    if inputs.iter().any(|input| is_same_file(path, input)) {
        bail!("{name} is the file that this command reads. Name another file");
    }
    // If it cannot be looked at, writing it says why.
    let Ok(existing) = path.metadata() else {
        return Ok(());
    };
    if !existing.is_file() && !content.can_be_streamed() {
        bail!("{name} is not a regular file. Name another");
    }
    if !existing.is_file() || existing.len() == 0 {
        return Ok(());
    }
    let is_earlier_output = content
        .is_in(path)
        .with_context(|| format!("{name} exists, and cannot be read to tell what it is"))?;
    if !is_earlier_output {
        bail!(
            "{name} would replace a file that is not {}. Name another file, or remove that one",
            content.description()
        );
    }
    Ok(())
}

/// Whether writing to `path` would replace `other`, or take its place if there is none yet.
pub(crate) fn is_same_file(path: &Path, other: &Path) -> bool {
    let other = if other == Path::new("-") {
        Path::new("/dev/stdin")
    } else {
        other
    };
    match (path.metadata(), other.metadata()) {
        (Ok(a), Ok(b)) => a.is_file() && (a.dev(), a.ino()) == (b.dev(), b.ino()),
        _ => place(path).is_some() && place(path) == place(other),
    }
}

/// `path` with the links of its folder resolved.
fn place(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

impl Content<'_> {
    fn can_be_streamed(self) -> bool {
        matches!(
            self,
            Self::JsonReport | Self::MarkdownReport | Self::JUnitReport
        )
    }

    fn description(self) -> &'static str {
        match self {
            Self::JsonReport => "a JSON report",
            Self::MarkdownReport => "a Markdown report",
            Self::JUnitReport => "a JUnit report of muster's",
            Self::Plan => "a plan of muster's",
            Self::ClusterBackup => "a backup of a cluster",
            Self::Baseline => "a baseline",
            Self::DefaultBackup => "a state",
            Self::State { .. } => "an earlier copy of this state",
        }
    }

    fn is_in(self, path: &Path) -> io::Result<bool> {
        let mut head = Vec::new();
        File::open(path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
        let head = muster_files::decode(&head).0.replace('\r', "");
        let state = || Source::File(path.to_owned()).fetch_as_stored().ok();
        Ok(match self {
            Self::JsonReport => String::from_iter(head.split_whitespace())
                .starts_with(r#"{"format_version":"1","conn3x_version":"#),
            Self::MarkdownReport => MARKDOWN_HEADINGS.iter().any(|it| head.starts_with(it)),
            Self::JUnitReport => {
                head.starts_with("<?xml") && head.contains(r#"<testsuites name="muster drift""#)
            }
            Self::Plan => head.starts_with("muster-plan "),
            Self::ClusterBackup => head.starts_with("muster-backup "),
            Self::Baseline => state().is_some_and(|it| muster_baseline::is_baseline(&it)),
            Self::DefaultBackup => state().is_some_and(|it| it.identity().is_ok()),
            Self::State { current, next } => {
                state().is_some_and(|it| it.has_text_of(next) || precedes(&it, current))
            }
        })
    }
}

/// Whether `copy` is a version of `current` that is no newer.
fn precedes(copy: &StateFile, current: &StateFile) -> bool {
    match (copy.identity(), current.identity()) {
        (Ok(copy), Ok(current)) => copy.lineage == current.lineage && copy.serial <= current.serial,
        _ => false,
    }
}
