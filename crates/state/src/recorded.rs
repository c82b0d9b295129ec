//! Drift that an earlier refresh already wrote into the state.
//!
//! Such a step reads as unchanged for as long as the host stays wrong, so reports list it apart.

use muster_proto::Attributes;
use serde_json::Value;

/// Whether the observations among a step's attributes disagree with its settings.
pub fn is_out_of_sync(kind: &str, attributes: &Attributes) -> bool {
    out_of_sync(kind, attributes).is_some()
}

/// Why the stored observations of a step disagree with its stored settings. Names no values.
pub(crate) fn out_of_sync(kind: &str, stored: &Attributes) -> Option<&'static str> {
    let flag = |name: &str| stored.get(name).and_then(Value::as_bool);
    let text = |name: &str| stored.get(name).and_then(Value::as_str);
    let differ = |a: &str, b: &str| text(a).zip(text(b)).is_some_and(|(a, b)| a != b);
    let disagree = |a: &str, b: &str| flag(a).zip(flag(b)).is_some_and(|(a, b)| a != b);
    let is_null = |name: &str| stored.get(name).is_some_and(Value::is_null);
    let state = text("state");

    let checks: &[(bool, &'static str)] = match kind {
        "conn3x_file" => &[(
            text("source_path").is_some() && differ("sha256", "source_sha256"),
            "the copy differs from its source",
        )],
        "conn3x_directory" => &[(
            stored.get("changes_under").and_then(Value::as_u64) > Some(0),
            "entries under it have another owner, group or mode",
        )],
        "conn3x_command" => &[(flag("satisfied") == Some(false), "its guards do not hold")],
        "conn3x_npm" | "conn3x_package" | "conn3x_pip" if state == Some("absent") => &[(
            text("installed_version").is_some(),
            "it is installed, and should be absent",
        )],
        "conn3x_npm" | "conn3x_package" | "conn3x_pip" => &[
            (is_null("installed_version"), "it is not installed"),
            (
                differ("installed_version", "latest_version"),
                "a newer version is available",
            ),
            (
                differ("installed_version", "source_version"),
                "its source has another version",
            ),
            (
                text("installed_version")
                    .zip(text("version"))
                    .is_some_and(|(installed, pin)| match kind {
                        "conn3x_package" => !satisfies_pin(installed, pin),
                        _ => !is_same_release(installed, pin),
                    }),
                "the installed version is not the pinned one",
            ),
        ],
        "conn3x_service" => &[
            (
                is_null("running") && (state == Some("started") || flag("enabled") == Some(true)),
                "the unit does not exist",
            ),
            (
                state == Some("started") && flag("running") == Some(false),
                "it is not running",
            ),
            (
                state == Some("stopped") && flag("running") == Some(true),
                "it is running",
            ),
            (
                disagree("enabled", "is_enabled"),
                "`is_enabled` differs from `enabled`",
            ),
            (
                disagree("masked", "is_masked"),
                "`is_masked` differs from `masked`",
            ),
        ],
        "conn3x_user" => &[(is_null("uid"), "the user does not exist")],
        "conn3x_group" => &[(is_null("gid"), "the group does not exist")],
        _ => &[],
    };
    let particular = checks
        .iter()
        .find(|(applies, _)| *applies)
        .map(|(_, reason)| *reason);
    particular.or(match (flag("in_sync"), state) {
        (Some(false), Some("absent")) => Some("it exists, and should be absent"),
        (Some(false), _) => Some("`in_sync` is false"),
        _ => None,
    })
}

/// A pin may leave out the epoch and the release.
fn satisfies_pin(installed: &str, pin: &str) -> bool {
    let without_epoch = installed
        .split_once(':')
        .map_or(installed, |(_, rest)| rest);
    let installed = if pin.contains(':') {
        installed
    } else {
        without_epoch
    };
    installed
        .strip_prefix(pin)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

/// To pip, 1.2 and 1.2.0 are one release.
fn is_same_release(installed: &str, pin: &str) -> bool {
    installed.trim_end_matches(".0") == pin.trim_end_matches(".0")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(kind: &str, stored: Value) -> Option<&'static str> {
        out_of_sync(&format!("conn3x_{kind}"), stored.as_object().unwrap())
    }

    #[test]
    fn settled_steps_are_not_listed() {
        let pinned = json!({"state": "present", "version": "1.26.3", "installed_version": "1:1.26.3-2.el10"});
        assert_eq!(check("package", pinned), None);
        assert_eq!(
            check(
                "package",
                json!({"state": "absent", "installed_version": null})
            ),
            None
        );
        assert_eq!(
            check(
                "service",
                json!({"state": null, "enabled": null, "running": false})
            ),
            None
        );
        assert_eq!(
            check("directory", json!({"changes_under": 0, "in_sync": null})),
            None
        );
    }

    #[test]
    fn recorded_drift_has_a_reason() {
        let pip = |installed| {
            check(
                "pip",
                json!({"version": "1.2", "installed_version": installed}),
            )
        };
        assert_eq!(pip("1.2.0"), None);
        assert_eq!(
            pip("1.20"),
            Some("the installed version is not the pinned one")
        );
        assert_eq!(
            check(
                "package",
                json!({"version": "1.2", "installed_version": "1.26-1"})
            ),
            Some("the installed version is not the pinned one")
        );
        assert_eq!(
            check("package", json!({"installed_version": null})),
            Some("it is not installed")
        );
        assert_eq!(
            check("service", json!({"state": "started", "running": false})),
            Some("it is not running")
        );
        assert_eq!(
            check("link", json!({"state": "absent", "in_sync": false})),
            Some("it exists, and should be absent")
        );
        assert_eq!(
            check("line", json!({"in_sync": false})),
            Some("`in_sync` is false")
        );
    }
}
