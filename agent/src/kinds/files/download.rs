//! `conn3x_download`: the hash of what was downloaded. The URL is not contacted.

use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::probe::files::{self, Want};
use crate::probe::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_download",
    attributes: &[
        "dest",
        "group",
        "headers",
        "in_sync",
        "mode",
        "netrc_file",
        "owner",
        "sha256",
        "url",
    ],
    reads: "The hash of `dest`; not its mode or owner, nor the URL",
    tested: Tested::Real("GNU coreutils, BusyBox"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.required_path("dest")?;
    let expected = stored.required("sha256")?;
    let mut findings = Findings::default();
    match files::file_or_other(facts, path, Want::Hash)? {
        Ok(file) => {
            let hash = file.hash(facts)?;
            findings.compare("sha256", &expected.to_ascii_lowercase(), hash.as_str());
            findings.are_from(path);
        }
        Err(other) => findings.wrong_type(path, "a file", other),
    }
    findings.conclude(stored)
}
