//! known_hosts as OpenSSH reads it: patterns, negation, hashed names and both markers.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use ring::hmac;
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use russh::keys::ssh_key::public::KeyData;
use wildmatch::WildMatch;

pub(super) struct KnownHosts {
    pub file: String,
    lines: Vec<Line>,
    by_name: HashMap<String, Vec<usize>>,
    by_key: HashMap<KeyData, Vec<usize>>,
    /// Lines with wildcards, negations or a marker, which are few.
    special: Vec<usize>,
    hashed: Vec<usize>,
}

pub(super) struct Line {
    pub number: usize,
    pub marker: Option<Marker>,
    pub key: KeyData,
    names: Names,
}

enum Names {
    Patterns(Vec<String>),
    Hashed {
        salt: Box<hmac::Key>,
        hash: [u8; 20],
    },
}

impl KnownHosts {
    /// Lines that cannot be parsed are skipped.
    pub(super) fn parse(file: &Path, text: &str) -> Self {
        let mut known = Self {
            file: file.display().to_string(),
            lines: Vec::new(),
            by_name: HashMap::new(),
            by_key: HashMap::new(),
            special: Vec::new(),
            hashed: Vec::new(),
        };
        let uncommented = (1..)
            .zip(text.lines())
            .filter(|(_, line)| !line.trim_start().starts_with('#'));
        for (number, line) in uncommented {
            if let Ok(entry) = line.parse() {
                known.add(Line::new(number, &entry));
            }
        }
        known
    }

    /// From a file with a public key on each line, all of which are revoked for every host.
    pub(super) fn revoking(file: &Path, text: &str) -> io::Result<Self> {
        let mut known = Self::parse(file, "");
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let entry = format!("@revoked * {line}").parse().map_err(|_| {
                io::Error::other(format!(
                    "line {number} is not a public key, and muster reads no binary revocation list"
                ))
            })?;
            known.add(Line::new(number, &entry));
        }
        Ok(known)
    }

    fn add(&mut self, line: Line) {
        let index = self.lines.len();
        match &line.names {
            _ if line.marker == Some(Marker::CertAuthority) => self.special.push(index),
            Names::Hashed { .. } => self.hashed.push(index),
            Names::Patterns(patterns) if patterns.iter().any(|it| it.contains(['*', '?', '!'])) => {
                self.special.push(index);
            }
            Names::Patterns(names) => {
                for name in names {
                    self.by_name.entry(name.clone()).or_default().push(index);
                }
            }
        }
        self.by_key.entry(line.key.clone()).or_default().push(index);
        self.lines.push(line);
    }

    /// The lines for `name`. Hashed ones cost an HMAC each, for every host of a fleet, so a large
    /// number of them is searched only when `thorough`.
    pub(super) fn of_host(&self, name: &str, thorough: bool) -> Vec<&Line> {
        const FEW: usize = 200;
        let hashed = if thorough || self.hashed.len() <= FEW {
            self.hashed.as_slice()
        } else {
            &[]
        };
        let named = self.by_name.get(name).into_iter().flatten();
        let lines = named
            .chain(&self.special)
            .chain(hashed)
            .map(|&index| &self.lines[index]);
        lines.filter(|line| line.is_for(name)).collect()
    }

    /// The first line that gives `name` this key, with this marker.
    pub(super) fn find(&self, name: &str, key: &KeyData, marker: Option<Marker>) -> Option<&Line> {
        let mut lines = self
            .by_key
            .get(key)?
            .iter()
            .map(|&index| &self.lines[index]);
        lines.find(|line| line.marker == marker && line.is_for(name))
    }
}

impl Line {
    fn new(number: usize, entry: &Entry) -> Self {
        let names = match entry.host_patterns() {
            HostPatterns::Patterns(patterns) => Names::Patterns(
                patterns
                    .iter()
                    .map(|pattern| pattern.to_lowercase())
                    .collect(),
            ),
            HostPatterns::HashedName { salt, hash } => Names::Hashed {
                salt: Box::new(hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt)),
                hash: *hash,
            },
        };
        Self {
            number,
            marker: entry.marker().copied(),
            key: entry.public_key().key_data().clone(),
            names,
        }
    }

    fn is_for(&self, name: &str) -> bool {
        match &self.names {
            Names::Hashed { salt, hash } => hmac::verify(salt, name.as_bytes(), hash).is_ok(),
            Names::Patterns(patterns) => {
                let matches = |pattern: &str| match pattern.contains(['*', '?']) {
                    true => WildMatch::new(pattern).matches(name),
                    false => pattern == name,
                };
                patterns.iter().any(|pattern| matches(pattern))
                    && !patterns
                        .iter()
                        .filter_map(|pattern| pattern.strip_prefix('!'))
                        .any(matches)
            }
        }
    }
}
