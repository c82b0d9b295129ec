//! The part of ssh_config that Conn3x reads: seven keywords, `Host`, `Match` and `Include`.

use std::collections::HashMap;
use std::path::Path;

use muster_files as files;
use wildmatch::WildMatch;

const MAX_INCLUDE_DEPTH: usize = 5;
const MAX_FILES: usize = 10_000;

const KEYWORDS: [&str; 7] = [
    "hostname",
    "user",
    "port",
    "identityfile",
    "userknownhostsfile",
    "proxyjump",
    "proxycommand",
];

#[derive(Default)]
pub struct SshConfig {
    blocks: Vec<Block>,
    /// Blocks that only a plain name can enter, by that name: generated files have thousands.
    by_name: HashMap<String, Vec<usize>>,
    other_blocks: Vec<usize>,
    /// The names in `Host` lines that are no patterns, as they are spelt.
    aliases: Vec<String>,
    files_read: usize,
}

struct Block {
    /// All must hold: those of the blocks that included this file, then the block's own.
    conditions: Vec<Condition>,
    settings: Vec<(&'static str, String)>,
}

#[derive(Clone)]
struct Condition {
    patterns: Vec<String>,
    /// `Match host` looks at the name after `HostName`; `Host` at the alias.
    after_hostname: bool,
}

/// The first value of each keyword for one alias, by the keyword in lower case.
pub type Settings<'a> = HashMap<&'static str, &'a str>;

impl SshConfig {
    pub fn load(path: &str) -> Result<Self, String> {
        let mut config = Self::default();
        config.read(&files::expand_home(path), &[], 0)?;
        Ok(config)
    }

    /// Text that came from no file here, and so may include none.
    pub(crate) fn parse(name: &str, text: &str) -> Result<Self, String> {
        let mut config = Self::default();
        config.take_in(name, text, &[], None)?;
        Ok(config)
    }

    pub fn aliases(&self) -> &[String] {
        &self.aliases
    }

    pub fn settings(&self, alias: &str) -> Settings<'_> {
        let named = self
            .by_name
            .get(&alias.to_lowercase())
            .into_iter()
            .flatten();
        let mut indexes: Vec<usize> = named.chain(&self.other_blocks).copied().collect();
        indexes.sort_unstable();
        let mut settings = Settings::new();
        for block in indexes.into_iter().map(|index| &self.blocks[index]) {
            let hostname = settings.get("hostname").map_or(alias, |name| unquote(name));
            if block
                .conditions
                .iter()
                .all(|condition| condition.holds(alias, hostname))
            {
                for (keyword, value) in &block.settings {
                    settings.entry(keyword).or_insert(value);
                }
            }
        }
        settings
    }

    fn read(&mut self, path: &Path, outer: &[Condition], depth: usize) -> Result<(), String> {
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
        outer: &[Condition],
        depth: Option<usize>,
    ) -> Result<(), String> {
        let mut conditions = outer.to_vec();
        self.start_block(&conditions);
        for (index, line) in text.lines().flat_map(|line| line.split('\r')).enumerate() {
            let (keyword, value) = split_line(line);
            match keyword.as_str() {
                "host" | "match" => {
                    let own = Condition::parse(&keyword, value)
                        .map_err(|problem| format!("{name} line {}: {problem}", index + 1))?;
                    self.aliases.extend(
                        words(value)
                            .into_iter()
                            .filter(|it| keyword == "host" && !is_pattern(it)),
                    );
                    conditions = outer.iter().cloned().chain([own]).collect();
                    self.start_block(&conditions);
                }
                "include" => {
                    let depth = depth
                        .ok_or_else(|| format!("{name} has an `Include` in line {}", index + 1))?;
                    for included in words(value).iter().flat_map(|glob| expand_include(glob)) {
                        self.read(&included, &conditions, depth + 1)?;
                    }
                    self.start_block(&conditions);
                }
                _ => {
                    let known = KEYWORDS.into_iter().find(|known| *known == keyword);
                    if let (Some(keyword), Some(block)) = (known, self.blocks.last_mut()) {
                        block.settings.push((keyword, value.to_owned()));
                    }
                }
            }
        }
        Ok(())
    }

    fn start_block(&mut self, conditions: &[Condition]) {
        let index = self.blocks.len();
        match conditions.last().filter(|own| own.names_only()) {
            Some(own) => own.patterns.iter().for_each(|name| {
                self.by_name.entry(name.clone()).or_default().push(index);
            }),
            None => self.other_blocks.push(index),
        }
        self.blocks.push(Block {
            conditions: conditions.to_vec(),
            settings: Vec::new(),
        });
    }
}

impl Condition {
    fn parse(keyword: &str, value: &str) -> Result<Self, String> {
        let words = words(&value.to_lowercase());
        let patterns = match (keyword, words.as_slice()) {
            ("host", _) => words,
            (_, [all]) if all == "all" => vec!["*".to_owned()],
            (_, [host, list]) if host == "host" => list.split(',').map(str::to_owned).collect(),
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

    fn names_only(&self) -> bool {
        !self.after_hostname && !self.patterns.iter().any(|it| is_pattern(it))
    }

    fn holds(&self, alias: &str, hostname: &str) -> bool {
        let name = if self.after_hostname { hostname } else { alias }.to_lowercase();
        let mut holds = false;
        for pattern in &self.patterns {
            match pattern.strip_prefix('!') {
                Some(negated) if WildMatch::new(negated).matches(&name) => return false,
                Some(_) => {}
                None => holds |= WildMatch::new(pattern).matches(&name),
            }
        }
        holds
    }
}

fn is_pattern(name: &str) -> bool {
    name.contains(['*', '?', '!'])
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

pub fn unquote(value: &str) -> &str {
    value
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
        .unwrap_or(value)
}

/// Splits at white space outside double quotes.
pub(crate) fn words(value: &str) -> Vec<String> {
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
        assert_eq!(config.settings("web1")["hostname"], "127.0.0.9");
        assert_eq!(config.settings("web1")["user"], "first");
        assert_eq!(config.settings("web2")["user"], "last");
        assert_eq!(config.settings("db")["hostname"], "other");
    }

    #[test]
    fn an_include_stays_inside_its_block() {
        let config = load(&[
            ("config", "Host web*\n Include DIR/*.conf\n Port 1\n"),
            ("a.conf", "User inner\nHost db web2\n Port 2\n"),
        ])
        .unwrap();
        assert_eq!(
            config.settings("web1"),
            [("user", "inner"), ("port", "1")].into()
        );
        assert_eq!(config.settings("web2")["port"], "2");
        assert!(config.settings("db").is_empty());
    }

    #[test]
    fn match_host_sees_the_real_name() {
        let text = "Host a\n HostName a.eu\nMatch host *.eu,x\n User eu\nMatch all\n User any\n";
        let config = load(&[("config", text)]).unwrap();
        assert_eq!(config.settings("a")["user"], "eu");
        assert_eq!(config.settings("b")["user"], "any");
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
