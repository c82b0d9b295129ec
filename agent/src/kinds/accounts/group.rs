//! `conn3x_group`: a group's id. Its members are not read.

use crate::kinds::shared::{Kind, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, accounts};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_group",
    attributes: &["gid", "name", "system"],
    reads: "Its gid",
    tested: Tested::Real("getent, set with the shadow tools"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    stored.require("gid", Stored::integer)?;
    let gid = accounts::ask_gid(facts, stored.account("name")?)?;
    Ok([("gid", gid.into())].into())
}
