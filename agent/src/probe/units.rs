//! `systemctl show`: the state of units.

use super::script::Script;
use super::{Facts, Failure, Printed, Probe, Read, Record, Stop, Tool};

pub(crate) struct Unit<'a> {
    pub load_state: &'a str,
    pub active_state: &'a str,
    pub file_state: &'a str,
    pub needs_reload: bool,
}

impl Unit<'_> {
    pub(crate) fn exists(&self) -> bool {
        self.load_state != "not-found"
    }

    pub(crate) fn is_running(&self) -> bool {
        matches!(self.active_state, "active" | "activating" | "reloading")
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.file_state.starts_with("enabled")
    }
}

pub(crate) fn ask<'a>(facts: &'a Facts, name: &str) -> Read<Unit<'a>> {
    let record = facts
        .ask(&Probe::new(Tool::Unit, name))?
        .as_ref()
        .map_err(|reason| Stop::explained(reason, reason))?;
    let lines = std::str::from_utf8(record).unwrap_or_default().lines();
    let property = |key: &str| lines.clone().find_map(|line| line.strip_prefix(key));
    match (property("LoadState="), property("ActiveState=")) {
        (Some(load_state), Some(active_state)) => Ok(Unit {
            load_state,
            active_state,
            file_state: property("UnitFileState=").unwrap_or_default(),
            needs_reload: property("NeedDaemonReload=") == Some("yes"),
        }),
        _ => Err(Stop::failed(format!(
            "systemctl did not say what state {name} is in"
        ))),
    }
}

/// The first try saves a subshell by printing directly. If it fails, the separator voids what it printed.
pub(super) fn script(script: &mut Script, units: &[&[u8]], separator: &str) {
    script.code("set --").arguments(units);
    script.code(format!(
        "\nshow_units \"$@\" || {{ echo {separator}; show_units_patiently \"$@\"; }}"
    ));
}

pub(super) fn split(printed: Printed<'_>) -> Result<Vec<Record>, Failure> {
    let all = String::from_utf8_lossy(printed.output);
    let output = all.rsplit(printed.separator).next().unwrap_or_default();
    let printed = Printed {
        output: output.as_bytes(),
        ..printed
    };
    let no_systemd = ["Failed to connect", "not been booted", "Running in chroot"];
    if no_systemd.iter().any(|phrase| output.contains(phrase)) {
        return Err(Failure::Tool(printed.complaint("systemctl")));
    }
    match printed.status {
        0 => {
            let blocks = output
                .split("\n\n")
                .filter(|block| block.contains("LoadState="));
            Ok(blocks.map(|block| Ok(block.into())).collect())
        }
        127 => Err(printed.failure("systemctl")),
        _ => Err(Failure::Operand(printed.complaint("systemctl"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_try_counts() {
        let output =
            b"LoadState=a\n\nLoadState=b\nFailed to connect\nvoid\nLoadState=c\n\nLoadState=d";
        let records = split(Printed {
            output,
            status: 0,
            separator: "void",
        })
        .unwrap();
        assert_eq!(
            records,
            [Ok("\nLoadState=c".into()), Ok("LoadState=d".into())]
        );
    }
}
