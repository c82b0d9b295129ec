//! `conn3x_fetch`: a file on the host, against the copy that Conn3x fetched.

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::probe::files::Want;
use crate::probe::{Facts, Read, Stop, files};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_fetch",
    attributes: &[
        "dest",
        "earlier_revisions",
        "fail_on_missing",
        "in_sync",
        "src",
    ],
    reads: "The hash of `src`, and that of `dest` on the agent's machine",
    tested: Tested::Real("GNU coreutils"),
    read,
    fetched_copy: Some("dest"),
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let source = stored.required_path("src")?;
    let dest = stored.required("dest")?;
    let mut findings = Findings::default();
    match files::file_or_other(facts, source, Want::Hash)? {
        Err(None) if stored.flag("fail_on_missing")? == Some(false) => {}
        Err(other) => findings.wrong_type(source, "a file", other),
        Ok(file) => {
            let hash = file.hash(facts)?;
            let copy = facts
                .fetched
                .get(dest)
                .ok_or_else(|| Stop::failed("the copy was not read"))?;
            match copy.clone().map_err(Stop::Unread)? {
                Some(fetched) => findings.compare("sha256", &fetched, hash.as_str()),
                None => findings.add("fetched copy", dest, NONE),
            }
        }
    }
    findings.conclude(stored)
}
