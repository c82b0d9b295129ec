//! What is special about each kind of step. A kind that is not listed gets [`PLAIN`].

mod table;

use muster_proto::Attributes;
use serde_json::Value;

use table::{KINDS, PLAIN};

/// The kind of a baseline's step that holds every match of a pattern.
pub const GLOB: &str = "muster_glob";

/// The one that holds a single path that exists.
pub const FILE: &str = "muster_file";

/// The one that holds the setuid, setgid and capability-bearing files below a directory.
pub const SETUID: &str = "muster_setuid";

/// The attribute in which a baseline's collections hold their elements.
pub const ENTRIES: &str = "entries";

/// What a baseline records of a path.
pub const FILE_FIELDS: &[&str] = &[
    "acl",
    "capabilities",
    "content",
    "default_acl",
    "device",
    "gid",
    "group",
    "mode",
    "owner",
    "sha256",
    "target",
    "target_gid",
    "target_group",
    "target_mode",
    "target_owner",
    "target_type",
    "target_uid",
    "type",
    "uid",
];

pub const PACKAGE_FIELDS: &[&str] = &["architectures", "installed_version", "status"];
pub const SERVICE_FIELDS: &[&str] = &["is_enabled", "is_failing", "is_masked", "running"];
pub const USER_FIELDS: &[&str] = &["comment", "group", "groups", "home", "shell", "uid"];

/// An id means nothing more than its name, unless it has none.
pub const FILE_DETAILS: &[(&str, &str)] = &[
    ("uid", "owner"),
    ("gid", "group"),
    ("target_uid", "target_owner"),
    ("target_gid", "target_group"),
];

const PACKAGE_DETAILS: &[(&str, &str)] = &[("architectures", "installed_version")];

/// The owner or group that `stat` gives for any id without a name.
pub const NAMELESS: &str = "UNKNOWN";

/// Attributes that are secret whatever a state marks. No detail or finding quotes them.
pub(crate) const SECRET: [&str; 8] = [
    "content_hmac",
    "env",
    "password_hmac",
    "response",
    "stderr",
    "stdin_hmac",
    "stdout",
    "value_hmac",
];

/// Attributes that no read needs, so that they stay in the state.
pub const IGNORED: [&str; 7] = [
    "id",
    "response",
    "revision",
    "stderr",
    "stdin_hmac",
    "stdout",
    "triggers",
];

/// Attributes whose values are words that every report is full of, such as `0644`, `root` or `present`.
pub const VOCABULARY: [&str; 17] = [
    "action",
    "engine",
    "executable",
    "fstype",
    "group",
    "groups",
    "interpreter",
    "manager",
    "marker",
    "mode",
    "on_remove",
    "owner",
    "protocol",
    "restart",
    "shell",
    "state",
    "user",
];

/// Whether an attribute is secret whatever a state marks, and is more than a hash.
pub fn holds_secret_text(attribute: &str) -> bool {
    attribute.ends_with("_wo") || (SECRET.contains(&attribute) && !attribute.ends_with("_hmac"))
}

pub struct Kind {
    pub name: &'static str,
    /// What its subjects start with, such as `file`.
    pub class: &'static str,
    /// The attributes that name its subject. Those that are set are joined by slashes.
    pub(crate) named_by: &'static [&'static str],
    /// What stands in a subject for one of those that is not set.
    pub(crate) defaults: &'static [(&'static str, &'static str)],
    /// What systemd adds to a name that has no such ending.
    pub(crate) unit_type: Option<&'static str>,
    /// The attribute that is null while the subject does not exist.
    pub(crate) presence: Option<&'static str>,
    /// The attribute that holds a collection's elements, by name.
    pub elements: Option<&'static str>,
    /// For a baseline's step of one subject, all that is recorded of that.
    pub fields: &'static [&'static str],
    /// The first of each pair is not shown where the second has changed too, so that hosts share a cause.
    pub(crate) details: &'static [(&'static str, &'static str)],
    /// The attributes besides `in_sync` that a refresh sets and a configuration does not.
    pub observed: &'static [&'static str],
    /// A mark on any attribute of the first list also hides those of the second.
    pub(crate) reveals: &'static [(&'static [&'static str], &'static [&'static str])],
    /// Whether `in_sync: false` has findings behind it.
    pub(crate) has_findings: bool,
    /// Raised when the reader's answer for the same host changes. Plans of another revision cannot be applied.
    pub reader_revision: u32,
}

impl Kind {
    /// Whether it is a step of a baseline.
    pub fn is_recorded(&self) -> bool {
        self.elements.is_some() || !self.fields.is_empty()
    }

    /// Whether an attribute holds text from the host, rather than facts about it.
    pub fn quotes(&self, attribute: &str) -> bool {
        attribute == "content" || (self.class == "script" && self.observed.contains(&attribute))
    }
}

const FILE_CONTENT: &[&str] = &["content", "sha256", "source_sha256"];

pub fn of(name: &str) -> &'static Kind {
    KINDS
        .iter()
        .find(|kind| kind.name == name)
        .unwrap_or(&PLAIN)
}

/// Whether the step wants its subject not to exist.
pub(crate) fn wants_absence(stored: &Attributes) -> bool {
    stored.get("state").and_then(Value::as_str) == Some("absent")
}

/// The files on its host whose content a step reads. Where that depends on the host, all that it could be.
pub fn files(kind: &str, stored: &Attributes) -> Vec<String> {
    let text = |attribute: &str| stored.get(attribute).and_then(Value::as_str);
    let name = text("name").unwrap_or_default();
    match kind {
        "conn3x_authorized_key" => match text("user").unwrap_or_default() {
            "root" => vec!["/root/.ssh/authorized_keys".into()],
            user => vec![format!("/home/{user}/.ssh/authorized_keys")],
        },
        "conn3x_cron" => vec![format!("/etc/cron.d/{name}")],
        "conn3x_hostname" => vec!["/etc/hostname".into()],
        "conn3x_locale" => vec!["/etc/default/locale".into(), "/etc/locale.conf".into()],
        "conn3x_mount" | "conn3x_swap" => vec!["/etc/fstab".into()],
        "conn3x_repository" => vec![
            format!("/etc/apt/sources.list.d/{name}.sources"),
            format!("/etc/apt/keyrings/conn3x-{name}.asc"),
            format!("/etc/yum.repos.d/{name}.repo"),
            format!("/etc/zypp/repos.d/{name}.repo"),
            format!("/etc/pki/rpm-gpg/RPM-GPG-KEY-conn3x-{name}"),
        ],
        "conn3x_sudoers" => vec![format!("/etc/sudoers.d/{name}")],
        "conn3x_sysctl" => vec![format!(
            "/etc/sysctl.d/90-conn3x-{}.conf",
            name.replace('/', "_")
        )],
        "conn3x_timer" => vec![
            format!("/etc/systemd/system/{name}.service"),
            format!("/etc/systemd/system/{name}.timer"),
        ],
        "conn3x_known_hosts" if text("user").is_none() => vec!["/etc/ssh/ssh_known_hosts".into()],
        "conn3x_modprobe" => vec![
            format!("/etc/modprobe.d/{name}.conf"),
            format!("/etc/modules-load.d/{name}.conf"),
        ],
        "conn3x_nftables" => {
            let family = text("family").unwrap_or("inet");
            let table = text("table").unwrap_or_default();
            ["nft", "live"]
                .map(|ending| format!("/etc/conn3x/nftables/{family}-{table}.{ending}"))
                .into()
        }
        "conn3x_pam_rule" => vec![format!(
            "{}/{}",
            text("path").unwrap_or("/etc/pam.d"),
            text("service").unwrap_or_default()
        )],
        "conn3x_acl"
        | "conn3x_directory"
        | "conn3x_directory_copy"
        | "conn3x_file_capabilities"
        | "conn3x_link"
        | "conn3x_pack" => Vec::new(),
        _ if of(kind).class == "file" => {
            let attributes = of(kind).named_by.iter().chain(&["source_path"]);
            attributes
                .filter_map(|it| text(it))
                .map(str::to_owned)
                .collect()
        }
        _ => Vec::new(),
    }
}

/// Whether an attribute of a step is part of what its [`files`] hold, or tells of that.
pub fn is_in_files(kind: &str, attribute: &str) -> bool {
    const OF_EDITS: [&str; 6] = ["arguments", "block", "line", "regexp", "replace", "value"];
    if of(kind).class == "file" {
        return FILE_CONTENT.contains(&attribute) || OF_EDITS.contains(&attribute);
    }
    // The others write their settings into their files.
    attribute != "ssh" && !IGNORED.contains(&attribute) && !attribute.ends_with("_wo")
}
