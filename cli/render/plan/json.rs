//! `show --json`: OpenTofu's plan format, with muster's additions after its fields.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::plan_file::{Change, Refresh, SavedPlan};
use muster_proto::Attributes;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use crate::render::report::Report;
use crate::render::report::json::Unread;
use crate::render::terminal;
use muster_drift::Counts;

/// Long lists are kept as text, which takes a fraction of a tree's memory.
type Entries = Vec<Box<RawValue>>;

/// A saved plan. The fields up to `errored` are as OpenTofu documents them.
#[derive(JsonSchema, Serialize)]
pub(crate) struct Document<'a> {
    format_version: &'static str,
    terraform_version: &'a str,
    #[schemars(with = "Attributes")]
    planned_values: Values,
    #[schemars(with = "Vec<Attributes>")]
    resource_drift: Entries,
    #[schemars(with = "Vec<Attributes>")]
    resource_changes: Entries,
    #[schemars(with = "Attributes")]
    prior_state: PriorState<'a>,
    timestamp: String,
    errored: bool,
    /// Whether every step of the state was selected and read.
    complete: bool,
    unread: Vec<Unread<'a>>,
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
    values: Values,
}

#[derive(Default, Serialize)]
struct Values {
    root_module: Module,
}

#[derive(Default, Serialize)]
struct Module {
    #[serde(skip_serializing_if = "String::is_empty")]
    address: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resources: Entries,
    #[serde(
        skip_serializing_if = "BTreeMap::is_empty",
        serialize_with = "values_only"
    )]
    child_modules: BTreeMap<String, Module>,
}

fn values_only<S: serde::Serializer>(
    modules: &BTreeMap<String, Module>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(modules.values())
}

impl Values {
    fn add(
        &mut self,
        change: &Change,
        values: Option<&Attributes>,
        shows_sensitive: bool,
    ) -> serde_json::Result<()> {
        if values.is_none() {
            return Ok(());
        }
        let mut module = &mut self.root_module;
        for address in change.name.modules() {
            module = module
                .child_modules
                .entry(address.clone())
                .or_insert(Module {
                    address,
                    ..Module::default()
                });
        }
        let mut entry = json!(change.name);
        entry
            .as_object_mut()
            .map(|entry| entry.remove("module_address"));
        entry["schema_version"] = 0.into();
        (entry["values"], entry["sensitive_values"]) = change.values_json(values, shows_sensitive);
        module.resources.push(to_raw_value(&entry)?);
        Ok(())
    }
}

pub(crate) fn print(
    plan: &SavedPlan,
    refresh: &Refresh<'_>,
    report: &Report<'_>,
    shows_sensitive: bool,
) -> anyhow::Result<()> {
    let changes = plan.changes.as_deref().unwrap_or_default();
    let changed: HashSet<&String> = changes
        .iter()
        .map(|it| it.previous_address.as_ref().unwrap_or(&it.name.address))
        .collect();
    let mut prior = Values::default();
    let mut planned = Values::default();
    // Only steps: what is secret in another provider's objects, only that provider knows.
    for mut change in refresh
        .outcomes
        .steps
        .iter()
        .filter_map(|outcome| refresh.change_of(outcome))
    {
        refresh.mark_secrets(&mut change);
        prior.add(&change, change.after.as_ref(), shows_sensitive)?;
        if plan.changes.is_some() && !changed.contains(&change.name.address) {
            planned.add(&change, change.after.as_ref(), shows_sensitive)?;
        }
    }
    changes
        .iter()
        .try_for_each(|change| planned.add(change, change.after.as_ref(), shows_sensitive))?;

    let entry = |change: &Change| to_raw_value(&change.to_json(shows_sensitive));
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
        resource_drift: refresh
            .changes()
            .map(|(_, change)| entry(&change))
            .collect::<Result<_, _>>()?,
        resource_changes: changes.iter().map(entry).collect::<Result<_, _>>()?,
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
    Ok(terminal::print(
        &(serde_json::to_string(&document)? + "\n"),
    )?)
}
