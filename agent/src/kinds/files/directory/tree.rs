//! A summary of everything below a directory, leaving out what is mounted there.

use crate::excerpt::excerpt;
use crate::probe::files::Entry;
use crate::probe::script::{Script, escape_glob};
use crate::probe::{Facts, Read, Stop, command};

/// Entries that are the same in all that a step looks at.
pub(super) struct EntryGroup {
    pub count: u32,
    pub mode: u32,
    pub links: u64,
    pub owner: String,
    pub group: String,
}

pub(super) fn list(facts: &Facts, directory: &Entry) -> Read<Vec<EntryGroup>> {
    let resolve = Script::default()
        .code("quietly readlink -f -- ")
        .quoted(&directory.path)
        .finish();
    let real_path = directory.ask_command(facts, resolve, |status, _| status == 0);
    let list_mounts = b"quietly cut -d ' ' -f 5 /proc/self/mountinfo";
    let mounts = command::ask_output(facts, None, "cut", list_mounts.into());
    let real_path = match real_path? {
        (0, output) => output,
        (status, output) => return Err(command::failure("readlink", status, output)),
    };
    let real_path = real_path
        .strip_suffix(b"\n")
        .filter(|it| it.starts_with(b"/") && !it.contains(&0));
    let real_path = real_path.ok_or_else(|| Stop::failed("readlink gave no absolute path"))?;

    let mut find = Script::default();
    find.code("{ find ")
        .quoted(real_path)
        .code(" -xdev -mindepth 1");
    // -xdev would still enter a bind mount of the same file system.
    let below = [real_path.strip_suffix(b"/").unwrap_or(real_path), b"/"].concat();
    for mount in mounts?
        .split(|&byte| byte == b'\n')
        .map(unescape)
        .filter(|it| it.starts_with(&below))
    {
        find.code(" -path ")
            .quoted(escape_glob(&mount, b"*?"))
            .code(" -prune -o");
    }
    find.code(
        r#" -exec stat -c entry:%f:%h:%U:%G {} + 2>&1; echo "status:$?"; } | sort | uniq -c"#,
    );
    let is_final = |_, output: &[u8]| match parse(output) {
        // If nothing else was found, it may be the directory itself that has gone.
        Ok(summary) => !(summary.entries_vanished && summary.listing.is_empty()),
        Err(stop) => matches!(stop, Stop::Unread(unread) if unread.is_denied),
    };
    match directory.ask_command(facts, find.finish(), is_final)? {
        (0, output) => Ok(parse(output)?.listing),
        (status, output) => Err(command::failure("find", status, output)),
    }
}

struct Summary {
    listing: Vec<EntryGroup>,
    entries_vanished: bool,
}

fn parse(output: &[u8]) -> Read<Summary> {
    let mut listing = Vec::new();
    let mut status = None;
    let mut entries_vanished = false;
    let output = String::from_utf8_lossy(output);
    for line in output.lines() {
        let (count, text) = line.trim_start().split_once(' ').unwrap_or_default();
        if let Some(group) = text
            .strip_prefix("entry:")
            .and_then(|fields| parse_entry(count, fields))
        {
            listing.push(group);
        } else if let Some(code) = text.strip_prefix("status:") {
            status = Some(code);
        } else if text.ends_with("No such file or directory") || text.ends_with("Not a directory") {
            entries_vanished = true;
        } else {
            return Err(Stop::explained(
                format!("find failed: {}", excerpt(text.as_bytes())),
                text,
            ));
        }
    }
    let has_finished = status == Some("0") || (status == Some("1") && entries_vanished);
    if !has_finished {
        return Err(Stop::failed("find did not finish"));
    }
    Ok(Summary {
        listing,
        entries_vanished,
    })
}

fn parse_entry(count: &str, fields: &str) -> Option<EntryGroup> {
    let mut fields = fields.split(':');
    Some(EntryGroup {
        count: count.parse().ok()?,
        mode: u32::from_str_radix(fields.next()?, 16).ok()?,
        links: fields.next()?.parse().ok()?,
        owner: fields.next()?.to_owned(),
        group: fields.next()?.to_owned(),
    })
}

/// The kernel writes white space and backslashes in a mount point as `\` and three octal digits.
fn unescape(field: &[u8]) -> Vec<u8> {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at(piece.len().min(3));
        path.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8));
        path.extend_from_slice(rest);
    }
    path.retain(|&byte| byte != 0);
    path
}
