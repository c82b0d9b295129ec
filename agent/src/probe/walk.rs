//! The path check: root must not follow a path that another user could redirect.
//!
//! The walk goes down from `/` and believes only entries of directories that nobody else can
//! change, so what it finds stays true. At the first entry that someone else controls, the read
//! is handed to that user, whose own permissions then bound it.

use std::collections::BTreeSet;

use super::script::Script;
use super::stat::{self, FileType, Stat};
use super::{Facts, Probe, Read, Stop, command};

pub(super) const MAX_LINKS: usize = 40;
const FIRST_USER_GID: u32 = 1000;
const STICKY: u32 = 0o1000;
const GROUP_WRITE: u32 = 0o020;
const WORLD_WRITE: u32 = 0o002;

/// How a path may be read.
pub(super) enum Access {
    /// The session is not root's, and has no rights to misuse.
    Unprivileged,
    /// As root, by this name, which has no links in it.
    Root(Vec<u8>),
    As(String),
    /// The walk ended at a missing entry, which must not be looked at again.
    Missing,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Last {
    Follow,
    /// The last component is only looked at, never opened.
    Keep,
}

pub(super) struct Walk<'a> {
    facts: &'a Facts<'a>,
    path: &'a [u8],
    /// The directory reached; empty for `/`.
    reached: Vec<u8>,
    /// Components to go, the next one last.
    remaining: Vec<Vec<u8>>,
    /// The links followed so far.
    links: Vec<Vec<u8>>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(facts: &'a Facts<'a>, path: &'a [u8]) -> Self {
        Self {
            facts,
            path,
            reached: Vec::new(),
            remaining: components(path).rev().collect(),
            links: Vec::new(),
        }
    }

    /// The probes that showed where the links on the way lead.
    pub(super) fn link_probes(&self) -> Vec<Probe> {
        self.links
            .iter()
            .map(|link| stat::probe(None, link))
            .collect()
    }

    /// A link is read a round before its target, which a release may have replaced and removed by then.
    fn confirm_missing(&self, path: &[u8]) -> Read<()> {
        if self.links.is_empty() {
            return Ok(());
        }
        let mut probes = self.link_probes();
        probes.extend([stat::probe(None, path), stat::probe(None, self.path)]);
        self.facts.confirm(&stat::probe(None, path), probes)
    }

    /// Where the path leads if no link lies ahead; none if that is not worth a guess.
    pub(super) fn guess(&self) -> Option<Vec<u8>> {
        const MAX_DEPTH: usize = 32;
        let is_plain =
            self.remaining.len() <= MAX_DEPTH && !self.remaining.iter().any(|it| it == b"..");
        self.names_ahead().last().filter(|_| is_plain)
    }

    fn names_ahead(&self) -> impl Iterator<Item = Vec<u8>> {
        self.remaining
            .iter()
            .rev()
            .scan(self.reached.clone(), |path, name| {
                descend(path, name);
                Some(path.clone())
            })
    }

    pub(super) fn run(&mut self, last: Last) -> Read<Access> {
        let outcome = self.walk(last);
        if let Err(Stop::Waiting) = outcome {
            // Most paths hold no link, and then this one round answers the whole walk.
            for path in self.names_ahead().filter(|path| !path.is_empty()) {
                _ = stat::ask(self.facts, None, &path);
            }
        }
        outcome
    }

    fn walk(&mut self, last: Last) -> Read<Access> {
        let Some(sudo_user) = root_session(self.facts)? else {
            return Ok(Access::Unprivileged);
        };
        while let Some(name) = self.remaining.last() {
            let is_last = self.remaining.len() == 1;
            let mut next = self.reached.clone();
            descend(&mut next, name);
            if name == b".." || (is_last && last == Last::Keep) {
                self.remaining.pop();
                self.reached = next;
                continue;
            }

            let Some(entry) = stat::ask(self.facts, None, &next)? else {
                self.confirm_missing(&next)?;
                return match self.in_sticky_directory()? && !is_last {
                    true => Err(self.refusal(&next, "is missing, and anyone could create it")),
                    false => Ok(Access::Missing),
                };
            };
            let is_link = entry.file_type() == FileType::Link;
            let is_trusted = entry.uid == 0 || entry.uid == sudo_user;
            if !is_trusted && (is_link || !is_last || self.in_sticky_directory()?) {
                return match entry.owner.as_str() {
                    stat::NAMELESS => Err(self.refusal(&next, "has an owner without a name")),
                    _ => Ok(Access::As(entry.owner)),
                };
            }
            if is_link {
                self.links.push(next.clone());
                if self.links.len() > MAX_LINKS {
                    return Err(self.refusal(&next, "is one link too many"));
                }
                let target = stat::link_target(self.facts, None, &next, &entry)?;
                self.remaining.pop();
                self.remaining.extend(components(&target).rev());
                if target.starts_with(b"/") {
                    self.reached.clear();
                }
                continue;
            }
            if !is_last && entry.file_type() != FileType::Directory {
                return Ok(Access::Missing);
            }
            if !is_last && let Some(writer) = self.other_writer(&next, &entry)? {
                return Ok(Access::As(writer));
            }
            self.remaining.pop();
            self.reached = next;
        }
        Ok(Access::Root(if self.reached.is_empty() {
            b"/".to_vec()
        } else {
            self.reached.clone()
        }))
    }

    fn in_sticky_directory(&self) -> Read<bool> {
        if self.reached.is_empty() {
            return Ok(false);
        }
        let directory = stat::ask(self.facts, None, &self.reached)?;
        Ok(directory
            .is_some_and(|it| it.mode & STICKY != 0 && it.mode & (GROUP_WRITE | WORLD_WRITE) != 0))
    }

    /// The one account other than root that can replace entries of a trusted owner's directory.
    fn other_writer(&self, path: &[u8], directory: &Stat) -> Read<Option<String>> {
        if directory.mode & STICKY != 0 || directory.mode & (GROUP_WRITE | WORLD_WRITE) == 0 {
            return Ok(None);
        }
        if directory.mode & WORLD_WRITE != 0 {
            return Err(self.refusal(path, "can be written by anyone"));
        }
        if directory.gid >= FIRST_USER_GID {
            return Err(self.refusal(path, "can be written by a group of users"));
        }
        let mut list = Script::default();
        list.code("quietly ls -ld -- ").quoted(path);
        // BusyBox's ls shows no ACL. Where one was set, getfacl is usually at hand.
        list.code(" && { getfacl -s -- ")
            .quoted(path)
            .code(" 2>/dev/null || :; }");
        let listing = command::ask_output(self.facts, None, "ls", list.finish());
        // Ubuntu gives /var/log to the syslog group, who could read none of root's logs below it.
        let members = if path == b"/var/log" {
            Ok(BTreeSet::new())
        } else {
            self.members(directory.gid)
        };
        let listing = listing?;
        if listing.get(10) == Some(&b'+') || memchr::memmem::find(listing, b"\nmask::").is_some() {
            return Err(self.refusal(path, "has an ACL that may let others write to it"));
        }
        let mut members = members?;
        match members.len() {
            0 | 1 => Ok(members.pop_first()),
            _ => Err(self.refusal(path, "can be written by several accounts of its group")),
        }
    }

    /// The accounts other than root that are in a group, or have it as their primary one.
    fn members(&self, gid: u32) -> Read<BTreeSet<String>> {
        let query = format!(
            r#"quietly getent group {gid} && getent passwd 2>/dev/null | while IFS=: read -r name _ id group _; do [ "$group" != {gid} ] || [ "$id" = 0 ] || echo "$name"; done"#
        );
        let output = command::ask_output(self.facts, None, "getent", query.into())?;
        let output = String::from_utf8_lossy(output);
        let names = output
            .rsplit(':')
            .next()
            .unwrap_or_default()
            .split([',', '\n']);
        Ok(names
            .filter(|name| !matches!(*name, "" | "root"))
            .map(str::to_owned)
            .collect())
    }

    fn refusal(&self, entry: &[u8], problem: &str) -> Stop {
        let [path, entry] = [self.path, entry].map(String::from_utf8_lossy);
        Stop::failed(format!(
            "refusing {path}: {entry} {problem}, so root could be led elsewhere"
        ))
    }
}

/// If the session is root's, the uid of the user who called sudo; 0 without sudo.
pub(super) fn root_session(facts: &Facts) -> Read<Option<u32>> {
    let ids = command::ask_output(facts, None, "echo", br#"echo "$uid ${SUDO_UID:-0}""#.into())?;
    let ids = String::from_utf8_lossy(ids);
    match ids
        .trim_end()
        .split_once(' ')
        .map(|(own, sudo)| (own.parse::<u32>(), sudo.parse()))
    {
        Some((Ok(0), sudo_user)) => Ok(Some(sudo_user.unwrap_or(0))),
        Some((Ok(_), _)) => Ok(None),
        _ => Err(Stop::failed(
            "`id -u` did not say who the session's user is",
        )),
    }
}

pub(super) fn components(path: &[u8]) -> impl DoubleEndedIterator<Item = Vec<u8>> {
    let names = path.split(|&byte| byte == b'/');
    names
        .filter(|name| !matches!(*name, b"" | b"."))
        .map(<[u8]>::to_vec)
}

pub(super) fn descend(path: &mut Vec<u8>, name: &[u8]) {
    if name == b".." {
        path.truncate(memchr::memrchr(b'/', path).unwrap_or(0));
    } else {
        path.push(b'/');
        path.extend_from_slice(name);
    }
}
