//! Follows a pattern down from `/`, a level each round.
//!
//! The host only lists directories. Its own globbing would skip hidden files, and take a
//! directory that it cannot read for an empty one.

use std::collections::BTreeSet;

use glob::Pattern;

use super::every;
use crate::probe::command;
use crate::probe::script::Script;
use crate::probe::stat::FileType;
use crate::reader::files::{self, Want};
use crate::reader::{Facts, Read, Stop};

const MAX_MATCHES: usize = 5000;
const MAX_DEPTH: usize = 16;

/// Prints each entry as `d` for a directory or `-`, its name, and a slash.
const LIST: &str = r#" && { [ -r . ] || ! echo permission is denied; } && set +f && set -- * .[!.]* ..?* && all=$* &&
{ [ "${#all}" -le 400000 ] || ! echo it has too many entries; } && for entry; do
  if [ -L "$entry" ]; then printf %s "-$entry/"; elif [ -d "$entry" ]; then printf %s "d$entry/"
  elif [ -e "$entry" ]; then printf %s "-$entry/"; fi
done)"#;

/// The paths that match, and some that would if they existed.
pub(super) fn candidates(facts: &Facts, pattern: &str) -> Read<BTreeSet<String>> {
    let mut components = Vec::from_iter(pattern.split('/').filter(|component| !component.is_empty()));
    if components.last() == Some(&"**") {
        components.push("*");
    }
    let mut paths = BTreeSet::from([String::new()]);
    for component in components {
        paths = match component {
            "**" => with_all_below(facts, pattern, paths)?,
            _ if component.contains(['*', '?', '[']) => {
                let name = Pattern::new(component).map_err(|_| Stop::malformed("`pattern` is not a glob"))?;
                children(facts, pattern, &paths, |child, _| name.matches(child))?
            }
            _ => paths.iter().map(|path| format!("{path}/{component}")).collect(),
        };
    }
    paths.remove("");
    Ok(paths)
}

/// Links are not followed, so there are no loops.
fn with_all_below(facts: &Facts, pattern: &str, mut level: BTreeSet<String>) -> Read<BTreeSet<String>> {
    let mut all = BTreeSet::new();
    for _ in 0..=MAX_DEPTH {
        let next = children(facts, pattern, &level, |_, is_directory| is_directory)?;
        all = within_limit(pattern, all.into_iter().chain(level).collect())?;
        if next.is_empty() {
            return Ok(all);
        }
        level = next;
    }
    Err(Stop::failed(format!("{pattern} goes more than {MAX_DEPTH} directories deep; watch a narrower pattern")))
}

fn children(
    facts: &Facts,
    pattern: &str,
    parents: &BTreeSet<String>,
    is_wanted: impl Fn(&str, bool) -> bool,
) -> Read<BTreeSet<String>> {
    let listings = every(parents.iter().map(|parent| list(facts, if parent.is_empty() { "/" } else { parent })))?;
    let mut children = BTreeSet::new();
    for (parent, listing) in parents.iter().zip(listings) {
        for (kind, name) in listing.split(|&byte| byte == b'/').filter_map(<[u8]>::split_first) {
            let text = String::from_utf8_lossy(name);
            if !is_wanted(&text, *kind == b'd') {
                continue;
            }
            if text.as_bytes() != name || name.contains(&0) {
                return Err(Stop::failed(format!(
                    "{parent}/{text} has a name that is not UTF-8, so no state can hold it"
                )));
            }
            children.insert(format!("{parent}/{text}"));
        }
    }
    within_limit(pattern, children)
}

fn within_limit(pattern: &str, paths: BTreeSet<String>) -> Read<BTreeSet<String>> {
    if paths.len() > MAX_MATCHES {
        return Err(Stop::failed(format!("{pattern} matches more than {MAX_MATCHES} paths; watch a narrower pattern")));
    }
    Ok(paths)
}

/// Empty if `path` leads to no directory.
fn list<'a>(facts: &'a Facts, path: &str) -> Read<&'a [u8]> {
    match files::anything(facts, path, Want::Metadata)? {
        Some((entry, Some(target))) if target.file_type() == FileType::Directory => {
            let code = Script::default().code("(cd -P -- ").quoted(&entry.path).code(LIST).finish();
            command::ask_output(facts, entry.user.as_deref(), &format!("listing {path}"), code)
        }
        _ => Ok(&[]),
    }
}
