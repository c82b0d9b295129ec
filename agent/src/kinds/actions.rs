//! Steps that did something once, and leave nothing to read.

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[
    Kind {
        name: "conn3x_reboot",
        attributes: &["boot_id", "timeout"],
        ..Kind::DEFAULT
    },
    Kind {
        name: "conn3x_service_action",
        attributes: &["action", "name", "serial"],
        ..Kind::DEFAULT
    },
    Kind {
        name: "conn3x_uri",
        attributes: &[
            "body",
            "headers",
            "method",
            "response",
            "skip_tls_verify",
            "status",
            "status_codes",
            "url",
        ],
        ..Kind::DEFAULT
    },
];
