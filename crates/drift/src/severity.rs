//! How much a difference matters. Whatever is cut short shows the worst first.

use muster_proto::Severity;
use serde_json::Value as Json;

use crate::scope::PRIVILEGE_BITS;
use crate::subject::Subject;
use crate::value::{AttributeChange, Value};

/// Subjects that decide who may log in or become root, by how they start.
const ACCESS: [&str; 10] = [
    "authorized_key:",
    "file:/etc/group",
    "file:/etc/ld.so.preload",
    "file:/etc/pam.d/",
    "file:/etc/passwd",
    "file:/etc/shadow",
    "file:/etc/ssh/sshd_config",
    "file:/etc/sudoers",
    "file:/root/.ssh/",
    "sudoers:",
];

pub(crate) fn severity(subject: Option<&Subject>, attributes: &[AttributeChange]) -> Severity {
    let subject = subject.map_or("", Subject::as_str);
    let decides_access = ACCESS.iter().any(|start| subject.starts_with(start))
        || subject.contains("/.ssh/authorized_keys");
    let is_account = !subject.starts_with("file:");
    if decides_access || attributes.iter().any(|it| grants_privilege(it, is_account)) {
        Severity::High
    } else if matches!(attributes, [only] if only.attribute == "latest_version") {
        // The host is as it was, and something newer is on offer.
        Severity::Low
    } else {
        Severity::Medium
    }
}

fn grants_privilege(change: &AttributeChange, is_account: bool) -> bool {
    let bits = |mode: &Value| {
        mode.as_text()
            .and_then(|mode| u32::from_str_radix(mode, 8).ok())
            .unwrap_or(0)
    };
    match change.attribute.as_str() {
        "mode" => bits(&change.after) & !bits(&change.before) & PRIVILEGE_BITS != 0,
        "capabilities" => !change.after.is_none(),
        "uid" => is_account && change.after == Value::Json(Json::from(0)),
        _ => false,
    }
}
