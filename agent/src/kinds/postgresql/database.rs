//! `conn3x_postgresql_database`: a database, its owner and its encoding.

use serde::Deserialize;

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored};
use crate::probe::sql::POSTGRES;
use crate::probe::{Facts, Read, sql};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_postgresql_database",
    attributes: &["encoding", "in_sync", "name", "owner"],
    reads: "Whether it exists, its owner and its encoding",
    tested: super::TESTED,
    read,
    ..Kind::DEFAULT
};

const QUERY: &str = "SELECT pg_get_userbyid(datdba) AS owner, pg_encoding_to_char(encoding) AS encoding \
    FROM pg_database WHERE datname = $1";

#[derive(Deserialize)]
struct Database {
    owner: String,
    encoding: String,
}

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.required("name")?;
    let mut findings = Findings::default();
    let Some(Database { owner, encoding }) = sql::ask_postgres(facts, POSTGRES, QUERY, name)?.pop()
    else {
        findings.add("database", name, NONE);
        return findings.conclude(stored);
    };
    findings.compare_if_set("owner", stored.argument("owner")?, &owner);
    let wanted = stored
        .argument("encoding")?
        .filter(|wanted| normalise(wanted) != normalise(&encoding));
    findings.compare_if_set("encoding", wanted, &encoding);
    findings.conclude(stored)
}

fn normalise(encoding: &str) -> String {
    encoding.to_lowercase().replace('-', "")
}
