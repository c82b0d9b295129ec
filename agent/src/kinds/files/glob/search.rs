//! Follows a pattern down from `/`, a level each round.
//!
//! The host only lists directories. Its own globbing would skip hidden files, and take a
//! directory that it cannot read for an empty one.

use std::collections::BTreeSet;

use glob::Pattern;
use muster_proto::Reason;
use serde_json::{Map, Value};

use super::gaps::Gaps;
use crate::probe::files::{self, Entry, Want};
use crate::probe::script::Script;
use crate::probe::stat::FileType;
use crate::probe::{Facts, Read, Stop, command, failure};

const MAX_MATCHES: usize = 5000;
const MAX_DEPTH: usize = 16;

/// Prints each entry of `$directory` as its kind, its name, and a slash. The kind is `d` for a
/// directory, `-` for anything else, and `?` if it cannot be told or `$kinds` is empty. A pattern
/// that matches nothing stands for itself, and is left out.
const LIST: &str = r#"
[ ! -d "$directory" ] || { [ -r "$directory" ] && [ -x "$directory" ]; } || exit 77
cd -P -- "$directory" || exit 1
set +f; set -- * .[!.]* ..?*; all=$*
[ "${#all}" -le 400000 ] || exit 78
for entry; do
  case $entry in '*' | '.[!.]*' | '..?*') [ -L "$entry" ] || [ -e "$entry" ] || continue ;; esac
  if [ -z "$kinds" ]; then kind='?'; elif [ -L "$entry" ]; then kind=-; elif [ -d "$entry" ]; then kind=d
  elif [ -e "$entry" ]; then kind=-; else kind='?'; fi
  printf %s "$kind$entry/"
done)"#;
const DENIED: u8 = 77;
const TOO_MANY_ENTRIES: u8 = 78;

type Paths = BTreeSet<String>;

/// The paths that match, and some that would if they existed.
pub(super) fn candidates(
    facts: &Facts,
    pattern: &str,
    stored: &Map<String, Value>,
    gaps: &mut Gaps,
) -> Read<Paths> {
    let mut components =
        Vec::from_iter(pattern.split('/').filter(|component| !component.is_empty()));
    if components.last() == Some(&"**") {
        components.push("*");
    }
    let mut search = Search {
        facts,
        pattern,
        wants_kinds: components.contains(&"**"),
        gaps,
    };
    let mut paths = Paths::from(["/".to_owned()]);
    for (position, &component) in components.iter().enumerate() {
        paths = match component {
            "**" => search.with_all_below(paths)?,
            _ if component.contains(['*', '?', '[']) => {
                let name = Pattern::new(component)
                    .map_err(|_| Stop::malformed("`pattern` is not a glob"))?;
                let mut matches = search.matching(&paths, &name)?;
                if position + 1 == components.len() {
                    // A listing can miss a file that is being replaced. Only its stat shows it absent.
                    matches.extend(
                        stored
                            .keys()
                            .filter(|path| is_match(path, &paths, &name))
                            .cloned(),
                    );
                }
                matches
            }
            _ => paths.iter().map(|path| join(path, component)).collect(),
        };
    }
    paths.remove("/");
    Ok(paths)
}

fn is_match(path: &str, parents: &Paths, name: &Pattern) -> bool {
    let Some((parent, child)) = path.rsplit_once('/') else {
        return false;
    };
    let is_name = !matches!(child, "" | "." | "..") && !child.contains('\0');
    is_name && parents.contains(if parent.is_empty() { "/" } else { parent }) && name.matches(child)
}

fn join(parent: &str, name: &str) -> String {
    format!("{}/{name}", parent.trim_end_matches('/'))
}

struct Search<'a> {
    facts: &'a Facts<'a>,
    pattern: &'a str,
    wants_kinds: bool,
    gaps: &'a mut Gaps,
}

impl Search<'_> {
    fn matching(&mut self, parents: &Paths, name: &Pattern) -> Read<Paths> {
        let children = self.children(parents, |child, _| name.matches(child))?;
        self.within_limit(children.into_iter().map(|(path, _)| path).collect())
    }

    /// Links are not followed, so there are no loops.
    fn with_all_below(&mut self, mut level: Paths) -> Read<Paths> {
        let mut all = Paths::new();
        for _ in 0..=MAX_DEPTH {
            let next = self.subdirectories(&level)?;
            all.extend(level);
            all = self.within_limit(all)?;
            level = next;
        }
        for path in level {
            let problem = format!(
                "{} goes more than {MAX_DEPTH} directories deep; watch a narrower pattern",
                self.pattern
            );
            self.gaps.add(&path, failure(problem));
        }
        Ok(all)
    }

    fn subdirectories(&mut self, parents: &Paths) -> Read<Paths> {
        let mut directories = Paths::new();
        let mut unknown = Paths::new();
        for (path, kind) in self.children(parents, |_, kind| kind != b'-')? {
            match kind {
                b'd' => directories.insert(path),
                _ => unknown.insert(path),
            };
        }
        let is_directory = |path: &str| {
            let found = files::anything(self.facts, path, Want::Metadata)?;
            Ok(found.is_some_and(|(entry, _)| entry.stat.file_type() == FileType::Directory))
        };
        for (path, is_directory) in self.gaps.read_each(&unknown, is_directory)? {
            if is_directory {
                directories.insert(path.to_owned());
            }
        }
        self.within_limit(directories)
    }

    /// The wanted entries of `parents`, each with its kind.
    fn children(
        &mut self,
        parents: &Paths,
        is_wanted: impl Fn(&str, u8) -> bool,
    ) -> Read<Vec<(String, u8)>> {
        let mut children = Vec::new();
        for (parent, listing) in self
            .gaps
            .read_each(parents, |parent| list(self.facts, parent, self.wants_kinds))?
        {
            for (&kind, name) in listing
                .split(|&byte| byte == b'/')
                .filter_map(<[u8]>::split_first)
            {
                let text = String::from_utf8_lossy(name);
                if !is_wanted(&text, kind) {
                    continue;
                }
                if text.as_bytes() != name || name.contains(&0) {
                    self.gaps.add_not_utf8(parent, name);
                } else {
                    children.push((join(parent, &text), kind));
                }
            }
        }
        Ok(children)
    }

    fn within_limit(&self, paths: Paths) -> Read<Paths> {
        if paths.len() > MAX_MATCHES {
            let pattern = self.pattern;
            return Err(Stop::failed(format!(
                "{pattern} matches more than {MAX_MATCHES} paths; watch a narrower pattern"
            )));
        }
        Ok(paths)
    }
}

/// Empty if `path` leads to no directory.
fn list<'a>(facts: &'a Facts, path: &str, wants_kinds: bool) -> Read<&'a [u8]> {
    let directory = match files::anything(facts, path, Want::Metadata)? {
        Some((entry, Some(target))) if target.file_type() == FileType::Directory => entry,
        _ => return Ok(&[]),
    };
    match run_list(facts, path, &directory, wants_kinds) {
        // Telling the kind of one dead mount point holds up the names of all its neighbours.
        Err(Stop::Unread(unread)) if wants_kinds && unread.reason() == Reason::TimedOut => {
            run_list(facts, path, &directory, false)
        }
        listing => listing,
    }
}

fn run_list<'a>(
    facts: &'a Facts,
    path: &str,
    directory: &Entry,
    wants_kinds: bool,
) -> Read<&'a [u8]> {
    let mut code = Script::default();
    code.code(if wants_kinds { "(kinds=1" } else { "(kinds=" })
        .code(" directory=")
        .quoted(&directory.path)
        .code(LIST);
    let is_final = |status, _: &[u8]| matches!(status, 0 | DENIED | TOO_MANY_ENTRIES);
    match (
        directory.ask_command(facts, code.finish(), is_final)?,
        &directory.user,
    ) {
        ((0, listing), _) => Ok(listing),
        ((DENIED, _), None) => Err(Stop::denied(format!(
            "listing {path} failed: permission is denied"
        ))),
        ((DENIED, _), Some(owner)) => Err(Stop::failed(format!(
            "{path} cannot be listed as {owner}, who controls the way to it: permission is denied"
        ))),
        ((TOO_MANY_ENTRIES, _), _) => Err(Stop::failed(format!(
            "listing {path} failed: it has too many entries"
        ))),
        ((status, output), _) => Err(command::failure(&format!("listing {path}"), status, output)),
    }
}
