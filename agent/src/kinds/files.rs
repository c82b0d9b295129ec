//! Steps that manage whole files, directories and links.

mod acl;
mod archive;
mod directory;
mod directory_copy;
mod download;
mod fetch;
mod file;
mod file_capabilities;
mod git;
mod link;
mod pack;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[
    acl::KIND,
    archive::KIND,
    directory::KIND,
    directory_copy::KIND,
    download::KIND,
    fetch::KIND,
    file::KIND,
    file_capabilities::KIND,
    git::KIND,
    link::KIND,
    pack::KIND,
];
