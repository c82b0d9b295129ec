//! Whether every user of a host may read a path. What cannot be proven counts as no.

use super::stat::{self, FileType};
use super::walk::{MAX_LINKS, components, descend};
use super::{Facts, Read, Stop, modes};

/// A file's group is held to the group's bits, even where the others have more.
pub(crate) const READ_BY_ALL: u32 = 0o044;
const SEARCH_BY_ALL: u32 = 0o011;

/// Where on a host a quoted value is from.
#[derive(Clone, Debug)]
pub(crate) enum Source {
    /// The bytes of the file that a path leads to, or their hash.
    Content(Vec<u8>),
    /// Whether there is anything at a path, and its type, mode, owners and link target.
    Metadata(Vec<u8>),
    /// What only root or a group may ask.
    Privileged,
}

impl Source {
    pub(crate) fn content(path: impl Into<Vec<u8>>) -> Self {
        Self::Content(path.into())
    }

    pub(crate) fn metadata(path: impl Into<Vec<u8>>) -> Self {
        Self::Metadata(path.into())
    }

    /// The only error is `Waiting`.
    pub(crate) fn is_public(&self, facts: &Facts) -> Read<bool> {
        let proof = match self {
            Self::Content(path) => prove(facts, path, true),
            Self::Metadata(path) => prove(facts, path, false),
            Self::Privileged => Ok(false),
        };
        match proof {
            Err(Stop::Unread(_)) => Ok(false),
            proof => proof,
        }
    }
}

/// Follows `path` as the kernel would. Modes rule out most private paths from what is known
/// already, so ACLs are looked for last.
fn prove(facts: &Facts, path: &[u8], is_opened: bool) -> Read<bool> {
    let mut remaining = Vec::from_iter(components(path).rev());
    if !is_opened && !remaining.is_empty() {
        remaining.remove(0);
    }
    let mut reached = Vec::new();
    let mut directories = vec![b"/".to_vec()];
    let mut file = None;
    let mut links = 0;
    while let Some(name) = remaining.pop() {
        let mut next = reached.clone();
        descend(&mut next, &name);
        if name == b".." {
            reached = next;
            continue;
        }
        let entry = stat::ask(facts, None, &next);
        if let Err(Stop::Waiting) = entry {
            ask_ahead(facts, &directories, next.clone(), &remaining);
        }
        let Some(entry) = entry? else {
            // Whoever gets this far sees that it is missing.
            break;
        };
        let is_the_file = is_opened && remaining.is_empty();
        match entry.file_type() {
            FileType::Link if links < MAX_LINKS => {
                links += 1;
                let target = stat::link_target(facts, None, &next, &entry)?;
                remaining.extend(components(&target).rev());
                if target.starts_with(b"/") {
                    reached.clear();
                }
            }
            FileType::File if is_the_file && entry.mode & READ_BY_ALL == READ_BY_ALL => {
                file = Some(next);
            }
            FileType::Directory if entry.mode & SEARCH_BY_ALL == SEARCH_BY_ALL => {
                directories.push(next.clone());
                reached = next;
            }
            _ => return Ok(false),
        }
    }
    if is_opened && file.as_deref().is_none_or(depends_on_the_reader) {
        return Ok(false);
    }

    let mut proofs = Vec::new();
    for directory in &directories {
        proofs.push(modes::ask(facts, directory).map(is_searchable));
    }
    if let Some(file) = &file {
        proofs.push(modes::ask(facts, file).map(is_readable));
    }
    all(proofs)
}

/// Whether each of `proofs` holds. They are all made first, so that their probes share a round.
pub(crate) fn all(proofs: Vec<Read<bool>>) -> Read<bool> {
    if proofs.iter().any(|proof| matches!(proof, Ok(false))) {
        return Ok(false);
    }
    for proof in proofs {
        proof?;
    }
    Ok(true)
}

/// Most paths hold no link, and then this one round answers the whole proof.
fn ask_ahead(facts: &Facts, passed: &[Vec<u8>], mut path: Vec<u8>, remaining: &[Vec<u8>]) {
    for directory in passed {
        _ = modes::ask(facts, directory);
    }
    _ = modes::ask(facts, &path);
    for name in remaining.iter().rev().take_while(|name| *name != b"..") {
        descend(&mut path, name);
        _ = stat::ask(facts, None, &path);
        _ = modes::ask(facts, &path);
    }
}

/// Outside `/proc/sys`, the kernel shows root more than a mode says.
fn depends_on_the_reader(file: &[u8]) -> bool {
    file.starts_with(b"/proc/") && !file.starts_with(b"/proc/sys/")
}

/// Any ACL may shut a user out. A dot only says that there is an SELinux label.
fn is_readable(column: &[u8]) -> bool {
    matches!(column, [b'-', _, _, _, b'r', _, _, b'r', _, _, b' ' | b'.'])
}

fn is_searchable(column: &[u8]) -> bool {
    matches!(
        column,
        [
            b'd',
            _,
            _,
            _,
            _,
            _,
            b'x' | b's',
            _,
            _,
            b'x' | b't',
            b' ' | b'.'
        ]
    )
}
