//! A scope in the words of the host's shell. The host may find more than the scope covers, and never less.

use muster_drift::scope::{Scope, is_path_glob};

use crate::probe::script::Script;
use crate::probe::{Read, Stop};

pub(super) struct Walk {
    /// As `walk` takes them.
    components: Vec<String>,
    /// Defines `excluded`, and `$prune` for `find`.
    pub exclusions: Vec<u8>,
    pub hashes: bool,
    is_directories_only: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Fit {
    /// The shell's pattern matches all that the glob does.
    Wider,
    /// It matches nothing that the glob does not.
    Narrower,
}

impl Walk {
    pub(super) fn of(scope: &Scope) -> Read<Self> {
        let pattern = &scope.settings.pattern;
        if !pattern.starts_with('/') {
            return Err(Stop::malformed("`pattern` is not an absolute path"));
        }
        let mut components = Vec::new();
        for part in pattern.split('/').filter(|part| !part.is_empty()) {
            match part {
                "**" if components.last().is_some_and(|last| last == "**") => {}
                "**" => components.push(part.to_owned()),
                _ if is_path_glob(part) => components.push(format!(
                    "~{}",
                    shell_pattern(part, Fit::Wider).unwrap_or_default()
                )),
                _ => components.push(format!("={part}")),
            }
        }
        let ends_in_any_depth = components.pop_if(|last| last == "**").is_some();
        if scope.is_privileged_only() {
            components.push("privileged".into());
        } else if ends_in_any_depth {
            components.push("all".into());
        }
        Ok(Self {
            components,
            exclusions: exclusions(&scope.settings.exclude),
            hashes: !scope.settings.metadata_only && !scope.is_directories_only(),
            is_directories_only: scope.is_directories_only(),
        })
    }

    pub(super) fn components(&self) -> usize {
        self.components.len()
    }

    /// Walks from `directory` by the last `remaining` components. Unless it `describes`, it only names the paths.
    pub(super) fn command(&self, directory: &[u8], remaining: usize, describes: bool) -> Vec<u8> {
        let want = match (describes, self.is_directories_only, self.hashes) {
            (false, ..) => "'?'",
            (true, true, _) => "d",
            (true, false, true) => "h",
            (true, false, false) => "m",
        };
        let components = &self.components[self.components.len().saturating_sub(remaining)..];
        let mut script = Script::default();
        script.code(format!("want={want}; walk ")).quoted(directory);
        script.arguments(components).finish()
    }
}

/// A shell's `*` also matches a slash, so a path is held to its number of components.
fn exclusions(exclude: &[String]) -> Vec<u8> {
    let mut function = Script::default();
    let mut prune = Script::default();
    function.code("excluded() {\n");
    for text in exclude {
        let (glob, is_subject) = match text.strip_prefix("file:") {
            // A subject does not stand for what is below it, as an excluded directory does here.
            Some(glob) if glob.ends_with('*') && !glob.contains('[') => (glob, true),
            None if text.starts_with('/') => (text.as_str(), false),
            _ => continue,
        };
        let glob = glob
            .strip_suffix("/**")
            .map_or(glob.to_owned(), |directory| format!("{directory}/*"));
        let Some(pattern) =
            shell_pattern(&glob, Fit::Narrower).filter(|_| is_subject || !glob.contains("**"))
        else {
            continue;
        };
        let is_plain = !is_path_glob(glob.trim_end_matches("/*")) && !glob.ends_with("/*/*");
        function.code("case $1 in ");
        if is_plain || is_subject {
            prune.code(" -path ").quoted(&pattern).code(" -prune -o");
        } else {
            function.code(format!(
                "{}) ;; ",
                "/*".repeat(glob.matches('/').count() + 1)
            ));
        }
        function.code(format!("{pattern}) return ;; esac\n"));
    }
    function
        .code("return 1\n}\nprune=")
        .quoted(prune.finish())
        .finish()
}

/// Every ASCII character but a letter, a digit or a wildcard is escaped, so it is safe as code too. The shell goes by
/// bytes where a glob goes by characters. None if there is no narrower pattern.
fn shell_pattern(glob: &str, fit: Fit) -> Option<String> {
    let mut pattern = String::new();
    let mut rest = glob;
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        match character {
            '*' => pattern.push('*'),
            '?' if fit == Fit::Wider => pattern.push_str("?*"),
            '?' => pattern.push_str("[0-9A-Za-z]"),
            '[' => {
                let first = usize::from(rest.starts_with('!')) + 1;
                let (end, _) = rest.char_indices().skip(first).find(|(_, it)| *it == ']')?;
                let set = &rest[..end];
                rest = &rest[end + 1..];
                match set {
                    _ if is_simple_set(set) => pattern.extend(["[", set, "]"]),
                    _ if fit == Fit::Wider => pattern.push_str("?*"),
                    _ => return None,
                }
            }
            _ if character.is_ascii_control() && fit == Fit::Wider => pattern.push('?'),
            _ if character.is_ascii_control() => return None,
            _ if character.is_ascii()
                && !character.is_ascii_alphanumeric()
                && !"/._-".contains(character) =>
            {
                pattern.extend(['\\', character]);
            }
            _ => pattern.push(character),
        }
    }
    Some(pattern)
}

/// Letters, digits and rising ranges of them.
fn is_simple_set(set: &str) -> bool {
    match set.as_bytes() {
        [] => true,
        [low, b'-', high, ..]
            if low.is_ascii_alphanumeric() && high.is_ascii_alphanumeric() && low <= high =>
        {
            is_simple_set(&set[3..])
        }
        [one, ..] => one.is_ascii_alphanumeric() && is_simple_set(&set[1..]),
    }
}
