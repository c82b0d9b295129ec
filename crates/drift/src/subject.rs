//! The thing on a host that a difference is about, and the patterns that select it.

use std::fmt;
use std::str::FromStr;

use muster_proto::{Attributes, Step};
use serde_json::Value;
use wildmatch::WildMatch;

use crate::kinds;
use crate::sensitivity::Sensitivity;

const UNIT_TYPES: [&str; 11] = [
    "automount",
    "device",
    "mount",
    "path",
    "scope",
    "service",
    "slice",
    "socket",
    "swap",
    "target",
    "timer",
];

/// A class and a name, such as `file:/etc/passwd` or `package:nginx`.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Subject(String);

impl Subject {
    /// That of a step; for a collection, its pattern. None if state marks its name sensitive.
    pub fn of(step: &Step, stored: &Attributes) -> Option<Self> {
        let kind = kinds::of(&step.kind);
        let sensitivity = Sensitivity::of(step);
        if kind.named_by.iter().any(|name| sensitivity.hides(name)) {
            return None;
        }
        // A host has only one of these.
        if kind.class.contains(':') {
            return Some(Self(kind.class.to_owned()));
        }
        let part = |name: &&str| match stored.get(*name) {
            Some(Value::String(text)) => Some(text.clone()),
            Some(Value::Number(number)) => Some(number.to_string()),
            _ => kind
                .defaults
                .iter()
                .find(|(unset, _)| unset == name)
                .map(|(_, default)| (*default).to_owned()),
        };
        let mut name = Vec::from_iter(kind.named_by.iter().filter_map(part)).join("/");
        if name.is_empty() {
            name = step_name(step);
        }
        if let Some(unit_type) = kind.unit_type {
            name = unit_name(&name, unit_type);
        }
        Some(Self(format!("{}:{name}", kind.class)))
    }

    pub(crate) fn element(step: &Step, name: &str) -> Self {
        Self(format!("{}:{name}", kinds::of(&step.kind).class))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn class(&self) -> &str {
        self.0.split_once(':').map_or("", |(class, _)| class)
    }

    pub fn name(&self) -> &str {
        self.0.split_once(':').map_or("", |(_, name)| name)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// `name` as systemd takes it: with `unit_type` added, unless it ends in one.
pub fn unit_name(name: &str, unit_type: &str) -> String {
    match name.rsplit_once('.') {
        Some((_, end)) if UNIT_TYPES.contains(&end) => name.to_owned(),
        _ => format!("{name}.{unit_type}"),
    }
}

/// What comes before the first wildcard of a glob, and so starts all that it matches.
pub fn fixed_start(glob: &str) -> &str {
    glob.split(['*', '?', '[']).next().unwrap_or_default()
}

/// For a step that manages nothing with a name, such as a command.
fn step_name(step: &Step) -> String {
    let name = step.resource.replacen(&format!("{}.", step.kind), "", 1);
    match step.item.as_str() {
        "" => name,
        item => format!("{name}/{item}"),
    }
}

/// A glob in which `*` also matches `/`, or `=` and one subject. A bare path stands for `file:` and that path.
#[derive(Clone, Debug)]
pub struct SubjectPattern {
    text: String,
    /// All that it matches starts with this.
    prefix: String,
    /// None if the prefix is all of it.
    glob: Option<WildMatch>,
}

impl FromStr for SubjectPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let body = text.strip_prefix('=').unwrap_or(text);
        if body.trim().is_empty() {
            return Err(
                "it names no subject; try something like 'file:/etc/ssh/*' or package:nginx".into(),
            );
        }
        // A step's address, which stands for a sensitive subject, has a dot.
        if !body.contains([':', '/', '.', '*', '?']) {
            return Err(
                "a subject starts with its class, as in package:nginx, user:app or file:/etc/motd"
                    .into(),
            );
        }
        let mut prefix = if body.starts_with('/') {
            format!("file:{body}")
        } else {
            body.to_owned()
        };
        let mut glob = None;
        if let Some(end) = prefix.find(['*', '?']).filter(|_| !text.starts_with('=')) {
            glob = Some(WildMatch::new(&prefix));
            prefix.truncate(end);
        }
        Ok(Self {
            text: text.to_owned(),
            prefix,
            glob,
        })
    }
}

impl fmt::Display for SubjectPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl SubjectPattern {
    pub fn matches(&self, subject: &str) -> bool {
        match &self.glob {
            Some(glob) => glob.matches(subject),
            None => subject == self.prefix,
        }
    }

    /// Whether it could match a subject that starts with `start`.
    pub fn could_match(&self, start: &str) -> bool {
        self.prefix.starts_with(start) || (self.glob.is_some() && start.starts_with(&self.prefix))
    }

    /// The one subject that it matches, if it is no glob.
    pub fn exact(&self) -> Option<&str> {
        self.glob.is_none().then_some(&self.prefix)
    }

    /// The longest text that is in all that it matches.
    pub(crate) fn literal(&self) -> &str {
        if self.glob.is_none() {
            return &self.prefix;
        }
        let runs = self.text.split(['*', '?']);
        runs.max_by_key(|run| run.len()).unwrap_or_default()
    }
}

/// The subjects that a run covers: those that match any of the patterns, or all if there are none.
#[derive(Clone, Debug, Default)]
pub struct SubjectFilter(pub Vec<SubjectPattern>);

impl SubjectFilter {
    pub fn parse(patterns: &[String]) -> Result<Self, String> {
        let patterns = patterns.iter().map(|pattern| pattern.parse());
        patterns.collect::<Result<_, _>>().map(Self)
    }

    /// Whether a step has to be read. A collection does if any of its elements could match.
    pub fn selects(&self, step: &Step, stored: &Attributes) -> bool {
        let subject = Subject::of(step, stored);
        match (subject, kinds::of(&step.kind).elements) {
            (Some(pattern), Some(_)) => {
                let start = fixed_start(pattern.as_str());
                self.reaches(start.trim_end_matches('/'))
            }
            (Some(subject), None) => {
                self.includes(subject.as_str()) || self.includes(&step.address)
            }
            (None, _) => self.includes(&step.address),
        }
    }

    pub fn includes(&self, subject: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|pattern| pattern.matches(subject))
    }

    /// Whether it could include a subject that starts with `start`.
    pub(crate) fn reaches(&self, start: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|pattern| pattern.could_match(start))
    }
}

#[cfg(test)]
mod tests {
    use muster_proto::Shape;
    use serde_json::json;

    use super::*;

    fn step(kind: &str) -> Step {
        Step {
            address: format!("{kind}.site__a[\"web1\"]").into(),
            shape: Shape {
                resource: format!("{kind}.site__a"),
                kind: kind.into(),
                ..Shape::default()
            }
            .into(),
            ..Step::default()
        }
    }

    #[test]
    fn each_kind_names_its_subject() {
        for (kind, stored, expected) in [
            (
                "conn3x_line",
                json!({"path": "/etc/hosts"}),
                "file:/etc/hosts",
            ),
            ("conn3x_download", json!({"dest": "/opt/a"}), "file:/opt/a"),
            (
                "conn3x_service",
                json!({"name": "php8.2-fpm"}),
                "unit:php8.2-fpm.service",
            ),
            (
                "conn3x_service",
                json!({"name": "ssh.socket"}),
                "unit:ssh.socket",
            ),
            (
                "conn3x_timer",
                json!({"name": "backup"}),
                "unit:backup.timer",
            ),
            (
                "conn3x_selinux_port",
                json!({"port": 80, "protocol": "tcp"}),
                "selinux_port:tcp/80",
            ),
            (
                "conn3x_hostname",
                json!({"name": "web1"}),
                "system:hostname",
            ),
            (
                "conn3x_command",
                json!({"command": "make"}),
                "command:site__a",
            ),
            (
                "conn3x_pam_rule",
                json!({"path": null, "service": "sshd"}),
                "file:/etc/pam.d/sshd",
            ),
            (
                "conn3x_iptables_rule",
                json!({"chain": "INPUT"}),
                "firewall:ipv4/filter/INPUT",
            ),
            ("conn3x_windows_file", json!({}), "step:site__a"),
        ] {
            let subject = Subject::of(&step(kind), stored.as_object().unwrap());
            assert_eq!(subject.unwrap().as_str(), expected);
        }
    }

    #[test]
    fn a_collection_is_read_if_it_could_hold_a_match() {
        let stored = json!({"pattern": "/etc/ssh/*.conf"});
        for (pattern, is_selected) in [
            ("file:/etc/ssh/a.conf", true),
            ("=/etc/ssh/a.conf", true),
            ("/etc/*", true),
            ("*.conf", true),
            ("/etc/hosts", false),
            ("/etc", false),
            ("package:*", false),
        ] {
            let filter = SubjectFilter(vec![pattern.parse().unwrap()]);
            let selects = filter.selects(&step(kinds::GLOB), stored.as_object().unwrap());
            assert_eq!(selects, is_selected, "{pattern}");
        }
    }
}
