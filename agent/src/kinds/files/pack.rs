//! `conn3x_pack`: whether an archive is there, and its sources are as they were when it was made.

use std::collections::BTreeMap;

use wildmatch::WildMatch;

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested, sha256};
use crate::probe::script::Script;
use crate::probe::script::escape_glob;
use crate::probe::stat::FileType;
use crate::probe::{Facts, Read, Stop, command, stat};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_pack",
    attributes: &[
        "dest",
        "exclude",
        "format",
        "group",
        "in_sync",
        "mode",
        "owner",
        "paths",
        "sources_sha256",
    ],
    reads: "Whether `dest` is a file, and the names, sizes, times, modes and owners of the sources; no content",
    tested: Tested::Real("GNU coreutils and find"),
    read,
    ..Kind::DEFAULT
};

/// No path has two slashes in a row, so no name can pass for the start of a record.
const RECORD_START: &[u8] = b"\n//";

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let dest = clean(stored.required_path("dest")?);
    let paths = stored.list("paths")?;
    if paths.is_empty() || !paths.iter().all(|path| path.starts_with('/')) {
        return Err(Stop::malformed("`paths` is not a list of absolute paths"));
    }
    let paths = Vec::from_iter(paths.into_iter().map(clean));
    let excluded = stored.list("exclude")?;
    let root = common_parent(&paths);
    let listing = command::answer(
        facts,
        &command::long_probe(list(root, &paths, &dest, &excluded)),
    );
    let archive = stat::ask_target(facts, None, dest.as_bytes())?.map(|it| it.file_type());
    let records = match listing? {
        (0, listing) => {
            records(listing, root, &excluded).ok_or_else(|| command::nonsense("stat"))?
        }
        (status, output) => return Err(command::failure("listing the sources", status, output)),
    };

    let mut findings = Findings::default();
    if archive != Some(FileType::File) {
        findings.wrong_type(&dest, "a file", archive.map(FileType::describe));
    }
    let label = "hash of the sources' names, sizes, times, modes and owners";
    findings.compare(
        label,
        stored.text("sources_sha256")?.unwrap_or(NONE),
        sha256(&records).as_str(),
    );
    findings.conclude(stored)
}

fn clean(path: &str) -> String {
    let parts = path.split('/').filter(|part| !matches!(*part, "" | "."));
    format!("/{}", Vec::from_iter(parts).join("/"))
}

/// With a slash at its end.
fn common_parent(paths: &[String]) -> &str {
    let parents = paths[0]
        .rmatch_indices('/')
        .map(|(end, _)| &paths[0][..=end]);
    let mut common = parents.filter(|parent| paths.iter().all(|path| path.starts_with(parent)));
    common.next().unwrap_or("/")
}

fn list(root: &str, paths: &[String], dest: &str, excluded: &[&str]) -> Vec<u8> {
    let mut code = Script::default();
    code.code("(cd ")
        .quoted(root)
        .code(" && set -- && set +f && for path in");
    for path in paths {
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        code.arguments([folder]);
        for part in name.split_inclusive(['*', '?']) {
            let literal = part.trim_end_matches(['*', '?']);
            if !literal.is_empty() {
                code.quoted(literal);
            }
            code.code(&part[literal.len()..]);
        }
    }
    code.code(r#"; do case $path in */. | */..) ;; *) [ ! -e "$path" ] && [ ! -L "$path" ] || set -- "$@" "$path" ;; esac; done"#);
    code.code(r#" && echo && { [ $# = 0 ] || quietly find "$@" '(' -path "#)
        .quoted(escape_glob(dest.as_bytes(), b"*?"));
    for pattern in excluded {
        code.code(" -o -path ")
            .quoted(escape_glob(pattern.as_bytes(), b""));
    }
    code.code(" ')' -prune -o -exec stat -c '//%F|%a|%u|%g|%s|%Y|%n' {} +; })")
        .finish()
}

/// The text that Conn3x hashes.
fn records(listing: &[u8], root: &str, excluded: &[&str]) -> Option<Vec<u8>> {
    let excluded = Vec::from_iter(excluded.iter().map(|pattern| WildMatch::new(pattern)));
    // find has left out the rest, but sees nothing above its starting points.
    let is_below_excluded = |path: &str| {
        path.match_indices('/')
            .any(|(end, _)| excluded.iter().any(|it| it.matches(&path[..end])))
    };
    let mut by_name = BTreeMap::new();
    let mut rest = listing.strip_suffix(b"\n")?;
    while let Some(start) = memchr::memmem::rfind(rest, RECORD_START) {
        let record = &rest[start + RECORD_START.len()..];
        rest = &rest[..start];
        let mut fields: [&[u8]; 7] = Vec::from_iter(record.splitn(7, |&byte| byte == b'|'))
            .try_into()
            .ok()?;
        if is_below_excluded(&String::from_utf8_lossy(fields[6])) {
            continue;
        }
        if fields[0] == b"directory" {
            fields[4..6].fill(b"");
        }
        fields[6] = fields[6].strip_prefix(root.as_bytes())?;
        by_name.insert(fields[6], [fields.join(&b'|'), b"\n".to_vec()].concat());
    }
    Some(by_name.into_values().flatten().collect())
}
