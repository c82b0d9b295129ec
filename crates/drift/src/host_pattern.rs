//! The patterns that choose hosts by name, for `--limit`, placement rules and waivers.

mod groups;

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use muster_proto::{HostGroups, HostLimit};
use regex::Regex;
use regex_syntax::hir::literal::Extractor;

pub use groups::Groups;

/// With more names than this, an index would cost more than it saves.
const MAX_INDEXED_NAMES: usize = 100;

/// Terms such as `web*,=db1:!web3:&~eu$`. They match names as in Conn3x, until they are put [`among`](Self::among) groups.
#[derive(Clone, Debug)]
pub struct HostPattern {
    text: String,
    terms: Vec<Term>,
    /// The hosts that the terms come to among groups.
    chosen: Option<Arc<HashSet<String>>>,
}

#[derive(Clone, Debug)]
struct Term {
    text: String,
    effect: Effect,
    matcher: Matcher,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    Add,
    Narrow,
    Remove,
}

#[derive(Clone, Debug)]
enum Matcher {
    Exact(String),
    Glob(glob::Pattern),
    Regex(Regex),
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::new(text.to_owned(), split_terms(text)?)
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl HostPattern {
    /// As on a command line, where the term `@FILE` stands for a term on each line of the text that `read` gives.
    pub fn with_files(
        text: &str,
        read: impl Fn(&str) -> Result<String, String>,
    ) -> Result<Self, String> {
        let mut terms = Vec::new();
        for term in split_terms(text)? {
            let Some(path) = term.strip_prefix('@') else {
                terms.push(term.to_owned());
                continue;
            };
            let listed = read(path)?;
            if listed.trim().is_empty() {
                return Err(format!("{path} names no hosts"));
            }
            let lines = listed.split(['\r', '\n']).map(str::trim);
            terms.extend(lines.filter(|line| !line.is_empty()).map(str::to_owned));
        }
        Self::new(text.to_owned(), terms.iter().map(String::as_str).collect())
    }

    /// From a list of terms. One that starts with `=` is a single name, whatever it holds.
    pub fn from_list(items: &[String]) -> Result<Self, String> {
        let mut terms = Vec::new();
        for item in items {
            if item.starts_with('=') {
                terms.push(item.as_str());
            } else {
                terms.extend(split_terms(item)?);
            }
        }
        Self::new(items.join(","), terms)
    }

    /// As a cluster takes it.
    pub fn to_limit(&self) -> HostLimit {
        HostLimit {
            text: self.text.clone(),
            terms: self.terms.iter().map(|term| term.text.clone()).collect(),
        }
    }

    pub fn of_limit(limit: &HostLimit) -> Result<Self, String> {
        Self::new(
            limit.text.clone(),
            limit.terms.iter().map(String::as_str).collect(),
        )
    }

    /// The same pattern among these groups, if there are any.
    pub fn within(&self, table: Option<&HostGroups>) -> Self {
        table.map_or_else(|| self.clone(), |table| self.among(&Groups::new(table)))
    }

    /// From its `text` as it was typed, and its `terms`.
    fn new(text: String, terms: Vec<&str>) -> Result<Self, String> {
        if terms.is_empty() {
            return Err("it names no hosts; try something like 'web*,!web3'".into());
        }
        Ok(Self {
            text,
            terms: terms
                .into_iter()
                .map(Term::parse)
                .collect::<Result<_, _>>()?,
            chosen: None,
        })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.matches_step(name, "")
    }

    /// For a step whose key goes on after its host's name. State cannot always tell a `/` in a name from the
    /// one before an item, so a term with more of them is matched against that much of the key.
    pub fn matches_step(&self, name: &str, item: &str) -> bool {
        if let Some(chosen) = &self.chosen {
            return chosen.contains(name);
        }
        let with = |effect| self.terms.iter().filter(move |term| term.effect == effect);
        let is_added = with(Effect::Add).next().is_none()
            || with(Effect::Add).any(|term| term.matches(name, item));
        let is_kept = with(Effect::Narrow).all(|term| term.matches(name, item))
            && !with(Effect::Remove).any(|term| term.matches(name, item));
        self.is_exactly(name) || (is_added && is_kept)
    }

    /// `=NAME` selects the host that is shown so, even if the name holds a separator.
    fn is_exactly(&self, name: &str) -> bool {
        self.text.strip_prefix('=') == Some(name)
    }

    /// The terms that match none of these names and items: typing errors, or inventory groups, which state lacks.
    pub fn idle_terms(&self, steps: &[(&str, &str)]) -> Vec<&str> {
        if steps.iter().any(|(name, _)| self.is_exactly(name)) {
            return Vec::new();
        }
        let is_idle = |term: &&Term| !steps.iter().any(|(name, item)| term.matches(name, item));
        self.terms
            .iter()
            .filter(is_idle)
            .map(|term| term.text.as_str())
            .collect()
    }

    /// Those of the idle terms that were meant to remove hosts.
    pub(crate) fn idle_removals(&self, steps: &[(&str, &str)]) -> impl Iterator<Item = &str> {
        let removals = self.terms.iter().filter(|it| it.effect == Effect::Remove);
        removals
            .filter(|term| !steps.iter().any(|(name, item)| term.matches(name, item)))
            .map(|term| term.text.as_str())
    }

    /// Texts of which each name that it matches holds one. An empty one is in every name.
    pub(crate) fn literals(&self) -> Vec<Vec<u8>> {
        match &self.chosen {
            Some(chosen) if chosen.len() > MAX_INDEXED_NAMES => return vec![Vec::new()],
            Some(chosen) => return chosen.iter().map(|name| name.clone().into()).collect(),
            None => {}
        }
        let adding = Vec::from_iter(self.terms.iter().filter(|term| term.effect == Effect::Add));
        if adding.is_empty() {
            return vec![Vec::new()];
        }
        adding.into_iter().flat_map(Term::literals).collect()
    }
}

/// Commas always separate terms. Colons do too, unless they belong to an address.
fn split_terms(text: &str) -> Result<Vec<&str>, String> {
    let starts_a_term = |rest: &str| rest.trim_start().starts_with(['!', '&', '=', '~']);
    let mut terms = Vec::new();
    for piece in split_outside_brackets(text, |c, rest| {
        c == ',' || (c == ':' && starts_a_term(rest))
    }) {
        let parts = split_outside_brackets(piece, |c, _| c == ':');
        let Some(start) =
            (1..parts.len()).find(|&next| is_in_address(parts[next - 1], parts[next]))
        else {
            terms.extend(parts);
            continue;
        };
        let has_name_before =
            start > 1 && !is_group(parts[0].rsplit(['!', '&', '=', '~', '^', '@']).next());
        if has_name_before {
            return Err(format!(
                "`{piece}` has an address among its terms; separate them with commas"
            ));
        }
        terms.push(piece);
    }
    Ok(terms
        .into_iter()
        .map(str::trim)
        .filter(|term| !term.is_empty())
        .collect())
}

/// Whether the colon between two parts is that of an IPv6 address or a port.
fn is_in_address(before: &str, after: &str) -> bool {
    let before = before
        .rsplit(['!', '&', '=', '~', '^', '@'])
        .next()
        .unwrap_or_default();
    let is_port = !after.is_empty()
        && after
            .chars()
            .all(|c| c.is_ascii_digit() || "*?".contains(c));
    let is_numeric = |part: &str| part.starts_with(|c: char| c.is_ascii_digit());
    // Names such as `db1` are hexadecimal too, so it takes more than that.
    let is_usual_prefix = before.len() == 4 && before.starts_with(['f', 'F']);
    let is_ipv6 = is_group(Some(before))
        && is_group(Some(after))
        && (after.is_empty() || is_numeric(before) || is_numeric(after) || is_usual_prefix);
    is_port || is_ipv6
}

/// Up to four hexadecimal digits, and whatever pattern follows them.
fn is_group(part: Option<&str>) -> bool {
    let part = part.unwrap_or_default();
    let rest = part.trim_start_matches(|c: char| c.is_ascii_hexdigit());
    let is_pattern = rest.is_empty()
        || rest.starts_with(['*', '?', '[', '(', '\\', '$', '%'])
        || rest.starts_with(".*");
    part.len() - rest.len() <= 4 && is_pattern
}

/// `separates` gets a character and all that follows it.
fn split_outside_brackets(text: &str, separates: impl Fn(char, &str) -> bool) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut depth = 0usize;
    for (position, c) in text.char_indices() {
        let next = position + c.len_utf8();
        match c {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ if depth == 0 && separates(c, &text[next..]) => {
                parts.push(&text[start..position]);
                start = next;
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

impl Term {
    fn parse(text: &str) -> Result<Self, String> {
        let (effect, body) = match text.split_at_checked(1) {
            Some(("&", body)) => (Effect::Narrow, body),
            Some(("!", body)) => (Effect::Remove, body),
            _ => (Effect::Add, text),
        };
        let matcher = match body.split_at_checked(1) {
            _ if matches!(body, "" | "=" | "~") => return Err(format!("`{text}` names no host")),
            Some(("=", name)) => Matcher::Exact(name.trim().to_owned()),
            Some(("~", regex)) => Matcher::Regex(
                Regex::new(regex).map_err(|_| format!("`{regex}` is not a regular expression"))?,
            ),
            // Brackets around an IPv6 address are no class.
            _ if body.contains("]:") && !body.contains(['*', '?']) => {
                Matcher::Exact(body.to_owned())
            }
            _ => {
                // Conn3x's globs negate a class with `^`, this crate's with `!`.
                let glob = if body == "all" {
                    "*".into()
                } else {
                    body.replace("[^", "[!")
                };
                let glob = glob::Pattern::new(&glob);
                Matcher::Glob(
                    glob.map_err(|error| format!("`{body}` is not a glob: {}", error.msg))?,
                )
            }
        };
        Ok(Self {
            text: text.to_owned(),
            effect,
            matcher,
        })
    }

    /// Without its `&` or `!`.
    fn body(&self) -> &str {
        self.text.strip_prefix(['&', '!']).unwrap_or(&self.text)
    }

    fn matches(&self, name: &str, item: &str) -> bool {
        let missing_slashes = self
            .text
            .matches('/')
            .count()
            .saturating_sub(name.matches('/').count());
        let longer;
        let name = if missing_slashes > 0 && !item.is_empty() {
            longer = Vec::from_iter(
                [name]
                    .into_iter()
                    .chain(item.split('/').take(missing_slashes)),
            )
            .join("/");
            &longer
        } else {
            name
        };
        match &self.matcher {
            Matcher::Exact(exact) => exact == name,
            Matcher::Glob(glob) => glob.matches(name),
            Matcher::Regex(regex) => regex.is_match(name),
        }
    }

    fn literals(&self) -> Vec<Vec<u8>> {
        match &self.matcher {
            Matcher::Exact(name) => vec![name.clone().into()],
            Matcher::Glob(glob) => {
                let before_classes = glob.as_str().split('[').next().unwrap_or_default();
                vec![
                    before_classes
                        .split(['*', '?'])
                        .max_by_key(|run| run.len())
                        .unwrap_or_default()
                        .into(),
                ]
            }
            Matcher::Regex(regex) => {
                let starts = regex_syntax::parse(regex.as_str())
                    .map(|syntax| Extractor::new().extract(&syntax));
                match starts.as_ref().ok().and_then(|starts| starts.literals()) {
                    Some(starts) => starts
                        .iter()
                        .map(|start| start.as_bytes().to_vec())
                        .collect(),
                    None => vec![Vec::new()],
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(pattern: &str, keys: &[&str], expected: &str) {
        let pattern: HostPattern = pattern.parse().unwrap();
        let is_matched = |key: &&str| {
            let (name, item) = key.split_once('/').unwrap_or((key, ""));
            pattern.matches_step(name, item)
        };
        assert_eq!(
            Vec::from_iter(keys.iter().copied().filter(is_matched)).join(" "),
            expected,
            "{pattern}"
        );
    }

    #[test]
    fn terms_add_narrow_and_remove() {
        let check = |pattern, expected| {
            check(
                pattern,
                &["web1", "web2/item1", "web11", "db1", "eu/db2/jq"],
                expected,
            )
        };
        check("web?", "web1 web2/item1");
        check("web1, db1,", "web1 db1");
        check("db2:db1:web1", "web1 db1");
        check("=db1:web1", "web1 db1");
        check("all:!web*", "db1 eu/db2/jq");
        check("!web2", "web1 web11 db1 eu/db2/jq");
        check("web*:&~1$", "web1 web11");
        check("~^web1{1,2}$", "web1 web11");
        check("web[^1]", "web2/item1");
        check("=web*", "");
        check("=eu/db2", "eu/db2/jq");
    }

    #[test]
    fn the_colons_of_an_address_separate_nothing() {
        let names = [
            "fd00:7::5",
            "fd00:8::5",
            "2001:db8:a:b:c:d:e:f",
            "::1",
            "10.0.0.1",
            "10.0.0.1:2222",
            "a",
            "c1",
        ];
        let check = |pattern, expected| check(pattern, &names, expected);
        check("fd00:7::*", "fd00:7::5");
        check("fd00:*", "fd00:7::5 fd00:8::5");
        check("*::5", "fd00:7::5 fd00:8::5");
        check("fd00:*:!fd00:8::5", "fd00:7::5");
        check("fd00:ab:c*", "");
        check("~^fd00:7:.*", "fd00:7::5");
        check("2001:db8:a:b:c:d:e:f", "2001:db8:a:b:c:d:e:f");
        check("::1,a", "::1 a");
        check("10.0.0.1:2222", "10.0.0.1:2222");
        check("10.0.0.1:10.0.0.2", "10.0.0.1");
    }

    #[test]
    fn every_name_can_be_selected_exactly() {
        let names = [
            "fd00:7::5",
            "deploy@fd00:7::5",
            "[::1]:22",
            "web1",
            "web1:2222",
            "x:y",
            "p, q",
            "eu",
            "eu/db",
            "w*",
        ];
        for name in names {
            let exact = format!("={name}");
            let listed = HostPattern::from_list(&[exact.clone(), "=other".into()]).unwrap();
            for pattern in [exact.parse().unwrap(), listed] {
                assert_eq!(
                    Vec::from_iter(names.into_iter().filter(|it| pattern.matches(it))),
                    [name]
                );
            }
        }
    }

    #[test]
    fn bad_patterns_are_refused() {
        for pattern in ["", ",", "!", "=", "~(", "web[", "web1:fd00::5"] {
            assert!(pattern.parse::<HostPattern>().is_err(), "{pattern}");
        }
    }
}
