//! `psql` and `mariadb`: all that a batch asks of one database, in one run of its client.

use serde::de::DeserializeOwned;

use super::script::Script;
use super::{Facts, Failure, Printed, Probe, Read, Record, Stop, Tool, command};

/// The account that runs `psql`, and the database that every server has.
pub(crate) const POSTGRES: &str = "postgres";

/// A database's owner can set its search path, and so choose the functions that a superuser calls.
const POSTGRES_PREAMBLE: &str = "BEGIN READ ONLY; SET LOCAL search_path = pg_catalog, pg_temp; \
    SET LOCAL client_encoding = 'UTF8';\n";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Server {
    Postgres { database: String },
    MySql,
}

impl Server {
    pub(super) fn client(&self) -> &'static str {
        match self {
            Self::Postgres { .. } => "psql",
            Self::MySql => "the mariadb or mysql client",
        }
    }
}

/// The rows of `query`, in which `$1` stands for `name`.
pub(crate) fn ask_postgres<Row: DeserializeOwned>(
    facts: &Facts,
    database: &str,
    query: &str,
    name: &str,
) -> Read<Vec<Row>> {
    let server = Server::Postgres {
        database: database.to_owned(),
    };
    let probe = Probe::new(Tool::Sql(server), query.replace("$1", &literal(name)));
    let record = answer(facts, &probe.by(Some(POSTGRES)))?;
    serde_json::from_slice(record).map_err(|_| command::nonsense("psql"))
}

/// An escape string means the same under every setting of the server.
fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}

/// The rows of `statement` whose first column is `key`, without that. No text of a state is sent.
pub(crate) fn ask_mysql<const N: usize>(
    facts: &Facts,
    statement: &'static str,
    key: &str,
) -> Read<Vec<[String; N]>> {
    let record = answer(facts, &Probe::new(Tool::Sql(Server::MySql), statement))?;
    let mut rows = Vec::new();
    for line in String::from_utf8_lossy(record).split_terminator('\n') {
        let mut columns = line.split('\t').map(unescape);
        if columns.next().is_some_and(|first| first == key) {
            let rest = Vec::from_iter(columns).try_into();
            rows.push(rest.map_err(|_| command::nonsense(Server::MySql.client()))?);
        }
    }
    Ok(rows)
}

fn unescape(column: &str) -> String {
    let unescape_part = |part: &str| part.replace(r"\t", "\t").replace(r"\n", "\n");
    Vec::from_iter(column.split(r"\\").map(unescape_part)).join(r"\")
}

fn answer<'a>(facts: &'a Facts, probe: &Probe) -> Read<&'a [u8]> {
    let record = facts.ask(probe)?.as_deref();
    record.map_err(|reason| Stop::explained(reason, reason))
}

/// Each answer is followed by a line with the separator.
pub(super) fn script(script: &mut Script, queries: &[&[u8]], server: &Server, separator: &str) {
    let queries = queries.iter().map(|query| String::from_utf8_lossy(query));
    let code = match server {
        Server::Postgres { database } => {
            let rows = queries.map(|query| {
                format!(
                    "((SELECT coalesce(jsonb_agg(found), '[]')::text FROM ({query}) found)), ('{separator}')"
                )
            });
            let rows = Vec::from_iter(rows).join(",\n");
            let input = format!("{POSTGRES_PREAMBLE}VALUES {rows};\n");
            // As an argument, a name could also be the address of another server.
            let client = r#"export PGDATABASE="$2"
                printf %s "$1" | quietly psql -X -A -t -q -w -v ON_ERROR_STOP=1"#;
            command::shell(&[client], &[&input, database])
        }
        Server::MySql => {
            let statements = queries.map(|query| format!("{query};\nSELECT '{separator}';\n"));
            let client = r#"client=mariadb
                command -v mariadb >/dev/null || client=mysql
                require_awake mariadb
                printf %s "$1" | quietly "$client" --protocol=socket -u root -N -B --default-character-set=utf8mb4"#;
            command::shell(&[command::AWAKE, client], &[&String::from_iter(statements)])
        }
    };
    script.code(code);
}

pub(super) fn split(printed: Printed<'_>, server: &Server) -> Result<Vec<Record>, Failure> {
    const PSQL_QUERY_FAILED: u8 = 3;
    let output = String::from_utf8_lossy(printed.output);
    let ending = format!("{}\n", printed.separator);
    // What was answered before a failure is not for a message.
    let after_answers = output.rsplit(&ending).next().unwrap_or_default();
    let failed = Printed {
        output: after_answers.as_bytes(),
        ..printed
    };
    let is_one_query = match server {
        Server::Postgres { .. } => printed.status == PSQL_QUERY_FAILED,
        Server::MySql => after_answers.contains(" at line "),
    };
    match printed.status {
        0 => Ok(output
            .split_inclusive(&ending)
            .filter_map(|answer| Some(Ok(answer.strip_suffix(&ending)?.into())))
            .collect()),
        127 => Err(printed.failure(server.client())),
        _ if is_one_query => Err(Failure::Operand(failed.complaint(server.client()))),
        _ => Err(Failure::Tool(failed.complaint(server.client()))),
    }
}
