//! Probes: the questions that steps ask of a host, and the tools that answer many at once.
//!
//! Each tool's module has the same three parts: `ask` functions that steps call, `script`,
//! which writes one command for all operands, and `split`, which cuts that command's output
//! into one record for each operand.

pub(crate) mod accounts;
pub(crate) mod audience;
pub(crate) mod batch;
pub(crate) mod command;
pub(crate) mod content;
mod facts;
pub(crate) mod files;
pub(crate) mod http;
pub(crate) mod listing;
mod modes;
pub(crate) mod on_path;
pub(crate) mod packages;
pub(crate) mod script;
pub(crate) mod sql;
pub(crate) mod stat;
pub(crate) mod units;
mod walk;
pub(crate) mod xattrs;

use crate::excerpt::excerpt;
pub(crate) use facts::{Facts, Loss, Read, Stop, failure};
use script::Script;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Probe {
    /// The account to drop to from root; none for the session's own.
    pub user: Option<String>,
    pub tool: Tool,
    /// A path, an account, a package, a unit, a query or shell text.
    pub operand: Vec<u8>,
}

/// In the order in which a batch runs them: what may be slow comes last.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Tool {
    Stat {
        follow: bool,
    },
    Hash(content::PathCheck),
    Content {
        path_check: content::PathCheck,
        limit: usize,
    },
    Modes,
    Xattrs,
    Account(accounts::Database),
    Packages(packages::Query),
    Unit,
    Listing,
    Sql(sql::Server),
    /// A command whose output grows with the host, and is cut off there.
    LongCommand,
    Command,
}

/// What a tool printed for one operand, or why it could not.
pub(crate) type Record = Result<Vec<u8>, String>;

/// What one command printed, and how it ended.
#[derive(Clone, Copy)]
pub(crate) struct Printed<'a> {
    pub output: &'a [u8],
    pub status: u8,
    /// The random text that the command was given to set records apart.
    pub separator: &'a str,
}

/// A command's output could not be split into records.
#[derive(Debug, PartialEq)]
pub(crate) enum Failure {
    /// The tool itself does not work, whatever the operand.
    Tool(String),
    /// One operand may have spoilt it for the rest, so each deserves a try alone.
    Operand(String),
}

impl Probe {
    pub(crate) fn new(tool: Tool, operand: impl Into<Vec<u8>>) -> Self {
        Self {
            user: None,
            tool,
            operand: operand.into(),
        }
    }

    pub(crate) fn by(mut self, user: Option<&str>) -> Self {
        self.user = user.map(str::to_owned);
        self
    }

    /// What it adds to a command line: its operand, pointers, and for some tools a separator.
    fn argument_bytes(&self) -> usize {
        if self.tool == Tool::Listing {
            // What it is expected to print stays here.
            return 4 << 10;
        }
        let has_separator = matches!(self.tool, Tool::Content { .. } | Tool::Packages(_));
        self.operand.len() + if has_separator { 160 } else { 16 }
    }

    /// The most output that an honest host gives for this probe.
    pub(crate) fn max_output_bytes(&self) -> usize {
        let payload = match self.tool {
            Tool::Content { limit, .. } => limit,
            Tool::Listing => listing::MAX_BYTES,
            Tool::LongCommand => command::MAX_LONG_BYTES,
            Tool::Sql(_) => 4 << 20,
            Tool::Command => 1 << 20,
            Tool::Account(_) | Tool::Packages(_) | Tool::Xattrs => 64 << 10,
            Tool::Stat { .. } | Tool::Hash(_) | Tool::Modes | Tool::Unit => 8 << 10,
        };
        payload + 8 * self.operand.len()
    }
}

impl Tool {
    fn script(&self, script: &mut Script, operands: &[&[u8]], separator: &str) {
        match self {
            Self::Stat { follow } => stat::script(script, operands, *follow, separator),
            Self::Hash(path_check) => content::hash_script(script, operands, *path_check),
            Self::Content { path_check, limit } => {
                content::fetch_script(script, operands, *path_check, *limit, separator);
            }
            Self::Modes => modes::script(script, operands),
            Self::Account(database) => accounts::script(script, operands, *database),
            Self::Packages(query) => packages::script(script, operands, query, separator),
            Self::Unit => units::script(script, operands, separator),
            Self::Xattrs => xattrs::script(script, operands),
            Self::Listing => listing::script(script, operands),
            Self::Sql(server) => sql::script(script, operands, server, separator),
            Self::LongCommand => command::long_script(script, operands),
            Self::Command => command::script(script, operands),
        }
    }

    fn split(&self, printed: Printed<'_>, operands: &[&[u8]]) -> Result<Vec<Record>, Failure> {
        let records = match self {
            Self::Stat { .. } => stat::split(printed, operands),
            Self::Hash(_) => content::split_hashes(printed, operands),
            Self::Content { .. } => content::split_fetched(printed, operands),
            Self::Modes => modes::split(printed, operands),
            Self::Account(_) => accounts::split(printed, operands),
            Self::Packages(query) => packages::split(printed, operands, query),
            Self::Unit => units::split(printed),
            Self::Xattrs => xattrs::split(printed, operands),
            Self::Listing => listing::split(printed, operands),
            Self::Sql(server) => sql::split(printed, server),
            Self::LongCommand => Ok(vec![command::long_record(printed)]),
            Self::Command => Ok(vec![command::record(printed)]),
        }?;
        // A hostile file name or file can add to a tool's output, but cannot take from it.
        if records.len() == operands.len() {
            Ok(records)
        } else {
            Err(printed.failure(self.name()))
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Stat { .. } => "stat",
            Self::Hash(_) => "sha256sum",
            Self::Content { .. } => "head",
            Self::Modes => "ls",
            Self::Account(_) => "getent",
            Self::Packages(_) => "the package query",
            Self::Unit => "systemctl",
            Self::Xattrs => "the reader of ACLs and capabilities",
            Self::Listing => "the listing",
            Self::Sql(server) => server.client(),
            Self::LongCommand | Self::Command => "the shell",
        }
    }
}

impl Printed<'_> {
    fn failure(&self, tool: &str) -> Failure {
        match self.status {
            127 => Failure::Tool(format!("{tool} is not installed, or not on the PATH")),
            status => Failure::Operand(format!(
                "{tool} gave no usable answer (exit status {status})"
            )),
        }
    }

    /// For tools whose output holds no file content and may therefore be quoted.
    fn complaint(&self, tool: &str) -> String {
        format!(
            "{tool} failed with exit status {}: {}",
            self.status,
            excerpt(self.output)
        )
    }
}

fn split_line(bytes: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memchr(b'\n', bytes) {
        Some(end) => (&bytes[..end], &bytes[end + 1..]),
        None => (bytes, &[]),
    }
}

/// A tool signs its errors with the name that it was run by, which from a wrapper is a whole path.
fn is_error_of(tool: &str, line: &[u8]) -> bool {
    let signature = memchr::memmem::find(line, b": ").map(|end| &line[..end]);
    match signature.and_then(|signature| signature.strip_suffix(tool.as_bytes())) {
        Some(folder) => folder.is_empty() || (folder.starts_with(b"/") && folder.ends_with(b"/")),
        None => false,
    }
}

/// Cuts up the output of a tool that prints a record or an error for each path, in order.
///
/// `take_record` returns the record at the start of its input, and the rest. Other lines are
/// noise, such as a loader's warnings.
fn records_or_errors<'a>(
    mut output: &'a [u8],
    tool: &str,
    paths: &[&[u8]],
    take_record: impl Fn(&'a [u8], &[u8]) -> Option<(&'a [u8], &'a [u8])>,
) -> Vec<Record> {
    let mut records = Vec::with_capacity(paths.len());
    while !output.is_empty() && records.len() <= paths.len() {
        let path = paths.get(records.len()).copied().unwrap_or_default();
        if let Some((record, rest)) = take_record(output, path) {
            records.push(Ok(record.to_vec()));
            output = rest;
            continue;
        }
        // BusyBox prints the name as it is, line breaks and all.
        let first_line = split_line(output).0;
        let is_error = is_error_of(tool, first_line) && !is_warning(first_line);
        let name_start = memchr::memmem::find(first_line, b" '").map(|quote| quote + 2);
        let after_name = name_start.and_then(|start| output[start..].strip_prefix(path));
        let (line, rest) = split_line(after_name.filter(|_| is_error).unwrap_or(output));
        if is_error {
            let reason = memchr::memmem::rfind(line, b": ").map_or(line, |at| &line[at + 2..]);
            records.push(Err(excerpt(reason)));
        }
        output = rest;
    }
    records
}

/// It is about no operand. uutils has no `QUOTING_STYLE=literal`, and says so.
fn is_warning(line: &[u8]) -> bool {
    line.starts_with(b"stat: ignoring invalid value")
}
