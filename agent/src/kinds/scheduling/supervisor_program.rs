//! `conn3x_supervisor_program`: the processes of one program or group.

use serde_json::Map;

use crate::kinds::shared::{Findings, Kind, NONE, Observed, Refreshed, Stored, Tested};
use crate::policy::Permission;
use crate::probe::{Facts, Read, Stop, command, files};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_supervisor_program",
    attributes: &[
        "config",
        "in_sync",
        "name",
        "processes",
        "server_url",
        "state",
        "supervisorctl_path",
    ],
    reads: "The state of each process of the program or group",
    tested: Tested::Real("supervisor"),
    read,
    needs,
    ..Kind::DEFAULT
};

const ACTIVE: [&str; 3] = ["RUNNING", "STARTING", "BACKOFF"];
const INACTIVE: [&str; 5] = ["STOPPED", "STOPPING", "EXITED", "FATAL", "UNKNOWN"];

fn needs(stored: Stored<'_>) -> Vec<Permission> {
    let mut needs = Vec::new();
    if stored.has("config") || stored.has("supervisorctl_path") {
        needs.push(Permission::Programs);
    }
    if matches!(stored.argument("server_url"), Ok(Some(url)) if !url.starts_with("unix://")) {
        needs.push(Permission::Network);
    }
    needs
}

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.required("name")?;
    let state = stored.choice("state", &["present", "absent", "started", "stopped"])?;
    let mut findings = Findings::default();
    let mut processes = Map::new();
    for (process, found) in all_processes(stored, facts)? {
        if process != name && !(name.ends_with(':') && process.starts_with(name)) {
            continue;
        }
        let is_active = ACTIVE.contains(&found.as_str());
        match state {
            "absent" => findings.add(&process, NONE, &found),
            "started" | "stopped" if is_active != (state == "started") => {
                findings.add(&process, state, &found)
            }
            _ => {}
        }
        processes.insert(process, found.into());
    }
    if processes.is_empty() && state != "absent" {
        findings.add(name, state, NONE);
    }
    let mut observed = Observed::default();
    observed.set("processes", processes);
    findings.conclude_with(stored, observed)
}

/// Each with its state. All steps that ask one server share the listing.
fn all_processes(stored: Stored<'_>, facts: &Facts) -> Read<Vec<(String, String)>> {
    let program = stored.optional_path("supervisorctl_path")?;
    let config = stored.optional_path("config")?;
    let mut words = vec![program.unwrap_or("supervisorctl")];
    words.extend(config.into_iter().flat_map(|path| ["-c", path]));
    if let Some(url) = stored.argument("server_url")? {
        if url.starts_with("http") && url.contains('@') {
            return Err(Stop::malformed("`server_url` has a user or a password"));
        }
        words.extend(["-s", url]);
    }
    // A configuration can name Python modules to load, so whoever controls either file runs it.
    let users = Vec::from_iter(
        [program, config]
            .into_iter()
            .flatten()
            .map(|path| files::controlling_user(facts, path)),
    );
    let mut users = Vec::from_iter(
        users
            .into_iter()
            .collect::<Read<Vec<_>>>()?
            .into_iter()
            .flatten(),
    );
    users.dedup();
    if users.len() > 1 {
        return Err(Stop::failed(
            "`supervisorctl_path` and `config` are in the hands of different users",
        ));
    }
    let code = command::shell(
        &[r#"PYTHONDONTWRITEBYTECODE=1 PYTHONWARNINGS=ignore "$@" status"#],
        &words,
    );
    let (status, output) = command::ask(facts, users.first().map(String::as_str), code)?;
    let row = |line: &str| {
        let mut words = line.split_whitespace();
        let process = words.next()?;
        let state = words
            .next()
            .filter(|it| ACTIVE.contains(it) || INACTIVE.contains(it))?;
        Some((process.to_owned(), state.to_owned()))
    };
    let rows: Option<Vec<_>> = String::from_utf8_lossy(output).lines().map(row).collect();
    // Status 3 says that some process is not running.
    rows.filter(|rows| status == 0 || (status == 3 && !rows.is_empty()))
        .ok_or_else(|| command::failure("supervisorctl", status, output))
}
