//! The second half of a plan. Conn3x has compared the configuration with the stored state; this
//! corrects its answer for what was read since.

mod configuration;
mod lifecycle;
mod origin;
mod rules;
mod sources;
mod triggers;

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, bail};
use muster_files as files;
use muster_state::{Selection, StateFile};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::plan_file::change::{Action, Change, Entry};
use crate::plan_file::graph::{self, Graph};
use crate::plan_file::refresh::Refresh;
use configuration::Configuration;
use lifecycle::Lifecycle;
use sources::Sources;

const MAX_BYTES: u64 = 2 << 30;

const HOW: &str = "Make it with `conn3x plan -refresh=false -out=p && conn3x show -json p`";

/// The JSON of a `-refresh=false` plan.
pub(crate) struct Desired {
    /// With those that do nothing.
    changes: Vec<Change>,
    configuration: Configuration,
    pub(crate) unplanned: usize,
}

#[derive(Deserialize)]
struct Document<'a> {
    format_version: Option<String>,
    planned_values: Option<serde::de::IgnoredAny>,
    resource_changes: Option<Vec<Entry>>,
    #[serde(default)]
    resource_drift: Vec<Entry>,
    #[serde(borrow)]
    prior_state: Option<&'a RawValue>,
    #[serde(default)]
    configuration: Value,
    #[serde(default)]
    variables: Value,
    #[serde(default)]
    errored: bool,
}

impl Desired {
    /// Refuses a file that was not made from `state`.
    pub(crate) fn open(path: &Path, state: &StateFile) -> anyhow::Result<Self> {
        let bytes = files::read(path, MAX_BYTES);
        let desired = bytes
            .map_err(anyhow::Error::from)
            .and_then(|bytes| Self::parse(&files::decode(&bytes).0, state));
        desired.with_context(|| format!("--desired {} cannot be used", path.display()))
    }

    fn parse(text: &str, state: &StateFile) -> anyhow::Result<Self> {
        if !text.trim_start().starts_with('{') {
            bail!("it is not a JSON object. {HOW}");
        }
        // serde's own words would quote values.
        let document: Document<'_> = serde_json::from_str(text).map_err(|error| {
            let problem = if error.is_eof() {
                "is cut off"
            } else {
                "is not the JSON of a plan"
            };
            anyhow::anyhow!(
                "it {problem}, at line {} column {}. {HOW}",
                error.line(),
                error.column()
            )
        })?;
        match document.format_version.as_deref() {
            Some(version)
                if document.planned_values.is_some() || document.resource_changes.is_some() =>
            {
                if !version.starts_with("1.") {
                    bail!("it has format version {version:.20}, and muster reads 1.x");
                }
            }
            _ => bail!("it is not the JSON of a plan. {HOW}"),
        }
        if document.errored {
            bail!("the plan in it failed. Correct what Conn3x reported, and make it again");
        }
        if document
            .resource_drift
            .into_iter()
            .any(|entry| Change::from(entry).action() != Action::NoOp)
        {
            bail!("it was made with a refresh. {HOW}");
        }
        let mut changes = Vec::from_iter(
            document
                .resource_changes
                .into_iter()
                .flatten()
                .map(Change::from),
        );
        if let Some(strange) = changes
            .iter()
            .find(|change| change.known_action().is_none())
        {
            bail!(
                "it plans {:?} for {}, which muster does not know",
                strange.actions,
                strange.name.address
            );
        }
        let unplanned = origin::check(&mut changes, document.prior_state, &state.instances()?)?;
        Ok(Self {
            changes,
            configuration: Configuration::parse(&document.configuration, document.variables),
            unplanned,
        })
    }

    pub(crate) fn graph(&self) -> Graph {
        self.configuration.graph()
    }

    /// Those that do something, or that `only_if` holds back. `folder` has the configuration's files.
    pub(crate) fn changes(
        self,
        refresh: &Refresh<'_>,
        selection: &Selection,
        graph: &Graph,
        folder: &Path,
    ) -> Vec<Change> {
        let positions = graph::positions(graph);
        let mut changes = self.changes;
        // What is destroyed goes first, and before what it depends on.
        changes.sort_by_cached_key(|change| {
            let position = positions
                .get(change.name.resource().as_str())
                .map_or(0, |&position| position as i64 + 1);
            let is_removal = matches!(change.action(), Action::Delete | Action::Forget);
            (
                !is_removal,
                if is_removal { -position } else { position },
                change.name.address.clone(),
            )
        });

        let mut sources = Sources::new(folder);
        let mut lifecycles = HashMap::new();
        let revisions = triggers::Revisions::of(&changes);
        for (position, change) in changes.iter_mut().enumerate() {
            let drift = change
                .stored_address()
                .and_then(|address| refresh.drift_of(address));
            if drift.is_some() || triggers::watches(change) {
                let lifecycle = Lifecycle::of(change, &self.configuration, &mut sources);
                if let Some(drift) = drift {
                    rules::replan(change, &drift, &self.configuration, &lifecycle);
                }
                lifecycles.insert(position, lifecycle);
            }
            refresh.mark_secrets(change);
        }
        revisions.pass_on(&mut changes, &self.configuration, &lifecycles);

        let dependencies = |change: &Change| {
            Vec::from_iter(
                graph
                    .get(&change.name.resource())
                    .into_iter()
                    .flatten()
                    .cloned(),
            )
        };
        let mut covered = selection
            .covers(changes.iter().map(|it| (&it.name, dependencies(it))))
            .into_iter();
        changes.retain(|change| {
            let is_covered_by_name = covered.next() == Some(true);
            let stored = change.stored_address().and_then(|it| refresh.instance(it));
            let is_covered = match stored {
                // Only the state tells what its hosts are called.
                Some(stored) if selection.is_by_host() => {
                    refresh.outcomes.of_step(stored.address()).is_some()
                }
                _ => {
                    let mut sides = change.before.iter().chain(&change.after);
                    let has_sides = change.before.is_some() || change.after.is_some();
                    is_covered_by_name
                        && (!has_sides
                            || sides.any(|it| selection.covers_subject(&change.name, it)))
                }
            };
            is_covered && (change.does_something() || change.is_held_back)
        });
        changes
    }
}

impl Change {
    /// Where the state has the current object that this changes.
    fn stored_address(&self) -> Option<&str> {
        let is_current =
            self.name.is_managed() && self.deposed.is_none() && self.importing.is_none();
        is_current.then(|| {
            self.previous_address
                .as_deref()
                .unwrap_or(&self.name.address)
        })
    }
}

#[cfg(test)]
mod tests;
