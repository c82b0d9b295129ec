//! Files of keywords and their values.

use std::collections::HashMap;

use super::{Entry, changed, statements};

const UNSET: &str = "(not set)";

/// A setting as it is spelt, and its value.
type Setting = (String, String);

/// Keywords ignore letter case, and what follows `Match` holds only there.
pub(super) fn sshd(before: &str, after: &str) -> Vec<String> {
    let [before, after] = [before, after].map(|text| {
        let mut settings = Vec::new();
        let mut condition = String::new();
        for (keyword, value) in
            statements(text).filter_map(|line| line.split_once([' ', '\t', '=']))
        {
            let words = value
                .trim_start_matches([' ', '\t', '='])
                .split_whitespace();
            let value = Vec::from_iter(words.take_while(|word| !word.starts_with('#'))).join(" ");
            if !keyword.eq_ignore_ascii_case("match") {
                settings.push((format!("{keyword}{condition}"), value));
            } else if value.eq_ignore_ascii_case("all") {
                condition.clear();
            } else {
                condition = format!(" (Match {})", crate::words::shorten(&value, 100));
            }
        }
        settings
    });
    describe(&before, &after)
}

pub(super) fn sysctl(before: &str, after: &str) -> Vec<String> {
    let [before, after] = [before, after].map(|text| {
        let settings = statements(text)
            .filter(|line| !line.starts_with(';'))
            .filter_map(|line| line.split_once('='));
        Vec::from_iter(
            settings.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())),
        )
    });
    describe(&before, &after)
}

/// A setting that is given twice shows both values, in the file's order.
fn describe(before: &[Setting], after: &[Setting]) -> Vec<String> {
    let spellings = HashMap::<_, _>::from_iter(
        before
            .iter()
            .chain(after)
            .map(|(name, _)| (name.to_lowercase(), name)),
    );
    let [before, after] = [before, after].map(|all| {
        all.iter()
            .map(|(name, value)| (name.to_lowercase(), value.as_str()))
    });
    let sentence = |Entry { key, before, after }: Entry<String, &str>| {
        let [before, after] = [before, after].map(|values| {
            if values.is_empty() {
                UNSET.into()
            } else {
                values.join(", ")
            }
        });
        format!("{}: {before} -> {after}", spellings[&key])
    };
    changed(before, after).map(sentence).collect()
}
