//! A listing travels as its difference from the expected one.
//!
//! The host gets the digest of the expected rows, and where they are cut into parts. It prints its notes and the
//! digest of its own rows. If that is another, it adds each part that differs. The agent puts the listing together
//! from both sides, and believes it only if it has the host's digest.

use ring::digest::{Context, SHA256};

use super::lines;

/// Each costs about 60 bytes at every check, and a process when anything has changed.
const MAX_PARTS: usize = 32;
const MIN_ROWS_IN_A_PART: usize = 16;
/// A part's digest only saves bytes. The whole one decides.
const PART_DIGITS: usize = 16;

/// Rows, sorted as `sort` does.
pub(super) struct Expected(Vec<Vec<u8>>);

impl Expected {
    pub(super) fn new(mut rows: Vec<Vec<u8>>) -> Self {
        rows.sort_unstable();
        rows.dedup();
        Self(rows)
    }

    /// There is always a first one.
    fn parts(&self) -> Vec<&[Vec<u8>]> {
        let size = self.0.len().div_ceil(MAX_PARTS).max(MIN_ROWS_IN_A_PART);
        let mut parts = Vec::from_iter(self.0.chunks(size));
        parts.resize(parts.len().max(1), &[]);
        parts
    }

    /// For `answer`: the whole digest, those of the parts, and how the first row of each later part starts.
    pub(super) fn arguments(&self) -> Vec<Vec<u8>> {
        let parts = self.parts();
        let digests = Vec::from_iter(
            parts
                .iter()
                .map(|rows| digest(rows.iter())[..PART_DIGITS].to_owned()),
        );
        let mut arguments = vec![digest(self.0.iter()).into(), digests.join(" ").into()];
        for [before, part] in parts.array_windows() {
            let (last, first) = (&before[before.len() - 1], &part[0]);
            let shared = last.iter().zip(first).take_while(|(a, b)| a == b).count();
            arguments.push(first[..=shared].to_vec());
        }
        arguments
    }

    /// The host's notes and rows. None if what it printed does not add up.
    pub(super) fn complete<'a>(&'a self, output: &'a [u8]) -> Option<Vec<&'a [u8]>> {
        let own = |rows: &'a [Vec<u8>]| Vec::from_iter(rows.iter().map(Vec::as_slice));
        let mut parts = Vec::from_iter(self.parts().into_iter().map(own));
        let mut notes = Vec::new();
        let mut whole = None;
        let mut open: Option<usize> = None;
        for line in lines(output) {
            match line.split_first()? {
                (b'+', _) => notes.push(line),
                (b'=', digest) => whole = Some(digest),
                (b'@', number) => {
                    open = Some(std::str::from_utf8(number).ok()?.parse().ok()?);
                    parts.get_mut(open?)?.clear();
                }
                _ => parts[open?].push(line),
            }
        }
        let rows = parts.concat();
        (digest(rows.iter()).as_bytes() == whole?).then(|| [notes, rows].concat())
    }
}

/// Of an empty line and the rows, so that even no rows are something to pipe.
fn digest(rows: impl Iterator<Item: AsRef<[u8]>>) -> String {
    let mut context = Context::new(&SHA256);
    context.update(b"\n");
    for row in rows {
        context.update(row.as_ref());
        context.update(b"\n");
    }
    hex::encode(context.finish())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::io::Write;
    use std::process::{Command, Stdio};

    use proptest::prelude::*;

    use super::*;
    use crate::probe::batch::HELPERS;
    use crate::probe::listing::LIBRARY;
    use crate::probe::script::Script;

    fn answer(expected: &Expected, rows: &BTreeSet<Vec<u8>>) -> Vec<u8> {
        let mut script = Script::default();
        script.library(HELPERS).library(LIBRARY);
        script
            .code("list() { printf '%s\\n' '+0\t.'")
            .arguments(rows.iter().rev());
        script.code("; }\nanswer").arguments(expected.arguments());
        let mut shell = Command::new("sh")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        shell
            .stdin
            .take()
            .unwrap()
            .write_all(&script.finish())
            .unwrap();
        shell.wait_with_output().unwrap().stdout
    }

    fn rows(most: usize) -> impl Strategy<Value = BTreeSet<Vec<u8>>> {
        let row = proptest::string::bytes_regex(r"(?-u)[0-9]\t[ab1=\\ \t'\xe9]{0,6}").unwrap();
        prop::collection::btree_set(row, 0..most)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 40,
            rng_seed: prop::test_runner::RngSeed::Fixed(16),
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_hosts_rows_arrive_whatever_was_expected(shared in rows(200), added in rows(3), gone in rows(3)) {
            let expected = Expected::new(shared.union(&gone).cloned().collect());
            let actual = BTreeSet::from_iter(shared.union(&added).cloned());
            let output = answer(&expected, &actual);
            let listing = expected.complete(&output).unwrap();
            prop_assert!(listing[1..].iter().eq(&actual));
            let sent = lines(&output).filter(|line| line.starts_with(b"@")).count();
            prop_assert!(sent <= added.len() + gone.len());
            if sent > 0 {
                let cut = memchr::memmem::rfind(&output, b"\n@").unwrap();
                prop_assert!(expected.complete(&output[..=cut]).is_none());
            }
        }
    }
}
