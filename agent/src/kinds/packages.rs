//! Packages, their sources and their settings.

mod debconf;
mod flatpak;
mod language;
mod npm;
mod package;
mod package_hold;
mod package_sources;
mod pip;
mod repository;
mod snap;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[
    debconf::KIND,
    flatpak::KIND,
    npm::KIND,
    package::KIND,
    package_hold::KIND,
    package_sources::KIND,
    pip::KIND,
    repository::KIND,
    snap::KIND,
];
