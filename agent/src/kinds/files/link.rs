//! `conn3x_link`: a symbolic link and its target.

use crate::kinds::shared::{Kind, Observed, Refreshed, Stored, Tested};
use crate::probe::audience::Source;
use crate::probe::stat::{self, FileType};
use crate::probe::{Facts, Read, files};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_link",
    attributes: &["in_sync", "path", "state", "target"],
    reads: "Its target",
    tested: Tested::Real("GNU coreutils, BusyBox"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.path()?;
    let is_absent = stored.is_absent()?;
    if !is_absent {
        stored.require("target", Stored::text)?;
    }
    match files::entry_of_type(facts, path, FileType::Link)? {
        link if is_absent => Ok([("in_sync", link.is_none().into())].into()),
        None => Ok(Refreshed::Gone),
        Some(link) => {
            let target =
                stat::link_target(facts, link.user.as_deref(), path.as_bytes(), &link.stat)?;
            let mut observed = Observed::default();
            observed.quote(Source::metadata(path));
            stored.observe_text("target", &target, &mut observed);
            Ok(Refreshed::Present(observed))
        }
    }
}
