//! `show --json`: OpenTofu's plan format, with muster's additions after its fields.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use muster_drift::{Counts, Outcome};
use muster_proto::{Attributes, Verdict};
use muster_state::Name;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::plan_file::{Change, Refresh, SavedPlan};
use crate::render::report::Report;
use crate::render::report::json::Unread;
use crate::render::streamed::Streamed;
use crate::render::terminal;

/// A saved plan. The fields up to `errored` are as OpenTofu documents them.
#[derive(JsonSchema, Serialize)]
pub(crate) struct Document<'a> {
    format_version: &'static str,
    terraform_version: &'a str,
    #[schemars(with = "Attributes")]
    planned_values: Values<'a>,
    #[schemars(with = "Vec<Attributes>")]
    resource_drift: Streamed<'a, Value>,
    #[schemars(with = "Vec<Attributes>")]
    resource_changes: Streamed<'a, Value>,
    #[schemars(with = "Attributes")]
    prior_state: PriorState<'a>,
    timestamp: String,
    errored: bool,
    /// Whether every step of the state was selected and read.
    complete: bool,
    unread: Streamed<'a, Unread<'a>>,
    counts: Counts,
    state: State,
    muster: Origin<'a>,
}

#[derive(JsonSchema, Serialize)]
struct State {
    lineage: String,
    serial: u64,
    serial_afterwards: Option<u64>,
    location: String,
    /// Whether the plan holds it encrypted.
    encrypted: bool,
}

/// How the plan was made.
#[derive(JsonSchema, Serialize)]
struct Origin<'a> {
    version: &'a str,
    started: String,
    finished: String,
    refreshed: bool,
    selection: Option<&'a str>,
    /// The steps that an apply leaves as stored.
    not_fetched: Vec<&'a str>,
    /// The steps that a false `only_if` keeps from changing their hosts.
    held_back: &'a [String],
    readers: Vec<Reader<'a>>,
    dependencies: &'a BTreeMap<String, BTreeSet<String>>,
    configuration: Option<Configuration<'a>>,
}

#[derive(JsonSchema, Serialize)]
struct Reader<'a> {
    r#type: &'a str,
    version: u32,
}

#[derive(JsonSchema, Serialize)]
struct Configuration<'a> {
    folder: String,
    files: Vec<&'a str>,
}

#[derive(Serialize)]
struct PriorState<'a> {
    format_version: &'static str,
    terraform_version: &'a str,
    values: Values<'a>,
}

#[derive(Serialize)]
struct Values<'a> {
    root_module: Module<'a>,
}

#[derive(Serialize)]
struct Module<'a> {
    #[serde(skip_serializing_if = "String::is_empty")]
    address: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    resources: Option<Streamed<'a, Value>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    child_modules: Vec<Module<'a>>,
}

/// Where the values of a resource come from. They are worked out as they are written.
#[derive(Clone, Copy)]
enum Source<'a> {
    Read(&'a Outcome<'a>),
    Planned(&'a Change),
}

/// A module's resources, and the modules in it.
#[derive(Default)]
struct Tree<'a> {
    resources: Vec<Source<'a>>,
    children: BTreeMap<String, Tree<'a>>,
}

impl<'a> Tree<'a> {
    fn add(&mut self, name: &Name, source: Source<'a>) {
        let mut tree = self;
        for address in name.modules() {
            tree = tree.children.entry(address).or_default();
        }
        tree.resources.push(source);
    }

    fn module(
        self,
        address: String,
        refresh: &'a Refresh<'a>,
        shows_sensitive: bool,
    ) -> Module<'a> {
        let resource = move |source| match source {
            Source::Read(outcome) => Some(values(&refresh.change_of(outcome)?, shows_sensitive)),
            Source::Planned(change) => Some(values(change, shows_sensitive)),
        };
        let children = self.children.into_iter();
        Module {
            address,
            resources: (!self.resources.is_empty())
                .then(|| Streamed::new(self.resources.into_iter().filter_map(resource))),
            child_modules: children
                .map(|(address, tree)| tree.module(address, refresh, shows_sensitive))
                .collect(),
        }
    }
}

fn values(change: &Change, shows_sensitive: bool) -> Value {
    let mut entry = json!(change.name);
    if let Some(fields) = entry.as_object_mut() {
        fields.remove("module_address");
    }
    entry["schema_version"] = 0.into();
    (entry["values"], entry["sensitive_values"]) =
        change.values_json(change.after.as_ref(), shows_sensitive);
    entry
}

pub(crate) fn print<'a>(
    plan: &'a SavedPlan,
    refresh: &'a Refresh<'a>,
    report: &'a Report<'a>,
    shows_sensitive: bool,
) -> anyhow::Result<()> {
    let changes = plan.changes.as_deref().unwrap_or_default();
    let changed: HashSet<&String> = changes
        .iter()
        .map(|it| it.previous_address.as_ref().unwrap_or(&it.name.address))
        .collect();
    let mut prior = Tree::default();
    let mut planned = Tree::default();
    // Only steps: what is secret in another provider's objects, only that provider knows.
    for outcome in &refresh.outcomes.steps {
        let Some(name) = refresh.name_of(outcome) else {
            continue;
        };
        if outcome.verdict == Verdict::Gone && outcome.has_drift() {
            continue;
        }
        prior.add(&name, Source::Read(outcome));
        if plan.changes.is_some() && !changed.contains(&name.address) {
            planned.add(&name, Source::Read(outcome));
        }
    }
    for change in changes.iter().filter(|change| change.after.is_some()) {
        planned.add(&change.name, Source::Planned(change));
    }
    let [prior, planned] = [prior, planned].map(|tree| Values {
        root_module: tree.module(String::new(), refresh, shows_sensitive),
    });

    let entry = move |change: &Change| change.to_json(shows_sensitive);
    let state = plan.manifest.state.clone().unwrap_or_default();
    let terraform_version = plan.state.writer().unwrap_or_default();
    let not_fetched = refresh
        .drift
        .iter()
        .filter(|drift| drift.edit.is_none())
        .map(|drift| drift.address);
    let readers = plan.readers().into_iter().map(|(kind, version)| Reader {
        r#type: kind,
        version,
    });
    let configuration = plan.configuration.as_ref().map(|it| Configuration {
        folder: it.folder().to_string_lossy().into(),
        files: it.paths().collect(),
    });
    let document = Document {
        format_version: "1.2",
        terraform_version,
        planned_values: planned,
        resource_drift: Streamed::new(refresh.changes().map(move |(_, change)| entry(&change))),
        resource_changes: Streamed::new(changes.iter().map(entry)),
        prior_state: PriorState {
            format_version: "1.0",
            terraform_version,
            values: prior,
        },
        timestamp: format!("{:.0}", plan.started),
        errored: refresh.has_errors,
        complete: super::is_complete(plan, refresh),
        unread: report.unread_json(),
        counts: refresh.outcomes.counts(),
        state: State {
            lineage: state.lineage,
            serial: state.serial,
            serial_afterwards: state.serial_afterwards,
            location: plan.source.to_string(),
            encrypted: plan.cipher.is_some(),
        },
        muster: Origin {
            version: &plan.muster_version,
            started: plan.started.to_string(),
            finished: plan.finished.to_string(),
            refreshed: plan.is_refreshed,
            selection: Some(plan.selection.as_str()).filter(|selection| !selection.is_empty()),
            not_fetched: not_fetched.collect(),
            held_back: &plan.held_back,
            readers: readers.collect(),
            dependencies: &plan.graph,
            configuration,
        },
    };
    Ok(terminal::print_with(|out| {
        serde_json::to_writer(&mut *out, &document)?;
        writeln!(out)
    })?)
}
