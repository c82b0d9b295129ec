//! What one entry of a watch file covers. Agents read by it, and a baseline is updated by it.

use std::borrow::Cow;

use glob::{MatchOptions, Pattern};
use muster_proto::Attributes;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use crate::kinds::{self, GLOB, SETUID};
use crate::name;
use crate::subject::SubjectPattern;

const BY_COMPONENT: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

/// Setuid and setgid.
const PRIVILEGE_BITS: u32 = 0o6000;

/// The attributes of a baseline's step that say what it reads.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(default)]
pub struct Settings {
    /// A name or a glob. A path that ends in a slash matches only directories.
    pub pattern: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_content: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub metadata_only: bool,
    /// Paths, which stand for all below them too, and patterns of subjects.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// Patterns of the subjects whose changes are of high severity.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub high: Vec<String>,
}

pub struct Scope {
    pub settings: Settings,
    kind: &'static kinds::Kind,
    names: Matcher,
    excluded: Vec<Matcher>,
}

enum Matcher {
    Exact(String),
    Path(Pattern),
    Name(WildMatch),
    Subject(SubjectPattern),
}

pub fn is_path_glob(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

/// Brackets are no wildcard here, since addresses have them.
pub fn is_name_glob(name: &str) -> bool {
    name.contains(['*', '?'])
}

impl Scope {
    /// `kind` is that of a collection. The error says which pattern is none.
    pub fn new(kind: &str, settings: Settings) -> Result<Self, String> {
        let path = |text: &str| match Pattern::new(text) {
            Ok(pattern) => Ok(Matcher::Path(pattern)),
            Err(error) => Err(format!("{text} is not a glob: {}", error.msg)),
        };
        let below = |text: &str| path(&format!("{}/**", text.trim_end_matches('/')));
        let pattern = settings.pattern.as_str();
        let names = match kind {
            SETUID => below(pattern)?,
            GLOB if is_path_glob(pattern) => path(pattern.trim_end_matches('/'))?,
            GLOB => Matcher::Exact(pattern.to_owned()),
            _ => Matcher::Name(WildMatch::new(pattern)),
        };
        let mut excluded = Vec::new();
        for text in &settings.exclude {
            if text.starts_with('/') {
                excluded.extend([path(text)?, below(text)?]);
            } else {
                excluded.push(Matcher::Subject(text.parse()?));
            }
        }
        Ok(Self {
            settings,
            kind: kinds::of(kind),
            names,
            excluded,
        })
    }

    /// Whether an element of this name belongs here, if it is of the right sort.
    pub fn covers(&self, name: &str) -> bool {
        let matches = |matcher: &Matcher| matcher.matches(self.kind.class, name);
        matches(&self.names) && !self.excluded.iter().any(matches)
    }

    /// Whether an element is of the right sort.
    pub fn admits(&self, element: &Value) -> bool {
        if self.is_privileged_only() {
            return element.as_object().is_some_and(is_privileged);
        }
        !self.is_directories_only() || element["type"] == "directory"
    }

    pub fn is_privileged_only(&self) -> bool {
        self.kind.name == SETUID
    }

    pub fn is_directories_only(&self) -> bool {
        let pattern = &self.settings.pattern;
        self.kind.name == GLOB && pattern.ends_with('/') && is_path_glob(pattern)
    }

    pub fn class(&self) -> &'static str {
        self.kind.class
    }

    /// Takes out of a file's element what these settings do not keep.
    pub fn trim(&self, element: &mut Attributes) {
        if self.settings.metadata_only {
            element.remove("sha256");
        }
        if self.kind.class == "file" && !self.settings.keep_content {
            element.remove("content");
        }
    }
}

impl Matcher {
    fn matches(&self, class: &str, name: &str) -> bool {
        match self {
            Self::Exact(text) => *name::decode(name) == *text.as_bytes(),
            Self::Path(pattern) => match name::decode(name) {
                Cow::Borrowed(_) => pattern.matches_with(name, BY_COMPONENT),
                Cow::Owned(bytes) => {
                    pattern.matches_with(&String::from_utf8_lossy(&bytes), BY_COMPONENT)
                }
            },
            Self::Name(glob) => glob.matches(name),
            Self::Subject(pattern) => pattern.matches(&format!("{class}:{name}")),
        }
    }
}

/// Whether these are the fields of a setuid, setgid or capability-bearing file.
pub(crate) fn is_privileged(fields: &Attributes) -> bool {
    let text = |name: &str| fields.get(name).and_then(Value::as_str);
    text("type") == Some("file")
        && (privilege_bits(text("mode")) != 0 || text("capabilities").is_some())
}

pub(crate) fn privilege_bits(mode: Option<&str>) -> u32 {
    let bits = mode.and_then(|mode| u32::from_str_radix(mode, 8).ok());
    bits.unwrap_or(0) & PRIVILEGE_BITS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_goes_by_components_and_a_subject_does_not() {
        let cases = [
            (GLOB, "/etc/*", "", "/etc/.hidden", true),
            (GLOB, "/etc/*", "", "/etc/a/b", false),
            (GLOB, "/etc/**", "", "/etc/a/b", true),
            (GLOB, "/etc/**", "", "/etc", false),
            (GLOB, "/etc/**/*.conf", "", "/etc/a.conf", true),
            (GLOB, "/etc/caf?", "", r"/etc/caf\xe9", true),
            (GLOB, "/etc/**", "/etc/ssl", "/etc/ssl/certs/a", false),
            (GLOB, "/etc/**", "/etc/ssl", "/etc/ssl2", true),
            (GLOB, "/etc/**", "/etc/*.bak", "/etc/cron.d/job.bak", true),
            (GLOB, "/etc/**", "file:*.bak", "/etc/cron.d/job.bak", false),
            (SETUID, "/", "", "/usr/bin/su", true),
            (SETUID, "/opt", "", "/usr/bin/su", false),
            (
                "muster_packages",
                "*",
                "package:linux-*",
                "linux-image",
                false,
            ),
            ("muster_packages", "*", "user:linux-*", "linux-image", true),
            ("muster_ports", "tcp/[::]:*", "", "tcp/[::]:22", true),
        ];
        for (kind, pattern, exclude, name, is_covered) in cases {
            let settings = Settings {
                pattern: pattern.into(),
                exclude: exclude.split_terminator(' ').map(str::to_owned).collect(),
                ..Settings::default()
            };
            let scope = Scope::new(kind, settings).unwrap();
            assert_eq!(
                scope.covers(name),
                is_covered,
                "{name} in {pattern} without {exclude}"
            );
        }
    }
}
