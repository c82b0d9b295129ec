//! The TOML files that people write for muster: settings, watch files, projects and waivers.

use std::ops::Range;
use std::path::Path;

use anyhow::{anyhow, ensure};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

/// The size limit of a project or waiver file.
pub const MAX_BYTES: u64 = 1 << 20;
const VERSION_KEYS: [&str; 2] = ["version", "format-version"];
/// Tables whose keys are the user's own names.
const VERBATIM_TABLES: [&str; 4] = ["accept", "env", "headers", "inventory-headers"];
/// A table of tables, which the user names.
const NAMED_TABLES: &str = "groups";
/// Lists of tables. With single brackets, one is taken for a list of one.
const LISTS: [&str; 3] = ["notify", "project", "waiver"];
/// What word processors and chat programs put for spaces and quotes.
const LOOKALIKES: &str = "\u{a0}\u{200b}\u{2018}\u{2019}\u{201c}\u{201d}";

pub struct Document<'a>(pub &'a str);

/// The text of a file of up to 1 MiB, with Unix line ends.
pub fn read(path: &Path) -> anyhow::Result<String> {
    let (text, is_damaged) = crate::decode(&crate::read(path, MAX_BYTES)?);
    ensure!(
        !is_damaged,
        "it is not UTF-8 text, or UTF-16 with a byte order mark. Save it as UTF-8"
    );
    Ok(text.replace("\r\n", "\n"))
}

impl Document<'_> {
    /// Keys may be in any case, with `_` for `-`. The version is checked here, and not passed on.
    pub fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        self.parse_up_to(1)
    }

    /// The same for a format that has had several versions, each of which only added to the last.
    pub fn parse_up_to<T: DeserializeOwned>(&self, latest: u32) -> anyhow::Result<T> {
        // Not the error's own display, which quotes the line, and that may hold a secret.
        let located = |error: toml::de::Error| {
            self.error(error.span().unwrap_or_default(), error.message().trim())
        };
        let mut root = DeTable::parse(self.0).map_err(|error| {
            let line = self
                .0
                .lines()
                .nth(self.line_at(error.span().unwrap_or_default()) - 1)
                .unwrap_or_default();
            match line.chars().find(|c| LOOKALIKES.contains(*c)) {
                Some(c) => {
                    anyhow!(
                        "{}. The line has {}; type a plain space or quote",
                        located(error),
                        c.escape_unicode()
                    )
                }
                None => located(error),
            }
        })?;
        self.normalise(root.get_mut())?;
        for version in VERSION_KEYS
            .into_iter()
            .filter_map(|key| root.get_mut().remove(key))
        {
            let number = self.0[version.span()].trim_matches(['"', '\'']).parse();
            if !number.is_ok_and(|number| (1..=latest).contains(&number)) {
                let problem = match latest {
                    1 => "this muster reads only version 1".to_owned(),
                    _ => format!("this muster reads only versions 1 to {latest}"),
                };
                return Err(self.error(version.span(), problem));
            }
        }
        T::deserialize(toml::de::Deserializer::from(root)).map_err(located)
    }

    pub fn error(&self, at: Range<usize>, problem: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("line {}: {problem}", self.line_at(at))
    }

    pub fn line_at(&self, at: Range<usize>) -> usize {
        self.0
            .bytes()
            .take(at.start)
            .filter(|&byte| byte == b'\n')
            .count()
            + 1
    }

    fn normalise(&self, table: &mut DeTable<'_>) -> anyhow::Result<()> {
        for (key, mut value) in std::mem::take(table) {
            let name = key.get_ref().to_lowercase().replace('_', "-");
            if LISTS.contains(&name.as_str()) && value.get_ref().is_table() {
                value = Spanned::new(value.span(), DeValue::Array(DeArray::from_iter([value])));
            }
            match value.get_mut() {
                _ if VERBATIM_TABLES.contains(&name.as_str()) => {}
                DeValue::Table(named) if name == NAMED_TABLES => {
                    self.normalise_each(named.iter_mut().map(|(_, value)| value))?
                }
                DeValue::Table(inner) => self.normalise(inner)?,
                DeValue::Array(items) => self.normalise_each(items.iter_mut())?,
                _ => {}
            }
            if table
                .insert(Spanned::new(key.span(), name.clone().into()), value)
                .is_some()
            {
                return Err(self.error(
                    key.span(),
                    format!("`{name}` is there twice, in two spellings. Keep one"),
                ));
            }
        }
        Ok(())
    }

    fn normalise_each<'v, 't: 'v>(
        &self,
        values: impl Iterator<Item = &'v mut Spanned<DeValue<'t>>>,
    ) -> anyhow::Result<()> {
        for value in values {
            if let DeValue::Table(table) = value.get_mut() {
                self.normalise(table)?;
            }
        }
        Ok(())
    }
}

/// A text, or a list of them.
#[derive(serde::Deserialize)]
#[serde(untagged, expecting = "it must be a text in quotes, or a list of them")]
pub enum Texts {
    One(String),
    Many(Vec<String>),
}

impl Texts {
    pub fn into_vec(self) -> Vec<String> {
        match self {
            Self::One(text) => vec![text],
            Self::Many(texts) => texts,
        }
    }
}

#[cfg(test)]
mod tests {
    use toml::Table;

    use super::*;

    #[test]
    fn keys_have_one_spelling_but_names_stay_as_written() {
        let written = "Format_Version = 1\nData_Dir = 'a'\n[Groups.Web_1]\nFiles = []\n[Waiver]\nAccept = { Is_On = 1 }";
        let meant =
            "data-dir = 'a'\n[groups.Web_1]\nfiles = []\n[[waiver]]\naccept = { Is_On = 1 }";
        assert_eq!(
            Document(written).parse::<Table>().unwrap(),
            meant.parse().unwrap()
        );
    }

    #[test]
    fn a_mistake_is_located_and_not_quoted() {
        for (text, words) in [
            ("\njoin = hunter2", "line 2: "),
            (
                "join = \u{201c}hunter2\u{201d}",
                "type a plain space or quote",
            ),
            ("a-b = 1\na_b = 'hunter2'", "`a-b` is there twice"),
            ("version = 2", "reads only version 1"),
            (
                "version = 1\nformat_version = 2",
                "line 2: this muster reads only version 1",
            ),
        ] {
            let error = Document(text).parse::<Table>().unwrap_err().to_string();
            assert!(
                error.contains(words) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
