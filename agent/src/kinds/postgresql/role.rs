//! `conn3x_postgresql_role`: a role, what it may do, and what it has been granted. Its password is not read.

mod grants;

use serde::Deserialize;

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored};
use crate::probe::sql::POSTGRES;
use crate::probe::{Facts, Read, sql};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_postgresql_role",
    attributes: &[
        "attributes",
        "database_grants",
        "in_sync",
        "login",
        "name",
        "password_hmac",
        "schema_grants",
        "table_grants",
        "tables_created_by",
    ],
    reads: "Whether it exists and may log in; its attributes; its grants on databases, schemas and tables, and default ones",
    tested: super::TESTED,
    read,
    ..Kind::DEFAULT
};

const QUERY: &str = "SELECT rolcanlogin AS login, array_remove(ARRAY[\
      CASE WHEN rolsuper THEN 'SUPERUSER' END, CASE WHEN rolcreatedb THEN 'CREATEDB' END, \
      CASE WHEN rolcreaterole THEN 'CREATEROLE' END, CASE WHEN rolreplication THEN 'REPLICATION' END, \
      CASE WHEN rolbypassrls THEN 'BYPASSRLS' END], NULL) AS attributes \
    FROM pg_roles WHERE rolname = $1";

#[derive(Deserialize)]
struct Role {
    login: bool,
    attributes: Vec<String>,
}

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.required("name")?;
    // A first try, so that its queries join the round.
    _ = grants::compare(stored, facts, name, &mut Findings::default());

    let mut findings = Findings::default();
    let Some(role) = sql::ask_postgres::<Role>(facts, POSTGRES, QUERY, name)?.pop() else {
        findings.add("role", name, NONE);
        return findings.conclude(stored);
    };
    findings.compare_flag(
        "login",
        ["allowed", "not allowed"],
        stored.flag("login")? != Some(false),
        role.login,
    );
    if stored.has("attributes") {
        findings.compare_sets("attributes", stored.list("attributes")?, role.attributes);
    }
    findings.compare_further("grants", |findings| {
        grants::compare(stored, facts, name, findings)
    })?;
    findings.conclude(stored)
}
