//! What is special about each kind of step. A kind that is not listed gets [`PLAIN`].

use muster_proto::Attributes;
use serde_json::Value;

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
pub(crate) const SECRET: [&str; 7] = [
    "content_hmac",
    "env",
    "password_hmac",
    "response",
    "stderr",
    "stdin_hmac",
    "stdout",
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

const PLAIN: Kind = Kind {
    name: "",
    class: "step",
    named_by: &[],
    unit_type: None,
    presence: None,
    elements: None,
    fields: &[],
    details: &[],
    observed: &[],
    reveals: &[],
    has_findings: true,
    reader_revision: 0,
};

const fn kind(name: &'static str, class: &'static str, named_by: &'static [&'static str]) -> Kind {
    Kind {
        name,
        class,
        named_by,
        ..PLAIN
    }
}

/// A baseline's step of one subject.
const fn recorded(
    name: &'static str,
    class: &'static str,
    fields: &'static [&'static str],
) -> Kind {
    Kind {
        fields,
        has_findings: false,
        ..kind(name, class, &["pattern"])
    }
}

const fn collection(name: &'static str, class: &'static str) -> Kind {
    Kind {
        elements: Some(ENTRIES),
        ..recorded(name, class, &[])
    }
}

const FILE_CONTENT: &[&str] = &["content", "sha256", "source_sha256"];

static KINDS: &[Kind] = &[
    kind("conn3x_archive", "file", &["dest"]),
    kind("conn3x_authorized_key", "authorized_key", &["user"]),
    kind("conn3x_block", "file", &["path"]),
    Kind {
        observed: &["satisfied", "stderr", "stdout"],
        ..kind("conn3x_command", "command", &[])
    },
    kind("conn3x_container", "container", &["name"]),
    kind("conn3x_cron", "cron", &["name"]),
    Kind {
        observed: &["changes_under"],
        has_findings: false,
        ..kind("conn3x_directory", "file", &["path"])
    },
    kind("conn3x_download", "file", &["dest"]),
    Kind {
        reveals: &[(FILE_CONTENT, FILE_CONTENT)],
        has_findings: false,
        ..kind("conn3x_file", "file", &["path"])
    },
    kind(
        "conn3x_firewalld",
        "firewall",
        &["zone", "service", "port", "source", "rich_rule"],
    ),
    Kind {
        observed: &["commit"],
        ..kind("conn3x_git", "file", &["dest"])
    },
    Kind {
        presence: Some("gid"),
        ..kind("conn3x_group", "group", &["name"])
    },
    kind("conn3x_hostname", "system:hostname", &[]),
    kind("conn3x_ini", "file", &["path"]),
    kind("conn3x_json_value", "file", &["path"]),
    kind("conn3x_line", "file", &["path"]),
    Kind {
        has_findings: false,
        ..kind("conn3x_link", "file", &["path"])
    },
    kind("conn3x_locale", "system:locale", &[]),
    kind("conn3x_mount", "mount", &["path"]),
    Kind {
        presence: Some("installed_version"),
        observed: &["installed_version", "latest_version", "source_version"],
        reveals: &[(&["version"], &["installed_version", "latest_version"])],
        ..kind("conn3x_package", "package", &["name"])
    },
    Kind {
        observed: &["boot_id"],
        ..kind("conn3x_reboot", "reboot", &[])
    },
    kind("conn3x_replace", "file", &["path"]),
    kind("conn3x_repository", "repository", &["name"]),
    Kind {
        observed: &["changes", "state"],
        reveals: &[(
            &["args", "program"],
            &["changes", "program_sha256", "state"],
        )],
        has_findings: false,
        ..kind("conn3x_script", "script", &[])
    },
    kind("conn3x_selinux_boolean", "selinux_boolean", &["name"]),
    kind("conn3x_selinux_fcontext", "selinux_fcontext", &["target"]),
    kind("conn3x_selinux_port", "selinux_port", &["protocol", "port"]),
    Kind {
        unit_type: Some("service"),
        presence: Some("running"),
        observed: &["is_enabled", "is_masked", "running"],
        ..kind("conn3x_service", "unit", &["name"])
    },
    kind("conn3x_sudoers", "sudoers", &["name"]),
    kind("conn3x_sysctl", "sysctl", &["name"]),
    Kind {
        unit_type: Some("timer"),
        ..kind("conn3x_timer", "unit", &["name"])
    },
    kind("conn3x_timezone", "system:timezone", &[]),
    kind("conn3x_ufw_rule", "firewall", &["action", "port", "from"]),
    Kind {
        observed: &["response", "status"],
        ..kind("conn3x_uri", "uri", &[])
    },
    Kind {
        presence: Some("uid"),
        ..kind("conn3x_user", "user", &["name"])
    },
    kind("conn3x_wait_for", "wait_for", &[]),
    Kind {
        details: FILE_DETAILS,
        ..recorded(FILE, "file", FILE_FIELDS)
    },
    collection("muster_firewall", "firewall"),
    Kind {
        details: FILE_DETAILS,
        ..collection(GLOB, "file")
    },
    collection("muster_modules", "module"),
    collection("muster_mounts", "mount"),
    Kind {
        presence: Some("installed_version"),
        details: PACKAGE_DETAILS,
        ..recorded("muster_package", "package", PACKAGE_FIELDS)
    },
    Kind {
        details: PACKAGE_DETAILS,
        ..collection("muster_packages", "package")
    },
    collection("muster_ports", "port"),
    Kind {
        presence: Some("running"),
        ..recorded("muster_service", "unit", SERVICE_FIELDS)
    },
    collection("muster_services", "unit"),
    Kind {
        details: FILE_DETAILS,
        ..collection(SETUID, "file")
    },
    collection("muster_sysctls", "sysctl"),
    Kind {
        presence: Some("uid"),
        ..recorded("muster_user", "user", USER_FIELDS)
    },
    collection("muster_user_groups", "group"),
    collection("muster_users", "user"),
];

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
        "conn3x_mount" => vec!["/etc/fstab".into()],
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
        "conn3x_directory" | "conn3x_link" => Vec::new(),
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
    const OF_EDITS: [&str; 5] = ["block", "line", "regexp", "replace", "value"];
    if of(kind).class == "file" {
        return FILE_CONTENT.contains(&attribute) || OF_EDITS.contains(&attribute);
    }
    // The others write their settings into their files.
    attribute != "ssh" && !IGNORED.contains(&attribute) && !attribute.ends_with("_wo")
}
