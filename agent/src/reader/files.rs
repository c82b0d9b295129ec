//! Paths as steps see them: checked, and then read by whoever may.

use super::walk::{Access, Last, Walk};
use super::{Facts, Read, Stop};
use crate::probe::content::Vetting;
use crate::probe::stat::{self, FileType, Stat};
use crate::probe::{Probe, Tool};

/// Sizes to fetch by. Each is one command, and bounds what a host may send.
const FETCH_LIMITS: [usize; 3] = [64 << 10, 1 << 20, 16 << 20];

/// What a step will want of a file, so that it can be asked for while the path is still checked.
#[derive(Clone, Copy)]
pub(crate) enum Want {
    Metadata,
    Hash,
    Content,
}

/// What is at a path.
pub(crate) struct Entry {
    /// Of the path itself, so of the link if it is one.
    pub stat: Stat,
    /// Who reads it; none for the session's own user.
    pub user: Option<String>,
    /// The name to open it by.
    pub path: Vec<u8>,
}

pub(crate) enum Found {
    Nothing,
    DanglingLink,
    File(File),
}

/// A regular file, or a link to one.
pub(crate) struct File {
    pub entry: Entry,
    size: u64,
}

/// Looks for a directory or a link at `path` itself. Anything else there is an error.
pub(crate) fn entry_of_type(facts: &Facts, path: &str, expected: FileType) -> Read<Option<Entry>> {
    let last = if expected == FileType::Link { Last::Keep } else { Last::Follow };
    let access = Walk::new(facts, path.as_bytes()).run(last)?;
    match look(facts, path.as_bytes(), &access)? {
        Some(entry) if entry.stat.file_type() != expected => Err(wrong_type(path, entry.stat.file_type(), expected)),
        entry => Ok(entry.filter(|_| !matches!(access, Access::Missing))),
    }
}

/// Looks for a regular file at `path`. Anything else there is an error.
pub(crate) fn file(facts: &Facts, path: &str, want: Want) -> Read<Found> {
    let mut walk = Walk::new(facts, path.as_bytes());
    let access = walk.run(Last::Follow);
    if let (Err(Stop::Waiting), Some(tool), Some(guess)) = (&access, want.tool(), walk.guess()) {
        _ = facts.ask(&Probe::new(tool, guess));
    }
    let access = access?;
    let Some(entry) = look(facts, path.as_bytes(), &access)? else {
        return Ok(Found::Nothing);
    };
    let is_link = entry.stat.file_type() == FileType::Link;
    let target = match &access {
        Access::Missing if !is_link => return Ok(Found::Nothing),
        Access::Missing => None,
        Access::Root(resolved) => stat::ask(facts, None, resolved)?,
        _ if is_link => stat::ask_target(facts, entry.user.as_deref(), &entry.path)?,
        _ => Some(entry.stat.clone()),
    };
    match target {
        None => Ok(Found::DanglingLink),
        Some(target) if target.file_type() == FileType::File => Ok(Found::File(File { entry, size: target.size })),
        Some(target) => Err(wrong_type(path, target.file_type(), FileType::File)),
    }
}

fn wrong_type(path: &str, found: FileType, expected: FileType) -> Stop {
    Stop::failed(format!("{path} is {}, not {}", found.describe(), expected.describe()))
}

fn look(facts: &Facts, path: &[u8], access: &Access) -> Read<Option<Entry>> {
    let (user, open_by) = match access {
        Access::Root(resolved) => (None, resolved.as_slice()),
        Access::As(user) => (Some(user.as_str()), path),
        Access::Unprivileged | Access::Missing => (None, path),
    };
    Ok(stat::ask(facts, user, path)?.map(|stat| Entry { stat, user: user.map(str::to_owned), path: open_by.to_vec() }))
}

impl Want {
    fn tool(self) -> Option<Tool> {
        let vetting = Vetting::ByScript;
        match self {
            Self::Metadata => None,
            Self::Hash => Some(Tool::Hash(vetting)),
            Self::Content => Some(Tool::Content { vetting, limit: FETCH_LIMITS[0] }),
        }
    }
}

impl File {
    /// The SHA-256 in lower-case hex.
    pub(crate) fn hash(&self, facts: &Facts) -> Read<String> {
        let hash = match self.read_early(facts, Want::Hash) {
            Some(hash) => hash,
            None => self.read(facts, Tool::Hash(Vetting::Done))?,
        };
        Ok(String::from_utf8_lossy(hash).into_owned())
    }

    /// None if the file is larger than `max_bytes`, or the session has fetched too much.
    pub(crate) fn content<'a>(&self, facts: &'a Facts, max_bytes: usize) -> Read<Option<&'a [u8]>> {
        let early = self.read_early(facts, Want::Content);
        if let Some(content) = early.filter(|content| content.len() <= FETCH_LIMITS[0]) {
            return Ok(Some(content));
        }
        // A size can be out of date, or wrong as under /proc: only a short read shows the end.
        for limit in FETCH_LIMITS.into_iter().filter(|&limit| limit <= max_bytes) {
            if self.size <= limit as u64 && facts.affords(&self.entry.path, self.size) {
                let content = self.read(facts, Tool::Content { vetting: Vetting::Done, limit })?;
                if content.len() <= limit {
                    return Ok(Some(content));
                }
            }
        }
        Ok(None)
    }

    /// What the script read after vetting the path itself.
    fn read_early<'a>(&self, facts: &'a Facts, want: Want) -> Option<&'a [u8]> {
        let probe = Probe::new(want.tool()?, self.entry.path.clone());
        facts.peek(&probe).filter(|_| self.entry.user.is_none())?.as_deref().ok()
    }

    fn read<'a>(&self, facts: &'a Facts, tool: Tool) -> Read<&'a [u8]> {
        let probe = Probe::new(tool, self.entry.path.clone()).by(self.entry.user.as_deref());
        facts.ask(&probe)?.as_deref().map_err(|reason| facts.unreadable(&probe, reason))
    }
}
