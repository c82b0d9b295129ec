//! What a role has been granted itself, and not through PUBLIC or another role.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::kinds::shared::{Findings, NONE, Stored, listed};
use crate::probe::sql::POSTGRES;
use crate::probe::{Facts, Read, Stop, sql};

const DATABASES: &str = "SELECT datname AS name, datdba = r.oid AS is_owned, \
      ARRAY(SELECT DISTINCT privilege_type FROM aclexplode(datacl) WHERE grantee = r.oid) AS privileges \
    FROM pg_database, pg_roles r WHERE rolname = $1 AND datallowconn ORDER BY 1";

/// Tables with the same privileges are one row, so that the answer does not grow with their number.
const SCHEMAS: &str = "SELECT nspname AS name, nspowner = r.oid AS is_owned, pg_get_userbyid(nspowner) AS owner, \
      ARRAY(SELECT DISTINCT privilege_type FROM aclexplode(nspacl) WHERE grantee = r.oid) AS privileges, \
      ARRAY(SELECT jsonb_build_object('privileges', privileges, 'first', min(relname::text), 'count', count(*)) FROM (\
        SELECT relname, ARRAY(SELECT DISTINCT privilege_type FROM aclexplode(relacl) WHERE grantee = r.oid ORDER BY 1) AS privileges \
        FROM pg_class WHERE relnamespace = n.oid AND relowner <> r.oid AND relkind IN ('r', 'p', 'v', 'm', 'f')\
      ) tables GROUP BY privileges ORDER BY privileges) AS tables, \
      (SELECT coalesce(jsonb_object_agg(pg_get_userbyid(defaclrole), \
        ARRAY(SELECT DISTINCT privilege_type FROM aclexplode(defaclacl) WHERE grantee = r.oid)), '{}') \
        FROM pg_default_acl WHERE defaclnamespace = n.oid AND defaclobjtype = 'r') AS defaults \
    FROM pg_namespace n, pg_roles r \
    WHERE rolname = $1 AND nspname <> 'information_schema' AND nspname !~ '^pg_' ORDER BY 1";

type Grants<'a> = BTreeMap<&'a str, Vec<&'a str>>;

#[derive(Deserialize)]
struct Database {
    name: String,
    is_owned: bool,
    privileges: Vec<String>,
}

#[derive(Deserialize)]
struct Schema {
    name: String,
    is_owned: bool,
    owner: String,
    privileges: Vec<String>,
    tables: Vec<Tables>,
    /// By the role whose new tables get them.
    defaults: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
struct Tables {
    privileges: Vec<String>,
    first: String,
    count: u64,
}

pub(super) fn compare(
    stored: Stored<'_>,
    facts: &Facts,
    role: &str,
    findings: &mut Findings,
) -> Read<()> {
    let on_schemas = stored.sets("schema_grants")?.unwrap_or_default();
    let on_tables = stored.sets("table_grants")?.unwrap_or_default();
    let creators = BTreeMap::from_iter(stored.map("tables_created_by")?);
    let mut unseen = BTreeSet::from_iter(on_schemas.keys().chain(on_tables.keys()).copied());
    let databases = BTreeSet::from_iter(
        unseen
            .iter()
            .map(|key| key.split('.').next().unwrap_or(key)),
    );
    if databases
        .iter()
        .any(|name| name.is_empty() || name.contains('\0'))
    {
        return Err(Stop::malformed(
            "a grant's key is not of the form database.schema",
        ));
    }
    let schemas = Vec::from_iter(
        databases
            .iter()
            .map(|database| sql::ask_postgres::<Schema>(facts, database, SCHEMAS, role)),
    );
    if let Some(wanted) = stored.sets("database_grants")? {
        compare_databases(
            wanted,
            sql::ask_postgres(facts, POSTGRES, DATABASES, role)?,
            findings,
        )?;
    }
    for (database, schemas) in databases.into_iter().zip(schemas) {
        for schema in schemas? {
            let key = format!("{database}.{}", schema.name);
            let is_listed = unseen.remove(key.as_str());
            match (schema.is_owned, is_listed) {
                (true, true) => return Err(owned("schema", &key)),
                (true, false) => continue,
                (false, _) => {}
            }
            findings.compare_sets(
                &format!("on schema {key}"),
                of(&on_schemas, &key),
                &schema.privileges,
            );
            let creator = creators.get(key.as_str()).copied().unwrap_or(&schema.owner);
            compare_tables(&key, &schema, creator, of(&on_tables, &key), findings);
        }
    }
    for key in unseen {
        findings.add("schema", key, NONE);
    }
    Ok(())
}

fn compare_databases(
    mut wanted: Grants<'_>,
    databases: Vec<Database>,
    findings: &mut Findings,
) -> Read<()> {
    for Database {
        name,
        is_owned,
        privileges,
    } in databases
    {
        let listed = wanted.remove(name.as_str());
        if is_owned && listed.is_some() {
            return Err(owned("database", &name));
        }
        findings.compare_sets(
            &format!("on database {name}"),
            listed.unwrap_or_default(),
            privileges,
        );
    }
    for (name, _) in wanted
        .iter()
        .filter(|(_, privileges)| !privileges.is_empty())
    {
        findings.add("database", name, NONE);
    }
    Ok(())
}

fn compare_tables(
    key: &str,
    schema: &Schema,
    creator: &str,
    wanted: &[&str],
    findings: &mut Findings,
) {
    let expected = listed(wanted);
    for Tables {
        privileges,
        first,
        count,
    } in &schema.tables
    {
        let found = listed(privileges);
        if found != expected {
            let others = if *count > 1 {
                format!(" and {} more", count - 1)
            } else {
                String::new()
            };
            findings.push(
                &format!("on table {key}.{first}{others}"),
                &expected,
                &found,
                *count > 1,
            );
        }
    }
    let label = |creator: &str| format!("on new tables of {creator} in {key}");
    findings.compare_sets(
        &label(creator),
        wanted,
        schema.defaults.get(creator).into_iter().flatten(),
    );
    for (other, privileges) in schema
        .defaults
        .iter()
        .filter(|(other, _)| *other != creator)
    {
        findings.compare(&label(other), NONE, listed(privileges).as_str());
    }
}

fn of<'a>(grants: &'a Grants<'a>, key: &str) -> &'a [&'a str] {
    grants.get(key).map_or(&[], Vec::as_slice)
}

fn owned(class: &str, name: &str) -> Stop {
    Stop::failed(format!(
        "the role owns the {class} {name}, on which the step sets its grants"
    ))
}
