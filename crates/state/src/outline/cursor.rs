//! Steps through the outer objects and arrays of a JSON text, of which it holds only a window.
//! serde_json checks every value inside them.

use std::borrow::Cow;
use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::Problem;
use crate::text::Text;

const WINDOW_BYTES: usize = 1 << 20;
/// Of one instance, which for a baseline holds all of its hosts.
const MAX_VALUE_BYTES: usize = 512 << 20;
/// Parsed, a value takes many times the room of its text.
const MAX_PARSED_BYTES: usize = 32 << 20;
const MAX_DEPTH: usize = 100;

pub(super) struct Cursor<'a> {
    text: &'a Text,
    window: Cow<'a, str>,
    window_start: usize,
    /// In the text.
    pub offset: usize,
    /// How many objects and arrays are open.
    pub depth: usize,
    /// Whether the innermost of them has had no member yet.
    is_first: bool,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a Text) -> Self {
        Self::at(text, 0)
    }

    pub(super) fn at(text: &'a Text, offset: usize) -> Self {
        Self {
            text,
            window: "".into(),
            window_start: offset,
            offset,
            depth: 0,
            is_first: true,
        }
    }

    fn rest(&self) -> &str {
        &self.window[self.offset - self.window_start..]
    }

    fn sees_the_end(&self) -> bool {
        self.window_start + self.window.len() == self.text.len()
    }

    fn look_ahead(&mut self, bytes: usize) {
        // First, so that two large windows are never held at once.
        self.window = "".into();
        self.window = self.text.slice(self.offset..self.offset + bytes);
        self.window_start = self.offset;
    }

    /// Moves to the next byte that is not white space. None at the end.
    pub(super) fn peek(&mut self) -> Option<u8> {
        loop {
            let rest = self.rest();
            let trimmed = rest.trim_start_matches([' ', '\t', '\r', '\n']);
            let next = trimmed.bytes().next();
            self.offset += rest.len() - trimmed.len();
            if next.is_some() || self.sees_the_end() {
                return next;
            }
            self.look_ahead(WINDOW_BYTES);
        }
    }

    fn skip(&mut self, punctuation: u8) -> bool {
        let is_there = self.peek() == Some(punctuation);
        if is_there {
            self.offset += 1;
        }
        is_there
    }

    /// Enters the next value, if it starts with this bracket.
    pub(super) fn enter(&mut self, bracket: u8) -> bool {
        let is_entered = self.skip(bracket);
        if is_entered {
            self.depth += 1;
            self.is_first = true;
        }
        is_entered
    }

    /// Moves to the next item of an array. False once it has left the array.
    pub(super) fn next_item(&mut self) -> Result<bool, Problem> {
        self.next_member(b']')
    }

    /// Moves to the next value of an object. None once it has left the object.
    pub(super) fn next_key(&mut self) -> Result<Option<String>, Problem> {
        if !self.next_member(b'}')? {
            return Ok(None);
        }
        if self.peek() != Some(b'"') {
            return Err(self.unexpected("key must be a string"));
        }
        let key = self.parse()?.as_str().unwrap_or_default().to_owned();
        if !self.skip(b':') {
            return Err(self.unexpected("expected `:`"));
        }
        Ok(Some(key))
    }

    fn next_member(&mut self, closing: u8) -> Result<bool, Problem> {
        let is_first = std::mem::take(&mut self.is_first);
        if self.skip(closing) {
            self.depth -= 1;
            return Ok(false);
        }
        if !is_first && !self.skip(b',') {
            return Err(self.unexpected(&format!("expected `,` or `{}`", char::from(closing))));
        }
        Ok(true)
    }

    pub(super) fn expect_end(&mut self) -> Result<(), Problem> {
        match self.peek() {
            Some(_) => Err(self.unexpected("trailing characters")),
            None => Ok(()),
        }
    }

    fn unexpected(&mut self, problem: &str) -> Problem {
        match self.peek() {
            Some(_) => self.syntax_error(problem, self.offset + 1),
            None => self.cut(),
        }
    }

    fn cut(&self) -> Problem {
        Problem::Cut(self.text.position(self.text.len()).0)
    }

    fn syntax_error(&self, problem: &str, offset: usize) -> Problem {
        let (line, column) = self.text.position(offset);
        Problem::NotJson(format!("{problem} at line {line} column {column}"))
    }

    /// Where the next value is. The caller must check its depth.
    pub(super) fn span(&mut self) -> Result<Range<usize>, Problem> {
        self.span_within(MAX_VALUE_BYTES)
    }

    pub(super) fn skip_value(&mut self) -> Result<(), Problem> {
        self.checked(MAX_VALUE_BYTES).map(drop)
    }

    /// For a string of any length.
    pub(super) fn skip_long_value(&mut self) -> Result<(), Problem> {
        self.checked(self.text.len()).map(drop)
    }

    pub(super) fn parse(&mut self) -> Result<Value, Problem> {
        let parsed = serde_json::from_str(self.checked(MAX_PARSED_BYTES)?);
        parsed.map_err(|error| self.syntax_error(&without_position(&error), self.offset))
    }

    /// For a value that has been passed over, and checked.
    pub(super) fn parse_at(&self, span: Range<usize>) -> Result<Value, Problem> {
        if span.len() > MAX_PARSED_BYTES {
            return Err(self.too_large(span.start, MAX_PARSED_BYTES));
        }
        let parsed = serde_json::from_str(&self.text.slice(span.clone()));
        parsed.map_err(|error| self.syntax_error(&without_position(&error), span.end))
    }

    fn too_large(&self, start: usize, limit: usize) -> Problem {
        Problem::NotState(format!(
            "a value in line {} is past the limit of {} MiB",
            self.text.position(start).0,
            limit >> 20
        ))
    }

    fn checked(&mut self, limit: usize) -> Result<&str, Problem> {
        let span = self.span_within(limit)?;
        let value = &self.window[span.start - self.window_start..span.end - self.window_start];
        check_depth(value, self.depth).map(|()| value)
    }

    fn span_within(&mut self, limit: usize) -> Result<Range<usize>, Problem> {
        self.peek();
        loop {
            let rest = self.rest();
            let outcome = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(rest));
            let reached = match &outcome {
                Ok(value) => value.get().len(),
                Err(error) if error.is_eof() => rest.len(),
                Err(error) => offset_of(error, rest),
            };
            if reached > limit {
                return Err(self.too_large(self.offset, limit));
            }
            // What ends with the window, such as a number, may go on beyond it.
            if reached >= rest.len() && !self.sees_the_end() {
                self.look_ahead((4 * rest.len()).clamp(WINDOW_BYTES, limit + WINDOW_BYTES));
                continue;
            }
            let Err(error) = outcome else {
                self.offset += reached;
                return Ok(self.offset - reached..self.offset);
            };
            check_depth(&rest[..rest.floor_char_boundary(reached)], self.depth)?;
            if error.is_eof() {
                return Err(self.cut());
            }
            return Err(self.syntax_error(&without_position(&error), self.offset + reached));
        }
    }
}

fn offset_of(error: &serde_json::Error, json: &str) -> usize {
    let earlier_lines = json
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1));
    earlier_lines.map(str::len).sum::<usize>() + error.column()
}

fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message
        .split(" at line ")
        .next()
        .unwrap_or_default()
        .to_owned()
}

/// serde_json puts no limit on the depth of values that it skips or leaves raw.
pub(super) fn check_depth(value: &str, mut depth: usize) -> Result<(), Problem> {
    let openings = memchr::memchr2_iter(b'[', b'{', value.as_bytes());
    if depth + openings.count() <= MAX_DEPTH {
        return Ok(());
    }
    let mut in_string = false;
    let mut is_escaped = false;
    for byte in value.bytes() {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        match byte {
            b'[' | b'{' if !in_string && depth == MAX_DEPTH => {
                return Err(Problem::TooDeep(MAX_DEPTH));
            }
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}
