//! Files: those that match a pattern, or the privileged ones below a directory.
//!
//! The host lists and describes nearly all in one go. It leaves to the agent what needs a closer look: an odd name, a
//! huge file, a link that is not root's, and a mount that may be dead.

mod description;
mod pattern;
mod single;

use std::collections::{BTreeMap, HashMap};

use muster_drift::name;
use muster_drift::scope::Scope;
use muster_proto::{Attributes, Reason, Unread};
use serde_json::Value;

use super::Found;
use crate::probe::files::{self, Want};
use crate::probe::listing::{self, Listed, Query, Source};
use crate::probe::stat::{self, FileType};
use crate::probe::{Facts, Probe, Read, Stop, failure, xattrs};
use description::Description;
use pattern::Walk;

/// The most paths that one step may hold.
const MAX_MATCHES: usize = 250_000;

/// Where a listing starts, and who makes it.
struct Start {
    /// Empty for the root.
    directory: Vec<u8>,
    /// How many of the pattern's components remain from there.
    remaining: usize,
    user: Option<String>,
}

/// A path that a listing named.
struct Named {
    /// None if the host left that to the agent.
    fields: Option<Attributes>,
    user: Option<String>,
}

struct Search<'a> {
    scope: &'a Scope,
    before: &'a Attributes,
    facts: &'a Facts<'a>,
    walk: Walk,
    named: BTreeMap<String, Named>,
    found: Found,
    probes: Vec<Probe>,
    is_waiting: bool,
}

pub(super) fn find(scope: &Scope, before: &Attributes, facts: &Facts) -> Read<Found> {
    let mut search = Search {
        scope,
        before,
        facts,
        walk: Walk::of(scope)?,
        named: BTreeMap::new(),
        found: Found::default(),
        probes: Vec::new(),
        is_waiting: false,
    };
    search.list_all()?;
    if scope.is_privileged_only() && !facts.is_recording {
        for name in before.keys() {
            search.named.entry(name.clone()).or_insert(Named {
                fields: None,
                user: None,
            });
        }
    }
    for (name, named) in std::mem::take(&mut search.named) {
        let element = search.element(&name, named);
        if let Some(Some(element)) = search.settle(&name, element) {
            search.found.elements.insert(name, element);
        }
    }
    search.confirm_removals()?;
    Ok(search.found)
}

impl<'a> Search<'a> {
    /// Notes a failure as a gap at `name`. It goes on past `Waiting`, so that one round answers all.
    fn settle<T>(&mut self, name: &str, read: Read<T>) -> Option<T> {
        match read {
            Ok(answer) => return Some(answer),
            Err(Stop::Waiting) => self.is_waiting = true,
            Err(Stop::Unread(unread)) => self.add_gap(name, unread),
        }
        None
    }

    fn add_gap(&mut self, name: &str, unread: Unread) {
        self.found.gaps.entry(name.to_owned()).or_insert(unread);
    }

    fn list_all(&mut self) -> Read<()> {
        let root = Start {
            directory: Vec::new(),
            remaining: self.walk.components(),
            user: None,
        };
        let mut deferred = self.list(&root)?;
        while let Some((directory, remaining)) = deferred.pop() {
            let name = name::encode(&directory);
            let listed = self.list_deferred(directory, remaining);
            deferred.extend(self.settle(&name, listed).into_iter().flatten());
        }
        if self.named.len() > MAX_MATCHES {
            let pattern = &self.scope.settings.pattern;
            return Err(Stop::failed(format!(
                "{pattern} matches more than {MAX_MATCHES} paths; watch a narrower pattern"
            )));
        }
        Ok(())
    }

    fn list_deferred(
        &mut self,
        directory: Vec<u8>,
        remaining: usize,
    ) -> Read<Vec<(Vec<u8>, usize)>> {
        match files::anything(self.facts, &directory, Want::Metadata)? {
            Some((entry, Some(target))) if target.file_type() == FileType::Directory => {
                self.list(&Start {
                    directory,
                    remaining,
                    user: entry.user,
                })
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Returns the directories that the host did not enter, each with how many components remain there.
    fn list(&mut self, start: &Start) -> Read<Vec<(Vec<u8>, usize)>> {
        let listed = match self.ask(start, true) {
            // A link leads to a dead mount, or a read hangs. By themselves, the paths cost only their own answers.
            Err(Stop::Unread(unread)) if unread.reason() == Reason::TimedOut => {
                self.ask(start, false)?
            }
            listed => listed?,
        };
        let mut extended: HashMap<&[u8], &[u8]> = HashMap::new();
        let mut has_xattrs = true;
        let mut deferred = Vec::new();
        for note in listed.notes {
            let mut cells = note.splitn(2, |&byte| byte == b'\t');
            let (sort, rest) = (
                cells.next().unwrap_or_default(),
                cells.next().unwrap_or_default(),
            );
            let path = xattrs::unescape(rest);
            match sort {
                b"N" => has_xattrs = false,
                b"X" => extended.extend(memchr::memchr(b'\t', rest).map(|tab| rest.split_at(tab))),
                b"?" => self.add_named(&path, None, start),
                [b'D', digits @ ..] if path.len() > start.directory.len() => {
                    let remaining = String::from_utf8_lossy(digits)
                        .parse()
                        .unwrap_or(start.remaining);
                    deferred.push((path, remaining));
                }
                _ => self.add_unlisted(&path, sort == b"T", start),
            }
        }
        for row in listed.rows {
            let (path, description) = Description::parse(row)
                .ok_or_else(|| Stop::failed("the listing makes no sense"))?;
            let lines = extended
                .get(path)
                .copied()
                .unwrap_or_default()
                .split(u8::is_ascii_whitespace);
            let extended = has_xattrs.then(|| lines.filter_map(xattrs::field).collect());
            self.add_named(path, Some(description.fields(extended)), start);
        }
        Ok(deferred)
    }

    fn ask(&mut self, start: &Start, describes: bool) -> Read<Listed<'a>> {
        let mut expected = Vec::new();
        let directory = name::encode(&start.directory);
        for (name, element) in self.before {
            if describes && name::is_within(name, &directory) {
                description::write_row(&mut expected, name, element);
            }
        }
        let query = Query {
            source: Source::Files,
            setup: &self.walk.exclusions,
            selection: &self
                .walk
                .command(&start.directory, start.remaining, describes),
            expected: &expected,
        };
        let probe = query.probe(start.user.as_deref());
        let listed = listing::answer(self.facts, &probe)?;
        self.probes.push(probe);
        Ok(listed)
    }

    fn add_named(&mut self, path: &[u8], fields: Option<Attributes>, start: &Start) {
        let name = name::encode(path);
        if self.scope.covers(&name) {
            let user = start.user.clone();
            self.named.insert(name, Named { fields, user });
        }
    }

    fn add_unlisted(&mut self, path: &[u8], is_too_deep: bool, start: &Start) {
        let name = name::encode(path);
        let stop = match &start.user {
            _ if is_too_deep => Stop::Unread(failure(format!(
                "{name} is more than 64 directories deep; exclude it"
            ))),
            None if self.scope.is_privileged_only() => {
                Stop::denied(format!("some of {name} cannot be searched"))
            }
            None => Stop::denied(format!("listing {name} failed: permission is denied")),
            Some(owner) => Stop::failed(format!(
                "{name} cannot be listed as {owner}, who controls the way to it: permission is denied"
            )),
        };
        self.settle::<()>(&name, Err(stop));
    }

    /// None if it has gone, or is not of the scope's sort.
    fn element(&self, name: &str, named: Named) -> Read<Option<Value>> {
        let Self { scope, facts, .. } = self;
        let path = name::decode(name);
        let stored = self.before.get(name).unwrap_or(&Value::Null);
        let fields = match named.fields {
            Some(fields) if !single::is_in_doubt(facts, &path, &fields, stored)? => Some(fields),
            _ => single::describe(facts, named.user.as_deref(), &path, self.walk.hashes)?,
        };
        let fields = match fields {
            Some(fields) if scope.settings.keep_content => {
                single::with_content(facts, &path, fields, stored)?
            }
            fields => fields,
        };
        // A file that has lost its privileges has not gone.
        let stays = scope.is_privileged_only() && !stored.is_null() && !facts.is_recording;
        Ok(fields
            .map(Value::from)
            .filter(|element| stays || scope.admits(element)))
    }

    /// A listing can miss a file that is being replaced, and takes some errors for absence. Only its stat shows that
    /// a stored file has gone.
    fn confirm_removals(&mut self) -> Read<()> {
        if self.is_waiting {
            return Err(Stop::Waiting);
        }
        let mut is_in_doubt = false;
        for name in self.before.keys().filter(|_| !self.facts.is_recording) {
            if !self.found.elements.contains_key(name) && !self.found.is_in_a_gap(name) {
                let stat = stat::ask(self.facts, None, &name::decode(name));
                is_in_doubt |= self.settle(name, stat).flatten().is_some();
            }
        }
        if self.is_waiting {
            return Err(Stop::Waiting);
        }
        match self.probes.first().filter(|_| is_in_doubt) {
            Some(first) => self.facts.confirm(first, self.probes.clone()),
            None => Ok(()),
        }
    }
}
