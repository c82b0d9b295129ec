//! `ls`: the permissions of paths, with the `+` of an ACL that `stat` does not show.

use std::collections::HashMap;

use super::script::Script;
use super::{Facts, Failure, Printed, Probe, Read, Record, Stop, Tool};

/// As in `-rw-r--r--+`.
const COLUMN_BYTES: usize = 11;

/// The first column of `ls -l` for `path` itself.
pub(super) fn ask<'a>(facts: &'a Facts, path: &[u8]) -> Read<&'a [u8]> {
    let record = facts.ask(&Probe::new(Tool::Modes, path))?;
    record.as_deref().map_err(Stop::failed)
}

pub(super) fn script(script: &mut Script, paths: &[&[u8]]) {
    script.code("QUOTING_STYLE=literal ls -ldn --");
    script.arguments(paths);
}

/// `ls` sorts its lines, so they are matched by name. A line break in another name can imitate a
/// line, and a name with two lines gets no answer.
pub(super) fn split(printed: Printed<'_>, paths: &[&[u8]]) -> Result<Vec<Record>, Failure> {
    if printed.status > 2 {
        return Err(Failure::Tool("ls does not work".into()));
    }
    let mut columns: HashMap<&[u8], Vec<&[u8]>> = HashMap::new();
    for line in printed.output.split(|&byte| byte == b'\n') {
        if let Some(space) = memchr::memmem::find(line, b" /")
            && space >= COLUMN_BYTES
        {
            let name = &line[space + 1..];
            columns.entry(name).or_default().push(&line[..COLUMN_BYTES]);
        }
    }
    let record = |path: &&[u8]| match columns.get(path).map(Vec::as_slice) {
        Some([column]) => Ok(column.to_vec()),
        _ => Err("ls did not list it".to_owned()),
    };
    Ok(paths.iter().map(record).collect())
}
