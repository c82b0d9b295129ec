//! ssh_config's lists of patterns. Generated files have thousands, so a name meets only a few.

use std::collections::HashMap;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use wildmatch::WildMatch;

const WILDCARDS: [char; 2] = ['*', '?'];
/// A list that is longer has an index of its own.
const SHORT_LIST: usize = 16;

/// A list in which `!` negates a pattern.
pub(super) struct Patterns {
    patterns: Vec<String>,
    index: Option<Box<PatternIndex>>,
}

/// It ignores letter case, and may name entries that turn out not to match.
#[derive(Default)]
pub(super) struct PatternIndex {
    by_name: HashMap<String, Vec<usize>>,
    /// A pattern with wildcards is filed under the rarest piece of text between them.
    fragments: Option<AhoCorasick>,
    by_fragment: Vec<Vec<usize>>,
    /// The entries with a pattern that is nothing but wildcards.
    always: Vec<usize>,
}

pub(super) fn is_pattern(name: &str) -> bool {
    name.contains(WILDCARDS) || name.starts_with('!')
}

fn fragments(pattern: &str) -> impl Iterator<Item = &str> {
    pattern.split(WILDCARDS).filter(|text| !text.is_empty())
}

fn without_negation(pattern: &str) -> &str {
    pattern.strip_prefix('!').unwrap_or(pattern)
}

impl Patterns {
    pub(super) fn new(patterns: Vec<String>) -> Self {
        let entries = patterns.iter().map(|it| without_negation(it)).enumerate();
        Self {
            index: (patterns.len() > SHORT_LIST).then(|| Box::new(PatternIndex::new(entries))),
            patterns,
        }
    }

    pub(super) fn between_commas(text: &str) -> Self {
        Self::new(text.split(',').map(str::to_owned).collect())
    }

    /// Whether one pattern matches, and no negated one does.
    pub(super) fn matches(&self, text: &str) -> bool {
        let candidates = match &self.index {
            Some(index) => index.candidates(text),
            None => Vec::from_iter(0..self.patterns.len()),
        };
        let mut is_match = false;
        for pattern in candidates.into_iter().map(|it| &self.patterns[it]) {
            if WildMatch::new(without_negation(pattern)).matches(text) {
                if pattern.starts_with('!') {
                    return false;
                }
                is_match = true;
            }
        }
        is_match
    }

    /// Whether an index can rule the list out for most names.
    pub(super) fn is_selective(&self) -> bool {
        self.positive().all(|it| fragments(it).next().is_some())
    }

    /// Negated patterns only ever take matches away.
    fn positive(&self) -> impl Iterator<Item = &str> {
        let patterns = self.patterns.iter().map(String::as_str);
        patterns.filter(|pattern| !pattern.starts_with('!'))
    }
}

impl PatternIndex {
    /// Each list comes with the number of its entry.
    pub(super) fn of_lists<'a>(lists: impl IntoIterator<Item = (usize, &'a Patterns)>) -> Self {
        let lists = lists.into_iter();
        Self::new(lists.flat_map(|(entry, list)| list.positive().map(move |it| (entry, it))))
    }

    fn new<'a>(entries: impl Iterator<Item = (usize, &'a str)>) -> Self {
        let mut index = Self::default();
        let mut with_wildcards = Vec::new();
        for (entry, pattern) in entries {
            let pattern = pattern.to_ascii_lowercase();
            if pattern.contains(WILDCARDS) {
                with_wildcards.push((entry, pattern));
            } else {
                index.by_name.entry(pattern).or_default().push(entry);
            }
        }

        let mut uses: HashMap<&str, usize> = HashMap::new();
        for fragment in with_wildcards.iter().flat_map(|(_, it)| fragments(it)) {
            *uses.entry(fragment).or_default() += 1;
        }
        let mut by_fragment: HashMap<&str, Vec<usize>> = HashMap::new();
        for (entry, pattern) in &with_wildcards {
            let rarity = |fragment: &&str| (uses[fragment], std::cmp::Reverse(fragment.len()));
            match fragments(pattern).min_by_key(rarity) {
                Some(rarest) => by_fragment.entry(rarest).or_default().push(*entry),
                None => index.always.push(*entry),
            }
        }
        let (texts, by_fragment): (Vec<&str>, _) = by_fragment.into_iter().unzip();
        let automaton = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::NoncontiguousNFA))
            .build(texts)
            .expect("files are limited to far fewer bytes than it has states");
        index.fragments = Some(automaton);
        index.by_fragment = by_fragment;
        index
    }

    /// In no order, and perhaps more than once.
    pub(super) fn candidates(&self, name: &str) -> Vec<usize> {
        let name = name.to_ascii_lowercase();
        let mut entries = self.by_name.get(&name).cloned().unwrap_or_default();
        entries.extend(&self.always);
        if let Some(fragments) = &self.fragments {
            for found in fragments.find_overlapping_iter(&name) {
                entries.extend(&self.by_fragment[found.pattern().as_usize()]);
            }
        }
        entries
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn index(patterns: &[String]) -> PatternIndex {
        PatternIndex::new(patterns.iter().map(String::as_str).enumerate())
    }

    #[test]
    fn a_name_meets_few_of_many_like_patterns() {
        for shape in ["hN.*", "*.hN", "*-hN-*", "hN-?.corp.example"] {
            let patterns = Vec::from_iter((0..1000).map(|n| shape.replace('N', &n.to_string())));
            let name = shape.replace('N', "777").replace(['*', '?'], "x");
            let candidates = index(&patterns).candidates(&name);
            // `.h7` and `.h77` are in `.h777` too.
            assert!(
                candidates.contains(&777) && candidates.len() <= 3,
                "{shape}"
            );
        }
    }

    proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn an_index_changes_no_answer(patterns in prop::collection::vec("(!b[ab])?[abA*?]{1,4}", 17..30), name in "[abA]{0,5}") {
            let candidates = index(&patterns).candidates(&name);
            for (entry, pattern) in patterns.iter().enumerate() {
                prop_assert!(candidates.contains(&entry) || !WildMatch::new(pattern).matches(&name));
            }
            let plain = Patterns { patterns: patterns.clone(), index: None };
            prop_assert_eq!(Patterns::new(patterns).matches(&name), plain.matches(&name));
        }
    }
}
