//! Writes states as Conn3x does.

use std::collections::BTreeMap;

use ring::{digest, hmac};
use serde_json::{Value, json};

/// The key that [`write_only`] signs with.
pub const HMAC_KEY: &str = "a key for tests, of more than thirty-two bytes";

/// An inventory name and its `ssh` block.
#[derive(Clone)]
pub struct Host {
    pub name: String,
    pub ssh: Value,
}

impl Host {
    /// Logs in as `deploy` with `./id`, and trusts `./known_hosts`.
    pub fn new(name: &str, address: &str, port: u16) -> Self {
        let ssh = json!({
            "host": address, "port": port, "user": "deploy", "private_key_file": "./id",
            "known_hosts_file": "./known_hosts", "host_key": null, "become": null, "timeout": null,
        });
        Self {
            name: name.to_owned(),
            ssh,
        }
    }

    pub fn with(mut self, setting: &str, value: impl Into<Value>) -> Self {
        self.ssh[setting] = value.into();
        self
    }

    pub fn sudo(self) -> Self {
        self.with("become", true)
    }

    pub fn via(self, jump_hosts: &[&str]) -> Self {
        self.with("jump_hosts", jump_hosts)
    }
}

/// A kind without `conn3x_`, and the instance but for its key and `ssh` block.
#[derive(Clone)]
pub struct Step {
    kind: String,
    instance: Value,
}

impl Step {
    pub fn new(kind: &str, attributes: Value) -> Self {
        Self {
            kind: kind.to_owned(),
            instance: json!({"schema_version": 0, "attributes": attributes, "sensitive_attributes": []}),
        }
    }

    pub fn with(mut self, attribute: &str, value: impl Into<Value>) -> Self {
        self.instance["attributes"][attribute] = value.into();
        self
    }

    pub fn sensitive(mut self, attribute: &str) -> Self {
        let paths = self.instance["sensitive_attributes"]
            .as_array_mut()
            .unwrap();
        paths.push(json!([{"type": "get_attr", "value": attribute}]));
        self
    }

    /// Turns a file, directory or link into one that should not exist.
    pub fn absent(self) -> Self {
        let path = self.instance["attributes"]["path"].clone();
        Self::new(
            &self.kind,
            json!({"path": path, "state": "absent", "in_sync": true, "mode": null}),
        )
    }
}

pub fn sha256(content: &str) -> String {
    hex::encode(digest::digest(&digest::SHA256, content.as_bytes()))
}

pub fn file(path: &str, content: &str) -> Step {
    Step::new(
        "file",
        json!({"path": path, "content": content, "sha256": sha256(content), "content_hmac": null,
               "mode": "0644", "owner": null, "group": null, "on_remove": "forget", "state": null}),
    )
}

pub fn write_only(path: &str, content: &str) -> Step {
    let signature = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, HMAC_KEY.as_bytes()),
        format!("{path}\0{content}").as_bytes(),
    );
    let stored = format!(
        "hmac-sha256:{}:{}",
        &sha256(HMAC_KEY)[..8],
        hex::encode(signature)
    );
    file(path, "")
        .with("content", ())
        .with("sha256", ())
        .with("content_hmac", stored)
}

pub fn copy(path: &str, source: &str, content: &str) -> Step {
    file(path, content)
        .with("content", ())
        .with("source_path", source)
        .with("source_sha256", sha256(content))
}

pub fn directory(path: &str) -> Step {
    Step::new(
        "directory",
        json!({"path": path, "mode": "0755", "owner": null, "group": null, "changes_under": null}),
    )
}

pub fn link(path: &str, target: &str) -> Step {
    Step::new("link", json!({"path": path, "target": target}))
}

/// Without a version, a package that should be absent.
pub fn package(name: &str, version: Option<&str>) -> Step {
    let state = if version.is_some() {
        "present"
    } else {
        "absent"
    };
    Step::new(
        "package",
        json!({"name": name, "state": state, "version": null, "installed_version": version, "latest_version": null}),
    )
}

pub fn service(name: &str, running: bool, is_enabled: bool) -> Step {
    Step::new(
        "service",
        json!({"name": name, "state": null, "enabled": null, "running": running, "is_enabled": is_enabled, "is_masked": false}),
    )
}

/// A command with one guard: `creates`, `removes` or `unless`.
pub fn guarded(guard: &str, value: &str) -> Step {
    Step::new("command", json!({"command": "exit 1", "satisfied": true})).with(guard, value)
}

pub fn handler() -> Step {
    Step::new(
        "service_action",
        json!({"name": "nginx", "action": "restart", "triggers": null}),
    )
}

/// The steps of a circuit named `site`.
#[derive(Clone, Default)]
pub struct State {
    instances: BTreeMap<(String, String), Vec<Value>>,
}

impl State {
    /// The same step on each of `hosts`.
    pub fn of<'a>(hosts: impl IntoIterator<Item = &'a Host>, name: &str, step: &Step) -> Self {
        let mut state = Self::default();
        for host in hosts {
            state.add(host, name, step.clone());
        }
        state
    }

    pub fn add(&mut self, host: &Host, name: &str, step: Step) -> &mut Self {
        let mut instance = step.instance;
        instance["index_key"] = host.name.clone().into();
        instance["attributes"]["id"] = format!("{}:{name}", host.name).into();
        instance["attributes"]["ssh"] = host.ssh.clone();
        self.instances
            .entry((step.kind, name.to_owned()))
            .or_default()
            .push(instance);
        self
    }

    /// The same steps, with every host behind this jump host.
    pub fn via(mut self, jump_host: &str) -> Self {
        for instance in self.instances.values_mut().flatten() {
            instance["attributes"]["ssh"]["jump_hosts"] = json!([jump_host]);
        }
        self
    }

    pub fn to_json(&self) -> Value {
        let resources = self.instances.iter().map(|((kind, name), instances)| {
            json!({"mode": "managed", "type": format!("conn3x_{kind}"), "name": format!("site__{name}"),
                   "provider": "provider[\"terraform.io/builtin/conn3x\"]", "instances": instances})
        });
        json!({"version": 4, "terraform_version": "1.13.2", "serial": 7, "lineage": "lab", "outputs": {},
               "resources": resources.collect::<Vec<_>>()})
    }
}
