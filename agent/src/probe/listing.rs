//! Collections: the host lists all of each, and sends only what differs from what is expected.
//!
//! All queries of a batch make one sorted listing. A row is its query's number, a tab and its fields. A note starts
//! with `+`, and is always sent. The record of a query is its rows and notes, without the number.

mod transfer;

use std::collections::BTreeMap;

use super::script::Script;
use super::{Facts, Failure, Printed, Probe, Read, Record, Stop, Tool, xattrs};
use crate::excerpt::excerpt;
use transfer::Expected;

/// All that a session may print, which is enough for about 350,000 paths.
pub(super) const MAX_BYTES: usize = 64 << 20;

const LIBRARY: &str = include_str!("listing/listing.sh");

/// The note that ends a query that was answered in full.
const END: &[u8] = b".";

/// The note with the complaint of a tool that failed.
const COMPLAINT: &[u8] = b"E\t";

/// Where rows come from. All but `Files` are tables, which are printed once however many queries they answer.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Source {
    Files,
    Packages,
    Services,
    Users,
    Groups,
    Ports,
    Sysctls,
    Modules,
    Mounts,
    Firewall,
}

/// In the order of `Source`: the function that prints each, and the file that defines it.
const SOURCES: [(Source, &str, &str); 10] = [
    (Source::Files, "files", include_str!("listing/files.sh")),
    (
        Source::Packages,
        "packages",
        include_str!("listing/packages.sh"),
    ),
    (
        Source::Services,
        "services",
        include_str!("listing/services.sh"),
    ),
    (Source::Users, "users", include_str!("listing/users.sh")),
    (Source::Groups, "groups", include_str!("listing/groups.sh")),
    (Source::Ports, "ports", include_str!("listing/ports.sh")),
    (
        Source::Sysctls,
        "sysctls",
        include_str!("listing/sysctls.sh"),
    ),
    (
        Source::Modules,
        "modules",
        include_str!("listing/modules.sh"),
    ),
    (Source::Mounts, "mounts", include_str!("listing/mounts.sh")),
    (
        Source::Firewall,
        "firewall",
        concat!(
            include_str!("nf_tables.sh"),
            include_str!("listing/firewall.sh")
        ),
    ),
];

const DESCRIBE: &str = include_str!("listing/describe.sh");

#[derive(Clone, Copy)]
pub(crate) struct Query<'a> {
    pub source: Source,
    /// Shell text. For a table: the name or glob, as a word. For files: the definition of `excluded`.
    pub setup: &'a [u8],
    /// Shell text. For a table: the patterns of the rows to take and to leave, as words. For files: a command.
    pub selection: &'a [u8],
    /// The rows that the host will print if nothing has changed. A wrong guess costs only bytes.
    pub expected: &'a [u8],
}

#[derive(Default)]
pub(crate) struct Listed<'a> {
    pub rows: Vec<&'a [u8]>,
    pub notes: Vec<&'a [u8]>,
}

impl<'a> Query<'a> {
    pub(crate) fn probe(self, user: Option<&str>) -> Probe {
        let parts = [
            &[self.source as u8][..],
            self.setup,
            b"\0",
            self.selection,
            b"\0",
            self.expected,
        ];
        Probe::new(Tool::Listing, parts.concat()).by(user)
    }

    fn of_operand(operand: &'a [u8]) -> Self {
        let mut parts = operand[1..].splitn(3, |&byte| byte == 0);
        let mut next = || parts.next().unwrap_or_default();
        Self {
            source: SOURCES[usize::from(operand[0])].0,
            setup: next(),
            selection: next(),
            expected: next(),
        }
    }
}

pub(crate) fn answer<'a>(facts: &'a Facts, probe: &Probe) -> Read<Listed<'a>> {
    let record = facts
        .ask(probe)?
        .as_ref()
        .map_err(|reason| Stop::explained(reason, reason))?;
    let mut listed = Listed::default();
    for line in lines(record) {
        match line.strip_prefix(b"+") {
            Some(note) => listed.notes.push(note),
            None => listed.rows.push(&line[1..]),
        }
    }
    Ok(listed)
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
        .filter(|line| !line.is_empty())
}

fn queries<'a>(operands: &[&'a [u8]]) -> Vec<Query<'a>> {
    operands
        .iter()
        .map(|operand| Query::of_operand(operand))
        .collect()
}

fn expected(queries: &[Query<'_>]) -> Expected {
    let mut rows = Vec::new();
    for (number, query) in queries.iter().enumerate() {
        let start = format!("{number}\t");
        rows.extend(lines(query.expected).map(|row| [start.as_bytes(), row].concat()));
    }
    Expected::new(rows)
}

pub(super) fn script(script: &mut Script, operands: &[&[u8]]) {
    let queries = queries(operands);
    let mut by_source: BTreeMap<Source, Vec<(usize, &Query<'_>)>> = BTreeMap::new();
    for (number, query) in queries.iter().enumerate() {
        by_source
            .entry(query.source)
            .or_default()
            .push((number, query));
    }
    script.code("(\n").library(LIBRARY);
    let mut body = Script::default();
    for (source, queries) in &by_source {
        let (_, function, library) = SOURCES[*source as usize];
        script.library(library);
        if *source == Source::Files {
            script.library(xattrs::LIBRARY).library(DESCRIBE);
            write_walks(&mut body, queries);
            continue;
        }
        body.code(format!("{{ (list_{function}"));
        for (_, query) in queries {
            body.code(query.setup);
        }
        body.code(") 2>&1 && echo .; } | pick");
        for (number, query) in queries {
            body.code(format!(" {number}")).code(query.selection);
        }
        body.code("\n");
    }
    script
        .code("list() {\n")
        .code(body.finish())
        .code("}\nanswer");
    script.arguments(expected(&queries).arguments()).code("\n)");
}

fn write_walks(script: &mut Script, queries: &[(usize, &Query<'_>)]) {
    script.code("describe \"$(\nfind_mounts\n");
    let mut setup: &[u8] = b"";
    for (number, query) in queries {
        // Most queries of a host leave out the same.
        if query.setup != setup {
            setup = query.setup;
            script.code(setup).code("\n");
        }
        script
            .code(format!("query={number} "))
            .code(query.selection)
            .code("\n");
    }
    script.code(")\"\n");
}

pub(super) fn split(printed: Printed<'_>, operands: &[&[u8]]) -> Result<Vec<Record>, Failure> {
    if printed.status == 127 {
        let tool = excerpt(printed.output);
        return Err(Failure::Tool(format!(
            "{tool} is not installed, or not on the PATH"
        )));
    }
    let expected = expected(&queries(operands));
    let listing = expected
        .complete(printed.output)
        .filter(|_| printed.status == 0);
    let listing = listing.ok_or_else(|| printed.failure(Tool::Listing.name()))?;
    let mut records = vec![Vec::new(); operands.len()];
    let mut endings = vec![Err("the listing was cut short".to_owned()); operands.len()];
    for line in listing {
        let is_note = line.starts_with(b"+");
        let (number, rest) = numbered(&line[usize::from(is_note)..])
            .filter(|(number, _)| *number < operands.len())
            .ok_or_else(|| printed.failure(Tool::Listing.name()))?;
        match (is_note, rest.strip_prefix(COMPLAINT)) {
            (true, _) if rest == END => endings[number] = Ok(()),
            (true, Some(complaint)) => endings[number] = Err(excerpt(complaint)),
            _ => records[number].extend([if is_note { b"+" } else { b"=" }, rest, b"\n"].concat()),
        }
    }
    Ok(records
        .into_iter()
        .zip(endings)
        .map(|(record, ending)| ending.map(|()| record))
        .collect())
}

fn numbered(line: &[u8]) -> Option<(usize, &[u8])> {
    let tab = memchr::memchr(b'\t', line)?;
    Some((
        std::str::from_utf8(&line[..tab]).ok()?.parse().ok()?,
        &line[tab + 1..],
    ))
}
