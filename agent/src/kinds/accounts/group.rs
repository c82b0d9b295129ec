//! `conn3x_group`: a group's id. Its members are not read.

use crate::kinds::shared::{Kind, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, accounts};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_group",
    attributes: &["gid", "name", "system"],
    reads: "Its gid",
    tested: Tested::Real("getent, set with the shadow tools"),
    read,
    ..Kind::PLAIN
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    stored.require("gid", Stored::integer)?;
    Ok([(
        "gid",
        accounts::ask_gid(facts, stored.account("name")?)?.into(),
    )]
    .into())
}
