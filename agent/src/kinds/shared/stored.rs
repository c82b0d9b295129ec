//! Typed access to a step's stored attributes. Errors name attributes and never their values.

use std::collections::BTreeMap;

use muster_drift::Sensitivity;
use muster_proto::{Attributes, Step};
use serde::Deserialize;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::Observed;
use crate::probe::audience::{READ_BY_ALL, Source};
use crate::probe::stat::{NAMELESS, Stat};
use crate::probe::{Facts, Read, Stop};

/// Linux's limit, without the closing NUL.
const MAX_PATH_BYTES: usize = 4095;

#[derive(Clone, Copy)]
pub(crate) struct Stored<'a> {
    step: &'a Step,
    attributes: &'a Attributes,
}

impl<'a> Stored<'a> {
    pub(crate) fn new(step: &'a Step, attributes: &'a Attributes) -> Self {
        Self { step, attributes }
    }

    pub(crate) fn kind(self) -> &'a str {
        &self.step.kind
    }

    pub(crate) fn attributes(self) -> &'a Attributes {
        self.attributes
    }

    pub(crate) fn is_sensitive(self, name: &str) -> bool {
        Sensitivity::of(self.step).hides(name)
    }

    pub(crate) fn shows_findings(self, facts: &Facts) -> bool {
        Sensitivity::of(self.step).shows_findings() && !facts.hashes_only
    }

    /// Whether it is neither null nor absent.
    pub(crate) fn has(self, name: &str) -> bool {
        self.attributes
            .get(name)
            .is_some_and(|value| !value.is_null())
    }

    /// An attribute that an older writer did not store stays absent, and is no drift.
    pub(crate) fn differs(self, name: &str, observed: Option<&Value>) -> bool {
        self.attributes
            .get(name)
            .is_some_and(|stored| observed != Some(stored))
    }

    /// None when null or absent.
    pub(crate) fn typed<T>(
        self,
        name: &str,
        kind: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Read<Option<T>> {
        let value = self.attributes.get(name).filter(|value| !value.is_null());
        let converted = value.map(convert);
        converted
            .map(|it| it.ok_or_else(|| Stop::malformed(format!("`{name}` is not {kind}"))))
            .transpose()
    }

    pub(crate) fn text(self, name: &str) -> Read<Option<&'a str>> {
        self.typed(name, "a string", Value::as_str)
    }

    pub(crate) fn flag(self, name: &str) -> Read<Option<bool>> {
        self.typed(name, "true or false", Value::as_bool)
    }

    /// Null counts as false.
    pub(crate) fn is_on(self, name: &str) -> Read<bool> {
        Ok(self.flag(name)? == Some(true))
    }

    pub(crate) fn integer(self, name: &str) -> Read<Option<i64>> {
        self.typed(name, "a whole number", Value::as_i64)
    }

    /// Null counts as empty.
    pub(crate) fn list(self, name: &str) -> Read<Vec<&'a str>> {
        let list = self.typed(name, "a list of strings without NUL", |list| {
            list.as_array()?
                .iter()
                .map(|item| item.as_str().filter(|it| !it.contains('\0')))
                .collect()
        });
        Ok(list?.unwrap_or_default())
    }

    /// Null counts as empty, for the map and for its values.
    pub(crate) fn map(self, name: &str) -> Read<Vec<(&'a str, &'a str)>> {
        let text = |value: &'a Value| {
            if value.is_null() {
                Some("")
            } else {
                value.as_str()
            }
        };
        let map = self.typed(name, "a map of strings", |map| {
            map.as_object()?
                .iter()
                .map(|(key, value)| Some((key.as_str(), text(value)?)))
                .collect()
        });
        Ok(map?.unwrap_or_default())
    }

    /// An `argument` that the step cannot do without.
    pub(crate) fn required(self, name: &str) -> Read<&'a str> {
        self.argument(name)?.ok_or_else(|| missing(name))
    }

    /// Text that goes to the host as an argument. Empty counts as unset.
    pub(crate) fn argument(self, name: &str) -> Read<Option<&'a str>> {
        let text = self.typed(name, "a string without NUL", |value| {
            value.as_str().filter(|it| !it.contains('\0'))
        })?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    pub(crate) fn optional_path(self, name: &str) -> Read<Option<&'a str>> {
        match self.argument(name)? {
            Some(path) if !path.starts_with('/') || path.len() > MAX_PATH_BYTES => {
                Err(Stop::malformed(format!(
                    "`{name}` is not an absolute path of at most {MAX_PATH_BYTES} bytes"
                )))
            }
            path => Ok(path),
        }
    }

    pub(crate) fn path(self) -> Read<&'a str> {
        self.required_path("path")
    }

    pub(crate) fn required_path(self, name: &str) -> Read<&'a str> {
        self.optional_path(name)?.ok_or_else(|| missing(name))
    }

    /// A user or group name that no tool takes for an option or an id.
    pub(crate) fn account(self, name: &str) -> Read<&'a str> {
        let account = self.required(name)?;
        let is_odd =
            account.len() > 255 || account.starts_with('-') || account.contains([':', '\n']);
        if is_odd || account.parse::<u64>().is_ok() {
            return Err(Stop::malformed(format!(
                "`{name}` is not the name of an account"
            )));
        }
        Ok(account)
    }

    /// A name of letters, digits and `punctuation`.
    pub(crate) fn name(self, punctuation: &str) -> Read<&'a str> {
        self.word("name", punctuation)
    }

    /// The same for any attribute.
    pub(crate) fn word(self, name: &str, punctuation: &str) -> Read<&'a str> {
        let word = self.required(name)?;
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
        if word.len() > 255 || !word.chars().all(is_allowed) {
            return Err(Stop::malformed(format!(
                "`{name}` is not up to 255 letters, digits and `{punctuation}`"
            )));
        }
        Ok(word)
    }

    /// An `argument` that no tool takes for an option.
    pub(crate) fn operand(self, name: &str) -> Read<Option<&'a str>> {
        match self.argument(name)? {
            Some(text) if text.starts_with('-') => {
                Err(Stop::malformed(format!("`{name}` starts with a dash")))
            }
            operand => Ok(operand),
        }
    }

    pub(crate) fn required_operand(self, name: &str) -> Read<&'a str> {
        self.operand(name)?.ok_or_else(|| missing(name))
    }

    /// One of `words`. The first is the default.
    pub(crate) fn choice(self, name: &str, words: &[&'static str]) -> Read<&'static str> {
        let chosen = self.argument(name)?.unwrap_or(words[0]);
        let known = words.iter().copied().find(|word| *word == chosen);
        known.ok_or_else(|| Stop::malformed(format!("`{name}` is none of {}", words.join(", "))))
    }

    /// An attribute of any shape. None when null or absent.
    pub(crate) fn parsed<T: Deserialize<'a>>(self, name: &str, shape: &str) -> Read<Option<T>> {
        self.typed(name, shape, |value| T::deserialize(value).ok())
    }

    /// A map of sets, in which null counts as an empty set.
    pub(crate) fn sets(self, name: &str) -> Read<Option<BTreeMap<&'a str, Vec<&'a str>>>> {
        let sets: Option<BTreeMap<&str, Option<Vec<&str>>>> =
            self.parsed(name, "a map of lists of strings")?;
        let fill = |(key, set): (_, Option<_>)| (key, set.unwrap_or_default());
        Ok(sets.map(|sets| sets.into_iter().map(fill).collect()))
    }

    /// The mode, or else `default_mode`, and the owner and group that the step sets.
    pub(crate) fn metadata(self, default_mode: Option<&'a str>) -> Read<[Option<&'a str>; 3]> {
        Ok([
            self.argument("mode")?.or(default_mode),
            self.argument("owner")?,
            self.argument("group")?,
        ])
    }

    /// The attribute that a verdict rests on. Without it the step would compare equal to anything.
    pub(crate) fn require<T>(
        self,
        name: &str,
        getter: fn(Self, &str) -> Read<Option<T>>,
    ) -> Read<Option<T>> {
        if self.attributes.contains_key(name) {
            getter(self, name)
        } else {
            Err(missing(name))
        }
    }

    /// Whether what the step manages is meant not to exist.
    pub(crate) fn is_absent(self) -> Read<bool> {
        match self.text("state")? {
            None | Some("present") => Ok(false),
            Some("absent") => self.require("in_sync", Self::flag).map(|_| true),
            Some(_) => Err(Stop::malformed("`state` is neither present nor absent")),
        }
    }

    /// The source of a diff of the step's own file. Its old lines stay private if the stored mode kept them so.
    pub(crate) fn content_source(self, path: &str) -> Source {
        let mode = self.attributes.get("mode").and_then(Value::as_str);
        match mode.map(|mode| u32::from_str_radix(mode, 8)) {
            Some(Ok(mode)) if mode & READ_BY_ALL != READ_BY_ALL => Source::Privileged,
            _ => Source::content(path),
        }
    }

    /// Observes the mode, and the owner and group where the step manages them.
    pub(crate) fn observe_metadata(self, stat: &Stat, observed: &mut Observed) -> Read<()> {
        let actual = stat.permissions();
        let is_met = self
            .text("mode")?
            .is_some_and(|mode| match u32::from_str_radix(mode, 8) {
                Ok(octal) => octal == actual,
                Err(_) => super::symbolic_mode::apply(mode, stat.mode) == Some(actual),
            });
        if !is_met {
            observed.set("mode", format!("{actual:04o}"));
        }
        for (name, actual, id) in [
            ("owner", &stat.owner, stat.uid),
            ("group", &stat.group, stat.gid),
        ] {
            let Some(expected) = self.text(name)? else {
                continue;
            };
            self.observe_text(name, actual.as_bytes(), observed);
            if actual == NAMELESS && expected != NAMELESS {
                let found = format!("id {id}, which has no name");
                observed.findings.add_partial(name, expected, &found);
            }
        }
        Ok(())
    }

    /// Observes `bytes` as state would hold them. If other bytes would look the same, a finding says so.
    pub(crate) fn observe_text(self, name: &'static str, bytes: &[u8], observed: &mut Observed) {
        let text = as_stored(bytes);
        let is_lossy = text.as_bytes() != bytes || text.contains('\u{fffd}');
        let text = Value::from(text);
        if is_lossy && self.differs(name, Some(&text)) {
            let found = "bytes that a state cannot hold exactly";
            observed
                .findings
                .push_untraced(name, "the stored text", found, true);
            observed.hashes.insert(name, sha256(bytes));
        }
        observed.set(name, text);
    }
}

fn missing(name: &str) -> Stop {
    Stop::malformed(format!("it has no `{name}`"))
}

/// Bytes from a host as state would hold them: Unicode in NFC.
pub(crate) fn as_stored(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).nfc().collect()
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex::encode(muster_link::sha256(bytes))
}
