//! `conn3x_directory`: its metadata and, with `recurse`, that of everything below.

mod tree;

use crate::kinds::shared::{Kind, Observed, Refreshed, Stored, Tested, symbolic_mode};
use crate::probe::audience::Source;
use crate::probe::files::{self, Entry};
use crate::probe::stat::FileType;
use crate::probe::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_directory",
    attributes: &[
        "changes_under",
        "group",
        "in_sync",
        "mode",
        "owner",
        "path",
        "recurse",
        "state",
    ],
    reads: "Mode, owner and group; with `recurse`, the number of entries below that differ",
    tested: Tested::Real("GNU coreutils and find, BusyBox"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.path()?;
    let is_absent = stored.is_absent()?;
    let directory = match files::entry_of_type(facts, path, FileType::Directory)? {
        directory if is_absent => return Ok([("in_sync", directory.is_none().into())].into()),
        None => return Ok(Refreshed::Gone),
        Some(directory) => directory,
    };
    let mut observed = Observed::default();
    observed.quote(Source::metadata(path));
    stored.observe_metadata(&directory.stat, &mut observed)?;
    if stored.flag("recurse")? == Some(true) {
        stored.require("changes_under", |stored, name| {
            stored.typed(name, "a count", |it| it.as_u64())
        })?;
        let count = changes_under(stored, facts, &directory)?;
        if count > 0 {
            // Nothing shows that every directory below is open to all.
            observed.quote(Source::Privileged);
        }
        observed.set("changes_under", count);
    }
    Ok(Refreshed::Present(observed))
}

fn changes_under(stored: Stored<'_>, facts: &Facts, directory: &Entry) -> Read<u64> {
    let owner = stored.text("owner")?;
    let group = stored.text("group")?;
    let mode = stored.text("mode")?;
    let would_change = |entries: &&tree::EntryGroup| {
        let file_type = FileType::of(entries.mode);
        // Conn3x leaves these alone: the file's other name could be anywhere.
        let is_foreign_hard_link = file_type == FileType::File
            && entries.links > 1
            && entries.owner != owner.unwrap_or(&directory.stat.owner);
        let wanted_mode = mode.and_then(|mode| symbolic_mode::apply(mode, entries.mode));
        !is_foreign_hard_link
            && (owner.is_some_and(|owner| owner != entries.owner)
                || group.is_some_and(|group| group != entries.group)
                || (file_type != FileType::Link
                    && wanted_mode.is_some_and(|it| it != entries.mode & 0o7777)))
    };
    let listing = tree::list(facts, directory)?;
    Ok(listing
        .iter()
        .filter(would_change)
        .map(|entries| u64::from(entries.count))
        .sum())
}
