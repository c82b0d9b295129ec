//! The watch file: what a baseline records, on all hosts and on those of a group.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use muster_files as files;
use muster_files::toml::Document;
use toml::{Table, Value};

/// The lists by group; none for those of every host.
pub struct Watch(BTreeMap<Option<String>, Vec<(List, String, bool)>>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum List {
    Files,
    Directories,
    Packages,
    Services,
    Users,
}

pub(super) struct Item<'a> {
    pub list: List,
    pub name: &'a str,
    pub keeps_content: bool,
}

impl Watch {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let parsed = files::read_settings(path)
            .map_err(Into::into)
            .and_then(|text| Self::parse(&text));
        parsed.with_context(|| format!("the watch file {} cannot be used", path.display()))
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        let mut table: Table = Document(text).parse()?;
        let mut lists = BTreeMap::new();
        match table.remove("groups") {
            None => {}
            Some(Value::Table(groups)) => {
                for (group, table) in groups {
                    let entries = table
                        .as_table()
                        .context("it is not a table")
                        .and_then(entries);
                    lists.insert(
                        Some(group.clone()),
                        entries.with_context(|| format!("in [groups.{group}]"))?,
                    );
                }
            }
            Some(_) => {
                bail!(
                    "`groups` is for the inventory's groups, such as [groups.web]; watch /etc/group as a file"
                )
            }
        }
        lists.insert(None, entries(&table)?);
        Ok(Self(lists))
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = &String> {
        self.0.keys().flatten()
    }

    /// What a host in these groups is watched for, each once.
    pub(super) fn items(&self, groups: &BTreeSet<String>) -> Vec<Item<'_>> {
        let mut items: BTreeMap<(List, &str), bool> = BTreeMap::new();
        for (_, entries) in self
            .0
            .iter()
            .filter(|(group, _)| group.as_ref().is_none_or(|it| groups.contains(it)))
        {
            for (list, name, keeps_content) in entries {
                *items.entry((*list, name)).or_default() |= keeps_content;
            }
        }
        items
            .into_iter()
            .map(|((list, name), keeps_content)| Item {
                list,
                name,
                keeps_content,
            })
            .collect()
    }
}

fn entries(table: &Table) -> anyhow::Result<Vec<(List, String, bool)>> {
    let mut entries = Vec::new();
    for (key, values) in table {
        let list = List::ALL.into_iter().find(|list| list.key() == key).with_context(|| {
            format!("`{key}` is none of files, directories, packages, services and users. A group's lists go under [groups.NAME]")
        })?;
        for value in values
            .as_array()
            .with_context(|| format!("`{key}` is not a list, such as [\"a\", \"b\"]"))?
        {
            let (name, keeps_content) =
                entry(list, value).with_context(|| format!("{value} in `{key}`"))?;
            entries.push((list, name, keeps_content));
        }
    }
    Ok(entries)
}

fn entry(list: List, value: &Value) -> anyhow::Result<(String, bool)> {
    const FILE_FORMS: &str = r#"a file is "PATH" or { path = "PATH", content = true }"#;
    let (name, keeps_content) = match value {
        Value::String(name) => (name.as_str(), false),
        Value::Table(table) if list == List::Files => {
            ensure!(
                table.keys().all(|key| key == "path" || key == "content"),
                FILE_FORMS
            );
            let content = table.get("content").map_or(Some(false), Value::as_bool);
            table
                .get("path")
                .and_then(Value::as_str)
                .zip(content)
                .context(FILE_FORMS)?
        }
        _ => bail!("it is not a string"),
    };
    ensure!(name == name.trim(), "it starts or ends with white space");
    let punctuation = match list {
        List::Files | List::Directories => return Ok((path(list, name)?, keeps_content)),
        List::Packages => ".+_:@-",
        List::Services => r":_.@\-",
        List::Users => r"._@$\-",
    };
    ensure!(!is_glob(name), "only files and directories can be globs");
    let is_valid = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c));
    ensure!(
        is_valid && !name.is_empty() && !name.starts_with('-'),
        "a name has letters, digits and `{punctuation}`"
    );
    Ok((name.to_owned(), false))
}

fn path(list: List, path: &str) -> anyhow::Result<String> {
    ensure!(
        path.starts_with('/') && !path.contains('\0'),
        "it is not an absolute path"
    );
    ensure!(
        list == List::Directories || !path.ends_with('/'),
        "it is a directory; for the files in it, end it in /*"
    );
    ensure!(
        !(path.contains('{') && path.contains(',')),
        "globs have no {{a,b}}; list each"
    );
    glob::Pattern::new(path).context("it is not a glob")?;
    Ok(format!(
        "/{}",
        Vec::from_iter(path.split('/').filter(|component| !component.is_empty())).join("/")
    ))
}

pub(super) fn is_glob(name: &str) -> bool {
    name.contains(['*', '?', '['])
}

impl List {
    const ALL: [Self; 5] = [
        Self::Files,
        Self::Directories,
        Self::Packages,
        Self::Services,
        Self::Users,
    ];

    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Files => "files",
            Self::Directories => "directories",
            Self::Packages => "packages",
            Self::Services => "services",
            Self::Users => "users",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_gets_the_lists_of_its_groups_once() {
        let text = "files = ['/a', '//b']\n[groups.web]\nfiles = [{ path = '/a', content = true }]\n[groups.db]\nusers = ['x']";
        let watch = Watch::parse(text).unwrap();
        let items = watch.items(&["web".to_owned()].into());
        assert_eq!(
            Vec::from_iter(items.iter().map(|it| (it.name, it.keeps_content))),
            [("/a", true), ("/b", false)]
        );
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, words) in [
            ("\nfiles = [/a]", "line 2: "),
            ("file = ['/a']", "`file` is none of"),
            ("[web]\nfiles = ['/a']", "[groups.NAME]"),
            ("files = '/a'", "is not a list"),
            ("files = ['~/a']", "not an absolute path"),
            ("files = ['/a/']", "end it in /*"),
            ("files = ['/a/b**']", "not a glob"),
            ("files = ['/a/{b,c}']", "list each"),
            (
                "files = [{ path = '/a', contents = true }]",
                "content = true",
            ),
            ("groups = ['wheel']", "inventory's groups"),
            (
                "[groups.web]\npackages = ['php*']",
                "in [groups.web]: \"php*\" in `packages`: only files",
            ),
            ("format_version = 2", "reads only version 1"),
        ] {
            let error = format!("{:#}", Watch::parse(text).err().unwrap());
            assert!(error.contains(words), "{error}");
        }
    }
}
