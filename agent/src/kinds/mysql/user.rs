//! `conn3x_mysql_user`: an account, and its grants on whole databases. Its password is not read.

use std::collections::BTreeMap;

use crate::kinds::shared::generated::single_spaced;
use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, listed};
use crate::probe::{Facts, Read, command, sql};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_mysql_user",
    attributes: &["grants", "host", "in_sync", "name", "password_hmac"],
    reads: "Whether it exists, and its grants on whole databases",
    tested: super::TESTED,
    read,
    ..Kind::DEFAULT
};

const ACCOUNTS: &str = "SELECT User, Host FROM mysql.user";

/// `SHOW GRANTS` would print the hash of the password. It says `ALL PRIVILEGES` for one of each
/// column of `mysql.db`, but for the grant option.
const GRANTS: &str = "SELECT GRANTEE, TABLE_SCHEMA, PRIVILEGE_TYPE, \
      (SELECT COUNT(*) - 1 FROM information_schema.COLUMNS \
        WHERE TABLE_SCHEMA = 'mysql' AND TABLE_NAME = 'db' AND COLUMN_NAME LIKE '%priv') \
    FROM information_schema.SCHEMA_PRIVILEGES";

const ALL: &str = "ALL PRIVILEGES";

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.required("name")?;
    let host = stored
        .argument("host")?
        .unwrap_or("localhost")
        .to_lowercase();
    let account = format!("'{name}'@'{host}'");
    let grants = stored
        .sets("grants")?
        .map(|wanted| (wanted, granted(facts, &account)));

    let mut findings = Findings::default();
    if !sql::ask_mysql(facts, ACCOUNTS, name)?.contains(&[host]) {
        findings.add("account", &account, NONE);
    } else if let Some((wanted, granted)) = grants {
        let mut granted = granted?;
        for (database, privileges) in wanted {
            let found = granted.remove(database).unwrap_or_default();
            findings.compare_sets(
                &format!("on {database}"),
                privileges.into_iter().map(normalise),
                found,
            );
        }
        for (database, surplus) in granted {
            findings.add(&format!("on {database}"), NONE, &listed(surplus));
        }
    }
    findings.conclude(stored)
}

fn granted(facts: &Facts, account: &str) -> Read<BTreeMap<String, Vec<String>>> {
    let mut by_database: BTreeMap<String, Vec<String>> = BTreeMap::new();
    let mut count_of_all = 0;
    for [database, privilege, count] in sql::ask_mysql(facts, GRANTS, account)? {
        by_database.entry(database).or_default().push(privilege);
        count_of_all = count
            .parse()
            .map_err(|_| command::nonsense("the database server"))?;
    }
    for privileges in by_database
        .values_mut()
        .filter(|it| it.len() >= count_of_all)
    {
        *privileges = vec![ALL.to_owned()];
    }
    Ok(by_database)
}

fn normalise(privilege: &str) -> String {
    match single_spaced(privilege).to_uppercase() {
        short if short == "ALL" => ALL.to_owned(),
        privilege => privilege,
    }
}
