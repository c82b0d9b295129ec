//! A row for each kind of step.

use super::{
    ENTRIES, FILE, FILE_CONTENT, FILE_DETAILS, FILE_FIELDS, GLOB, Kind, PACKAGE_DETAILS,
    PACKAGE_FIELDS, SERVICE_FIELDS, SETUID, USER_FIELDS,
};

pub(super) const PLAIN: Kind = Kind {
    name: "",
    class: "step",
    named_by: &[],
    defaults: &[],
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

/// A package of pip or npm.
const fn language_package(
    name: &'static str,
    class: &'static str,
    named_by: &'static [&'static str],
) -> Kind {
    Kind {
        presence: Some("installed_version"),
        observed: &["installed_version", "latest_version"],
        reveals: &[(&["version"], &["installed_version", "latest_version"])],
        ..kind(name, class, named_by)
    }
}

const CERTIFIED_NAMES: &[&str] = &["common_name", "dns_names", "ip_addresses"];

pub(super) static KINDS: &[Kind] = &[
    kind("conn3x_acl", "file", &["path"]),
    kind("conn3x_alternatives", "alternative", &["name"]),
    kind("conn3x_archive", "file", &["dest"]),
    kind("conn3x_authorized_key", "authorized_key", &["user"]),
    kind("conn3x_block", "file", &["path"]),
    Kind {
        observed: &["satisfied", "stderr", "stdout"],
        ..kind("conn3x_command", "command", &[])
    },
    kind(
        "conn3x_compose_project",
        "compose_project",
        &["project_dir", "project_name"],
    ),
    kind("conn3x_container", "container", &["name"]),
    kind(
        "conn3x_container_image",
        "container_image",
        &["name", "tag"],
    ),
    kind("conn3x_container_network", "container_network", &["name"]),
    kind("conn3x_container_volume", "container_volume", &["name"]),
    kind("conn3x_cron", "cron", &["name"]),
    Kind {
        observed: &["unlisted"],
        ..kind("conn3x_crontab", "crontab", &["user"])
    },
    kind("conn3x_debconf", "debconf", &["question"]),
    Kind {
        observed: &["changes_under"],
        has_findings: false,
        ..kind("conn3x_directory", "file", &["path"])
    },
    Kind {
        details: &[("files", "in_sync")],
        ..kind("conn3x_directory_copy", "file", &["destination"])
    },
    kind("conn3x_download", "file", &["dest"]),
    kind("conn3x_fetch", "file", &["src"]),
    Kind {
        reveals: &[(FILE_CONTENT, FILE_CONTENT)],
        has_findings: false,
        ..kind("conn3x_file", "file", &["path"])
    },
    kind("conn3x_file_capabilities", "file", &["path"]),
    kind("conn3x_filesystem", "filesystem", &["device"]),
    kind(
        "conn3x_firewalld",
        "firewall",
        &["zone", "service", "port", "source", "rich_rule"],
    ),
    kind("conn3x_flatpak", "flatpak", &["name"]),
    Kind {
        observed: &["commit"],
        ..kind("conn3x_git", "file", &["dest"])
    },
    Kind {
        presence: Some("gid"),
        ..kind("conn3x_group", "group", &["name"])
    },
    kind("conn3x_hostname", "system:hostname", &[]),
    kind("conn3x_htpasswd", "file", &["path"]),
    kind("conn3x_ini", "file", &["path"]),
    Kind {
        defaults: &[("ip_version", "ipv4"), ("table", "filter")],
        ..kind(
            "conn3x_iptables_rule",
            "firewall",
            &["ip_version", "table", "chain"],
        )
    },
    kind("conn3x_json_value", "file", &["path"]),
    kind("conn3x_known_hosts", "known_host", &["user", "host"]),
    kind("conn3x_limit", "file", &["path"]),
    kind("conn3x_line", "file", &["path"]),
    Kind {
        has_findings: false,
        ..kind("conn3x_link", "file", &["path"])
    },
    kind("conn3x_locale", "system:locale", &[]),
    kind("conn3x_lvm_logical_volume", "lvm", &["vg", "name"]),
    kind("conn3x_lvm_volume_group", "lvm", &["name"]),
    kind("conn3x_modprobe", "module", &["name"]),
    kind("conn3x_mount", "mount", &["path"]),
    kind("conn3x_mysql_database", "mysql_database", &["name"]),
    Kind {
        defaults: &[("host", "localhost")],
        ..kind("conn3x_mysql_user", "mysql_user", &["name", "host"])
    },
    kind("conn3x_mysql_variable", "mysql_variable", &["name"]),
    Kind {
        defaults: &[("family", "inet")],
        ..kind("conn3x_nftables", "firewall", &["family", "table"])
    },
    kind("conn3x_nm_connection", "connection", &["name"]),
    language_package("conn3x_npm", "npm", &["path", "name"]),
    kind("conn3x_pack", "file", &["dest"]),
    Kind {
        presence: Some("installed_version"),
        observed: &["installed_version", "latest_version", "source_version"],
        reveals: &[(&["version"], &["installed_version", "latest_version"])],
        ..kind("conn3x_package", "package", &["name"])
    },
    kind("conn3x_package_hold", "package_hold", &["name"]),
    Kind {
        observed: &["unlisted"],
        ..kind("conn3x_package_sources", "system:package_sources", &[])
    },
    Kind {
        defaults: &[("path", "/etc/pam.d")],
        ..kind("conn3x_pam_rule", "file", &["path", "service"])
    },
    kind("conn3x_partition", "partition", &["device", "number"]),
    Kind {
        observed: &["status"],
        ..kind("conn3x_patch", "file", &["dest", "basedir"])
    },
    language_package("conn3x_pip", "pip", &["venv", "name"]),
    kind(
        "conn3x_postgresql_database",
        "postgresql_database",
        &["name"],
    ),
    kind(
        "conn3x_postgresql_extension",
        "postgresql_extension",
        &["database", "name"],
    ),
    kind("conn3x_postgresql_role", "postgresql_role", &["name"]),
    kind(
        "conn3x_postgresql_schema",
        "postgresql_schema",
        &["database", "name"],
    ),
    Kind {
        observed: &["restart_required"],
        ..kind("conn3x_postgresql_setting", "postgresql_setting", &["name"])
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
    Kind {
        observed: &["reboot_required"],
        ..kind("conn3x_selinux_mode", "system:selinux", &[])
    },
    kind("conn3x_selinux_port", "selinux_port", &["protocol", "port"]),
    Kind {
        unit_type: Some("service"),
        presence: Some("running"),
        observed: &["is_enabled", "is_masked", "running"],
        ..kind("conn3x_service", "unit", &["name"])
    },
    kind("conn3x_snap", "snap", &["name"]),
    Kind {
        observed: &["public_key"],
        reveals: &[(&["comment"], &["public_key"])],
        ..kind("conn3x_ssh_keypair", "file", &["path"])
    },
    kind("conn3x_sudoers", "sudoers", &["name"]),
    Kind {
        observed: &["processes"],
        reveals: &[(&["name"], &["processes"])],
        ..kind("conn3x_supervisor_program", "supervisor_program", &["name"])
    },
    kind("conn3x_swap", "swap", &["path"]),
    kind("conn3x_sysctl", "sysctl", &["name"]),
    Kind {
        unit_type: Some("timer"),
        ..kind("conn3x_timer", "unit", &["name"])
    },
    kind("conn3x_timezone", "system:timezone", &[]),
    Kind {
        observed: &["csr_pem"],
        reveals: &[(CERTIFIED_NAMES, &["csr_pem"])],
        ..kind("conn3x_tls_csr", "file", &["path"])
    },
    Kind {
        observed: &["public_key_pem"],
        ..kind("conn3x_tls_private_key", "file", &["path"])
    },
    Kind {
        observed: &["cert_pem", "not_after"],
        reveals: &[(CERTIFIED_NAMES, &["cert_pem"])],
        ..kind("conn3x_tls_self_signed_cert", "file", &["path"])
    },
    kind("conn3x_ufw_rule", "firewall", &["action", "port", "from"]),
    kind("conn3x_ufw_settings", "firewall:ufw", &[]),
    Kind {
        observed: &["response", "status"],
        ..kind("conn3x_uri", "uri", &[])
    },
    Kind {
        presence: Some("uid"),
        ..kind("conn3x_user", "user", &["name"])
    },
    kind("conn3x_wait_for", "wait_for", &[]),
    kind("conn3x_xml_value", "file", &["path"]),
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
