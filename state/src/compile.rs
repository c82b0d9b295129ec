//! Turns the selected objects of a state into steps, grouped by login.

use std::collections::HashMap;

use muster_proto::{
    Attributes, Host, Login, Manifest, REDACTED, Ruling, SettledStep, StateSummary, Step, StepResult, Unread, Verdict,
};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::address::{Address, Key};
use crate::baseline;
use crate::file::{Identity, Mode, Problem, Resource, State, StateError, StateFile};
use crate::instance::marked_names;
use crate::recorded;
use crate::route::{Route, Routes};
use crate::rule::Rule;
use crate::selection::{Candidate, Selection};

/// No read needs these. They differ from host to host, and the last five may hold secrets.
const LEFT_BEHIND: [&str; 7] = ["id", "revision", "response", "stdout", "stderr", "stdin_hmac", "triggers"];

/// Kinds that rightly have no `ssh` block.
const HOSTLESS_KINDS: [&str; 1] = ["conn3x_test_container"];

pub struct Compiled {
    pub manifest: Manifest,
    pub warnings: Vec<String>,
}

/// Which ssh_config a step gets whose `ssh` block names one.
#[derive(Clone, Copy)]
pub enum SshConfigs<'a> {
    /// The file that it names.
    AsNamed,
    /// This text, whatever it names. No path from the state is opened.
    Only(Option<&'a str>),
}

pub fn compile(file: &StateFile, selection: &Selection, rules: &[Rule]) -> Result<Compiled, StateError> {
    compile_with(file, selection, rules, SshConfigs::AsNamed)
}

pub fn compile_with(
    file: &StateFile,
    selection: &Selection,
    rules: &[Rule],
    ssh_configs: SshConfigs<'_>,
) -> Result<Compiled, StateError> {
    let (state, Identity { lineage, serial }): (State<'_>, _) = (file.parse()?, file.identity()?);
    let mut summary = StateSummary { lineage, serial, ..StateSummary::default() };
    let mut objects = Vec::new();
    for resource in &state.resources {
        let address = resource_address(resource).map_err(|problem| file.error(problem))?;
        for &raw in &resource.instances {
            match Object::new(resource, &address, raw) {
                Some(object) => objects.push(object),
                None => summary.deposed += 1,
            }
        }
    }

    let nothing_selected = |message| file.error(Problem::Other(message));
    let candidates: Vec<&Candidate> = objects.iter().map(|object| &object.candidate).collect();
    let chosen = selection.choose(&candidates).map_err(nothing_selected)?;
    let mut builder = Builder { routes: Routes::new(ssh_configs), ..Builder::default() };
    let mut idle_rules = Vec::from_iter(0..rules.len());
    for (object, selected) in objects.iter().zip(chosen.selected) {
        match object.resource.mode {
            Mode::Data => summary.data_sources += 1,
            Mode::Managed if !is_host_step(object.resource) => summary.other_providers += 1,
            Mode::Managed if !selected => summary.unselected += 1,
            Mode::Managed => {
                let rule = rules.iter().position(|rule| rule.covers(&object.candidate));
                idle_rules.retain(|&idle| Some(idle) != rule);
                builder.add(object, rule.map(|index| rules[index].ruling()));
            }
        }
    }

    let mut manifest = builder.finish();
    if let (0, Some(message)) = (manifest.steps().count(), selection.leaves_nothing()) {
        return Err(nothing_selected(message));
    }
    manifest.state = Some(summary);
    let idle_rules = idle_rules.into_iter().map(|index| format!("--place {} places no step.", rules[index]));
    let is_baseline = state.resources.iter().any(|resource| resource.name.starts_with(baseline::CIRCUIT));
    let gaps = is_baseline.then(|| baseline::incompleteness(file)).flatten();
    Ok(Compiled { manifest, warnings: chosen.warnings.into_iter().chain(idle_rules).chain(gaps).collect() })
}

fn is_host_step(resource: &Resource<'_>) -> bool {
    resource.mode == Mode::Managed && is_step_kind(&resource.kind)
}

pub(crate) fn is_step_kind(kind: &str) -> bool {
    kind.starts_with("conn3x_") || kind.starts_with("muster_")
}

pub(crate) fn resource_address(resource: &Resource<'_>) -> Result<Address, Problem> {
    let mut address = match resource.module.as_deref() {
        None | Some("") => Address::default(),
        Some(module) => Address::parse(module)
            .map_err(|problem| Problem::NotState(format!("in the module address `{module}`, {problem}")))?,
    };
    if resource.mode == Mode::Data {
        address.push("data");
    }
    address.push(&resource.kind);
    address.push(&resource.name);
    Ok(address)
}

/// The current object of one resource instance.
struct Object<'a> {
    resource: &'a Resource<'a>,
    candidate: Candidate,
    raw: &'a RawValue,
}

/// What selection needs. The attributes of unselected objects are never parsed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Heading {
    pub index_key: Value,
    deposed: Value,
    pub dependencies: Value,
}

impl Heading {
    /// None for a deposed object.
    pub(crate) fn of(raw: &RawValue) -> Option<Self> {
        let heading: Self = serde_json::from_str(raw.get()).unwrap_or_default();
        heading.deposed.as_str().is_none_or(str::is_empty).then_some(heading)
    }
}

impl<'a> Object<'a> {
    /// None for a deposed object.
    fn new(resource: &'a Resource<'a>, address: &Address, raw: &'a RawValue) -> Option<Self> {
        let heading = Heading::of(raw)?;
        let text_key = heading.index_key.as_str().map(str::to_owned);
        let in_circuit = is_host_step(resource) && resource.name.contains("__");
        let candidate = Candidate {
            address: address.with_last_key(Key::from_json(&heading.index_key)),
            dependencies: Vec::deserialize(heading.dependencies).unwrap_or_default(),
            host_key: text_key.filter(|_| in_circuit),
        };
        Some(Self { resource, candidate, raw })
    }

    /// The step as far as its place in the state describes it.
    fn step(&self) -> Step {
        let key = self.candidate.host_key.as_deref().unwrap_or_default();
        let (host, item) = key.split_once('/').unwrap_or((key, ""));
        Step {
            address: self.candidate.address.to_string(),
            resource: self.candidate.address.without_keys(),
            kind: self.resource.kind.clone(),
            host: host.to_owned(),
            in_inventory: self.candidate.host_key.is_some(),
            item: item.to_owned(),
            ..Step::default()
        }
    }
}

struct Body {
    attributes: Attributes,
    sensitive: Vec<String>,
    tainted: bool,
}

impl Body {
    /// Errors name fields and never values, which may be secret.
    fn parse(raw: &RawValue) -> Result<Self, Unread> {
        let mut instance: Attributes =
            serde_json::from_str(raw.get()).map_err(|_| Unread::malformed("it is not a readable JSON object"))?;
        let mut take = |name| instance.remove(name).unwrap_or_default();
        match take("schema_version") {
            Value::Null => {}
            version => match version.as_u64() {
                Some(0) => {}
                Some(version) => {
                    let detail = format!("The step has schema version {version}; muster knows 0.");
                    return Err(Unread::unsupported(detail));
                }
                None => return Err(Unread::malformed("`schema_version` is not a number")),
            },
        }
        let key = take("index_key");
        if !(key.is_null() || key.is_string() || key.is_u64()) {
            return Err(Unread::malformed("`index_key` is neither a string nor a whole number"));
        }
        let Value::Object(attributes) = take("attributes") else {
            return Err(Unread::malformed("it has no `attributes` object"));
        };
        let mut sensitive = marked_names(&take("sensitive_attributes"), &attributes)
            .ok_or_else(|| Unread::malformed("`sensitive_attributes` is not a list of paths"))?;
        sensitive.retain(|name| !name.ends_with("_wo") && !LEFT_BEHIND.contains(&name.as_str()));
        Ok(Self { attributes, sensitive, tainted: take("status") == "tainted" })
    }
}

#[derive(Default)]
struct Builder {
    manifest: Manifest,
    routes: Routes,
    /// Two zones may each have a host with the very same login.
    hosts: HashMap<(Login, Option<String>), usize>,
    attribute_sets: HashMap<String, u32>,
}

impl Builder {
    fn add(&mut self, object: &Object<'_>, ruling: Option<Ruling>) {
        let mut step = object.step();
        let result = match self.describe(&mut step, object.raw) {
            Ok(Some(route)) => return self.assign(step, route, ruling),
            Ok(None) => StepResult::from(Verdict::Skipped),
            Err(unread) => unread.into(),
        };
        self.manifest.settled.push(SettledStep { step: Some(step), result: Some(result) });
    }

    /// Completes `step` from its stored object. A skipped step has no route.
    fn describe(&mut self, step: &mut Step, raw: &RawValue) -> Result<Option<Route>, Unread> {
        let mut body = Body::parse(raw)?;
        step.sensitive = body.sensitive;
        let ssh = body.attributes.remove("ssh").unwrap_or_default();
        if !step.in_inventory {
            let address = ssh["host"].as_str().unwrap_or_default();
            step.host = if step.is_sensitive("ssh") { REDACTED } else { address }.to_owned();
        }
        if body.attributes.get("skipped") == Some(&Value::Bool(true)) {
            return Ok(None);
        }
        let recorded = recorded::out_of_sync(&step.kind, &body.attributes);
        let tainted = body.tainted.then_some("it is tainted: its last apply failed");
        step.out_of_sync = recorded.or(tainted).unwrap_or_default().to_owned();

        let route = match ssh.as_object() {
            Some(block) => self.routes.resolve(block).clone()?,
            None if HOSTLESS_KINDS.contains(&step.kind.as_str()) => {
                return Err(Unread::no_reader(&step.kind));
            }
            None => return Err(Unread::malformed("it has no `ssh` block")),
        };
        step.attributes = self.intern(step, body.attributes);
        Ok(Some(route))
    }

    fn intern(&mut self, step: &Step, mut attributes: Attributes) -> u32 {
        attributes.retain(|name, _| !LEFT_BEHIND.contains(&name.as_str()));
        // The hash decides the verdict, so secret content need not leave this process.
        if step.is_sensitive("content") && attributes.get("sha256").is_some_and(Value::is_string) {
            attributes.entry("content").and_modify(|content| {
                *content = if content.is_null() { Value::Null } else { REDACTED.into() };
            });
        }
        let next = self.attribute_sets.len() as u32;
        *self.attribute_sets.entry(Value::Object(attributes).to_string()).or_insert(next)
    }

    fn assign(&mut self, mut step: Step, route: Route, ruling: Option<Ruling>) {
        let hosts = &mut self.manifest.hosts;
        let zone = ruling.as_ref().map(|ruling| ruling.zone.clone());
        let index = *self.hosts.entry((route.login, zone)).or_insert_with_key(|(login, _)| {
            hosts.push(Host { login: Some(login.clone()), ruling, ..Host::default() });
            hosts.len() - 1
        });
        let host = &mut hosts[index];
        host.window_ms = host.window_ms.max(route.window.as_millis() as u32);
        step.sudo = route.sudo;
        host.steps.push(step);
    }

    fn finish(mut self) -> Manifest {
        let mut sets = Vec::from_iter(self.attribute_sets);
        sets.sort_unstable_by_key(|(_, index)| *index);
        self.manifest.attribute_sets = sets.into_iter().map(|(json, _)| json).collect();
        self.manifest
    }
}
