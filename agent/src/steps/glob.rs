//! `muster_glob`, which baselines hold: everything that matches a pattern, so also what is new.

mod search;

use serde_json::{Map, Value, json};

use super::file::sha256;
use super::stored::Stored;
use super::{Kind, Refreshed, Tested};
use crate::probe::stat::{self, FileType};
use crate::reader::files::{self, File, Want};
use crate::reader::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "muster_glob",
    attributes: &["entries", "keep_content", "pattern"],
    reads: "Every path that matches `pattern`: its type, mode, owner, group, link target and hash",
    tested: Tested::Real("dash and GNU coreutils, BusyBox"),
    read,
    ..Kind::PLAIN
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let pattern = stored.required_path("pattern")?;
    stored.require("entries", |stored, name| stored.typed(name, "a map", |it| it.is_object().then_some(())))?;
    let before = stored.typed("entries", "a map", Value::as_object)?;
    let keeps_content = stored.is_on("keep_content")?;
    let describe = |path: String| {
        let Some(mut entry) = describe(facts, &path, pattern.ends_with('/'))? else {
            return Ok(None);
        };
        if keeps_content {
            entry.add_content(facts, before.and_then(|entries| entries.get(&path)))?;
        }
        Ok(Some((path, entry.fields)))
    };
    let entries = every(search::candidates(facts, pattern)?.into_iter().map(describe))?;
    Ok([("entries", Map::from_iter(entries.into_iter().flatten()).into())].into())
}

/// Unlike collecting into a `Result`, it goes on past `Waiting`, so that one round answers all.
fn every<T>(reads: impl Iterator<Item = Read<T>>) -> Read<Vec<T>> {
    Vec::from_iter(reads).into_iter().collect()
}

struct Entry {
    fields: Value,
    file: Option<File>,
}

fn describe(facts: &Facts, path: &str, directories_only: bool) -> Read<Option<Entry>> {
    let want = if directories_only { Want::Metadata } else { Want::Hash };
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
    /// The hash decides. Content is fetched when that differs, and kept if it is text with that hash.
    fn add_content(&mut self, facts: &Facts, before: Option<&Value>) -> Read<()> {
        let content = match (&self.file, before.filter(|before| before["sha256"] == self.fields["sha256"])) {
            (_, Some(before)) => before["content"].as_str(),
            (Some(file), None) if !facts.hashes_only => {
                let content = file.content_to_show(facts)?.filter(|it| self.fields["sha256"] == sha256(it));
                content.and_then(|content| std::str::from_utf8(content).ok())
            }
            _ => None,
        };
        if let Some(content) = content {
            self.fields["content"] = content.into();
        }
        Ok(())
    }
}
