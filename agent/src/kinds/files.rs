//! Steps that manage whole files, directories and links.

mod archive;
mod directory;
mod download;
mod file;
mod git;
mod link;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[
    archive::KIND,
    directory::KIND,
    download::KIND,
    file::KIND,
    git::KIND,
    link::KIND,
];
