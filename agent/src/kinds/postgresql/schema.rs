//! `conn3x_postgresql_schema`: a schema and its owner.

use serde::Deserialize;

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored};
use crate::probe::{Facts, Read, sql};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_postgresql_schema",
    attributes: &["database", "in_sync", "name", "owner"],
    reads: "Whether it exists, and its owner",
    tested: super::TESTED,
    read,
    ..Kind::DEFAULT
};

const QUERY: &str =
    "SELECT pg_get_userbyid(nspowner) AS owner FROM pg_namespace WHERE nspname = $1";

#[derive(Deserialize)]
struct Schema {
    owner: String,
}

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.required("name")?;
    let mut findings = Findings::default();
    match sql::ask_postgres(facts, stored.required("database")?, QUERY, name)?.pop() {
        Some(Schema { owner }) => {
            findings.compare_if_set("owner", stored.argument("owner")?, &owner)
        }
        None => findings.add("schema", name, NONE),
    }
    findings.conclude(stored)
}
