//! Reads a watch file. Whatever is wrong is named with its line.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, bail, ensure};
use muster_drift::SubjectPattern;
use muster_drift::scope::is_name_glob;
use muster_files::toml::Document;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::{Spanned, Value};

use super::{Lists, Watch};
use crate::entry::{Entry, List};

const VERSION: u32 = 2;

/// Each is a step on every host that it is for.
const MAX_ENTRIES: usize = 10_000;

const FILE_FORMS: &str = r#"a file is "PATH", { path = "PATH", content = true } or { path = "PATH", metadata_only = true }"#;

type Items = Vec<Spanned<Value>>;

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "kebab-case",
    expecting = "a table of lists"
)]
struct Table {
    files: Items,
    directories: Items,
    setuid: Items,
    packages: Items,
    services: Items,
    users: Items,
    user_groups: Items,
    ports: Items,
    sysctls: Items,
    modules: Items,
    mounts: Items,
    firewall: bool,
    exclude: Items,
    severity: Severities,
    #[serde(deserialize_with = "groups")]
    groups: BTreeMap<Spanned<String>, Table>,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as severity.high = [\"file:/etc/app/*\"]"
)]
struct Severities {
    high: Items,
}

/// As a map is read anyway, with a word for those who meant the groups of accounts.
fn groups<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<Spanned<String>, Table>, D::Error> {
    struct Groups;

    impl<'de> Visitor<'de> for Groups {
        type Value = BTreeMap<Spanned<String>, Table>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("the inventory's groups, such as [groups.web]. The groups of accounts go in `user_groups`")
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
            Deserialize::deserialize(MapAccessDeserializer::new(map))
        }
    }

    deserializer.deserialize_map(Groups)
}

pub(super) fn parse(text: &str) -> anyhow::Result<Watch> {
    let document = Document(text);
    let table: Table = document.parse_up_to(VERSION)?;
    let mut groups = BTreeMap::new();
    for (name, table) in &table.groups {
        if let Some(inner) = table.groups.keys().next() {
            return Err(document.error(
                inner.span(),
                "a group's lists hold no other groups. Write [groups.NAME] for each",
            ));
        }
        groups.insert(
            name.get_ref().clone(),
            (document.line_at(name.span()), lists(&document, table)?),
        );
    }
    let watch = Watch {
        everywhere: lists(&document, &table)?,
        groups,
    };
    let of_groups: usize = watch
        .groups
        .values()
        .map(|(_, lists)| lists.entries.len())
        .sum();
    ensure!(
        watch.everywhere.entries.len() + of_groups <= MAX_ENTRIES,
        "it has more than {MAX_ENTRIES} entries. Use globs, such as /etc/**"
    );
    Ok(watch)
}

fn lists(document: &Document<'_>, table: &Table) -> anyhow::Result<Lists> {
    let located = |key: &str, item: &Spanned<Value>, error: anyhow::Error| {
        document.error(
            item.span(),
            format!("{:.200} in `{key}`: {error:#}", item.get_ref().to_string()),
        )
    };
    let mut lists = Lists::default();
    for (list, items) in [
        (List::Files, &table.files),
        (List::Directories, &table.directories),
        (List::Setuid, &table.setuid),
        (List::Packages, &table.packages),
        (List::Services, &table.services),
        (List::Users, &table.users),
        (List::UserGroups, &table.user_groups),
        (List::Ports, &table.ports),
        (List::Sysctls, &table.sysctls),
        (List::Modules, &table.modules),
        (List::Mounts, &table.mounts),
    ] {
        for item in items {
            let entry =
                entry(list, item.get_ref()).map_err(|error| located(list.key(), item, error))?;
            lists.entries.push(entry);
        }
    }
    lists
        .entries
        .extend(table.firewall.then(|| Entry::new(List::Firewall, "*")));
    for (key, items, patterns) in [
        ("exclude", &table.exclude, &mut lists.exclude),
        ("severity.high", &table.severity.high, &mut lists.high),
    ] {
        for item in items {
            patterns.push(pattern(item.get_ref()).map_err(|error| located(key, item, error))?);
        }
    }
    Ok(lists)
}

fn text(value: &Value) -> anyhow::Result<&str> {
    let text = value.as_str().context("it is not a string")?;
    ensure!(text == text.trim(), "it starts or ends with white space");
    ensure!(!text.contains('\0'), "it holds a NUL");
    Ok(text)
}

fn entry(list: List, value: &Value) -> anyhow::Result<Entry> {
    let name = match (list, value) {
        (List::Files, Value::Table(table)) => return file_entry(table),
        (List::Files | List::Directories | List::Setuid, _) => {
            path(text(value)?, list != List::Files)?
        }
        (List::Mounts, _) => mount(text(value)?)?,
        (List::Ports, Value::Integer(number)) => port(&number.to_string())?,
        (List::Ports, _) => port(&text(value)?.to_lowercase())?,
        _ => name(list, text(value)?)?,
    };
    Ok(Entry::new(list, &name))
}

fn file_entry(table: &toml::Table) -> anyhow::Result<Entry> {
    let is_known = |key: &String| matches!(key.as_str(), "path" | "content" | "metadata-only");
    ensure!(table.keys().all(is_known), FILE_FORMS);
    let flag = |key: &str| {
        table
            .get(key)
            .map_or(Some(false), Value::as_bool)
            .context(FILE_FORMS)
    };
    let mut entry = Entry::new(
        List::Files,
        &path(text(table.get("path").context(FILE_FORMS)?)?, false)?,
    );
    entry.settings.keep_content = flag("content")?;
    entry.settings.metadata_only = flag("metadata-only")?;
    ensure!(
        !(entry.settings.keep_content && entry.settings.metadata_only),
        "it asks for the content, and for the metadata only. Keep one"
    );
    Ok(entry)
}

fn path(path: &str, may_be_directory: bool) -> anyhow::Result<String> {
    ensure!(path.starts_with('/'), "it is not an absolute path");
    ensure!(
        may_be_directory || !path.ends_with('/'),
        "it is a directory; for the files in it, end it in /*"
    );
    ensure!(
        !(path.contains('{') && path.contains(',')),
        "globs have no {{a,b}}; list each"
    );
    glob::Pattern::new(path).context("it is not a glob")?;
    let components = Vec::from_iter(path.split('/').filter(|component| !component.is_empty()));
    Ok(format!("/{}", components.join("/")))
}

fn mount(point: &str) -> anyhow::Result<String> {
    ensure!(
        point.starts_with(['/', '*']),
        "it is not an absolute path, or *"
    );
    Ok(match point.trim_end_matches('/') {
        "" => "/".to_owned(),
        trimmed => trimmed.to_owned(),
    })
}

/// `22` and `tcp/22` are short for any address.
fn port(text: &str) -> anyhow::Result<String> {
    let (protocol, rest) = text.split_once('/').unwrap_or(("*", text));
    let is_number = |text: &str| text.parse::<u16>().is_ok_and(|number| number != 0);
    let has_port = rest
        .rsplit_once(':')
        .is_some_and(|(_, port)| is_number(port) || port == "ephemeral");
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "*?.:[]".contains(c);
    match protocol {
        _ if text == "*" => Ok(text.to_owned()),
        "tcp" | "udp" | "*" if is_number(rest) => Ok(format!("{protocol}/*:{rest}")),
        "tcp" | "udp" | "*" if rest.chars().all(is_plain) && (has_port || is_name_glob(rest)) => {
            Ok(format!("{protocol}/{rest}"))
        }
        _ => bail!(r#"a port is like 22, "tcp/22", "udp/*" or "tcp/0.0.0.0:22""#),
    }
}

fn name(list: List, name: &str) -> anyhow::Result<String> {
    let punctuation = match list {
        List::Packages => ".+_:@-",
        List::Services => r":_.@\-",
        List::Sysctls => "._/-",
        List::Modules => "_-",
        _ => r"._@$\-",
    };
    let is_valid = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c) || "*?".contains(c));
    ensure!(
        is_valid && !name.is_empty() && !name.starts_with(['-', '/']) && !name.contains("//"),
        "a name has letters, digits, `{punctuation}`, and the wildcards * and ?"
    );
    Ok(match list {
        // As the kernel and sysctl take them.
        List::Modules => name.replace('-', "_"),
        List::Sysctls if !name.contains('.') => name.replace('/', "."),
        _ => name.to_owned(),
    })
}

/// A path, or a pattern of subjects.
fn pattern(value: &Value) -> anyhow::Result<String> {
    let text = text(value)?;
    if text.starts_with('/') {
        return path(text, true);
    }
    let mut classes = List::all().map(List::class).to_vec();
    classes.dedup();
    match text.split_once(':') {
        Some((class, name))
            if classes.contains(&class.to_lowercase().as_str()) && !name.trim().is_empty() =>
        {
            let pattern = format!("{}:{}", class.to_lowercase(), name.trim_start());
            pattern
                .parse::<SubjectPattern>()
                .map_err(anyhow::Error::msg)?;
            Ok(pattern)
        }
        _ => bail!(
            "it is no absolute path, and no subject such as file:*.bak. A subject starts with one of {}",
            classes.join(", ")
        ),
    }
}
