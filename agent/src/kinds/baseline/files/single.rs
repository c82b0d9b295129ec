//! One path by itself, with a probe for each question, so that what hangs or fails costs no other path its answer.

use muster_proto::Attributes;
use serde_json::Value;

use super::description::{Description, Inode};
use crate::kinds::shared::sha256;
use crate::probe::content::PathCheck;
use crate::probe::files::{self, File, Want};
use crate::probe::script::Script;
use crate::probe::stat::{self, FileType, Stat};
use crate::probe::{Facts, Probe, Read, Stop, Tool, command, xattrs};

/// A larger file gets a command of its own, with the fastest tool and at low priority.
const LARGE_BYTES: u64 = 16 << 20;

const HASH_LARGE: &str = r#"
give_way
regular "$file" && { openssl dgst -sha256 -r <"$file" 2>/dev/null || sha256sum <"$file"; })"#;

/// None if there is nothing at `path`. `user` is who listed it.
pub(super) fn describe(
    facts: &Facts,
    user: Option<&str>,
    path: &[u8],
    hashes: bool,
) -> Read<Option<Attributes>> {
    let Some(own) = stat::ask(facts, user, path)? else {
        return Ok(None);
    };
    let is_link = own.file_type() == FileType::Link;
    let target = is_link
        .then(|| stat::link_target(facts, user, path, &own))
        .transpose()?;
    let reached = if is_link {
        let found = files::anything(facts, path, Want::Metadata)?;
        found.and_then(|(entry, target)| Some((entry.user, entry.path, target?)))
    } else {
        Some((user.map(str::to_owned), path.to_vec(), own.clone()))
    };
    let mut description = Description {
        own: Inode::from(&own),
        sha256: None,
        target,
        followed: None,
    };
    let Some((reader, open_by, stat)) = reached else {
        let extended = xattrs::ask(facts, user, b"/")?.map(|_| Vec::new());
        return Ok(Some(description.fields(extended)));
    };
    let extended = xattrs::ask(facts, reader.as_deref(), &open_by);
    if hashes && stat.file_type() == FileType::File {
        let doubts = vec![
            stat::probe(user, path),
            stat::probe(reader.as_deref(), &open_by),
        ];
        description.sha256 = Some(hash(facts, reader.as_deref(), &open_by, &stat, doubts)?);
    }
    description.followed = is_link.then(|| Inode::from(&stat));
    Ok(Some(description.fields(extended?)))
}

/// `doubts` are asked again if the file turns out to have changed.
fn hash(
    facts: &Facts,
    user: Option<&str>,
    path: &[u8],
    stat: &Stat,
    mut doubts: Vec<Probe>,
) -> Read<String> {
    let label = String::from_utf8_lossy(path);
    if stat.size > LARGE_BYTES {
        let code = Script::default()
            .code("(file=")
            .quoted(path)
            .code(HASH_LARGE)
            .finish();
        let probe = command::probe(user, code);
        facts.ask_about(&label, &probe)?;
        if let (0, output) = command::answer(facts, &probe)?
            && let Some(hash) = output
                .get(..64)
                .filter(|it| it.iter().all(u8::is_ascii_hexdigit))
        {
            return Ok(String::from_utf8_lossy(hash).into());
        }
    }
    let probe = Probe::new(Tool::Hash(PathCheck::Done), path).by(user);
    match facts.ask_about(&label, &probe)? {
        Ok(hash) => Ok(String::from_utf8_lossy(hash).into()),
        Err(reason) => {
            if stat::has_changed(reason) {
                doubts.push(probe.clone());
                facts.reread(&probe, doubts)?;
            }
            Err(facts.unreadable(&probe, reason))
        }
    }
}

/// Whether what the listing says of a link needs a closer look. It shows one whose target it could not reach as
/// dangling. And it follows root's links as root, so where one leads through a directory that a user controls, a hash
/// that is new must be read again with that user's rights.
pub(super) fn is_in_doubt(
    facts: &Facts,
    path: &[u8],
    fields: &Attributes,
    stored: &Value,
) -> Read<bool> {
    if !fields.contains_key("target") {
        return Ok(false);
    }
    if !fields.contains_key("target_type") {
        return Ok(stored["target"] != fields["target"] || stored.get("target_type").is_some());
    }
    if fields
        .get("sha256")
        .is_none_or(|hash| *hash == stored["sha256"])
    {
        return Ok(false);
    }
    let found = files::anything(facts, path, Want::Metadata)?;
    Ok(found.is_none_or(|(entry, _)| entry.user.is_some()))
}

/// The hash decides. Content is fetched when that differs, and kept if it is text. None if the file has gone since.
pub(super) fn with_content(
    facts: &Facts,
    path: &[u8],
    mut fields: Attributes,
    stored: &Value,
) -> Read<Option<Attributes>> {
    let is_known = |fields: &Attributes| {
        fields.get("sha256") == stored.get("sha256")
            && (stored["content"].is_string() || !facts.is_recording)
    };
    let mut content = None;
    if fields.contains_key("sha256") && !is_known(&fields) && !facts.hashes_only {
        let file = match files::anything(facts, path, Want::Metadata) {
            Ok(None) => return Ok(None),
            Ok(Some((entry, target))) => target.and_then(|target| File::new(entry, &target)),
            Err(Stop::Waiting) => return Err(Stop::Waiting),
            // That only costs the diff.
            Err(Stop::Unread(_)) => None,
        };
        if let Some(fetched) = file
            .map(|it| it.content_to_show(facts))
            .transpose()?
            .flatten()
        {
            // The file may have been replaced since it was hashed.
            fields.insert("sha256".into(), sha256(fetched).into());
            content = std::str::from_utf8(fetched).ok();
        }
    }
    if is_known(&fields) {
        content = stored["content"].as_str();
    }
    fields.extend(content.map(|text| ("content".to_owned(), text.into())));
    Ok(Some(fields))
}
