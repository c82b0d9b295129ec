//! `muster_glob`, which baselines hold: everything that matches a pattern, so also what is new.

mod gaps;
mod search;

use serde_json::{Map, Value, json};

use crate::kinds::shared::{Kind, Observed, Refreshed, Stored, Tested, sha256};
use crate::probe::audience::{READ_BY_ALL, Source};
use crate::probe::files::{self, File, Want};
use crate::probe::stat::{self, FileType};
use crate::probe::{Facts, Read};
use gaps::Gaps;

pub(super) const KIND: Kind = Kind {
    name: "muster_glob",
    attributes: &["entries", "keep_content", "pattern"],
    reads: "Every path that matches `pattern`: its type, mode, owner, group, link target and hash",
    tested: Tested::Real("dash and GNU coreutils, BusyBox"),
    read,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let pattern = stored.required_path("pattern")?;
    stored.require("entries", |stored, name| {
        stored.typed(name, "a map", |it| it.is_object().then_some(()))
    })?;
    let no_entries = Map::new();
    let before = stored
        .typed("entries", "a map", Value::as_object)?
        .unwrap_or(&no_entries);
    let keeps_content = stored.is_on("keep_content")?;
    let describe = |path: &str| {
        let Some(mut entry) = describe(facts, path, pattern.ends_with('/'))? else {
            return Ok(None);
        };
        if keeps_content {
            entry.add_content(facts, before.get(path))?;
        }
        Ok(Some(entry.fields))
    };

    let mut gaps = Gaps::default();
    let candidates = search::candidates(facts, pattern, before, &mut gaps)?;
    let described = gaps.read_each(&candidates, describe)?;
    let found = described
        .into_iter()
        .filter_map(|(path, fields)| Some((path.to_owned(), fields?)));
    let kept = before.iter().filter(|(path, _)| gaps.covers(path));
    let mut entries = Map::from_iter(kept.map(|(path, fields)| (path.clone(), fields.clone())));
    // A directory that cannot be listed still shows its own mode and owner.
    entries.extend(found.filter(|(path, _)| !gaps.is_below_one(path)));

    let mut observed = Observed {
        unread_elements: gaps.into_elements(),
        ..Observed::default()
    };
    let gone = before.keys().filter(|path| !entries.contains_key(*path));
    for path in entries.keys().chain(gone) {
        let (old, new) = (before.get(path), entries.get(path));
        if old != new {
            let source = source(path, old, new);
            observed.element_sources.push((path.clone(), source));
        }
    }
    if stored.is_sensitive("entries") {
        observed
            .hashes
            .insert("entries", hash_without_content(&entries));
    }
    observed.set("entries", entries);
    Ok(Refreshed::Present(observed))
}

/// A changed match quotes what it held as well as what it holds.
fn source(path: &str, old: Option<&Value>, new: Option<&Value>) -> Source {
    let has_content = |fields: &&Value| fields.get("sha256").is_some();
    let was_readable = |fields: &Value| {
        let mode = u32::from_str_radix(fields["mode"].as_str().unwrap_or_default(), 8);
        match fields["type"].as_str() {
            Some("file") => mode.is_ok_and(|mode| mode & READ_BY_ALL == READ_BY_ALL),
            // A link's entry lacks its target's mode, so only the same target can vouch for it.
            _ => new
                .filter(has_content)
                .is_some_and(|new| new["target"] == fields["target"]),
        }
    };
    match (old.filter(has_content), new.filter(has_content)) {
        (Some(old), _) if !was_readable(old) => Source::Privileged,
        (_, Some(_)) => Source::content(path),
        (_, None) => Source::metadata(path),
    }
}

/// Whether content is fetched depends on the agent, and each entry has its hash.
fn hash_without_content(entries: &Map<String, Value>) -> String {
    let mut entries = entries.clone();
    for fields in entries.values_mut().filter_map(Value::as_object_mut) {
        fields.remove("content");
    }
    let mut entries = Value::from(entries);
    entries.sort_all_objects();
    sha256(entries.to_string().as_bytes())
}

struct Entry {
    fields: Value,
    file: Option<File>,
}

fn describe(facts: &Facts, path: &str, directories_only: bool) -> Read<Option<Entry>> {
    let want = if directories_only {
        Want::Metadata
    } else {
        Want::Hash
    };
    let Some((entry, target)) = files::anything(facts, path, want)? else {
        return Ok(None);
    };
    let stat = &entry.stat;
    let name = match stat.file_type() {
        FileType::Directory => "directory",
        _ if directories_only => return Ok(None),
        FileType::File => "file",
        FileType::Link => "link",
        FileType::Special => "special",
    };
    let mode = format!("{:04o}", stat.permissions());
    let mut fields = json!({"type": name, "mode": mode, "owner": stat.owner, "group": stat.group});
    if stat.file_type() == FileType::Link {
        let target = stat::link_target(facts, entry.user.as_deref(), path.as_bytes(), stat)?;
        fields["target"] = String::from_utf8_lossy(&target).into();
    }
    let file = target.and_then(|target| File::new(entry, &target));
    if let Some(file) = &file {
        fields["sha256"] = file.hash(facts)?.into();
    }
    Ok(Some(Entry { fields, file }))
}

impl Entry {
    /// The hash decides. Content is fetched when that differs, and kept if it is text.
    fn add_content(&mut self, facts: &Facts, before: Option<&Value>) -> Read<()> {
        let if_unchanged =
            |fields: &Value| before.filter(|before| before["sha256"] == fields["sha256"]);
        let mut fetched = None;
        if let Some(file) = &self.file
            && if_unchanged(&self.fields).is_none()
            && !facts.hashes_only
            && let Some(content) = file.content_to_show(facts)?
        {
            // The file may have been replaced since it was hashed.
            self.fields["sha256"] = sha256(content).into();
            fetched = std::str::from_utf8(content).ok();
        }
        let content = match if_unchanged(&self.fields) {
            Some(before) => before["content"].as_str(),
            None => fetched,
        };
        if let Some(content) = content {
            self.fields["content"] = content.into();
        }
        Ok(())
    }
}
