//! How much a difference matters. Whatever is cut short shows the worst first.

use muster_proto::{ChangeKind, Severity};
use serde_json::Value as Json;

use crate::scope::privilege_bits;
use crate::subject::Subject;
use crate::value::{AttributeChange, Value};

/// Subjects that decide who may log in or become root, by how they start.
const ACCESS: [&str; 16] = [
    "authorized_key:",
    "file:/etc/doas.conf",
    "file:/etc/group",
    "file:/etc/gshadow",
    "file:/etc/ld.so.preload",
    "file:/etc/pam.conf",
    "file:/etc/pam.d/",
    "file:/etc/passwd",
    "file:/etc/security/",
    "file:/etc/shadow",
    "file:/etc/ssh/sshd_config",
    "file:/etc/sudoers",
    "file:/root/.ssh/",
    "mysql_user:",
    "postgresql_role:",
    "sudoers:",
];

/// Whoever is in one of these can become root.
const ROOT_GROUPS: [&str; 8] = [
    "admin", "disk", "docker", "lxd", "root", "shadow", "sudo", "wheel",
];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rating {
    pub severity: Severity,
    /// What it is worth if a package explains it.
    pub when_explained: Severity,
    /// Someone or something can now do more than before, which no package can explain.
    pub grants_privilege: bool,
}

/// What the rules look at.
pub(crate) struct Case<'a> {
    pub subject: Option<&'a Subject>,
    pub change: ChangeKind,
    pub attributes: &'a [AttributeChange],
    /// The file was setuid or setgid, or had capabilities.
    pub was_privileged: bool,
    /// The watch file calls it high.
    pub is_marked: bool,
}

impl Case<'_> {
    pub(crate) fn rating(&self) -> Rating {
        let subject = self.subject.map_or("", Subject::as_str);
        let decides_access = ACCESS.iter().any(|start| subject.starts_with(start))
            || subject.contains("/authorized_keys");
        let is_pam_module = subject.contains("/security/") && subject.ends_with(".so");
        let is_added = self.change == ChangeKind::Added;
        let grants_privilege = self.attributes.iter().any(|change| self.grants(change))
            || (is_added && (decides_access || is_pam_module));
        let listens = subject.starts_with("port:") && self.change != ChangeKind::Removed;
        let is_privileged_code = is_pam_module
            || (self.was_privileged && self.attributes.iter().any(|it| it.attribute == "sha256"));
        let (severity, when_explained) =
            if grants_privilege || decides_access || listens || self.is_marked {
                (Severity::High, Severity::High)
            } else if is_privileged_code {
                (Severity::High, Severity::Low)
            } else if matches!(self.attributes, [only] if only.attribute == "latest_version") {
                // The host is as it was, and something newer is on offer.
                (Severity::Low, Severity::Low)
            } else {
                (Severity::Medium, Severity::Low)
            };
        Rating {
            severity,
            when_explained,
            grants_privilege,
        }
    }

    fn grants(&self, change: &AttributeChange) -> bool {
        let (class, name) = self.subject.map_or(("", ""), |it| (it.class(), it.name()));
        match (class, change.attribute.as_str()) {
            (_, "mode") => {
                privilege_bits(change.after.as_text()) & !privilege_bits(change.before.as_text())
                    != 0
            }
            (_, "capabilities") => !change.after.is_none(),
            // It runs as someone else now.
            ("file", "owner" | "group" | "uid" | "gid") => self.was_privileged,
            (_, "uid") | ("group", "gid") => change.after == Value::Json(Json::from(0)),
            ("user", "group" | "groups") => {
                gained(change).any(|group| ROOT_GROUPS.contains(&group))
            }
            ("group", "members") => ROOT_GROUPS.contains(&name) && gained(change).next().is_some(),
            _ => false,
        }
    }
}

/// The names that an attribute has now, and did not have.
fn gained(change: &AttributeChange) -> impl Iterator<Item = &str> {
    fn names(value: &Value) -> Vec<&str> {
        match value {
            Value::Json(Json::Array(items)) => items.iter().filter_map(Json::as_str).collect(),
            other => Vec::from_iter(other.as_text()),
        }
    }
    let before = names(&change.before);
    names(&change.after)
        .into_iter()
        .filter(move |name| !before.contains(name))
}
