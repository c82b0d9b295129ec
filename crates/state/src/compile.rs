//! Turns the selected objects of a state into steps, grouped by login.

mod blocks;
mod body;
mod builder;
mod hosts;
mod secret_files;
mod secrets;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use muster_proto::{Manifest, StateSummary, Unread};

use crate::error::{Problem, StateError};
use crate::file::{Identity, StateFile};
use crate::route::{Itinerary, Routes, SshConfigs};
use crate::rule::Rule;
use crate::selection::{Candidate, Chosen, Names, Selection};
use blocks::SshBlocks;
use builder::{Builder, Selected};
use hosts::Host;
use secret_files::SecretFiles;

pub struct Compiled {
    pub manifest: Manifest,
    pub warnings: Vec<String>,
}

pub fn compile(
    file: &StateFile,
    selection: &Selection,
    rules: &[Rule],
    ssh_configs: SshConfigs<'_>,
) -> Result<Compiled, StateError> {
    let instances = Vec::from_iter(file.current_objects()?);
    let Identity { lineage, serial } = file.identity()?;
    let mut blocks = SshBlocks::new(ssh_configs);
    let hosts = hosts::identify(&instances, &lineage, &mut blocks);
    let secret_files = SecretFiles::of(&instances, &hosts, &mut blocks);

    let candidate = |position: usize| Candidate {
        address: instances[position].address(),
        resource: instances[position].resource(),
        dependencies: instances[position].dependencies(),
        host_and_item: hosts[position].as_ref().map(Host::name_and_item),
    };
    let nothing_selected = |message| file.error(Problem::Other(message));
    let chosen = match selection {
        // Without the list of candidates, which is as large as the manifest.
        Selection::All => Chosen {
            selected: vec![true; instances.len()],
            warnings: Vec::new(),
        },
        _ => selection
            .choose(
                &Vec::from_iter((0..instances.len()).map(candidate)),
                Names::Conn3xHosts,
            )
            .map_err(nothing_selected)?,
    };

    let mut summary = StateSummary {
        serial,
        deposed: (file.objects()?.count() - instances.len()) as u64,
        ..StateSummary::default()
    };
    let mut builder = Builder::new(blocks, secret_files, selection.subjects());
    let mut step_count = 0;
    let mut idle_rules = Vec::from_iter(0..rules.len());
    for (position, instance) in instances.iter().enumerate() {
        match &hosts[position] {
            None if instance.resource.is_managed => summary.other_providers += 1,
            None => summary.data_sources += 1,
            Some(_) if !chosen.selected[position] => summary.unselected += 1,
            Some(host) => {
                let rule = rules
                    .iter()
                    .position(|rule| rule.covers(&candidate(position)));
                idle_rules.retain(|&idle| Some(idle) != rule);
                step_count += 1;
                builder.push(Selected {
                    instance,
                    host,
                    rule: rule.map(|index| &rules[index]),
                });
            }
        }
    }

    let mut manifest = builder.finish();
    summary.unselected += (step_count - manifest.steps().count()) as u64;
    if let (None, Some(message)) = (
        manifest.steps().next(),
        selection.leaves_nothing(step_count > 0),
    ) {
        return Err(nothing_selected(message));
    }
    manifest.secrets = secrets::digests(file, &lineage)?;
    manifest.state = Some(StateSummary {
        lineage,
        subjects: selection.subject_patterns(),
        ..summary
    });

    let mut warnings = chosen.warnings;
    warnings.extend(
        idle_rules
            .into_iter()
            .map(|index| rules[index].idle_warning()),
    );
    Ok(Compiled { manifest, warnings })
}

/// How the host of this name is reached: one for each distinct `ssh` block of its steps.
pub fn itineraries(
    file: &StateFile,
    name: &str,
    ssh_configs: SshConfigs<'_>,
) -> Result<Vec<Result<Itinerary, Unread>>, StateError> {
    let instances = Vec::from_iter(file.current_objects()?);
    let lineage = file.identity()?.lineage;
    let mut blocks = SshBlocks::new(SshConfigs::LOCAL);
    let hosts = hosts::identify(&instances, &lineage, &mut blocks);
    let mut texts = BTreeSet::new();
    for (instance, host) in instances.iter().zip(&hosts) {
        if host.as_ref().is_some_and(|it| it.name_and_item().0 == name) {
            texts.insert(instance.ssh());
        }
    }
    let mut routes = Routes::new(ssh_configs);
    let itineraries = Vec::from_iter(texts.into_iter().map(|text| {
        let block = serde_json::from_str(text);
        routes.itinerary(&block.map_err(|_| Unread::malformed("it has no `ssh` block"))?)
    }));
    Ok(itineraries)
}

/// Refuses what was compiled from `file` if there is nothing to check, or a wiped state would pass for a clean fleet.
pub fn require_steps(file: &StateFile, manifest: &Manifest) -> Result<(), StateError> {
    match manifest.steps().next() {
        Some(_) => Ok(()),
        None => Err(file.error(Problem::Other(
            "has no host steps, so there is nothing to check. Check that this is the right state and workspace, and \
             that Conn3x has applied it"
                .into(),
        ))),
    }
}
