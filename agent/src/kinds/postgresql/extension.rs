//! `conn3x_postgresql_extension`: an extension, its schema and its version.

use serde::Deserialize;

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored};
use crate::probe::{Facts, Read, sql};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_postgresql_extension",
    attributes: &[
        "cascade", "database", "in_sync", "name", "schema", "version",
    ],
    reads: "Whether it exists, its schema and its version",
    tested: super::TESTED,
    read,
    ..Kind::DEFAULT
};

const QUERY: &str = "SELECT nspname AS schema, extversion AS version \
    FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = $1";

#[derive(Deserialize)]
struct Extension {
    schema: String,
    version: String,
}

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.required("name")?;
    let mut findings = Findings::default();
    match sql::ask_postgres(facts, stored.required("database")?, QUERY, name)?.pop() {
        Some(Extension { schema, version }) => {
            findings.compare_if_set("schema", stored.argument("schema")?, &schema);
            findings.compare_if_set("version", stored.argument("version")?, &version);
        }
        None => findings.add("extension", name, NONE),
    }
    findings.conclude(stored)
}
