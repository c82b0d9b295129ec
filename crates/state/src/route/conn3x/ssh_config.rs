//! The part of ssh_config that Conn3x reads: seven keywords, `Host`, `Match` and `Include`.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

use muster_files as files;

use crate::route::itinerary::Origin;
use crate::route::patterns::{PatternIndex, Patterns};

const MAX_INCLUDE_DEPTH: usize = 5;
const MAX_FILES: usize = 10_000;

const KEYWORDS: [&str; 7] = [
    "HostName",
    "User",
    "Port",
    "IdentityFile",
    "UserKnownHostsFile",
    "ProxyJump",
    "ProxyCommand",
];

#[derive(Default)]
pub(super) struct SshConfig {
    blocks: Vec<Block>,
    /// The blocks to look at for every host. The index names the others.
    unconditional: Vec<usize>,
    index: PatternIndex,
    files_read: usize,
}

struct Block {
    /// All must hold: those of the blocks that included this file, then the block's own.
    conditions: Vec<Rc<Condition>>,
    settings: Vec<(&'static str, Configured)>,
}

struct Condition {
    patterns: Patterns,
    /// `Match host` looks at the name after `HostName`; `Host` at the alias.
    after_hostname: bool,
}

pub(super) struct Configured {
    /// With its quotes.
    pub text: String,
    pub origin: Origin,
}

/// The first value of each keyword for one alias.
pub(super) type Settings<'a> = HashMap<&'static str, &'a Configured>;

impl SshConfig {
    pub(super) fn load(path: &str) -> Result<Self, String> {
        let mut config = Self::default();
        config.read(&files::expand_home(path), &[], 0)?;
        Ok(config.indexed())
    }

    /// Text that came from no file here, and so may include none.
    pub(super) fn parse(name: &str, text: &str) -> Result<Self, String> {
        let mut config = Self::default();
        config.take_in(name, text, &[], None)?;
        Ok(config.indexed())
    }

    pub(super) fn settings(&self, alias: &str) -> Settings<'_> {
        let alias = alias.to_lowercase();
        let mut hostname = alias.clone();
        let mut pending = BTreeSet::from_iter(self.index.candidates(&alias));
        pending.extend(&self.unconditional);
        let mut settings = Settings::new();
        while let Some(position) = pending.pop_first() {
            let block = &self.blocks[position];
            if !block
                .conditions
                .iter()
                .all(|it| it.holds(&alias, &hostname))
            {
                continue;
            }
            for (keyword, configured) in &block.settings {
                if *keyword == "HostName" && !settings.contains_key(keyword) {
                    hostname = configured.value().to_lowercase();
                    let candidates = self.index.candidates(&hostname).into_iter();
                    pending.extend(candidates.filter(|later| *later > position));
                }
                settings.entry(keyword).or_insert(configured);
            }
        }
        settings
    }

    fn read(&mut self, path: &Path, outer: &[Rc<Condition>], depth: usize) -> Result<(), String> {
        let name = path.display();
        self.files_read += 1;
        if depth > MAX_INCLUDE_DEPTH || self.files_read > MAX_FILES {
            return Err(format!(
                "{name} is included more than {MAX_INCLUDE_DEPTH} levels deep, or after {MAX_FILES} other files"
            ));
        }
        let text = files::read_settings(path)
            .map_err(|error| format!("{name} cannot be read: {error}"))?;
        self.take_in(&name.to_string(), &text, outer, Some(depth))
    }

    fn take_in(
        &mut self,
        name: &str,
        text: &str,
        outer: &[Rc<Condition>],
        depth: Option<usize>,
    ) -> Result<(), String> {
        let place: Rc<str> = name.into();
        let mut conditions = outer.to_vec();
        self.start_block(&conditions);
        for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
            let (keyword, value) = split_line(line);
            let origin = Origin {
                place: place.clone(),
                line: Some(number),
            };
            match keyword.as_str() {
                "host" | "match" => {
                    let own = Condition::parse(&keyword, value)
                        .map_err(|problem| format!("{origin}: {problem}"))?;
                    conditions = outer.iter().cloned().chain([Rc::new(own)]).collect();
                    self.start_block(&conditions);
                }
                "include" => {
                    let depth =
                        depth.ok_or_else(|| format!("{name} has an `Include` in line {number}"))?;
                    for included in words(value).iter().flat_map(|glob| expand_include(glob)) {
                        self.read(&included, &conditions, depth + 1)?;
                    }
                    self.start_block(&conditions);
                }
                _ => {
                    let known = KEYWORDS.iter().find(|it| it.eq_ignore_ascii_case(&keyword));
                    if let (Some(keyword), Some(block)) = (known, self.blocks.last_mut()) {
                        let text = value.to_owned();
                        block.settings.push((keyword, Configured { text, origin }));
                    }
                }
            }
        }
        Ok(())
    }

    fn start_block(&mut self, conditions: &[Rc<Condition>]) {
        self.blocks.push(Block {
            conditions: conditions.to_vec(),
            settings: Vec::new(),
        });
    }

    fn indexed(mut self) -> Self {
        self.blocks.retain(|block| !block.settings.is_empty());
        let mut selective = Vec::new();
        for (position, block) in self.blocks.iter().enumerate() {
            let mut lists = block.conditions.iter().map(|it| &it.patterns);
            match lists.rfind(|patterns| patterns.is_selective()) {
                Some(patterns) => selective.push((position, patterns)),
                None => self.unconditional.push(position),
            }
        }
        self.index = PatternIndex::of_lists(selective);
        self
    }
}

impl Condition {
    fn parse(keyword: &str, value: &str) -> Result<Self, String> {
        let words = words(&value.to_lowercase());
        let patterns = match (keyword, words.as_slice()) {
            ("host", _) => Patterns::new(words),
            (_, [all]) if all == "all" => Patterns::between_commas("*"),
            (_, [host, list]) if host == "host" => Patterns::between_commas(list),
            _ => {
                return Err(
                    "only `Match all` and `Match host` are understood, as in Conn3x".into(),
                );
            }
        };
        Ok(Self {
            patterns,
            after_hostname: keyword == "match",
        })
    }

    fn holds(&self, alias: &str, hostname: &str) -> bool {
        let name = if self.after_hostname { hostname } else { alias };
        self.patterns.matches(name)
    }
}

impl Configured {
    pub(super) fn value(&self) -> &str {
        let inner = self.text.strip_prefix('"');
        inner
            .and_then(|it| it.strip_suffix('"'))
            .unwrap_or(&self.text)
    }

    pub(super) fn is_none(&self) -> bool {
        self.value().eq_ignore_ascii_case("none")
    }
}

/// The keyword in lower case, and its value without a trailing comment.
fn split_line(line: &str) -> (String, &str) {
    let line = line.trim();
    let end = line
        .find(|c: char| c.is_whitespace() || c == '=')
        .unwrap_or(line.len());
    let value = line[end..].trim_start();
    let value = value.strip_prefix('=').unwrap_or(value).trim_start();
    let mut quoted = false;
    let mut after_space = true;
    let comment = value.find(|c: char| {
        quoted ^= c == '"';
        std::mem::replace(&mut after_space, c.is_whitespace()) && c == '#' && !quoted
    });
    (
        line[..end].to_lowercase(),
        value[..comment.unwrap_or(value.len())].trim_end(),
    )
}

/// Splits at white space outside double quotes.
pub(super) fn words(value: &str) -> Vec<String> {
    let mut quoted = false;
    let words = value.split(|c: char| {
        quoted ^= c == '"';
        c.is_whitespace() && !quoted
    });
    words
        .filter(|word| !word.is_empty())
        .map(|word| word.replace('"', ""))
        .collect()
}

fn expand_include(pattern: &str) -> Vec<std::path::PathBuf> {
    let pattern = files::expand_home("~/.ssh").join(files::expand_home(pattern));
    let paths = glob::glob(&pattern.to_string_lossy())
        .into_iter()
        .flatten()
        .flatten();
    paths.filter(|path| !path.is_dir()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(files: &[(&str, &str)]) -> Result<SshConfig, String> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_str().unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text.replace("DIR", root)).unwrap();
        }
        SshConfig::load(&format!("{root}/config"))
    }

    #[test]
    fn the_first_value_wins_however_the_file_is_typed() {
        let text = "\u{feff}# fleet\r\nHOST web1 \"web2\" # two\r\n\thostNAME = 127.0.0.9  # a\r\n\r\n\
                    Host web* !web2\r\n User=first\r\nHost *\r\n User last\r HostName other\r\n";
        let config = load(&[("config", text)]).unwrap();
        assert_eq!(config.settings("web1")["HostName"].text, "127.0.0.9");
        assert_eq!(config.settings("web1")["User"].text, "first");
        assert_eq!(config.settings("web2")["User"].text, "last");
        assert_eq!(config.settings("db")["HostName"].text, "other");
    }

    #[test]
    fn an_include_stays_inside_its_block() {
        let config = load(&[
            ("config", "Host web*\n Include DIR/*.conf\n Port 1\n"),
            ("a.conf", "User inner\nHost db web2\n Port 2\n"),
        ])
        .unwrap();
        assert_eq!(config.settings("web1")["User"].text, "inner");
        assert_eq!(config.settings("web1")["Port"].text, "1");
        assert_eq!(config.settings("web2")["Port"].text, "2");
        assert!(config.settings("db").is_empty());
    }

    #[test]
    fn match_host_sees_the_real_name() {
        let text = "Host a\n HostName a.eu\nMatch host *.eu,x\n User eu\nMatch all\n User any\n";
        let config = load(&[("config", text)]).unwrap();
        assert_eq!(config.settings("a")["User"].text, "eu");
        assert_eq!(config.settings("b")["User"].text, "any");
    }

    #[test]
    fn what_cannot_be_followed_is_refused() {
        let exec = load(&[("config", "\nMatch exec true\n User x\n")])
            .err()
            .unwrap();
        assert!(exec.contains("config line 2: only `Match all`"), "{exec}");
        let cycle = load(&[("config", "Include DIR/config\n")]).err().unwrap();
        assert!(cycle.contains("levels deep"), "{cycle}");
    }
}
