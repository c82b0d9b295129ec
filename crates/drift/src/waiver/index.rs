//! Finds the patterns that match a name without trying them all.

use std::collections::HashMap;
use std::fmt::Display;

use aho_corasick::AhoCorasick;

use crate::host_pattern::HostPattern;
use crate::subject::SubjectPattern;

pub(super) trait Pattern: Display {
    /// Each name that it matches holds one of these.
    fn literals(&self) -> Vec<Vec<u8>>;
    fn matches(&self, name: &str) -> bool;
}

impl Pattern for HostPattern {
    fn literals(&self) -> Vec<Vec<u8>> {
        self.literals()
    }

    fn matches(&self, name: &str) -> bool {
        self.matches(name)
    }
}

impl Pattern for SubjectPattern {
    fn literals(&self) -> Vec<Vec<u8>> {
        vec![self.literal().into()]
    }

    fn matches(&self, name: &str) -> bool {
        self.matches(name)
    }
}

pub(super) struct Builder<P> {
    patterns: Vec<P>,
    positions: HashMap<String, usize>,
}

pub(super) struct Index<P> {
    patterns: Vec<P>,
    literals: Option<AhoCorasick>,
    /// The position of the pattern that each literal is from.
    owners: Vec<usize>,
    /// Those that have to be tried on every name.
    without_literal: Vec<usize>,
}

impl<P> Default for Builder<P> {
    fn default() -> Self {
        Self {
            patterns: Vec::new(),
            positions: HashMap::new(),
        }
    }
}

impl<P> Default for Index<P> {
    fn default() -> Self {
        Self {
            patterns: Vec::new(),
            literals: None,
            owners: Vec::new(),
            without_literal: Vec::new(),
        }
    }
}

impl<P: Pattern> Builder<P> {
    /// Its position, which equal patterns share.
    pub(super) fn add(&mut self, pattern: P) -> usize {
        *self
            .positions
            .entry(pattern.to_string())
            .or_insert_with(|| {
                self.patterns.push(pattern);
                self.patterns.len() - 1
            })
    }

    pub(super) fn finish(self) -> anyhow::Result<Index<P>> {
        Index::new(self.patterns)
    }
}

impl<P: Pattern> Index<P> {
    pub(super) fn new(patterns: Vec<P>) -> anyhow::Result<Self> {
        let mut index = Self::default();
        let mut literals = Vec::new();
        for (position, pattern) in patterns.iter().enumerate() {
            for literal in pattern.literals() {
                if literal.is_empty() {
                    index.without_literal.push(position);
                } else {
                    literals.push(literal);
                    index.owners.push(position);
                }
            }
        }
        Ok(Self {
            patterns,
            literals: Some(AhoCorasick::new(literals)?),
            ..index
        })
    }

    pub(super) fn patterns(&self) -> &[P] {
        &self.patterns
    }

    /// The positions of the patterns that match `name`.
    pub(super) fn matching(&self, name: &str) -> Vec<usize> {
        let found = self
            .literals
            .iter()
            .flat_map(|literals| literals.find_overlapping_iter(name));
        let mut candidates =
            Vec::from_iter(found.map(|literal| self.owners[literal.pattern().as_usize()]));
        candidates.extend(&self.without_literal);
        candidates.sort_unstable();
        candidates.dedup();
        candidates.retain(|&position| self.patterns[position].matches(name));
        candidates
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agrees_with_trying_all<P: Pattern + Clone + std::str::FromStr>(pieces: &[&str]) {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut text = |pieces: &[&str]| -> String {
                (0..random.usize(1..5))
                    .map(|_| pieces[random.usize(..pieces.len())])
                    .collect()
            };
            let mut builder = Builder::<P>::default();
            for pattern in (0..40).filter_map(|_| text(pieces).parse().ok()) {
                builder.add(pattern);
            }
            let patterns = builder.patterns.clone();
            let index = builder.finish().unwrap();
            for name in (0..40).map(|_| text(&["a", "b", "1", ":", "file:/"])) {
                let expected =
                    (0..patterns.len()).filter(|&position| patterns[position].matches(&name));
                assert_eq!(
                    index.matching(&name),
                    Vec::from_iter(expected),
                    "seed {seed}, {name}"
                );
            }
        }
    }

    #[test]
    fn the_index_misses_no_pattern() {
        agrees_with_trying_all::<HostPattern>(&[
            "a", "b", "1", "*", "?", ",", ":", "!", "=", "~", "[ab]", "|", "all",
        ]);
        agrees_with_trying_all::<SubjectPattern>(&["a", "b", "1", "*", "?", "=", "/", "file:"]);
    }
}
