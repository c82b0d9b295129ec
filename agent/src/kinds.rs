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
mod mysql;
mod packages;
mod postgresql;
mod scheduling;
mod selinux;
mod ssh_files;
mod storage;
mod system;
mod tls;

#[cfg(test)]
mod manual;
mod readable;
mod shared;

pub(crate) use readable::Readable;

/// Those of Conn3x, without `conn3x_`.
#[cfg(test)]
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    all().filter_map(|kind| kind.name.strip_prefix("conn3x_"))
}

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
        mysql::KINDS,
        packages::KINDS,
        postgresql::KINDS,
        scheduling::KINDS,
        selinux::KINDS,
        ssh_files::KINDS,
        storage::KINDS,
        system::KINDS,
        tls::KINDS,
    ]
    .into_iter()
    .flatten()
}
