//! `systemctl show` and `is-enabled`: the state of units.

use std::collections::HashMap;

use super::script::Script;
use super::{Facts, Failure, Printed, Probe, Read, Record, Stop, Tool};

const NOT_FOUND: &str = "not-found";

pub(crate) struct Unit<'a> {
    exists: bool,
    pub active_state: &'a str,
    /// As it is on disk, which systemd may not have loaded yet.
    pub file_state: &'a str,
    pub needs_reload: bool,
}

impl Unit<'_> {
    pub(crate) fn exists(&self) -> bool {
        self.exists
    }

    pub(crate) fn is_running(&self) -> bool {
        matches!(self.active_state, "active" | "activating" | "reloading")
    }

    pub(crate) fn is_masked(&self) -> bool {
        self.file_state.starts_with("masked")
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
    let (Some(load_state), Some(active_state), Some(on_disk)) = (
        property("LoadState="),
        property("ActiveState="),
        property("OnDisk="),
    ) else {
        return Err(Stop::failed(format!(
            "systemctl did not say what state {name} is in"
        )));
    };
    let loaded = property("UnitFileState=").unwrap_or_default();
    let file_state = match on_disk {
        "masked" | "masked-runtime" => on_disk,
        // An init script, of which old versions tell more than Conn3x stores.
        _ if matches!(loaded, "generated" | "bad") => loaded,
        _ if on_disk.ends_with("No such file or directory") => NOT_FOUND,
        _ if on_disk.is_empty() || on_disk.contains(' ') => {
            return Err(Stop::failed(format!(
                "systemctl did not say whether {name} is enabled: {on_disk}"
            )));
        }
        _ => on_disk,
    };
    Ok(Unit {
        exists: load_state != NOT_FOUND || file_state != NOT_FOUND,
        active_state,
        file_state,
        needs_reload: property("NeedDaemonReload=") == Some("yes"),
    })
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
        0 => Ok(records(output)),
        127 => Err(printed.failure("systemctl")),
        _ => Err(Failure::Operand(printed.complaint("systemctl"))),
    }
}

/// Each unit's properties, with its state on disk as one more.
fn records(output: &str) -> Vec<Record> {
    let (shown, _) = output.split_once("\nOnDisk ").unwrap_or((output, ""));
    let lines = output
        .lines()
        .filter_map(|line| line.strip_prefix("OnDisk "));
    let on_disk: HashMap<&str, &str> = lines.filter_map(|it| it.split_once(' ')).collect();
    let record = |block: &str| {
        let id = block.lines().find_map(|line| line.strip_prefix("Id="));
        Ok(match id.and_then(|id| on_disk.get(id)) {
            Some(state) => format!("{block}\nOnDisk={state}").into(),
            None => block.into(),
        })
    };
    let blocks = shown.split("\n\n");
    blocks
        .filter(|it| it.contains("LoadState="))
        .map(record)
        .collect()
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
