//! The tables of `agent/tables`, and the machines that they ask for. `docs/testing.md` has their format.

use std::collections::BTreeMap;
use std::fs;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Lab, Machine};

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../agent/tables");

/// Every password in the tables has the first, and every private key the second.
pub const SECRETS: [&str; 2] = ["hunter2", "PRIVATE KEY"];

/// `until_true` waits up to a minute for a command to succeed.
const PRELUDE: &str = r#"cd /srv
until_true() { for _ in $(seq 600); do if "$@" >/dev/null 2>&1; then return; fi; sleep 0.1; done; "$@"; }"#;

pub type Attributes = Map<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    #[serde(skip)]
    pub kind: String,
    pub needs_servers: bool,
    pub needs_systemd: bool,
    /// A script in `setup/` that runs before `setup`.
    pub uses: Option<String>,
    setup: String,
    teardown: String,
    /// Where the machine's daemons and tools keep files of their own.
    pub volatile: Vec<String>,
    /// How many rounds the first case takes, if not one.
    pub rounds: Option<usize>,
    /// The content of the files on the agent's machine.
    pub fetched: BTreeMap<String, String>,
    pub step: Attributes,
    pub cases: Vec<Case>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    /// What it changes stays changed for the cases after it.
    pub run: String,
    /// Who logs in, if not root.
    pub login: Option<String>,
    pub with: Attributes,
    pub gives: String,
}

/// A machine that is set up for some tables.
pub struct Prepared<'a> {
    pub machine: Machine<'a>,
    teardown: String,
}

impl Table {
    pub fn load(kind: &str) -> Self {
        let path = format!("{FOLDER}/{kind}.toml");
        let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
        let table: Self = toml::from_str(&text).unwrap_or_else(|error| panic!("{path}: {error}"));
        assert!(!table.cases.is_empty(), "{path} has no case");
        Self {
            kind: kind.to_owned(),
            ..table
        }
    }

    pub fn all() -> Vec<Self> {
        let names = fs::read_dir(FOLDER)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut tables =
            Vec::from_iter(names.filter_map(|name| name.strip_suffix(".toml").map(Self::load)));
        tables.sort_by(|a, b| a.kind.cmp(&b.kind));
        tables
    }
}

/// TOML has no null, so the word stands for it. `$(command)` stands for what that prints.
pub fn fill_in(attributes: &Attributes, mut output_of: impl FnMut(&str) -> String) -> Attributes {
    let mut filled = attributes.clone();
    for value in filled.values_mut() {
        let command = value
            .as_str()
            .and_then(|text| text.strip_prefix("$(")?.rsplit_once(')'));
        if let Some((command, rest)) = command {
            *value = (output_of(command) + rest).into();
        } else if value == "null" {
            *value = Value::Null;
        }
    }
    filled
}

impl<'a> Prepared<'a> {
    /// All of `tables` must use the same script.
    pub fn new(lab: &'a Lab, tables: &[&Table]) -> Self {
        let mut machine = lab.machine();
        if tables.iter().any(|table| table.needs_servers) {
            machine = machine.with_servers();
        }
        if tables.iter().any(|table| table.needs_systemd) {
            machine = machine.systemd();
        }
        let prepared = Self {
            machine: machine.start(),
            teardown: tables
                .iter()
                .map(|table| format!("{}\n", table.teardown))
                .collect(),
        };
        if let Some(name) = &tables[0].uses {
            if name == "engines" {
                prepared.machine.mount_control_groups();
            }
            prepared.run(&fs::read_to_string(format!("{FOLDER}/setup/{name}.sh")).unwrap());
        }
        for table in tables {
            prepared.run(&table.setup);
        }
        prepared
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.machine.sh(&format!("{PRELUDE}\n{script}"))
    }
}

impl Drop for Prepared<'_> {
    fn drop(&mut self) {
        _ = self
            .machine
            .command()
            .args(["sh", "-c", &self.teardown])
            .status();
    }
}
