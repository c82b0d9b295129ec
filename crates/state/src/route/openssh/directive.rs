//! One line of an ssh_config, or one option of a command line.

use std::fmt;
use std::rc::Rc;

use muster_proto::Unread;

use super::keyword::{self, Keyword};
use super::unusable;
use crate::route::itinerary::Origin;

const BLANKS: [char; 2] = [' ', '\t'];

/// What is wrong with a line counts only for the hosts that it applies to.
pub(super) enum Line {
    Directive(Rc<Directive>),
    UnknownKeyword(String, Origin),
    /// An `Include` whose path has tokens, and so is read for each host.
    Include(String, Origin),
    Broken(String, Origin),
}

pub(super) struct Directive {
    pub keyword: Keyword,
    /// None if a quote is left open.
    words: Option<Vec<String>>,
    /// Whether `%` and `$` stand for themselves.
    pub is_literal: bool,
    pub origin: Origin,
}

impl Line {
    /// None for a keyword that makes no difference to muster.
    pub(super) fn parse(keyword: &str, value: &str, origin: Origin) -> Option<Self> {
        let Some(known) = Keyword::parse(keyword) else {
            if keyword::is_irrelevant(keyword) {
                return None;
            }
            return Some(Self::UnknownKeyword(keyword.to_owned(), origin));
        };
        let words = if known.takes_a_command() {
            Some(vec![value.to_owned()])
        } else {
            split_words(value)
        };
        Some(Self::Directive(Rc::new(Directive {
            keyword: known,
            words,
            is_literal: false,
            origin,
        })))
    }

    /// An option whose value needs no splitting.
    pub(super) fn of(keyword: Keyword, value: &str, is_literal: bool, origin: &Origin) -> Self {
        Self::Directive(Rc::new(Directive {
            keyword,
            words: Some(vec![value.to_owned()]),
            is_literal,
            origin: origin.clone(),
        }))
    }
}

impl Directive {
    pub(super) fn words(&self) -> Result<&[String], Unread> {
        match self.words.as_deref() {
            None => Err(self.unusable("has an open quote")),
            Some(words) if words.is_empty() || words.iter().any(String::is_empty) => {
                Err(self.unusable("has no value"))
            }
            Some(words) => Ok(words),
        }
    }

    pub(super) fn word(&self) -> Result<&str, Unread> {
        match self.words()? {
            [word] => Ok(word),
            _ => Err(self.unusable("takes one value; put one that has spaces in quotes")),
        }
    }

    /// The meaning of its value, whatever the letter case.
    pub(super) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Unread> {
        let word = self.word()?;
        let found = choices.iter().find(|(it, _)| it.eq_ignore_ascii_case(word));
        found.map(|(_, meaning)| *meaning).ok_or_else(|| {
            let names = Vec::from_iter(choices.iter().map(|(name, _)| *name));
            self.unusable(format!("is none of {}", names.join(", ")))
        })
    }

    pub(super) fn flag(&self) -> Result<bool, Unread> {
        self.choice(&[
            ("yes", true),
            ("no", false),
            ("true", true),
            ("false", false),
        ])
    }

    pub(super) fn is(&self, word: &str) -> bool {
        matches!(self.words.as_deref(), Some([only]) if only.eq_ignore_ascii_case(word))
    }

    pub(super) fn text(&self) -> String {
        self.words.as_deref().unwrap_or_default().join(" ")
    }

    pub(super) fn has_same_value(&self, other: &Self) -> bool {
        self.words == other.words
    }

    /// `problem` follows the keyword in a sentence.
    pub(super) fn unusable(&self, problem: impl fmt::Display) -> Unread {
        unusable(&self.origin, format!("{} {problem}", self.keyword.name()))
    }
}

/// The keyword and the rest. None for a blank line or a comment.
pub(super) fn split_keyword(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_ascii();
    if line.is_empty() || line.starts_with('#') {
        return None;
    }
    let (keyword, rest) = line.split_at(line.find([' ', '\t', '=']).unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    let rest = rest.strip_prefix('=').unwrap_or(rest);
    Some((keyword.trim_matches('"'), rest.trim_start_matches(BLANKS)))
}

/// Unlike in a shell, a backslash is kept unless a quote, a backslash or a bare space follows it.
pub(super) fn split_words(text: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, quote) {
            ('#', None) if word.is_none() => break,
            (' ' | '\t', None) => words.extend(word.take()),
            ('\\', _) => {
                let is_escapable =
                    |next: &char| "\\'\"".contains(*next) || (*next == ' ' && quote.is_none());
                let escaped = chars.next_if(is_escapable).unwrap_or(c);
                word.get_or_insert_default().push(escaped);
            }
            ('"' | '\'', None) => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (_, Some(open)) if c == open => quote = None,
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
