//! `conn3x_mysql_database`: a database and its defaults.

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored};
use crate::probe::{Facts, Read, sql};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_mysql_database",
    attributes: &["charset", "collation", "in_sync", "name"],
    reads: "Whether it exists, its character set and its collation",
    tested: super::TESTED,
    read,
    ..Kind::DEFAULT
};

const DATABASES: &str = "SELECT SCHEMA_NAME, DEFAULT_CHARACTER_SET_NAME, DEFAULT_COLLATION_NAME FROM information_schema.SCHEMATA";

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.required("name")?;
    let mut findings = Findings::default();
    let Some([charset, collation]) = sql::ask_mysql(facts, DATABASES, name)?.pop() else {
        findings.add("database", name, NONE);
        return findings.conclude(stored);
    };
    for (attribute, found) in [("charset", charset), ("collation", collation)] {
        let wanted = stored
            .argument(attribute)?
            .filter(|wanted| !wanted.eq_ignore_ascii_case(&found));
        findings.compare_if_set(attribute, wanted, &found);
    }
    findings.conclude(stored)
}
