//! `sha256sum` and `head`: the hashes and the bytes of regular files.

use std::collections::HashMap;

use super::script::Script;
use super::{Failure, Printed, Record, records_or_errors, split_line};

/// Who makes sure that root is not led astray on the way to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum PathCheck {
    /// The script does, which saves a round. It knows only the plain case, a file below locked
    /// directories, and leaves any other unread.
    ByScript,
    /// The agent has walked the path.
    Done,
}

pub(super) fn hash_script(script: &mut Script, paths: &[&[u8]], path_check: PathCheck) {
    select_files(script, paths, path_check);
    script.code("sha256sum --");
    for index in 0..paths.len() {
        // The empty name of a file that was passed over gives an error, and so keeps its place.
        script.code(format!(" \"$f{index}\""));
    }
    script.code(" 2>&1");
}

pub(super) fn split_hashes(printed: Printed<'_>, paths: &[&[u8]]) -> Result<Vec<Record>, Failure> {
    if printed.status > 1 {
        return Err(printed.failure("sha256sum"));
    }
    Ok(records_or_errors(
        printed.output,
        "sha256sum",
        paths,
        |output, path| {
            // GNU starts the line with a backslash when it escapes the name; BusyBox never escapes.
            let escaped = output.strip_prefix(b"\\");
            let (hash, name) = escaped.unwrap_or(output).split_at_checked(64)?;
            let name = name
                .strip_prefix(b"  ")
                .filter(|_| hash.iter().all(u8::is_ascii_hexdigit))?;
            let after_name = if escaped.is_some() {
                name
            } else {
                name.strip_prefix(path)?
            };
            Some((hash, split_line(after_name).1))
        },
    ))
}

/// One `head` fetches all files, each cut one byte past `limit`. Its headings set them apart,
/// and a heading that no file can imitate stands before each and after the last.
pub(super) fn fetch_script(
    script: &mut Script,
    paths: &[&[u8]],
    path_check: PathCheck,
    limit: usize,
    separator: &str,
) {
    select_files(script, paths, path_check);
    script.code(format!(
        "gap={}\nhead -v -c {} -- \"$gap\"",
        spell_dev_null(separator),
        limit + 1
    ));
    for index in 0..paths.len() {
        script.code(format!(" ${{f{index}:+\"$f{index}\"}} \"$gap\""));
    }
}

pub(super) fn split_fetched(printed: Printed<'_>, paths: &[&[u8]]) -> Result<Vec<Record>, Failure> {
    // After a read error there is no telling which file came out short.
    match printed.status {
        0 => {}
        1 => return Err(Failure::Operand("reading it failed".into())),
        _ => return Err(printed.failure("head")),
    }
    let gap = format!("==> {} <==\n", spell_dev_null(printed.separator));
    let mut rest = printed
        .output
        .strip_prefix(gap.as_bytes())
        .unwrap_or_default();
    let gap = format!("\n{gap}");
    let mut records = Vec::with_capacity(paths.len());
    while let Some(end) = memchr::memmem::find(rest, gap.as_bytes()) {
        let Some(path) = paths.get(records.len()) else {
            return Err(printed.failure("head"));
        };
        let heading = [b"\n==> ", *path, b" <==\n"].concat();
        records.push(
            match (&rest[..end], rest[..end].strip_prefix(heading.as_slice())) {
                (_, Some(content)) => Ok(content.to_vec()),
                ([], _) => Err("it is no longer a regular file".to_owned()),
                // Newer versions quote an odd name, on one line.
                ([_, quoted @ ..], _) => Ok(split_line(quoted).1.to_vec()),
            },
        );
        rest = &rest[end + gap.len()..];
    }
    Ok(records)
}

/// A name for the empty file that carries 64 bits of `random`, each as `/.` or `//`.
fn spell_dev_null(random: &str) -> String {
    let digits = random
        .chars()
        .filter_map(|digit| digit.to_digit(16))
        .take(16);
    let bits = digits.flat_map(|digit| (0..4).map(move |bit| digit >> bit & 1));
    format!(
        "/dev{}/null",
        bits.map(|bit| ["/.", "//"][bit as usize])
            .collect::<String>()
    )
}

/// Sets `f0`, `f1`, ... to the paths that may be read, and the others to nothing.
fn select_files(script: &mut Script, paths: &[&[u8]], path_check: PathCheck) {
    let parents = match path_check {
        PathCheck::ByScript => flag_locked_directories(script, paths),
        PathCheck::Done => HashMap::new(),
    };
    for (index, path) in paths.iter().enumerate() {
        let test = match parents.get(parent(path)) {
            Some(flag) => format!("vetted \"$f{index}\" \"$d{flag}\""),
            None => format!("regular \"$f{index}\""),
        };
        script
            .code(format!("f{index}="))
            .quoted(path)
            .code(format!("; {test} || f{index}=\n"));
    }
}

/// Sets `dN` for each directory above `paths` that is locked, as are all above it. Returns each N.
fn flag_locked_directories<'a>(
    script: &mut Script,
    paths: &[&'a [u8]],
) -> HashMap<&'a [u8], usize> {
    let mut numbers = HashMap::from([(b"".as_slice(), 0)]);
    let mut directories = Vec::new();
    for path in paths {
        for end in memchr::memchr_iter(b'/', path) {
            numbers.entry(&path[..end]).or_insert_with(|| {
                directories.push(&path[..end]);
                directories.len()
            });
        }
    }
    script.code("set --\n");
    if !directories.is_empty() {
        // One line for each directory, be it an error. With any more, none can be trusted.
        script
            .code("IFS='\n'; [ \"$uid\" != 0 ] || set -- $(stat -c %u:%A --")
            .arguments(&directories);
        script.code(format!(
            " 2>&1); unset IFS; [ $# = {} ] || set --\n",
            directories.len()
        ));
    }
    script.code("d0=1\n");
    for (number, directory) in (1..).zip(directories) {
        let above = numbers[parent(directory)];
        script.code(format!(
            "d{number}=; locked \"${{{number}-}}\" && d{number}=$d{above}\n"
        ));
    }
    numbers
}

/// Everything before the last slash; empty for an entry of the root.
fn parent(path: &[u8]) -> &[u8] {
    &path[..memchr::memrchr(b'/', path).unwrap_or(0)]
}
