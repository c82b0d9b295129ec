//! Typed access to a step's stored attributes. Errors name attributes and never their values.

use muster_proto::{Attributes, Step};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::Observed;
use crate::probe::stat::Stat;
use crate::reader::{Read, Stop};

/// Linux's limit, without the closing NUL.
const MAX_PATH_BYTES: usize = 4095;

#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    step: &'a Step,
    attributes: &'a Attributes,
}

impl<'a> Stored<'a> {
    pub(super) fn new(step: &'a Step, attributes: &'a Attributes) -> Self {
        Self { step, attributes }
    }

    pub(super) fn is_sensitive(self, name: &str) -> bool {
        self.step.is_sensitive(name)
    }

    /// None when null or absent.
    pub(super) fn typed<T>(
        self,
        name: &str,
        kind: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Read<Option<T>> {
        let value = self.attributes.get(name).filter(|value| !value.is_null());
        let converted = value.map(convert);
        converted.map(|it| it.ok_or_else(|| Stop::malformed(format!("`{name}` is not {kind}")))).transpose()
    }

    pub(super) fn text(self, name: &str) -> Read<Option<&'a str>> {
        self.typed(name, "a string", Value::as_str)
    }

    pub(super) fn flag(self, name: &str) -> Read<Option<bool>> {
        self.typed(name, "true or false", Value::as_bool)
    }

    /// Text that goes to the host as an argument. Empty counts as unset.
    pub(super) fn argument(self, name: &str) -> Read<Option<&'a str>> {
        let text = self.typed(name, "a string without NUL", |value| value.as_str().filter(|it| !it.contains('\0')))?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    pub(super) fn optional_path(self, name: &str) -> Read<Option<&'a str>> {
        match self.argument(name)? {
            Some(path) if !path.starts_with('/') || path.len() > MAX_PATH_BYTES => {
                Err(Stop::malformed(format!("`{name}` is not an absolute path of at most {MAX_PATH_BYTES} bytes")))
            }
            path => Ok(path),
        }
    }

    pub(super) fn path(self) -> Read<&'a str> {
        self.optional_path("path")?.ok_or_else(|| missing("path"))
    }

    /// A package or unit name of letters, digits and `punctuation`.
    pub(super) fn name(self, punctuation: &str) -> Read<&'a str> {
        let name = self.argument("name")?.ok_or_else(|| missing("name"))?;
        if name.len() > 255 || !name.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c)) {
            return Err(Stop::malformed(format!("`name` is not up to 255 letters, digits and `{punctuation}`")));
        }
        Ok(name)
    }

    /// The attribute that a verdict rests on. Without it the step would compare equal to anything.
    pub(super) fn require<T>(self, name: &str, getter: fn(Self, &str) -> Read<Option<T>>) -> Read<Option<T>> {
        if self.attributes.contains_key(name) { getter(self, name) } else { Err(missing(name)) }
    }

    /// Whether a file, directory or link is meant not to exist.
    pub(super) fn is_absent(self) -> Read<bool> {
        match self.text("state")? {
            None | Some("present") => Ok(false),
            Some("absent") => self.require("in_sync", Self::flag).map(|_| true),
            Some(_) => Err(Stop::malformed("`state` is neither present nor absent")),
        }
    }

    /// Observes the mode, and the owner and group where the step manages them.
    pub(super) fn observe_metadata(self, stat: &Stat, observed: &mut Observed) -> Read<()> {
        let actual = stat.permissions();
        let is_met = self.text("mode")?.is_some_and(|mode| match u32::from_str_radix(mode, 8) {
            Ok(octal) => octal == actual,
            Err(_) => super::symbolic_mode::apply(mode, stat.mode) == Some(actual),
        });
        if !is_met {
            observed.set("mode", format!("{actual:04o}"));
        }
        for (name, actual) in [("owner", &stat.owner), ("group", &stat.group)] {
            if self.text(name)?.is_some() {
                observed.set(name, as_stored(actual.as_bytes()));
            }
        }
        Ok(())
    }
}

fn missing(name: &str) -> Stop {
    Stop::malformed(format!("it has no `{name}`"))
}

/// Bytes from a host as state would hold them: Unicode in NFC.
pub(super) fn as_stored(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).nfc().collect()
}
