//! An ssh_config and the files that it includes, as one list of sections.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use muster_files as files;

use super::condition::{Condition, Criterion};
use super::directive::{Line, split_keyword, split_words};
use super::local;
use crate::route::itinerary::Origin;
use crate::route::patterns::{PatternIndex, is_pattern};

pub(super) const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_FILES: usize = 200_000;
const MAX_BYTES: usize = 64 << 20;

/// It decides where the paths of `Include` start.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(super) enum Owner {
    User,
    System,
    /// The text came from no file here, and so may include none.
    Project,
}

pub(super) struct Config {
    pub owner: Owner,
    /// In the order in which ssh reads them.
    pub sections: Vec<Section>,
    /// The sections to look at for every host. The index and `followers` name the others.
    pub unconditional: Vec<usize>,
    pub index: PatternIndex,
    pub asks_for_final_pass: bool,
    pub aliases: Vec<String>,
    files_read: usize,
    bytes_read: usize,
}

pub(super) struct Section {
    /// It applies only where this one does: the block that included it, or that it continues.
    pub parent: Option<usize>,
    pub condition: Option<Condition>,
    pub lines: Vec<Line>,
    /// The sections to look at whenever this one applies.
    pub followers: Vec<usize>,
}

impl Config {
    pub(super) fn load(path: &Path, owner: Owner) -> Result<Self, String> {
        let text = files::read_settings(path)
            .map_err(|error| format!("{} cannot be read: {error}", path.display()))?;
        Self::parse(&path.to_string_lossy(), &text, owner)
    }

    pub(super) fn parse(name: &str, text: &str, owner: Owner) -> Result<Self, String> {
        let mut config = Self::empty(owner);
        config.add_text(name, text, None, 0)?;
        Ok(config.indexed())
    }

    /// The files that an `Include` names.
    pub(super) fn included(pattern: &str, origin: &Origin, owner: Owner) -> Result<Self, String> {
        let mut config = Self::empty(owner);
        config.include(pattern, origin, None, 0)?;
        Ok(config.indexed())
    }

    fn empty(owner: Owner) -> Self {
        Self {
            owner,
            sections: Vec::new(),
            unconditional: Vec::new(),
            index: PatternIndex::default(),
            asks_for_final_pass: false,
            aliases: Vec::new(),
            files_read: 0,
            bytes_read: 0,
        }
    }

    fn add_text(
        &mut self,
        name: &str,
        text: &str,
        outer: Option<usize>,
        depth: usize,
    ) -> Result<(), String> {
        let place: Rc<str> = name.into();
        let mut block = outer;
        for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
            let Some((keyword, value)) = split_keyword(line) else {
                continue;
            };
            let origin = Origin {
                place: place.clone(),
                line: Some(number),
            };
            match keyword.to_ascii_lowercase().as_str() {
                "host" => {
                    let names = split_words(value).into_iter().flatten();
                    self.aliases.extend(names.filter(|name| !is_pattern(name)));
                    block = self.open(outer, Some(Condition::of_host_line(value, origin)));
                }
                "match" => block = self.open(outer, Some(Condition::of_match_line(value, origin))),
                "include" => self.add_include(value, origin, block, depth)?,
                _ => {
                    if let Some(line) = Line::parse(keyword, value, origin) {
                        self.add_line(line, block);
                    }
                }
            }
        }
        Ok(())
    }

    fn open(&mut self, parent: Option<usize>, condition: Option<Condition>) -> Option<usize> {
        self.asks_for_final_pass |= condition.iter().any(Condition::asks_for_final_pass);
        self.sections.push(Section {
            parent,
            condition,
            lines: Vec::new(),
            followers: Vec::new(),
        });
        Some(self.sections.len() - 1)
    }

    fn add_line(&mut self, line: Line, block: Option<usize>) {
        let is_open = match self.sections.last() {
            Some(last) if last.condition.is_none() => last.parent == block,
            Some(_) => block == Some(self.sections.len() - 1),
            None => false,
        };
        if !is_open {
            self.open(block, None);
        }
        let last = self.sections.last_mut().expect("one is open");
        last.lines.push(line);
    }

    fn add_include(
        &mut self,
        value: &str,
        origin: Origin,
        block: Option<usize>,
        depth: usize,
    ) -> Result<(), String> {
        let problem = match split_words(value) {
            _ if self.owner == Owner::Project => "a project's ssh_config can have no `Include`",
            None => "Include has an open quote",
            Some(patterns) => {
                for pattern in patterns {
                    if pattern.contains('%') || pattern.contains("${") {
                        self.add_line(Line::Include(pattern, origin.clone()), block);
                    } else {
                        self.include(&pattern, &origin, block, depth)?;
                    }
                }
                return Ok(());
            }
        };
        self.add_line(Line::Broken(problem.into(), origin), block);
        Ok(())
    }

    fn include(
        &mut self,
        pattern: &str,
        origin: &Origin,
        block: Option<usize>,
        depth: usize,
    ) -> Result<(), String> {
        let folder = match self.owner {
            Owner::System => PathBuf::from("/etc/ssh"),
            Owner::User | Owner::Project => files::expand_home("~/.ssh"),
        };
        for path in matching_files(&folder, pattern) {
            self.files_read += 1;
            if depth >= MAX_INCLUDE_DEPTH {
                return Err(format!(
                    "{origin}: Include nests more than {MAX_INCLUDE_DEPTH} levels deep"
                ));
            }
            if self.files_read > MAX_FILES || self.bytes_read > MAX_BYTES {
                return Err(format!(
                    "{origin}: Include passes the limit of {MAX_FILES} files and {} MiB",
                    MAX_BYTES >> 20
                ));
            }
            match read_protected(&path) {
                Ok(text) => {
                    self.bytes_read += text.len();
                    self.add_text(&path.to_string_lossy(), &text, block, depth + 1)?;
                }
                Err(problem) => self.add_line(Line::Broken(problem, origin.clone()), block),
            }
        }
        Ok(())
    }

    /// Leaves out the sections that can have no effect.
    fn indexed(mut self) -> Self {
        let mut has_effect = vec![false; self.sections.len()];
        let mut selective = Vec::new();
        for position in (0..self.sections.len()).rev() {
            let section = &self.sections[position];
            let condition = section.condition.as_ref();
            // Some commands are there for what they do, such as renewing a certificate.
            let runs_a_command =
                condition.is_some_and(|it| it.has(|it| matches!(it, Criterion::Exec(_))));
            if !has_effect[position] && section.lines.is_empty() && !runs_a_command {
                continue;
            }
            if let Some(parent) = section.parent {
                has_effect[parent] = true;
            }
            match (
                condition.and_then(Condition::index_patterns),
                section.parent,
            ) {
                (Some(_), _) => selective.push(position),
                (None, Some(parent)) => self.sections[parent].followers.push(position),
                (None, None) => self.unconditional.push(position),
            }
        }
        self.index = PatternIndex::of_lists(selective.into_iter().filter_map(|position| {
            let condition = self.sections[position].condition.as_ref()?;
            Some((position, condition.index_patterns()?))
        }));
        self
    }
}

/// Like ssh, it refuses a file through which someone else could redirect logins or run commands.
pub(super) fn read_protected(path: &Path) -> Result<String, String> {
    let name = path.display();
    let unreadable = |error| format!("{name} cannot be read: {error}");
    let metadata = path.metadata().map_err(unreadable)?;
    let is_own = [0, rustix::process::getuid().as_raw()].contains(&metadata.uid());
    if metadata.is_file() && (!is_own || metadata.mode() & 0o002 != 0) {
        return Err(format!(
            "{name} belongs to another user, or everyone may write to it"
        ));
    }
    files::read_settings(path).map_err(unreadable)
}

/// As glob(3) finds them: sorted, with no `**`, and with hidden names only where a dot asks for them.
fn matching_files(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let (start, rest) = local::split_home(pattern).unwrap_or((folder.to_owned(), pattern));
    let mut wildcards = rest.replace("[^", "[!");
    while wildcards.contains("**") {
        wildcards = wildcards.replace("**", "*");
    }
    let full = Path::new(&glob::Pattern::escape(&start.to_string_lossy())).join(wildcards);
    let mut paths = match glob::glob(&full.to_string_lossy()) {
        Ok(paths) => paths.flatten().collect(),
        Err(_) => vec![start.join(rest)],
    };
    let is_hidden = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".");
    paths.retain(|path| {
        let mut pairs = path.iter().rev().zip(full.iter().rev());
        let is_asked_for = pairs.all(|(name, wanted)| is_hidden(wanted) || !is_hidden(name));
        is_asked_for && !path.is_dir() && path.try_exists().unwrap_or(true)
    });
    paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    paths
}
