//! How two texts differ.

use std::collections::HashMap;
use std::time::Duration;

use similar::TextDiff;

/// Up to this many lines in all, a diff is the shortest one, and so the same at every try.
const MAX_EXACT_LINES: usize = 10_000;
/// For longer texts. After this long, a diff is still right but no longer the shortest.
const EFFORT: Duration = Duration::from_millis(200);

/// Each line that one text has more often than the other, sorted, with how many more `after` has.
/// Unlike a diff, this takes linear time and has only one answer.
pub(crate) fn counted_lines<'a>(before: &'a str, after: &'a str) -> Vec<(&'a str, i64)> {
    let mut counts: HashMap<&str, i64> = HashMap::new();
    for (text, step) in [(before, -1), (after, 1)] {
        for line in text.split_inclusive('\n') {
            *counts.entry(line).or_default() += step;
        }
    }
    let mut counted = Vec::from_iter(counts.into_iter().filter(|(_, count)| *count != 0));
    counted.sort_unstable();
    counted
}

pub fn diff_lines<'a>(before: &'a str, after: &'a str) -> TextDiff<'a, 'a, str> {
    let mut settings = TextDiff::configure();
    if before.lines().count() + after.lines().count() > MAX_EXACT_LINES {
        settings.timeout(EFFORT);
    }
    settings.diff_lines(before, after)
}
