//! `conn3x_container`: a running Docker or Podman container, against its settings.

mod spelling;

use serde_json::Value;

use super::engine::{self, items, text};
use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, Stop, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_container",
    attributes: &[
        "command",
        "cpus",
        "engine",
        "env",
        "image",
        "in_sync",
        "labels",
        "log_driver",
        "log_options",
        "memory",
        "name",
        "networks",
        "ports",
        "restart",
        "user",
        "volumes",
    ],
    reads: "Whether it runs; its image, ports, volumes and restart policy; the other settings that the step has",
    tested: Tested::Real("Docker, Podman"),
    read,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name("_.-")?;
    let mut findings = Findings::default();
    let Some((is_podman, container)) = engine::inspect(stored, facts, "container", name)? else {
        findings.add("container", name, NONE);
        return findings.conclude(stored);
    };
    if !container["Config"].is_object() {
        return Err(command::nonsense("the engine"));
    }
    if container["State"]["Running"] != true {
        let status = container["State"]["Status"].as_str();
        findings.add("state", "running", status.unwrap_or("not running"));
    }
    compare_process(stored, &container["Config"], &mut findings)?;
    compare_attachments(stored, &container, &mut findings)?;
    compare_limits(stored, &container["HostConfig"], &mut findings)?;
    let log = &container["HostConfig"]["LogConfig"];
    compare_logging(stored, log, is_podman, &mut findings)?;
    findings.conclude(stored)
}

fn compare_process(stored: Stored<'_>, config: &Value, findings: &mut Findings) -> Read<()> {
    let image = spelling::image(text(&config["Image"]));
    let expected = spelling::image(stored.required("image")?);
    findings.compare("image", &expected, image.as_str());
    let command = stored.list("command")?;
    if !command.is_empty() {
        let expected = Value::from(command).to_string();
        findings.compare("command", &expected, config["Cmd"].to_string().as_str());
    }
    if let Some(user) = stored.argument("user")? {
        findings.compare("user", user, config["User"].as_str());
    }
    for (key, value) in stored.map("labels")? {
        let found = config["Labels"][key].as_str();
        findings.compare(&format!("label {key}"), value, found);
    }
    let variables =
        Vec::from_iter(items(&config["Env"]).filter_map(|entry| text(entry).split_once('=')));
    let mut differing = 0;
    for (name, wanted) in stored.map("env")? {
        let found = variables.iter().rfind(|(key, _)| *key == name);
        if let Some((_, value)) = found {
            findings.trace.add(name, value.as_bytes());
        }
        if found != Some(&(name, wanted)) {
            differing += 1;
        }
    }
    if differing > 0 {
        findings.push_untraced(
            "env",
            "the variables in the state (sensitive)",
            &format!("{differing} of them changed or unset"),
            true,
        );
    }
    Ok(())
}

fn compare_attachments(stored: Stored<'_>, container: &Value, findings: &mut Findings) -> Read<()> {
    let wanted = |attribute: &str, spell: fn(&str) -> Option<String>| {
        let spelt: Option<Vec<String>> = stored.list(attribute)?.into_iter().map(spell).collect();
        spelt.ok_or_else(|| {
            Stop::malformed(format!("`{attribute}` has an entry of an unknown form"))
        })
    };
    let ports = entries(&container["HostConfig"]["PortBindings"]).flat_map(|(inside, bindings)| {
        items(bindings)
            .map(|it| spelling::binding(text(&it["HostIp"]), text(&it["HostPort"]), inside))
    });
    let expected = wanted("ports", spelling::port)?;
    findings.compare_sets("ports", expected, ports);
    let mounts = items(&container["Mounts"]).map(|mount| {
        let source = if mount["Type"] == "volume" {
            &mount["Name"]
        } else {
            &mount["Source"]
        };
        let is_read_only = mount["RW"] != true;
        spelling::mount(text(source), text(&mount["Destination"]), is_read_only)
    });
    let expected = wanted("volumes", spelling::volume)?;
    findings.compare_sets("volumes", expected, mounts);
    let networks = wanted("networks", |name| Some(name.to_owned()))?;
    if !networks.is_empty() {
        let joined =
            entries(&container["NetworkSettings"]["Networks"]).map(|(name, _)| name.clone());
        findings.compare_sets("networks", networks, joined);
    }
    Ok(())
}

fn compare_limits(stored: Stored<'_>, host: &Value, findings: &mut Findings) -> Read<()> {
    let restart = Some(text(&host["RestartPolicy"]["Name"])).filter(|policy| !policy.is_empty());
    let expected = stored.argument("restart")?.unwrap_or("no");
    findings.compare("restart", expected, restart.unwrap_or("no"));
    if let Some(memory) = stored.argument("memory")? {
        let bytes = spelling::bytes(memory, 1024.0)
            .ok_or_else(|| Stop::malformed("`memory` is not a size"))?;
        let found = host["Memory"].to_string();
        findings.compare("memory in bytes", &bytes.to_string(), found.as_str());
    }
    if let Some(cpus) = stored
        .typed("cpus", "a number", Value::as_f64)?
        .filter(|cpus| *cpus > 0.0)
    {
        let found = host["NanoCpus"].as_f64().unwrap_or_default();
        if found != (cpus * 1e9).round() {
            findings.add("cpus", &cpus.to_string(), &(found / 1e9).to_string());
        }
    }
    Ok(())
}

fn compare_logging(
    stored: Stored<'_>,
    log: &Value,
    is_podman: bool,
    findings: &mut Findings,
) -> Read<()> {
    let driver = |name| {
        if is_podman && name == "json-file" {
            "k8s-file"
        } else {
            name
        }
    };
    if let Some(wanted) = stored.argument("log_driver")? {
        findings.compare("log driver", driver(wanted), driver(text(&log["Type"])));
    }
    for (key, value) in stored.map("log_options")? {
        let (expected, found) = match key {
            _ if !is_podman => (value.to_owned(), &log["Config"][key]),
            "path" => (value.to_owned(), &log["Path"]),
            "tag" => (value.to_owned(), &log["Tag"]),
            "max-size" => (
                spelling::podman_size(value).unwrap_or_else(|| value.to_owned()),
                &log["Size"],
            ),
            _ => continue,
        };
        findings.compare(&format!("log option {key}"), &expected, found.as_str());
    }
    Ok(())
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
