//! The patterns of `--limit`, which choose hosts by inventory name.

use std::str::FromStr;

use regex::Regex;

/// Terms such as `web*,=db1:!web3:&~eu$`.
#[derive(Clone, Debug)]
pub struct HostPattern {
    text: String,
    terms: Vec<Term>,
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
        let terms: Vec<Term> = split_terms(text)
            .map(Term::parse)
            .collect::<Result<_, _>>()?;
        if terms.is_empty() {
            return Err("it names no hosts; try something like 'web*,!web3'".into());
        }
        Ok(Self {
            text: text.to_owned(),
            terms,
        })
    }
}

impl std::fmt::Display for HostPattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl HostPattern {
    /// Whether the step with the instance key `HOST` or `HOST/ITEM` is on a matching host.
    pub fn matches(&self, key: &str) -> bool {
        let with = |effect| self.terms.iter().filter(move |term| term.effect == effect);
        (with(Effect::Add).next().is_none() || with(Effect::Add).any(|term| term.matches(key)))
            && with(Effect::Narrow).all(|term| term.matches(key))
            && !with(Effect::Remove).any(|term| term.matches(key))
    }

    /// The terms that match none of `keys`: typing errors, or inventory groups, which state lacks.
    pub(crate) fn idle_terms<'a>(&'a self, keys: &[&str]) -> Vec<&'a str> {
        let idle = |term: &&Term| !keys.iter().any(|key| term.matches(key));
        self.terms
            .iter()
            .filter(idle)
            .map(|term| term.text.as_str())
            .collect()
    }
}

fn split_terms(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0usize;
    let is_separator = move |c| {
        match c {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && matches!(c, ',' | ':')
    };
    text.split(is_separator)
        .map(str::trim)
        .filter(|term| !term.is_empty())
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

    /// State cannot tell a `/` in a host's name from the one before an item, so the host is
    /// taken to have as many as the term does.
    fn matches(&self, key: &str) -> bool {
        let slashes = self.text.matches('/').count();
        let host = key
            .match_indices('/')
            .nth(slashes)
            .map_or(key, |(end, _)| &key[..end]);
        match &self.matcher {
            Matcher::Exact(name) => name == host,
            Matcher::Glob(glob) => glob.matches(host),
            Matcher::Regex(regex) => regex.is_match(host),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(pattern: &str, expected: &str) {
        let pattern: HostPattern = pattern.parse().unwrap();
        let keys = ["web1", "web2/item1", "web11", "db1", "eu/db2/jq"];
        let matched: Vec<_> = keys
            .into_iter()
            .filter(|key| pattern.matches(key))
            .collect();
        assert_eq!(matched.join(" "), expected);
    }

    #[test]
    fn terms_add_narrow_and_remove() {
        check("web?", "web1 web2/item1");
        check("web1, db1,", "web1 db1");
        check("all:!web*", "db1 eu/db2/jq");
        check("!web2", "web1 web11 db1 eu/db2/jq");
        check("web*:&~1$", "web1 web11");
        check("~^web1{1,2}$", "web1 web11");
        check("web[^1]", "web2/item1");
        check("=web*", "");
        check("=eu/db2", "eu/db2/jq");
    }

    #[test]
    fn bad_patterns_are_refused() {
        for pattern in ["", ",", "!", "=", "~(", "web["] {
            assert!(pattern.parse::<HostPattern>().is_err(), "{pattern}");
        }
    }
}
