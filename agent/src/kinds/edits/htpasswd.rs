//! `conn3x_htpasswd`: whether a password file has a user. The password is not checked.

use crate::kinds::shared::edit::MissingFile;
use crate::kinds::shared::{Kind, Refreshed, Stored, Tested, edit};
use crate::probe::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_htpasswd",
    attributes: &["name", "password_hmac"],
    shared_attributes: edit::ATTRIBUTES,
    reads: "Whether it has a line for the user; not the password",
    tested: Tested::Real("files from htpasswd"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.required("name")?;
    edit::read(stored, facts, MissingFile::IsDrift, |text, findings| {
        let mut users = edit::lines(text).filter_map(|line| Some(line.split_once(':')?.0));
        findings.compare("user", name, users.find(|user| *user == name));
        Ok(())
    })
}
