//! Paths as steps see them: checked, and then read by whoever may.

use std::borrow::Cow;

use super::audience::Source;
use super::content::PathCheck;
use super::script::Script;
use super::stat::{self, FileType, Stat};
use super::walk::{Access, Last, Walk, root_session};
use super::{Facts, Probe, Read, Stop, Tool, accounts, command};
use crate::excerpt::excerpt;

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
#[derive(Clone)]
pub(crate) struct Entry {
    /// Of the path itself, so of the link if it is one.
    pub stat: Stat,
    /// Who reads it; none for the session's own user.
    pub user: Option<String>,
    /// The name to open it by.
    pub path: Vec<u8>,
    /// The name that it was asked for by.
    name: Vec<u8>,
    /// What led from `name` to `path`.
    link_probes: Vec<Probe>,
}

#[expect(clippy::large_enum_variant, reason = "nearly always a file")]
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
    let last = if expected == FileType::Link {
        Last::Keep
    } else {
        Last::Follow
    };
    let mut walk = Walk::new(facts, path.as_bytes());
    let access = walk.run(last)?;
    match look(facts, path.as_bytes(), &walk, &access)? {
        Some(entry) if entry.stat.file_type() != expected => {
            Err(wrong_type(path, entry.stat.file_type(), expected))
        }
        entry => Ok(entry.filter(|_| !matches!(access, Access::Missing))),
    }
}

/// Looks for a regular file at `path`. Anything else there is an error.
pub(crate) fn file(facts: &Facts, path: &str, want: Want) -> Read<Found> {
    match anything(facts, path, want)? {
        None => Ok(Found::Nothing),
        Some((_, None)) => Ok(Found::DanglingLink),
        Some((entry, Some(target))) => File::new(entry, &target)
            .map(Found::File)
            .ok_or_else(|| wrong_type(path, target.file_type(), FileType::File)),
    }
}

/// A regular file or nothing. Here a dangling link is an error too.
pub(crate) fn file_or_nothing(facts: &Facts, path: &str, want: Want) -> Read<Option<File>> {
    match file(facts, path, want)? {
        Found::Nothing => Ok(None),
        Found::DanglingLink => Err(Stop::failed(format!(
            "{path} is a dangling link, not a regular file"
        ))),
        Found::File(file) => Ok(Some(file)),
    }
}

/// The text of a settings file; empty if there is none.
pub(crate) fn text<'a>(facts: &'a Facts, path: &str) -> Read<Cow<'a, str>> {
    match file(facts, path, Want::Content)? {
        Found::File(file) => file.whole_content(facts).map(String::from_utf8_lossy),
        Found::Nothing | Found::DanglingLink => Ok("".into()),
    }
}

/// The regular file that `path` leads to, or in words what is there instead, if anything.
pub(crate) fn file_or_other(
    facts: &Facts,
    path: &str,
    want: Want,
) -> Read<Result<File, Option<&'static str>>> {
    Ok(match anything(facts, path, want)? {
        None => Err(None),
        Some((_, None)) => Err(Some("a dangling link")),
        Some((entry, Some(target))) => {
            File::new(entry, &target).ok_or(Some(target.file_type().describe()))
        }
    })
}

/// What is at `path`, and what that leads to.
pub(crate) fn anything(
    facts: &Facts,
    path: impl AsRef<[u8]>,
    want: Want,
) -> Read<Option<(Entry, Option<Stat>)>> {
    let path = path.as_ref();
    let mut walk = Walk::new(facts, path);
    let access = walk.run(Last::Follow);
    if let (Err(Stop::Waiting), Some(tool), Some(guess)) = (&access, want.tool(), walk.guess()) {
        _ = facts.ask(&Probe::new(tool, guess));
    }
    let access = access?;
    let Some(entry) = look(facts, path, &walk, &access)? else {
        return Ok(None);
    };
    let is_link = entry.stat.file_type() == FileType::Link;
    let target = match &access {
        Access::Missing if !is_link => return Ok(None),
        Access::Missing => None,
        Access::Root(resolved) => stat::ask(facts, None, resolved)?,
        _ if is_link => stat::ask_target(facts, entry.user.as_deref(), &entry.path)?,
        _ => Some(entry.stat.clone()),
    };
    if target.is_none() && !matches!(access, Access::Missing) {
        // It may be the link that has gone since, and not its target.
        let doubted = stat::target_probe(entry.user.as_deref(), &entry.path);
        facts.confirm(&doubted, entry.stat_probes())?;
    }
    Ok(Some((entry, target)))
}

/// Who runs a program that obeys the file at `path`: whoever can change it. None for the session's user.
pub(crate) fn controlling_user(facts: &Facts, path: &str) -> Read<Option<String>> {
    let Some((entry, target)) = anything(facts, path, Want::Metadata)? else {
        let access = Walk::new(facts, path.as_bytes()).run(Last::Follow)?;
        return match access {
            Access::As(user) => Ok(Some(user)),
            _ => Ok(None),
        };
    };
    let sudo_user = root_session(facts)?;
    let foreign =
        target.filter(|it| sudo_user.is_some_and(|sudo_user| it.uid != 0 && it.uid != sudo_user));
    Ok(entry.user.or(foreign.map(|it| it.owner)))
}

/// `path` without its links. It is as given if a directory on the way is missing.
pub(crate) fn resolved(facts: &Facts, path: &str) -> Read<String> {
    let code = r#"quietly readlink -f -- "$1" || { [ ! -e "$1" ] && printf %s "$1"; }"#;
    let output = command::ask_shell(facts, "readlink", &[code], &[path])?;
    Ok(output.trim_matches('\n').to_owned())
}

/// A small file under `/proc` or `/sys`, where no user can lay a false trail.
pub(crate) fn kernel_file<'a>(facts: &'a Facts, path: &str) -> Read<Option<&'a [u8]>> {
    fetch_as(facts, None, path, FETCH_LIMITS[0])
}

/// The path and content of a file in `user`'s `.ssh`, of up to 1 MiB; empty if it is missing. None
/// if there is no such user. It is theirs to arrange, so root reads it with their rights.
pub(crate) fn ssh_file<'a>(
    facts: &'a Facts,
    user: &str,
    name: &str,
) -> Read<Option<(String, &'a [u8])>> {
    let is_root = is_root(facts);
    let Some(account) = accounts::ask_user(facts, user)? else {
        return Ok(None);
    };
    let path = format!("{}/.ssh/{name}", account.home.trim_end_matches('/'));
    let content = fetch_as(facts, is_root?.then_some(user), &path, FETCH_LIMITS[1])?;
    Ok(Some((path, content.unwrap_or_default())))
}

pub(crate) fn is_root(facts: &Facts) -> Read<bool> {
    Ok(root_session(facts)?.is_some())
}

fn fetch_tool(path_check: PathCheck, limit: usize) -> Tool {
    Tool::Content { path_check, limit }
}

fn fetch_as<'a>(
    facts: &'a Facts,
    user: Option<&str>,
    path: &str,
    limit: usize,
) -> Read<Option<&'a [u8]>> {
    let probe = Probe::new(fetch_tool(PathCheck::Done, limit), path).by(user);
    let content = facts.ask(&probe);
    match stat::ask_target(facts, user, path.as_bytes())?.map(|it| it.file_type()) {
        None => Ok(None),
        Some(FileType::File) => match content? {
            Ok(content) if content.len() <= limit => Ok(Some(content)),
            Ok(_) => Err(Stop::failed(format!(
                "{path} is larger than {} KiB",
                limit >> 10
            ))),
            Err(reason) => {
                check_readable(facts, &probe)?;
                let target = stat::target_probe(user, path.as_bytes());
                facts.reread(&probe, vec![target, probe.clone()])?;
                Err(facts.unreadable(&probe, reason))
            }
        },
        Some(other) => Err(wrong_type(path, other, FileType::File)),
    }
}

/// A fetch that fails does not say why, lest it quote the file. The hash of the same file does.
fn check_readable(facts: &Facts, fetch: &Probe) -> Read<()> {
    let hash = Probe {
        tool: Tool::Hash(PathCheck::Done),
        ..fetch.clone()
    };
    match facts.ask(&hash)? {
        Err(reason) if !stat::has_changed(reason) => Err(facts.unreadable(&hash, reason)),
        _ => Ok(()),
    }
}

fn wrong_type(path: &str, found: FileType, expected: FileType) -> Stop {
    Stop::failed(format!(
        "{path} is {}, not {}",
        found.describe(),
        expected.describe()
    ))
}

fn look(facts: &Facts, path: &[u8], walk: &Walk<'_>, access: &Access) -> Read<Option<Entry>> {
    let (user, open_by) = match access {
        Access::Root(resolved) => (None, resolved.as_slice()),
        Access::As(user) => (Some(user.as_str()), path),
        Access::Unprivileged | Access::Missing => (None, path),
    };
    Ok(stat::ask(facts, user, path)?.map(|stat| Entry {
        stat,
        user: user.map(str::to_owned),
        path: open_by.to_vec(),
        name: path.to_vec(),
        link_probes: walk.link_probes(),
    }))
}

impl Entry {
    /// The exit status and output of `code`, which reads this entry. A failure may mean that the
    /// entry has gone or been replaced, so it is looked up again unless `is_final` says otherwise.
    pub(crate) fn ask_command<'a>(
        &self,
        facts: &'a Facts,
        code: Vec<u8>,
        is_final: impl Fn(u8, &[u8]) -> bool,
    ) -> Read<(u8, &'a [u8])> {
        let probe = command::probe(self.user.as_deref(), code);
        let (status, output) = command::answer(facts, &probe)?;
        if !is_final(status, output) {
            facts.reread(&probe, self.stat_probes())?;
        }
        Ok((status, output))
    }

    /// All that showed what is at this path.
    fn stat_probes(&self) -> Vec<Probe> {
        let user = self.user.as_deref();
        let mut probes = self.link_probes.clone();
        probes.extend([stat::probe(user, &self.name), stat::probe(user, &self.path)]);
        if self.stat.file_type() == FileType::Link {
            probes.push(stat::target_probe(user, &self.path));
        }
        probes
    }
}

impl Want {
    fn tool(self) -> Option<Tool> {
        match self {
            Self::Metadata => None,
            Self::Hash => Some(Tool::Hash(PathCheck::ByScript)),
            Self::Content => Some(fetch_tool(PathCheck::ByScript, FETCH_LIMITS[0])),
        }
    }
}

impl File {
    /// None unless `target` is a regular file.
    pub(crate) fn new(entry: Entry, target: &Stat) -> Option<Self> {
        (target.file_type() == FileType::File).then_some(Self {
            entry,
            size: target.size,
        })
    }

    /// The SHA-256 in lower-case hex.
    pub(crate) fn hash(&self, facts: &Facts) -> Read<String> {
        let hash = match self.read_early(facts, Want::Hash)? {
            Some(hash) => hash,
            None => self.read(facts, Tool::Hash(PathCheck::Done))?,
        };
        Ok(String::from_utf8_lossy(hash).into_owned())
    }

    /// None if the file is larger than `max_bytes`, or the session has fetched too much.
    pub(crate) fn content<'a>(&self, facts: &'a Facts, max_bytes: usize) -> Read<Option<&'a [u8]>> {
        let early = self.read_early(facts, Want::Content)?;
        if let Some(content) = early.filter(|content| content.len() <= FETCH_LIMITS[0]) {
            return Ok(Some(content));
        }
        // A size can be out of date, or wrong as under /proc: only a short read shows the end.
        for limit in FETCH_LIMITS.into_iter().filter(|&limit| limit <= max_bytes) {
            if self.size <= limit as u64 && facts.affords(&self.entry.path, self.size) {
                let content = self.read(facts, fetch_tool(PathCheck::Done, limit))?;
                if content.len() <= limit {
                    return Ok(Some(content));
                }
            }
        }
        Ok(None)
    }

    /// For a verdict that needs every byte.
    pub(crate) fn whole_content<'a>(&self, facts: &'a Facts) -> Read<&'a [u8]> {
        self.content(facts, usize::MAX)?.ok_or_else(|| {
            let path = String::from_utf8_lossy(&self.entry.path);
            Stop::failed(format!(
                "{path} is past the limit for files read whole, of 16 MiB each and 24 MiB a host"
            ))
        })
    }

    /// The content for a diff. The hash has shown the drift already, so a failure only costs the diff.
    pub(crate) fn content_to_show<'a>(&self, facts: &'a Facts) -> Read<Option<&'a [u8]>> {
        match self.content(facts, FETCH_LIMITS[1]) {
            Err(Stop::Unread(_)) => Ok(None),
            Err(Stop::Waiting) => {
                // Who may read it is asked next, and fits in the same round.
                _ = Source::content(self.entry.name.clone()).is_public(facts);
                Err(Stop::Waiting)
            }
            content => content,
        }
    }

    /// Its last `bytes`. A failure is not quoted, as that would quote the file.
    pub(crate) fn tail<'a>(&self, facts: &'a Facts, bytes: usize) -> Read<&'a [u8]> {
        let code = Script::default()
            .code(format!("tail -c {bytes} -- "))
            .quoted(&self.entry.path)
            .code(" 2>/dev/null")
            .finish();
        match self
            .entry
            .ask_command(facts, code, |status, _| status == 0)?
        {
            (0, tail) => Ok(tail),
            (status, _) => {
                self.hash(facts)?;
                Err(Stop::failed(format!(
                    "tail failed with exit status {status}: {}",
                    excerpt(&self.entry.path)
                )))
            }
        }
    }

    /// What the script read after checking the path itself.
    fn read_early<'a>(&self, facts: &'a Facts, want: Want) -> Read<Option<&'a [u8]>> {
        let Some(tool) = want.tool().filter(|_| self.entry.user.is_none()) else {
            return Ok(None);
        };
        let probe = Probe::new(tool, self.entry.path.clone());
        if facts.is_lost(&probe) {
            // Reading it the other way would only get stuck again.
            facts.ask(&probe)?;
        }
        Ok(facts.peek(&probe).and_then(|record| record.as_deref().ok()))
    }

    fn read<'a>(&self, facts: &'a Facts, tool: Tool) -> Read<&'a [u8]> {
        let probe = Probe::new(tool, self.entry.path.clone()).by(self.entry.user.as_deref());
        let reason = match facts.ask(&probe)? {
            Ok(answer) => return Ok(answer),
            Err(reason) => reason,
        };
        let want = match probe.tool {
            Tool::Hash(_) if !stat::has_changed(reason) => {
                return Err(facts.unreadable(&probe, reason));
            }
            Tool::Hash(_) => Want::Hash,
            _ => {
                check_readable(facts, &probe)?;
                Want::Content
            }
        };
        // In the round of its stat, a file has little time to go again. Root may not open it before
        // the new walk, though, unless the script checks the path.
        let mut probes = self.entry.stat_probes();
        match self.entry.user {
            Some(_) => probes.push(probe.clone()),
            None => probes.extend(
                want.tool()
                    .map(|tool| Probe::new(tool, self.entry.path.clone())),
            ),
        }
        facts.reread(&probe, probes)?;
        Err(facts.unreadable(&probe, reason))
    }
}
