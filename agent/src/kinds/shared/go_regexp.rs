//! Go's regular expressions, which Conn3x's patterns are written in, on top of the `regex` crate.

mod syntax;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use regex::{Captures, Regex};

use crate::probe::{Read, Stop};

/// A fleet has few patterns and many hosts, and compiling costs more than matching.
const MAX_REMEMBERED: usize = 512;

pub(crate) struct GoRegexp {
    pub regex: Regex,
    /// By group number. Go allows names that `regex` does not, and the same name twice.
    names: Vec<String>,
}

impl GoRegexp {
    /// `attribute` is what an error calls the pattern.
    pub(crate) fn new(attribute: &str, pattern: &str) -> Read<Arc<Self>> {
        static COMPILED: LazyLock<Mutex<HashMap<String, Arc<GoRegexp>>>> =
            LazyLock::new(Mutex::default);
        if let Some(known) = COMPILED.lock().unwrap().get(pattern) {
            return Ok(known.clone());
        }
        let compiled = syntax::translate(pattern).and_then(|(translated, names)| {
            Some(Arc::new(Self {
                regex: Regex::new(&translated).ok()?,
                names,
            }))
        });
        let compiled = compiled.ok_or_else(|| {
            Stop::malformed(format!(
                "`{attribute}` is not a Go regular expression, or not one that muster can follow"
            ))
        })?;
        let mut remembered = COMPILED.lock().unwrap();
        if remembered.len() == MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(pattern.to_owned(), compiled.clone());
        Ok(compiled)
    }

    /// `template` with `$1`, `${name}` and `$$` filled in.
    pub(crate) fn expand(&self, template: &str, captures: &Captures<'_>) -> String {
        static REFERENCE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$(?:\$|([\pL\p{Nd}_]+)|\{([\pL\p{Nd}_]+)\})").unwrap());
        let fill = |reference: &Captures<'_>| {
            let Some(name) = reference.get(1).or(reference.get(2)).map(|it| it.as_str()) else {
                return "$";
            };
            let group = match name.parse::<usize>() {
                Ok(number) if number.to_string() == name => captures.get(number),
                _ => (0..self.names.len())
                    .filter(|&number| self.names[number] == name)
                    .find_map(|it| captures.get(it)),
            };
            group.map_or("", |it| it.as_str())
        };
        REFERENCE.replace_all(template, fill).into_owned()
    }
}

/// Bytes as Go's patterns see them: each one that is not part of a character is U+FFFD.
pub(crate) fn text(bytes: &[u8]) -> Cow<'_, str> {
    match std::str::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => {
            let chunks = bytes.utf8_chunks();
            chunks
                .flat_map(|it| {
                    it.valid()
                        .chars()
                        .chain(it.invalid().iter().map(|_| '\u{fffd}'))
                })
                .collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn replace(pattern: &str, text: &str, template: &str) -> Option<String> {
        let go = GoRegexp::new("test", pattern).ok()?;
        Some(
            go.regex
                .replace_all(text, |captures: &Captures<'_>| {
                    go.expand(template, captures)
                })
                .into_owned(),
        )
    }

    /// Each line is a pattern, a text, a template, and what Go's `ReplaceAllString` made of them:
    /// null where Go refused the pattern.
    #[test]
    fn go_agrees() {
        for line in include_str!("go_regexp/recorded.jsonl").lines() {
            let (pattern, text, template, result): (String, String, String, Option<String>) =
                serde_json::from_str(line).unwrap();
            assert_eq!(replace(&pattern, &text, &template), result, "{line}");
        }
    }

    #[test]
    fn each_invalid_byte_is_one_character() {
        assert_eq!(text(b"a\xe2\x82b\xff"), "a\u{fffd}\u{fffd}b\u{fffd}");
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn quoted_text_matches_itself(text in r"[ -DF-~é\n]{1,12}") {
            let escaped: String = text.chars().map(|c| if c.is_ascii_punctuation() { format!("\\{c}") } else { c.into() }).collect();
            for pattern in [format!(r"^\Q{text}\E$"), format!("^{escaped}$"), format!("^[{escaped}]+$")] {
                prop_assert_eq!(replace(&pattern, &text, "found"), Some("found".into()), "{}", pattern);
            }
        }

        #[test]
        fn no_pattern_panics(pattern in r"(\(\?|\[:|:\]|\\[pxQE0-9]?|[\[\](){}^*?,<>a1éP-]){0,12}") {
            replace(&pattern, "a1é", "$1");
        }
    }
}
