//! `conn3x_file`, which templates are stored as too: plain, write-only, copied or absent.

use crate::kinds::shared::{Kind, Observed, Refreshed, Stored, Tested, as_stored, sha256};
use crate::probe::audience::Source;
use crate::probe::files::{self, File, Found, Want};
use crate::probe::{Facts, Read, Stop};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_file",
    attributes: &[
        "backup",
        "backup_file",
        "backup_keep",
        "confirm_after",
        "content",
        "content_hmac",
        "group",
        "in_sync",
        "mode",
        "owner",
        "path",
        "reload",
        "sha256",
        "source_path",
        "source_sha256",
        "state",
        "validate",
    ],
    reads: "Hash and content, or the HMAC if write-only, or the hashes of a copy and its source; mode, owner and group. Templates are stored as files",
    tested: Tested::Real("GNU coreutils, BusyBox"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.path()?;
    if stored.is_absent()? {
        let is_missing = files::file_or_nothing(facts, path, Want::Metadata)?.is_none();
        return Ok([("in_sync", is_missing.into())].into());
    }

    let mut observed = Observed::default();
    let file = match (
        stored.optional_path("source_path")?,
        stored.text("content_hmac")?,
    ) {
        (Some(source), _) => read_copy(stored, facts, source, &mut observed)?,
        (None, Some(hmac)) => read_write_only(stored, facts, hmac, &mut observed)?,
        (None, None) => read_plain(stored, facts, &mut observed)?,
    };
    let Some(file) = file else {
        return Ok(Refreshed::Gone);
    };
    observed.quote(Source::metadata(path));
    stored.observe_metadata(&file.entry.stat, &mut observed)?;
    Ok(Refreshed::Present(observed))
}

fn read_plain(stored: Stored<'_>, facts: &Facts, observed: &mut Observed) -> Read<Option<File>> {
    let content = stored.text("content")?;
    let stored_hash = stored.text("sha256")?;
    let expected = stored_hash
        .map(str::to_owned)
        .or_else(|| Some(sha256(content?.as_bytes())));
    let expected =
        expected.ok_or_else(|| Stop::malformed("it has neither `content` nor `sha256`"))?;
    let Some(file) = files::file_or_nothing(facts, stored.path()?, Want::Hash)? else {
        return Ok(None);
    };
    let mut hash = file.hash(facts)?;
    if hash == expected {
        return Ok(Some(file));
    }

    if content.is_some() {
        let is_returned =
            (facts.returns_sensitive || !stored.is_sensitive("content")) && !facts.hashes_only;
        let fetched = if is_returned {
            file.content_to_show(facts)?
        } else {
            None
        };
        match fetched {
            Some(bytes) => {
                // The file may have changed again since it was hashed.
                hash = sha256(bytes);
                if hash != expected {
                    observe_content(stored, bytes, observed)?;
                }
            }
            None => observed.set_differing("content"),
        }
    }
    if hash != expected {
        observed.quote(stored.content_source(stored.path()?));
        observed.hashes.insert("content", hash.clone());
        observed.hashes.insert("sha256", hash.clone());
    }
    if stored_hash.is_some() {
        observed.set("sha256", hash);
    }
    Ok(Some(file))
}

/// For content that differs. Its stored form is lossy, so only `sha256` tells all contents apart.
fn observe_content(stored: Stored<'_>, bytes: &[u8], observed: &mut Observed) -> Read<()> {
    if stored.has("sha256") {
        observed.set("content", as_stored(bytes));
    } else if stored.text("content")? == Some(&as_stored(bytes)) {
        observed.set_differing("content");
    } else {
        stored.observe_text("content", bytes, observed);
    }
    Ok(())
}

fn read_write_only(
    stored: Stored<'_>,
    facts: &Facts,
    hmac: &str,
    observed: &mut Observed,
) -> Read<Option<File>> {
    let path = stored.path()?;
    let key = facts.hmac_key_of(hmac);
    // A missing file is gone whatever the key, and without the key no secret is fetched.
    let want = if key.is_ok() {
        Want::Content
    } else {
        Want::Metadata
    };
    let Some(file) = files::file_or_nothing(facts, path, want)? else {
        return Ok(None);
    };
    let key = key?;
    let content = file.whole_content(facts)?;
    let found = key.sign(path, content);
    if found != hmac {
        observed.quote(Source::Privileged);
    }
    observed.set("content_hmac", found);
    observed.warning.clone_from(&key.warning);
    Ok(Some(file))
}

fn read_copy(
    stored: Stored<'_>,
    facts: &Facts,
    source: &str,
    observed: &mut Observed,
) -> Read<Option<File>> {
    stored.require("sha256", Stored::text)?;
    let source_hash = files::file(facts, source, Want::Hash).and_then(|found| match found {
        Found::File(source) => source.hash(facts).map(Some),
        Found::Nothing | Found::DanglingLink => Ok(None),
    });
    let copy = files::file_or_nothing(facts, stored.path()?, Want::Hash);
    let copy_hash = copy
        .as_ref()
        .ok()
        .and_then(Option::as_ref)
        .map(|copy| copy.hash(facts));
    for (attribute, path, hash) in [
        ("source_sha256", source, source_hash?),
        ("sha256", stored.path()?, copy_hash.transpose()?),
    ] {
        if hash.is_some() && hash.as_deref() != stored.text(attribute)? {
            observed.quote(Source::content(path));
        }
        observed.set(attribute, hash);
    }
    copy
}
