//! Finds a state's sensitive values in a text without holding them, so that they need not leave the state.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use muster_proto::SecretDigest;
use ring::digest::{Context, SHA256};

/// A shorter value, such as `on`, would blot out half of every report.
const MIN_BYTES: usize = 4;
const MAX_BYTES: usize = 16 << 10;

/// What a manifest carries in place of `value`. None if it is too short or too long to look for.
pub fn secret_digest(salt: &str, value: &str) -> Option<SecretDigest> {
    let value = value.trim().as_bytes();
    (MIN_BYTES..=MAX_BYTES)
        .contains(&value.len())
        .then(|| SecretDigest {
            length: value.len() as u32,
            start: hint(value).into(),
            middle: middle_hint(value).into(),
            digest: digest(salt, value),
        })
}

/// 16 bits from the first four bytes: enough to skip most places, and too few to tell the bytes.
fn hint(bytes: &[u8]) -> u16 {
    let word = bytes
        .first_chunk()
        .map_or(0, |word| u32::from_le_bytes(*word));
    (word.wrapping_mul(0x9e37_79b1) >> 16) as u16
}

/// Many secrets start alike, as keys in PEM do.
fn middle_hint(bytes: &[u8]) -> u8 {
    (hint(&bytes[(bytes.len() - MIN_BYTES) / 2..]) >> 8) as u8
}

fn digest(salt: &str, value: &[u8]) -> Vec<u8> {
    let mut context = Context::new(&SHA256);
    context.update(salt.as_bytes());
    context.update(value);
    context.finish().as_ref()[..16].to_vec()
}

pub(super) struct Secrets {
    salt: String,
    lengths_by_start: HashMap<u32, BTreeSet<usize>>,
    hints: HashSet<(u32, usize, u32)>,
    digests: HashSet<Vec<u8>>,
}

impl Secrets {
    pub(super) fn new(salt: &str, secrets: &[SecretDigest]) -> Self {
        let mut index = Self {
            salt: salt.to_owned(),
            lengths_by_start: HashMap::new(),
            hints: HashSet::new(),
            digests: HashSet::new(),
        };
        for secret in secrets
            .iter()
            .filter(|secret| secret.length as usize >= MIN_BYTES)
        {
            let length = secret.length as usize;
            index
                .lengths_by_start
                .entry(secret.start)
                .or_default()
                .insert(length);
            index.hints.insert((secret.start, length, secret.middle));
            index.digests.insert(secret.digest.clone());
        }
        index
    }

    /// In order. Secrets that overlap are one range.
    pub(super) fn find_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        if self.digests.is_empty() {
            return found;
        }
        for (position, _) in text.char_indices() {
            let Some(length) = self.longest_at_start(&text[position..]) else {
                continue;
            };
            match found.last_mut() {
                Some(last) if position < last.end => last.end = last.end.max(position + length),
                _ => found.push(position..position + length),
            }
        }
        found
    }

    fn longest_at_start(&self, text: &str) -> Option<usize> {
        let start = hint(text.as_bytes()).into();
        let is_secret = |length: &usize| {
            text.get(..*length)
                .map(str::as_bytes)
                .is_some_and(|window| {
                    self.hints
                        .contains(&(start, *length, middle_hint(window).into()))
                        && self.digests.contains(&digest(&self.salt, window))
                })
        };
        self.lengths_by_start
            .get(&start)?
            .iter()
            .copied()
            .rfind(is_secret)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_plain_search_finds() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut text = |most: usize| -> String {
                (0..random.usize(1..most))
                    .map(|_| ['a', 'b', 'é'][random.usize(..3)])
                    .collect()
            };
            let values = [text(8), text(8), text(8)];
            let haystack = text(200);
            let digests = Vec::from_iter(
                values
                    .iter()
                    .filter_map(|value| secret_digest("salt", value)),
            );
            let found = Secrets::new("salt", &digests).find_in(&haystack);

            let mut expected = BTreeSet::new();
            for value in values.iter().filter(|value| value.len() >= MIN_BYTES) {
                for (start, _) in haystack
                    .char_indices()
                    .filter(|(at, _)| haystack[*at..].starts_with(value))
                {
                    expected.extend(start..start + value.len());
                }
            }
            assert_eq!(
                BTreeSet::from_iter(found.into_iter().flatten()),
                expected,
                "seed {seed}"
            );
        }
    }
}
