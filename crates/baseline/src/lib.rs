//! From an inventory and a watch list to a state.
//!
//! A baseline starts as a state of blank steps. An ordinary run reports how each host differs
//! from those, and the differences are written in. So agents need to know nothing of baselines.

mod inventory;
mod watch;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use muster_drift::kinds::GLOB;
use muster_drift::{Groups, HostPattern};
use muster_proto::{Attributes, HostGroups, SettledStep, Step, Unread};
use muster_state::baseline::{CIRCUIT, FORMAT_VERSION, absent};
use muster_state::{Edit, Rule, Selection, SshConfigs, StateFile, instance_address};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

pub use inventory::{AnsibleConfig, Defaults, Inventory};
pub use watch::Watch;
use watch::{Item, List};

/// What is to be read on which host.
pub struct Survey {
    steps: Vec<BlankStep>,
    unsupported: Vec<(String, Unread)>,
    /// Of the hosts that `--limit` leaves.
    groups: HostGroups,
    pub warnings: Vec<String>,
}

struct BlankStep {
    kind: &'static str,
    list: List,
    host: String,
    item: String,
    attributes: Value,
}

/// A baseline, as the text of a state.
pub struct Recorded {
    pub text: String,
    /// Files whose content was asked for, and that are stored by their hash alone.
    pub without_content: BTreeSet<String>,
}

impl Survey {
    pub fn new(
        inventory: &Inventory,
        watch: &Watch,
        limit: Option<&HostPattern>,
    ) -> anyhow::Result<Self> {
        let groups = &inventory.table.groups;
        let is_known = |name: &str| groups.iter().any(|group| group.name == name);
        if let Some(unknown) = watch.groups().find(|name| !is_known(name)) {
            bail!(
                "the watch file has lists for the group `{unknown}`, and the inventory has no such group"
            );
        }
        let limit = limit.map(|it| among(it, &inventory.table)).transpose()?;
        let is_chosen = |name: &String| limit.as_ref().is_none_or(|it| it.matches(name));
        let mut survey = Self {
            steps: Vec::new(),
            unsupported: Vec::new(),
            groups: inventory.table.clone(),
            warnings: inventory.warnings.clone(),
        };
        survey.groups.hosts.retain(is_chosen);
        for group in &mut survey.groups.groups {
            group.hosts.retain(is_chosen);
        }
        let mut unwatched = Vec::new();
        let hosts = inventory.table.hosts.iter().enumerate();
        for (position, name) in hosts.filter(|(_, name)| is_chosen(name)) {
            let items = watch.items(inventory.groups_of(position));
            if items.is_empty() {
                unwatched.push(name.clone());
                continue;
            }
            match inventory.ssh_block(position) {
                Ok(block) => {
                    let ssh = serde_json::to_value(block)?;
                    let steps = items.iter().map(|item| BlankStep::new(name, &ssh, item));
                    survey.steps.extend(steps);
                }
                Err(unread) => survey.unsupported.push((name.clone(), unread)),
            }
        }
        match (
            survey.steps.len() + survey.unsupported.len(),
            unwatched.is_empty(),
        ) {
            (0, true) => bail!("--limit leaves no host of the inventory"),
            (0, false) => bail!("the watch file lists nothing for any of the hosts"),
            (_, true) => {}
            (_, false) => survey.warnings.push(format!(
                "The watch file lists nothing for {}.",
                some_of(&unwatched)
            )),
        }
        Ok(survey)
    }

    /// The run that fills in the blanks. It settles the hosts that cannot be logged in to as unread.
    pub fn manifest(
        &self,
        rules: &[Rule],
        ssh_configs: SshConfigs<'_>,
    ) -> anyhow::Result<muster_state::Compiled> {
        let blank = state(&self.steps, &self.groups, &[]).to_string();
        let blank = StateFile::from_bytes("the baseline", blank.into())?;
        let mut compiled = muster_state::compile(&blank, &Selection::All, rules, ssh_configs)?;
        compiled
            .manifest
            .settled
            .extend(self.unsupported.iter().map(|(host, unread)| SettledStep {
                step: Some(Step {
                    address: host.clone(),
                    resource: CIRCUIT.into(),
                    host: host.clone(),
                    ..Step::default()
                }),
                result: Some(unread.clone().into()),
            }));
        Ok(compiled)
    }

    /// `found` has what was read, by address. Any other step is left out, and its host noted. So is the host of a
    /// step in `partly_read`, since what a glob lacks would otherwise pass for absent.
    pub fn record(
        self,
        mut found: BTreeMap<String, Edit>,
        partly_read: &BTreeSet<&str>,
    ) -> Recorded {
        let mut left_out: BTreeSet<String> =
            self.unsupported.into_iter().map(|(host, _)| host).collect();
        let mut steps = Vec::new();
        let mut without_content = BTreeSet::new();
        for mut step in self.steps {
            let address = step.address();
            if partly_read.contains(address.as_str()) {
                left_out.insert(step.host.clone());
            }
            match found.remove(&address) {
                None => {
                    left_out.insert(step.host);
                    continue;
                }
                Some(Edit::Remove) => step.watch_for_appearance(),
                Some(Edit::Set(values) | Edit::Replace(values)) => step.fill(values),
            }
            if step.drop_unfaithful_content() {
                without_content.insert(step.item.clone());
            }
            steps.push(step);
        }
        Recorded {
            text: format!(
                "{:#}\n",
                state(&steps, &self.groups, &Vec::from_iter(left_out))
            ),
            without_content,
        }
    }
}

impl BlankStep {
    fn new(
        host: &str,
        ssh: &Value,
        Item {
            list,
            name,
            keeps_content,
        }: &Item<'_>,
    ) -> Self {
        let (kind, mut attributes) = match list {
            List::Files | List::Directories if watch::is_glob(name) => {
                let pattern = if *list == List::Directories {
                    format!("{name}/")
                } else {
                    name.to_string()
                };
                (
                    GLOB,
                    json!({"pattern": pattern, "entries": null, "keep_content": keeps_content}),
                )
            }
            List::Files => (
                "conn3x_file",
                json!({"path": name, "sha256": "", "content": keeps_content.then_some(""), "mode": "", "owner": "", "group": ""}),
            ),
            List::Directories => (
                "conn3x_directory",
                json!({"path": name, "mode": "", "owner": "", "group": ""}),
            ),
            List::Packages => (
                "conn3x_package",
                json!({"name": name, "installed_version": null}),
            ),
            List::Services => (
                "conn3x_service",
                json!({"name": name, "running": null, "is_enabled": null, "is_masked": null}),
            ),
            List::Users => (
                "conn3x_user",
                json!({"name": name, "uid": null, "group": null, "groups": null, "home": null, "shell": null, "comment": null}),
            ),
        };
        attributes["id"] = format!("muster-baseline/{host}/{name}").into();
        attributes["ssh"] = ssh.clone();
        Self {
            kind,
            list: *list,
            host: host.to_owned(),
            item: name.to_string(),
            attributes,
        }
    }

    fn name(&self) -> String {
        format!("{CIRCUIT}__{}", self.list.key())
    }

    fn key(&self) -> String {
        format!("{}/{}", self.host, self.item)
    }

    fn address(&self) -> String {
        instance_address(self.kind, &self.name(), &self.key())
    }

    fn fill(&mut self, values: Attributes) {
        for (name, value) in values {
            self.attributes[name] = value;
        }
    }

    fn watch_for_appearance(&mut self) {
        let blank = self.attributes.as_object().expect("made as an object");
        self.attributes = absent(blank).into();
        self.kind = GLOB;
    }

    /// Content that was not fetched, or that is not text, would make every later diff wrong.
    fn drop_unfaithful_content(&mut self) -> bool {
        let hash = self.attributes["content"]
            .as_str()
            .map(|it| hex::encode(digest(&SHA256, it.as_bytes())));
        let is_unfaithful = hash.is_some_and(|hash| self.attributes["sha256"] != hash);
        if is_unfaithful {
            self.attributes["content"] = Value::Null;
        }
        is_unfaithful
    }
}

fn among(limit: &HostPattern, table: &HostGroups) -> anyhow::Result<HostPattern> {
    let groups = Groups::new(table);
    if let Some(term) = limit.idle_term_among(&groups) {
        bail!("--limit term {term} matches no host of the inventory, by its name or by a group");
    }
    Ok(limit.among(&groups))
}

fn state(steps: &[BlankStep], table: &HostGroups, left_out: &[String]) -> Value {
    let mut instances: BTreeMap<(&str, String), BTreeMap<String, Value>> = BTreeMap::new();
    for step in steps {
        let instance = json!({
            "index_key": step.key(), "schema_version": 0, "attributes": step.attributes, "sensitive_attributes": [],
        });
        instances
            .entry((step.kind, step.name()))
            .or_default()
            .insert(step.key(), instance);
    }
    let resources = instances.into_iter().map(|((kind, name), instances)| {
        let provider = format!(
            r#"provider["terraform.io/builtin/{}"]"#,
            if kind == GLOB { "muster" } else { "conn3x" }
        );
        let mut resource =
            json!({"mode": "managed", "type": kind, "name": name, "provider": provider});
        resource["instances"] = instances.into_values().collect();
        resource
    });
    let groups = table.groups.iter();
    let groups = Value::from_iter(groups.map(|it| json!({"name": it.name, "hosts": it.hosts})));
    let names = json!(["list", "string"]);
    let group = json!(["object", {"name": "string", "hosts": names}]);
    let mut state = json!({
        "version": 4,
        // The oldest OpenTofu, so that any can read it.
        "terraform_version": "1.6.0",
        "serial": 1,
        "lineage": muster_state::random_uuid(),
        "outputs": {CIRCUIT: {
            "value": {
                "format_version": FORMAT_VERSION, "left_out": left_out, "hosts": table.hosts, "groups": groups,
            },
            "type": ["object", {
                "format_version": "string", "left_out": names, "hosts": names, "groups": ["list", group],
            }],
        }},
    });
    state["resources"] = resources.collect();
    state
}

fn some_of(names: &[String]) -> String {
    const SHOWN: usize = 5;
    match names.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("{} and {} more", shown.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}
