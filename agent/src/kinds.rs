//! Step kinds. Each is a pure function from stored attributes and facts to refreshed attributes.
//!
//! A new kind is one module in the folder of its family, and one entry in that family's `KINDS`.

mod accounts;
mod actions;
mod baseline;
mod commands;
mod containers;
mod edits;
mod files;
mod firewalls;
mod packages;
mod selinux;
mod system;

#[cfg(test)]
mod manual;
mod readable;
mod shared;

pub(crate) use readable::Readable;

fn all() -> impl Iterator<Item = &'static shared::Kind> {
    [
        accounts::KINDS,
        actions::KINDS,
        baseline::KINDS,
        commands::KINDS,
        containers::KINDS,
        edits::KINDS,
        files::KINDS,
        firewalls::KINDS,
        packages::KINDS,
        selinux::KINDS,
        system::KINDS,
    ]
    .into_iter()
    .flatten()
}
